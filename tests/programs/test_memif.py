# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Two processes over net_memif."""

import contextlib
import signal
from collections.abc import Iterator

from harness import Dialogue, converse, main, serial_case, testrdma
from peers import ADDRESSES, connected, memif_side, run_every_operation


def memif_pair(port_args: str = "", devargs: str = "") -> tuple[list[str], list[str]]:
    def argv(side: int) -> list[str]:
        eal, device = memif_side(side, port_args)
        return testrdma("--dev", device + devargs, eal=eal)

    return argv(0), argv(1)


@contextlib.contextmanager
def connected_by_address(jumbo_server: bool = False) -> Iterator[tuple[Dialogue, Dialogue]]:
    server_argv = memif_pair(",bsize=8192", ",mtu=4200,force_mtu=1" if jumbo_server else "")[0]
    with converse(server_argv) as server:
        server.type("listen 7471 timeout 15\n")
        server.expect("q: listening on port 7471 of prdma0")
        with converse(memif_pair(",bsize=8192")[1]) as client:
            client.type(f"wait link prdma0\nconnect {ADDRESSES[0]}:7471 timeout 15\n")
            client.expect(f"q: connected to {ADDRESSES[0]}:7471, path MTU 1024")
            server.expect(rf"q: connected to {ADDRESSES[1]}:\d+, path MTU 1024")
            yield server, client


@serial_case
def every_operation_after_connecting_by_address() -> None:
    with connected_by_address(jumbo_server=True) as (server, client):
        run_every_operation(server, client, exchange=False)


@serial_case
def serving_ends_with_the_connection() -> None:
    with connected_by_address() as (server, client):
        server.type("serve q\ndisconnect q\nlisten 7472\nserve q\nshow qp q\n")
        client.type("latency send q count 3\ndisconnect q\n")
        server.expect(r"(?s)served send 8 B: 3 messages.*listening on port 7472")
        client.type(f"ping {ADDRESSES[0]} size 3000\nconnect {ADDRESSES[0]}:7472 timeout 15\n"
                    "bandwidth read q count 5\nquit\n")
        client.expect(f"3000 bytes from {ADDRESSES[0]} by RMPP")
        server.expect(r"(?s)served read.* has disconnected.*state +ERR")
        client.expect_exit()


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
