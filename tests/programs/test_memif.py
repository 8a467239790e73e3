# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Two processes over net_memif."""

import os
import signal

from harness import main, serial_case, testrdma
from peers import ADDRESSES, connected, run_every_operation


def memif_pair(port_args: str = "", devargs: str = "") -> tuple[list[str], list[str]]:
    def side(role: str, address: str) -> list[str]:
        port = f"net_memif0,role={role},socket={os.getcwd()}/memif,socket-abstract=no{port_args}"
        device = f"port=net_memif0,addr={address}/24{devargs}"
        return testrdma("--dev", device, eal=["--vdev", port])

    return side("server", ADDRESSES[0]), side("client", ADDRESSES[1])


@serial_case
def every_operation() -> None:
    with connected(*memif_pair(), path_mtu=1024) as (server, client):
        run_every_operation(server, client)


@serial_case
def every_operation_in_jumbo_frames() -> None:
    pair = memif_pair(",bsize=8192", ",mtu=4200,force_mtu=1")
    with connected(*pair, path_mtu=4096) as (server, client):
        run_every_operation(server, client)


@serial_case
def stopping_the_server_ends_the_run() -> None:
    with connected(*memif_pair(), path_mtu=1024) as (server, client):
        server.type("serve q\n")
        client.type("bandwidth read q seconds 0 interval 0.1\n")
        client.expect(r" s +[\d.]+ Mmsg/s +(?!0\.00)[\d.]+ Gb/s")
        server.process.send_signal(signal.SIGINT)
        client.expect("messages verified")
        server.expect("served read")
        server.expect_exit(128 + signal.SIGINT)


@serial_case
def server_notices_a_dead_client() -> None:
    with connected(*memif_pair(), path_mtu=1024) as (server, client):
        server.type("serve q\n")
        client.type("bandwidth read q seconds 0 interval 0.1\n")
        client.expect(r" s +[\d.]+ Mmsg/s +(?!0\.00)[\d.]+ Gb/s")
        client.process.send_signal(signal.SIGSTOP)
        server.expect(r"stdin:\d+: QP \d+ of prdma0: RETRY_EXC_ERR")
        server.expect_exit(1)


main()
