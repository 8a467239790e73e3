# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""prdma-testrdma in one process: its options, command files and commands."""

import os
import re
import signal
from pathlib import Path

import fixed_sender
from harness import (
    HERE,
    OPERATIONS,
    TRANSFERS,
    case,
    converse,
    expect,
    expect_refusal,
    main,
    observed,
    prdma_json,
    program,
    run,
    serial_case,
    testrdma,
    tool,
)

PAIR = "create qp a ring0\ncreate qp b ring1\n"
CONNECTED = PAIR + "connect local a b timeout 16\n"


def script(text: str | bytes, lanes: int = 1, lcores: int = 1) -> list[str]:
    Path("test.cmd").write_bytes(text.encode() if isinstance(text, str) else text)
    return testrdma(f"--ring-pair={lanes}", "--cmdline-file", "test.cmd", lcores=lcores)


def check_runs(setup: str, runs: list[str], lanes: int = 1, lcores: int = 1) -> str:
    commands = setup + "".join(f"{line}\n" for line in runs) + "show counters ring0\n"
    output = run(script(commands, lanes, lcores)).stdout
    assert len(re.findall(r" [1-9]\d* messages verified", output)) == len(runs)
    return output


@case
def tour() -> None:
    output = run(testrdma("--ring-pair", "--cmdline-file", str(HERE / "tour.cmd"))).stdout
    for pattern in [
        r"^ring1 +192\.0\.2\.2 +up +4096 +1$",
        r"^b: request 1 SUCCESS, recv, 5 bytes, imm 0xcafe$",
        r"^000010 .* hellohello$",
        r"^000020 .* AAAAAAAA$",
        r"^000040 .* BBBBBBBB$",
        r"^  state +ERR\n  cause +\S",
        r"^qp +\d+ +0 +0 +tour +pd \d+ RC ERR",
        r"^qp +1 +0 +0 +mad ",
        r"^lane 0 +lcore 0$",
        r"^active_mtu +4096$",
        r"^0 +::ffff:192\.0\.2\.2$",
        r"^rcvd_pkts +[1-9]",
    ]:
        expect(pattern, output)


@case
def help_is_given_however_it_is_asked_for() -> None:
    expect("^Usage: ", run([program("testrdma"), "--no-huge", "--help"]).stdout)
    output = run(script("help show device\nhelp connect\n")).stdout
    assert re.findall(r"^\w+ \w+", output, re.MULTILINE) == [
        "show device", "connect local", "connect remote", "connect ADDRESS"]


@case
def file_variants() -> None:
    text = "# two QPs\n\n" + PAIR
    for variant in [
        text,
        text.rstrip(),
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        "\ufeff" + text,
        "\ufeff" + PAIR.replace("\n", "\r\n").rstrip(),
        text.replace(" ", " \t ").replace("\n", "  # caf\u00e9\n  "),
        "#" * 5000 + "\n" + text,
        text + "quit\nnot a command\n",
    ]:
        output = run(script(variant)).stdout
        expect(r"\Aa: QP \d+ on ring0, lane 0\nb: QP \d+ on ring1, lane 0\n\Z", output)
    assert run(script("")).stdout == ""
    expect(r"^b: QP \d+", run(testrdma("--ring-pair"), stdin=text).stdout)


@case
def bad_lines() -> None:
    for line, reason in [
        (b"frobnicate", 'unknown command "frobnicate"'),
        (b"show nothing", 'unknown command "show nothing": see "help show"'),
        (b"help show dev", 'no command starts with "show dev"'),
        (b"show qp", "QP is missing"),
        (b"show qp c", 'no QP is called "c"'),
        (b"show port eth0", "choose from ring0, ring1"),
        (b"create qp a ring0", 'called "a" already'),
        (b"create qp c ring0 lane 9", "lane"),
        (b"connect local a b psn", "psn needs a value"),
        (b"connect local a b psn -1", "psn must be a whole number from 0 to 16777215"),
        (b"connect local a b psn 1 psn 2", "psn is given twice"),
        (b"connect local a b speed 9", 'no option "speed"'),
        (b"connect remote a 192.0.2 17", "must be an IPv4 or IPv6 address"),
        (b"connect remote a 2001:db8::2 17", "differ in IP version"),
        (b"connect local a b gid 1", "GID 1 is empty"),
        (b"set loss ring0 rx nan", "rx must be a number from 0 to 100"),
        (b"post send a size 1M offset 1", "do not fit"),
        (b"post send a add 1", "add does not apply to send"),
        (b"post send a", "RESET"),
        (b"poll a", "no request outstanding"),
        (b"bandwidth write a", "a is not connected"),
        (b"why c", 'no QP is called "c"'),
        (b"show counters ring0 match nil*", "no counter that is on matches"),
        (b"show counters ring0 of lane", "choose from device, port"),
        (b"set lifespan ring0 10001", "MS must be a whole number from 0 to 10000"),
        (b"set optional ring0 rdma_tx_bytes,colour", "colour"),
        (b"set autobind ring0 lane", "choose from off, type, pid, type,pid"),
        (b"unbind a", "a is bound to no counter"),
        (b"start capture ring0 absent/file", "cannot write absent/file: No such file"),
        (b"stop capture ring0", "ring0 is not being captured"),
        (b"show \x1b[2Jdevices", r"show \\x1b\[2Jdevices"),
        (b"show\0devices", "NUL byte"),
        (b"show devices" + b" " * 5000 + b"x", "longer than 500 characters"),
    ]:
        commands = PAIR.replace("\n", "\r\n").encode() + b"\n# next\n" + line + b"\nfrobnicate\n"
        expect_refusal(script(commands), rf"^test\.cmd:5: .*{reason}")


@case
def start_up_errors() -> None:
    ring = ["--vdev=net_ring0"]
    good = "port=net_ring0,addr=192.0.2.1/24"
    for argv, reason in [
        (testrdma(), "no device: give --dev"),
        (testrdma("--ring-pair", "--colour"), "unknown option --colour"),
        (testrdma("-ring-pair"), "unknown option -ring-pair:"),
        (testrdma("--ring-pair=2", "-interactive"), "unknown option -interactive:"),
        (testrdma("--ring-pair=2", "-x"), "unknown option -x:"),
        (testrdma("--ring-pair", "--interactive=yes"), "--interactive takes no value"),
        (testrdma("--ring-pair=99"), "from 1 to 16"),
        (testrdma("--ring-pair", "--cmdline-file", "absent"), "cannot open absent"),
        (testrdma("--ring-pair", "--cmdline-file", "."), "Is a directory"),
        (testrdma("--dev", good), "net_ring0"),
        (testrdma("--dev", "port=net_ring0", eal=ring), "addr"),
        (testrdma("--dev", good + ",colour=red", eal=ring), "colour"),
        (testrdma("--dev", good + ",mtu=100", eal=ring), "mtu"),
        (testrdma("--dev", good + ",mbufs=8", eal=ring), "mbufs"),
        (testrdma("--dev", good, "--dev", good, eal=ring), "net_ring0"),
    ]:
        expect_refusal(argv, reason)


@case
def as_many_devices_as_may_be_given() -> None:
    # A device on a fabric takes no ethdev, so DPDK's limit on those does not bound them.
    devices = [f"--dev=fabric=test-{os.getpid()},mad=0"] * 100
    refusal = run(testrdma(*devices), status=1).stderr
    most = int(expect(r"--dev may be given (\d+) times at most", refusal)[1])
    commands = f"show devices\nstart capture prdma{most - 1} last\n"
    output = run(testrdma("--ring-pair", *devices[:most]), stdin=commands).stdout
    assert len(re.findall(r"^\w+ .* up ", output, re.MULTILINE)) == most + 2
    expect(f"^prdma{most - 1}: capture ended", output)


@case
def every_address_can_be_used() -> None:
    # Without a connection manager, the first QP is 17.
    device = "port=net_ring0,addr=192.0.2.1/24,addr=2001:db8::1/64,addr=2001:db8::2/64,mad=0"
    commands = (
        "create qp a prdma0\ncreate qp b prdma0\n"
        "connect remote a 2001:db8::2 18\nconnect remote b 2001:db8::1 17 gid 2\n"
        "post recv b\npost send a\npoll b\npoll a\nshow qp a\n"
        "modify qp a reset\nmodify qp b reset\nconnect local a b gid 1\n"
        "post write a\npoll a\nshow qp a\n"
    )
    output = run(testrdma("--dev", device, eal=["--vdev=net_ring0"]), stdin=commands).stdout
    expect(r"(?s)SUCCESS, recv.* at 2001:db8::2$.*SUCCESS, write.* at 2001:db8::1$", output)


@case
def owners_are_escaped() -> None:
    output = run(script(b"create qp a ring0 owner \x1b[31m\xff\nshow resources ring0\n")).stdout
    expect(r"^qp .* \\x1b\[31m\\xff ", output)


@case
def traffic_of_every_kind() -> None:
    runs = [f"latency {operation} a count 300" for operation in OPERATIONS]
    runs += [f"latency {operation} b count 40 size 9000" for operation in TRANSFERS]
    for check in "all", "stamps":
        runs += [f"bandwidth {op} a size 8 count 40001 check {check}" for op in OPERATIONS]
        for size in 1, 65, 4097, "3M":
            options = f"size {size} seconds 0.005 check {check}"
            runs += [f"bandwidth {op} a {options}" for op in TRANSFERS]
    output = check_runs(CONNECTED, runs)
    expect("^cmp-swap 8 B: 40001 messages", output)
    expect(r"^retransmitted_pkts +0$", output)


@case
def traffic_with_loss() -> None:
    setup = PAIR + "connect local a b timeout 6 mtu 1024\nset loss ring0 rx 2 tx 2\n"
    runs = [f"latency {operation} a count 300" for operation in OPERATIONS]
    runs += [f"bandwidth {operation} a size 8 count 2000" for operation in OPERATIONS]
    runs += [f"bandwidth {operation} a size 5000 count 500" for operation in TRANSFERS]
    expect(r"^retransmitted_pkts +[1-9]", check_runs(setup, runs))


@serial_case
def traffic_on_two_lanes() -> None:
    # Each connection changes lanes, so every packet arrives on the other lane's queue.
    setup = (
        "create qp a ring0 lane 0\ncreate qp b ring1 lane 1\nconnect local a b timeout 16\n"
        "create qp c ring0 lane 1\ncreate qp d ring1 lane 0\nconnect local c d timeout 16\n"
        "show device ring0\n"
    )
    runs = [f"bandwidth {operation} {qp} seconds 0.03" for operation in OPERATIONS for qp in "ac"]
    expect(r"^lane 0 +lcore 1\nlane 1 +lcore 2$", check_runs(setup, runs, lanes=2, lcores=3))


@case
def dead_link_fails_with_the_cause() -> None:
    commands = PAIR + "connect local a b timeout 8\nlatency send a count 1\n"
    commands += "set loss ring0 tx 100\nbandwidth write a\n"
    errors = run(script(commands), status=1).stderr
    expect(r"^test\.cmd:6: QP \d+ of ring0: RETRY_EXC_ERR: \S", errors)


def writes(qp: str, count: int) -> str:
    return f"post write {qp}\npoll {qp}\n" * count


@case
def counters_are_those_of_telemetry() -> None:
    # The PMD has counters for each queue, so this many lanes make a long set.
    with observed("--ring-pair=16", megabytes=1024) as app:
        app.type(CONNECTED + writes("a", 3) + "show counters ring0\nshow lanes ring0\n")
        text = app.expect(r"(?s)request 3 SUCCESS.*lane 15 on").group()
        (told,) = prdma_json("stat show link ring0/1")
    shown = {
        name: int(value) for name, value in re.findall(r"(?m)^(\w+) +(\d+)(?: \(PMD\))?$", text)
    }
    assert len(shown) > 128 and shown["sent_pkts"] == 3
    assert shown == {name: told[name] for name in told.keys() - {"ifindex", "ifname", "port"}}
    expect(r"^tx_q15_packets +\d+ \(PMD\)$", text)


@case
def optional_counters_and_lifespan() -> None:
    show = "show counters ring0 match rdma_*\nshow counting ring0\n"
    commands = CONNECTED + writes("a", 1) + "set lifespan ring0 500\n"
    commands += "set optional ring0 rdma_tx_packets,rdma_rx_packets\n" + writes("a", 2) + show
    commands += "set optional ring0 none\n" + show + "show counters ring0 of device\n"
    on, off = run(script(commands)).stdout.split("rdma_sends")[1:]
    expect(r"^rdma_tx_packets +2\nrdma_rx_packets +2\nlifespan +500 ms\nmode +none$", on)
    expect(r"^rdma_tx_packets +on\nrdma_tx_bytes +off$", on)
    expect(r"^rdma_recvs +0\nlifespan.*\n.*\nrdma_tx_packets +off$", off)
    expect(r"^cq_overruns +0$", off)


@case
def bound_counters() -> None:
    show = "show bound ring0 match sent_pkts\n"
    commands = "set lifespan ring0 0\nset autobind ring1 type,pid optional on\n" + CONNECTED
    commands += "create qp c ring0\ncreate qp d ring1\nconnect local c d timeout 16\n"
    commands += writes("a", 1) + "bind a\nbind c counter 1\n" + writes("a", 2) + writes("c", 1)
    commands += show + "show qp c\nunbind a\n" + writes("a", 1) + show
    commands += "show counting ring0\nshow bound ring1 match rx_write*\nshow counting ring1\n"
    commands += "unbind c\nshow counting ring0\n"
    output = run(script(commands)).stdout
    a, b, c, d = re.findall(r": QP (\d+) on", output)[:4]
    for pattern in [
        r"^a: bound to counter 1\nc: bound to counter 1$",
        rf"^counter 1: manual, with optional, QPs {a} {c}\n  sent_pkts +3$",
        r"^  bound to +counter 1$",
        rf"^counter 1: manual, with optional, QPs {c}\n  sent_pkts +3$",
        rf"^counter 1: auto by type,pid, with optional, QPs {b} {d}\n  rx_write_requests +5$",
        r"(?s)^mode +manual.*^mode +auto by type,pid, with optional$.*^mode +none$",
    ]:
        expect(pattern, output)


@case
def why_explains_trouble() -> None:
    commands = CONNECTED + writes("a", 1) + "why\nwhy a\n"
    commands += "post send a\nsleep 0.2\nwhy\nshow qp a\npost recv b\npoll a\n"
    commands += "post write a peer-offset 2M\npoll a status REM_ACCESS_ERR\nwhy a\n"
    output = run(script(commands)).stdout
    for pattern in [
        r"^no QP is in trouble\na: (moving|idle): \S",
        r"^a: rnr_wait: .*192\.0\.2\.2 has no receive posted.*\n  advice: \S",
        r"^b: no_receive: \S",
        r"^  condition rnr_wait\n  state +RTS\n  reason +\S.*\n  advice +\S",
        r"^  queued +sends 1, receives 0$",
        r"^  counter +rnr_wait_us [1-9]",
        r"^a: failed: WRITE .*\n  advice: .*\n\Z",
    ]:
        expect(pattern, output)


@case
def link_neighbours_and_lanes() -> None:
    commands = CONNECTED + writes("a", 3) + "bandwidth write a size 8 count 1000\n"
    commands += "show port ring1\nshow neighbours ring0\nshow lanes ring0\n"
    output = run(script(commands)).stdout
    mac = expect(r"^pmd +net_ring\nmac +(\S{17})$", output)[1]
    expect(rf"^192\.0\.2\.2 +{mac} +0 REACHABLE +1$", output)
    assert float(expect(r"^lane 0 on lcore 0: ([\d.]+)% busy", output)[1]) <= 100
    expect(r"^  polls +[1-9]\d*, [1-9]\d* of them busy", output)
    expect(r"^  tx bursts  1: [1-9]\d*  2-3: .*  32\+: [1-9]", output)


@case
def capture_to_a_file() -> None:
    tshark = tool("tshark")
    commands = CONNECTED + writes("a", 1)
    commands += "start capture ring0 whole\nstart capture ring1 cut snaplen 60\n" + writes("a", 2)
    commands += "stop capture ring0\n" + writes("a", 1)
    output = run(script(commands)).stdout
    expect(r"(?s)^ring0: capture ended, 0 frames missed.*^ring1: capture ended", output)
    fields = ["-Tfields", "-eframe.cap_len", "-einfiniband.bth.psn"]
    whole = run([tshark, "-nr", "whole", *fields]).stdout
    assert whole.splitlines() == ["138\t1", "62\t1", "138\t2", "62\t2"]
    assert run([tshark, "-nr", "cut", *fields[:2]]).stdout.split() == ["60"] * 6
    assert Path("whole").stat().st_mode & 0o077 == 0

    os.mkfifo("pipe")
    expect_refusal(script("start capture ring0 pipe\n"), "start its reader first")
    expect_refusal(script("start capture ring0 whole\n" * 2), "being captured already")


@case
def trace_points_mark_trouble() -> None:
    babeltrace = tool("babeltrace")
    home = Path("home").absolute()
    home.mkdir()
    os.environ["HOME"] = str(home)
    commands = PAIR + "connect local a b timeout 13 retry 2 psn 0x50\n"
    commands += "post send a\nsleep 0.2\npost recv b\npoll a\n"
    commands += "set loss ring0 tx 100\npost write a\npoll a status RETRY_EXC_ERR\n"
    traced = testrdma("--ring-pair", eal=["--trace=prdma", "--trace-dir=trace"])
    qpn = int(expect(r"^a: QP (\d+)", run(traced, stdin=commands).stdout)[1])
    run(testrdma("--ring-pair"), stdin=commands)
    assert not list(home.iterdir())

    pattern = rf'prdma\.qp\.(\w+): .*{{ device = "ring0", qpn = 0x{qpn:X}, (.*) }}'
    events = [" ".join(event) for event in re.findall(pattern, run([babeltrace, "trace"]).stdout)]
    # A process that loses its CPU may also time out on the SEND.
    events = [event for event in events if not event.startswith("retransmit psn = 0x50")]
    assert list(dict.fromkeys(events)) == [
        'state from = "RESET", to = "INIT"',
        'state from = "INIT", to = "RTR"',
        'state from = "RTR", to = "RTS"',
        "rnr_wait psn = 0x50, delay_us = 0x280",
        'retransmit psn = 0x51, retries = 0x1, sign = "local_ack_timeout_err"',
        'retransmit psn = 0x51, retries = 0x2, sign = "local_ack_timeout_err"',
        'error status = "RETRY_EXC_ERR"',
        'state from = "RTS", to = "ERR"',
        'state from = "ERR", to = "RESET"',
    ]


@case
def interrupt_stops_a_file() -> None:
    with converse(script(CONNECTED + "bandwidth send a seconds 0 interval 0.05\n")) as app:
        app.expect(r"Mmsg/s .* resent")
        app.process.send_signal(signal.SIGINT)
        app.expect(r"messages verified.*\ntest.cmd:4: interrupted")
        app.expect_exit(128 + signal.SIGINT)


@case
def uc_and_ud() -> None:
    output = run(script(
        "create qp a ring0 type uc\ncreate qp b ring1 type uc qpn 0x100 rkey 7 address 0x1000\n"
        "connect local a b\nset buffer a over-uc\npost recv b\npost write-imm a size 7 imm 5\n"
        "poll b\nshow buffer b size 7\nshow qp b\n"
        "create qp c ring0 type ud\ncreate qp d ring1 type ud receives mbufs\n"
        "connect local c d\nset buffer c over-ud\npost send c size 7\npoll d\n"
        "show buffer d size 7\npoll c\npost recv c\npost send d size 7\npoll c\n"
        "post send c\nsleep 0.05\nmodify qp d reset\n")).stdout
    for pattern in ["^b: QP 256 on ring1", "recv of write, 7 bytes, imm 0x5$", " over-uc$",
                    "type +UC$", "at 0x1000, rkey 0x7$", "^d: mbuf SUCCESS, recv, 7 bytes$",
                    " over-ud$", "^c: request 2 SUCCESS, recv, 47 bytes$"]:
        expect(pattern, output)


@case
def receives_from_a_fixed_sender() -> None:
    events = list(fixed_sender.events(0, "uc", 100))
    del events[50]
    fixed_sender.write_pcap("in", [each for event in events for each in event])
    size = sum(fixed_sender.SIZES[n % len(fixed_sender.SIZES)] for n in range(100) if n != 50)
    argv = testrdma("--dev", f"port=net_pcap0,{fixed_sender.DEVARGS}", "--cmdline-file", "test.cmd",
                    eal=["--vdev", "net_pcap0,rx_pcap=in,tx_pcap=out"])
    Path("test.cmd").write_text(
        "create qp q prdma0 type uc qpn 0x100 rkey 1 receives mbufs\n"
        f"connect remote q {fixed_sender.SENDER} 0x100\nreceive q count 99\n"
        "receive q count 1 seconds 0.05\n")
    result = run(argv, status=1)
    expect(f"^q: 99 messages, {size} bytes, imm 0 to 0x63 with 1 out of sequence$", result.stdout)
    expect("test.cmd:4: only 0 of 1 came", result.stderr)


@case
def refuses_what_a_qp_is_not_for() -> None:
    for line, pattern in [
        ("create qp c ring0 qpn 0x100", "in use"),
        ("create qp c ring0 rkey 1", "in use"),
        ("create qp c ring0 qkey 1", "only a UD QP"),
        ("create qp c ring0 type ud receives refill", "UD lacks"),
        ("connect local a b", "a is UC, and b is UD"),
        ("bandwidth write a", "needs an RC QP"),
        ("listen 7471 qp a", "not RC"),
        ("post write b", "has no write"),
        ("post recv a", "fills itself"),
        ("receive a", "not connected"),
        ("receive b", "has posted receives"),
    ]:
        setup = ("create qp a ring0 type uc qpn 0x100 rkey 1 receives refill\n"
                 "create qp b ring1 type ud\n")
        expect_refusal(script(f"{setup}{line}\n"), f"test.cmd:3: .*{pattern}")


main()
