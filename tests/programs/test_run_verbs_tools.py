# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Debian's own verbs programs, which meet over TCP: the pingpongs, perftest and qperf."""

import functools

from harness import case, converse, expect, main, run, serial_case
from launcher import free_port, launched, run_pair, wait_for_tcp

ROUNDS = "50"


def meet(name: str, *options: str) -> tuple[str, str]:
    port = free_port()
    server = launched(name, "-p", port, *options)
    return run_pair(server, [*server, "127.0.0.1"], port)


@case
def devices() -> None:
    guid = expect(r"^\s+prdma0\s+([0-9a-f]{16})$", run(launched("ibv_devices")).stdout)[1]
    assert int(guid, 16) != 0
    text = run(launched("ibv_devinfo", "-v", "-d", "prdma0")).stdout
    assert expect(r"node_guid:\s+(\S+)", text)[1].replace(":", "") == guid
    for line in (r"state:\s+PORT_ACTIVE", r"active_mtu:\s+4096", r"link_layer:\s+Ethernet",
                 r"GID\[ *\d+\]:\s+::ffff:127\.0\.0\.1, RoCE v2", "ODP_SUPPORT_IMPLICIT", "XRC"):
        expect(line, text)


def pingpong(kind: str, *options: str) -> list[str]:
    texts = list(meet(f"ibv_{kind}_pingpong", "-n", ROUNDS, *options))
    for text in texts:
        assert "invalid data" not in text
        # The XRC one reports nothing else.
        expect("success" if kind == "xsrq" else f"^{ROUNDS} iters in", text)
    return texts


def polling_and_sleeping(kind: str, *options: str) -> None:
    pingpong(kind, "-g", "0", *options)
    pingpong(kind, "-g", "0", "-e", *options)


@serial_case
def rc_pingpong() -> None:
    polling_and_sleeping("rc", "-c", "-s", "20000")


@serial_case
def rc_pingpong_options() -> None:
    """Extended QPs, device memory, on-demand paging (implicit, prefetched) and timestamps."""
    for options in ("-N", "-j", "-o", "-o -O", "-o -P"):
        pingpong("rc", "-g", "0", "-c", *options.split())
    for text in pingpong("rc", "-g", "0", "-t"):
        expect(r"Max receive completion clock cycles = [1-9]", text)


@serial_case
def rc_pingpong_without_a_gid() -> None:
    pingpong("rc", "-c")


@serial_case
def uc_pingpong() -> None:
    polling_and_sleeping("uc", "-c", "-s", "20000")


@serial_case
def ud_pingpong() -> None:
    polling_and_sleeping("ud", "-c")


@serial_case
def srq_pingpong() -> None:
    polling_and_sleeping("srq", "-c")


@serial_case
def xsrq_pingpong() -> None:
    polling_and_sleeping("xsrq")


def perftest(name: str, *variants: str) -> None:
    for options in ("", *variants):
        client = meet(name, "-F", "-n", ROUNDS, *options.split())[1]
        expect(r"^ \d+\s+\d+\s+\d+\.\d+", client)


for program, variants in {
    "ib_write_bw": ["-b -q 4", "-c UC", "-c XRC", "-l 10 --odp"],
    "ib_read_bw": ["-e"],
    "ib_send_bw": ["-e", "-c UD", "--use-srq"],
    "ib_atomic_bw": ["-A CMP_AND_SWAP"],
    "ib_write_lat": [],
    "ib_read_lat": [],
    "ib_send_lat": ["-e", "-c UD"],
    "ib_atomic_lat": [],
}.items():
    check = functools.partial(perftest, program, *variants)
    setattr(check, "__name__", program)
    serial_case(check)


def check_qperf(tests: list[str], *options: str) -> None:
    """Its server forks for each test, which a timer's signal ends."""
    port = free_port()
    server_argv = launched("qperf", "-lp", port, options=options)
    with converse(server_argv) as server:
        wait_for_tcp(server, port)
        text = run([*server_argv, "127.0.0.1", "-t", "1", *tests]).stdout
    for test in tests:
        expect(rf"^{test}:\n\s+\w+\s+=\s+[\d.]*[1-9]", text)


@serial_case
def qperf_connected() -> None:
    check_qperf(["rc_lat", "rc_rdma_read_bw", "ver_rc_fetch_add", "uc_lat", "uc_bw"])


@serial_case
def qperf_datagrams() -> None:
    """It knows no GIDs, so its address handles need a LID."""
    check_qperf(["ud_lat", "ud_bw"], "--devargs", "lid=1")


main()
