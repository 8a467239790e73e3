# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Kernel-backed ports, on a veth between two network namespaces of the test's own."""

import json
import os
import shutil

from harness import converse, expect, main, prdma_json, prdma_text, run, serial_case, testrdma, tool
from hosts import hosts, ip, udp_datagrams_received
from namespaces import LINK, NAMESPACES, inside, wired_namespaces
from peers import ADDRESSES, connected, run_every_operation
from scenes import finish


def on_port(side: int, driver: str) -> list[str]:
    device = f"port={driver}0,addr={ADDRESSES[side]}/24"
    return inside(side, *testrdma("--dev", device, eal=["--vdev", f"{driver}0,iface={LINK}"]))


def check_driver(driver: str) -> None:
    with wired_namespaces(), connected(on_port(0, driver), on_port(1, driver), 1024) as sides:
        run_every_operation(*sides)


@serial_case
def af_packet() -> None:
    check_driver("net_af_packet")


@serial_case
def af_packet_sends_dpdk_memory_without_a_copy() -> None:
    links = ["left", "right"]
    with wired_namespaces():
        run(inside(0, "ip", "link", "add", links[0], "type", "veth", "peer", "name", links[1]))
        for link in links:
            run(inside(0, "ip", "link", "set", link, "mtu", "4200", "addrgenmode", "none"))
            run(inside(0, "ip", "link", "set", link, "up"))
        output = run(inside(
            0, f"{os.environ['PRDMA_APPS']}/../tests/traffic/traffic", "--no-huge", "-m512",
            "--no-pci", "--no-shconf", "--no-telemetry",
            *(f"--vdev=net_af_packet{side},iface={link},framesz=4352,blocksz=69632"
              for side, link in enumerate(links)), "--",
            *(f"net_af_packet{side},mtu=4200,force_mtu=1" for side in range(2)),
            "one-lane.rc.dpdk-memory")).stdout
    expect(r"# [1-9]\d* packets went without a copy", output)


@serial_case
def af_xdp() -> None:
    check_driver("net_af_xdp")


def stock_telemetry(prefix: str) -> dict[str, int]:
    replies = run([tool("dpdk-telemetry.py"), "-f", prefix], stdin="/prdma/stats\n").stdout
    stats = json.loads(replies.splitlines()[-1])["/prdma/stats"]
    return {**stats["counters"], **stats["pmd_counters"]}


@serial_case
def known_traffic_is_counted_exactly() -> None:
    def argv(side: int) -> list[str]:
        # With fixed neighbours, and no address in the kernel, the wire has nothing but RoCE.
        device = (f"port=net_af_packet0,addr={ADDRESSES[side]}/24,mac=02:00:00:00:00:0{side},"
                  f"neighbour={ADDRESSES[1 - side]}@02:00:00:00:00:0{1 - side}")
        port = ["--vdev", f"net_af_packet0,iface={LINK}"]
        return inside(side, *testrdma("--dev", device, eal=port, prefix=f"side{side}"))

    # Each SEND is one frame: Ethernet, IPv4, UDP, BTH, the payload, ICRC. An ACK has an AETH.
    sends, headers = 25, 14 + 20 + 8 + 12 + 4
    sent_bytes = [sends * (headers + 4), sends * (headers + 1000)]
    with wired_namespaces(), connected(argv(0), argv(1), 1024, timeout=22) as (server, client):
        finish(server, "post recv q size 1000\n" * sends)
        finish(client, "post send q size 1000\npoll q\n" * sends)
        for side in range(2):
            prdma_text(f"--file-prefix side{side} stat set lifespan 0")
            expected = {
                "sent_pkts": sends, "tx_good_packets": sends,
                "rcvd_pkts": sends, "rx_good_packets": sends,
                "sent_bytes": sent_bytes[side], "tx_good_bytes": sent_bytes[side],
                "rcvd_bytes": sent_bytes[1 - side], "rx_good_bytes": sent_bytes[1 - side],
            }
            ours, = prdma_json(f"--file-prefix side{side} stat show")
            for counters in ours, stock_telemetry(f"side{side}"):
                assert {name: counters[name] for name in expected} == expected


@serial_case
def kernel_ping_is_answered() -> None:
    with wired_namespaces(), converse(on_port(0, "net_af_packet")) as app:
        ping = ["ping"] if shutil.which("ping") else [tool("busybox"), "ping"]
        run(inside(1, tool("ip"), "address", "add", f"{ADDRESSES[1]}/24", "dev", LINK))
        app.type("wait link prdma0\nshow devices\n")
        app.expect("prdma0 .* up")
        for size in 56, 1471:
            argv = inside(1, *ping, "-c", "1", "-W", "10", "-s", str(size), ADDRESSES[0])
            expect(f"^{size + 8} bytes from {ADDRESSES[0]}", run(argv).stdout)
        app.type("quit\n")
        app.expect_exit()


@serial_case
def traffic_suite_on_udp_sockets() -> None:
    program = f"{os.environ['PRDMA_APPS']}/../tests/traffic/traffic-udp"
    with hosts():
        for side in range(2):
            ip(side, f"address add 2001:db8::{side + 1}/64 dev {LINK} nodad")
        output = run([program, *(f"/run/netns/{name}" for name in NAMESPACES)]).stdout
        expect("^ok - udp.nothing-damaged$", output)
        assert min(udp_datagrams_received(side) for side in range(2)) > 1000


main()
