# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""prdma-testrdma's commands for the connection manager and for MADs, in one process."""

import re

from harness import case, expect, main, run, testrdma

CONNECTED = "listen 7471 qp b dev ring1\nconnect 192.0.2.2:7471 qp a timeout 16\n"
BOTH_FAMILIES = "port=net_ring0,addr=192.0.2.1/24,addr=2001:db8::1/64"


def on_ring_pair(commands, status=0):
    return run(testrdma("--ring-pair"), status, stdin=commands)


def on_device(devargs, commands, status=0):
    return run(testrdma("--dev", devargs, eal=["--vdev=net_ring0"]), status, stdin=commands)


@case
def connect_use_and_disconnect():
    use = "set buffer a hello\npost write a size 5\npoll a\nshow buffer b size 5\n"
    commands = CONNECTED + use + "bandwidth read b count 20\nshow cm ring1\n"
    commands += "post recv b\ndisconnect a\npoll b status WR_FLUSH_ERR\ndisconnect b\n"
    commands += "listen 7471 qp b\npost recv b\nconnect 192.0.2.2:7471 qp a\npost send a\npoll b\n"
    commands += "destroy qp a\nsleep 0.05\nshow cm ring1\n"
    output = on_ring_pair(commands).stdout
    port = expect(r"^b: connected to 192\.0\.2\.1:(\d+), path MTU 4096$", output)[1]
    for pattern in [
        r"^a: connected to 192\.0\.2\.2:7471, path MTU 4096$",
        r"^000000 .* hello$",
        r"^read 65536 B: 20 messages verified",
        rf"^cm_id \d+: ESTABLISHED 192\.0\.2\.2:7471 peer 192\.0\.2\.1:{port} qp \d+ dest_qp \d+$",
        rf"^b: 192\.0\.2\.1:{port} has disconnected$",
        r"^b: request \d+ SUCCESS, recv",
        r"^established +2\ndisconnected +2$",
    ]:
        expect(pattern, output)


@case
def a_listener_takes_either_family():
    commands = "listen 1 qp s4\nlisten 2 qp s6\nshow resources prdma0\n"
    commands += "connect 192.0.2.1:1 qp c4\nconnect [2001:db8::1]:2 qp c6\n"
    commands += "wait connection s6\nlatency send c4 count 5\nlatency send c6 count 5\n"
    output = on_device(BOTH_FAMILIES, commands).stdout
    expect(r"^cm_id .* LISTEN \[::\]:2$", output)
    expect(r"^c6: connected to \[2001:db8::1\]:2,", output)
    assert output.count("5 messages verified") == 2


@case
def ping_says_how_it_was_carried():
    sizes = {0: "in a regular MAD", 216: "in a regular MAD", 217: "in a jumbo MAD",
             2008: "in a jumbo MAD", 2009: "by RMPP", 100000: "by RMPP"}
    commands = "show mad ring1\n"
    commands += "".join(f"ping 192.0.2.2 size {size} ms 5000\n" for size in sizes)
    commands += "ping 192.0.2.1 dev ring1 count 3 ms 5000\nsleep 0.05\nshow mad ring1\n"
    output = on_ring_pair(commands).stdout
    replies = re.findall(r"^(\d+) bytes from 192\.0\.2\.2 (.*): [\d.]+ us$", output, re.MULTILINE)
    assert {int(size): carrier for size, carrier in replies} == sizes
    assert output.count("64 bytes from 192.0.2.1 in a regular MAD") == 3
    expect(r"^mad_agent \d+: cm class 0x07 version 2 pending 0$", output)
    expect(r"^rmpp_received +2$", output)
    before, after = re.findall(r"^pool_free +\d+$", output, re.MULTILINE)
    assert before == after

    expect("^217 bytes .* by RMPP", on_device(BOTH_FAMILIES, "ping 2001:db8::1 size 217").stdout)


@case
def counters_of_a_peer():
    show = "show peer 192.0.2.2 ms 5000\n"
    commands = "set lifespan ring1 0\n" + CONNECTED + show * 2
    commands += "post write a size 40K\npoll a\n" + show
    output = on_ring_pair(commands).stdout
    first, second, third = map(int, re.findall(r"^PortRcvPkts +(\d+)$", output, re.MULTILINE))
    questions = second - first
    assert third - second == questions + 10
    expect(r"^PortRcvErrors +0$", output)


@case
def failures_say_why():
    for commands, reason in {
        "connect 192.0.2.2:7471": r"192\.0\.2\.2:7471 .*listen",
        "connect 198.51.100.1:7471": "route",
        "connect 192.0.2.2": "must be like 192.0.2.1:7471",
        "connect 2001:db8::2:7471": "must be like",
        "connect []:1": "must be like",
        "connect 192.0.2.2:65536": "PORT must be a whole number from 1 to 65535",
        "listen 0": "PORT must be",
        "listen 1 qp a/b": "letters, digits",
        "listen 1\nlisten 1 qp r": "in use|taken|bound",
        "listen 1\nlisten 2": "q is in the state INIT",
        "listen 1\nlisten 2 dev ring1": "q is on ring0",
        "listen 1\nwait connection q seconds 0.01": "no connection yet",
        "listen 1 dev ring1\ndisconnect q\nconnect 192.0.2.2:1 qp a": "listen",
        CONNECTED + "connect 192.0.2.2:7471": "listen",
        CONNECTED + "disconnect a\nlatency send b": "has disconnected: reset b",
        "create qp a ring0\ndisconnect a": "not connected by address",
        "create qp a ring0\nwait connection a": "not listening",
        "ping 192.0.2.2 size 1M": "size must be",
        "ping 192.0.2.2 ms 5000\nset loss ring1 rx 100\nping 192.0.2.2 ms 5": r"192\.0\.2\.2",
    }.items():
        line = commands.count("\n") + 1
        expect(rf"\Astdin:{line}: .*({reason}).*\n\Z", on_ring_pair(commands, status=1).stderr)


@case
def a_device_without_mads_says_so():
    for command in "listen 1", "ping 192.0.2.1", "show mad prdma0", "show cm prdma0":
        errors = on_device(BOTH_FAMILIES + ",mad=0", command, status=1).stderr
        expect(r"\Astdin:1: .*\(mad=0\)\n\Z", errors)


main()
