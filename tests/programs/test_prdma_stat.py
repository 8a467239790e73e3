# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The prdma command's counters and captures."""

import os
import signal
import subprocess

from harness import (
    PATIENCE, case, converse, expect, expect_refusal, main, prdma, prdma_json, prdma_text, run,
    tool,
)
from scenes import finish, qp_numbers, ring_pair

# Ethernet, IPv4, UDP, BTH and ICRC; then a WRITE's RETH, and an ACK's AETH.
HEADERS = 14 + 20 + 8 + 12 + 4
WRITE_FRAME = HEADERS + 16 + 100
ACK_FRAME = HEADERS + 4
WRITE = "post write a size 100\npoll a\n"


def refused(line, pattern):
    expect_refusal(prdma(*line.split()), pattern)


@case
def port_counters():
    with ring_pair() as app:
        refused("stat set lifespan 0", "several devices")
        prdma_text("stat set link ring0/1 lifespan 0")
        finish(app, WRITE * 3)
        assert prdma_text("stat show link ring0/1 counters sent_*,rcvd_pkts") == (
            f"link ring0/1 sent_pkts 3 sent_bytes {3 * WRITE_FRAME} rcvd_pkts 3\n")
        ring0, ring1 = prdma_json("stat")
        assert ring0["rcvd_bytes"] == 3 * ACK_FRAME and ring0["tx_good_packets"] >= 3
        assert ring0.keys() == ring1.keys()
        assert [row["ifname"] for row in prdma_json("stat global")] == ["ring0", "ring1"]

        prdma_text("stat set link ring0 lifespan 10000")
        finish(app, WRITE)
        assert prdma_json("stat show link ring0")[0]["sent_pkts"] == 3


@case
def optional_counters():
    def enabled():
        names = prdma_json("stat mode link ring0/1")[0]["optional-counters"]
        assert set(supported) & prdma_json("stat show link ring0")[0].keys() == set(names)
        return names

    with ring_pair():
        supported = prdma_json("stat mode supported link ring0/1")[0]["optional-counters"]
        assert enabled() == []
        prdma_text(f"stat set link ring0/1 optional-counters {','.join(supported)}")
        assert enabled() == supported
        prdma_text(f"stat set link ring0/1 optional-counters {supported[-1]}")
        refused("stat set link ring0/1 optional-counters dev=ring1", 'no optional counter "dev=')
        assert prdma_text("stat mode ring0") == f"link ring0/1 optional-counters {supported[-1]}\n"
        prdma_text("stat unset link ring0/1 optional-counters")
        assert enabled() == []


@case
def counters_bound_by_hand():
    with ring_pair() as app:
        prdma_text("stat set link ring0 lifespan 0")
        finish(app, WRITE + "create qp c ring0\ncreate qp d ring1\nconnect local c d")
        a, c = qp_numbers(app, "a", "c")
        cntn = prdma_json(f"stat qp bind link ring0/1 lqpn {a}")[0]["cntn"]
        prdma_text(f"stat qp bind link ring0/1 lqpn {c} cntn {cntn}")
        finish(app, WRITE * 2 + "post write c\npoll c")
        counter, = prdma_json(f"stat qp show lqpn {c}")
        assert (counter["cntn"], counter["lqpn"], counter["sent_pkts"]) == (cntn, [a, c], 3)
        expect(f"^link ring0/1 cntn {cntn} .*\n    lqpn: <{a}, {c}>$", prdma_text("stat qp"))
        assert prdma_json(f"stat qp show lqpn {c + 1}") == []
        assert prdma_text("stat qp mode ring0") == "link ring0/1 mode manual\n"
        assert len(prdma_json("res show counter mode manual")) == 1

        refused("stat qp bind link ring0/1 lqpn 9", "no qp 9")
        refused(f"stat qp bind link ring0/1 lqpn {a}", str(a))
        refused("stat qp unbind link ring0/1 cntn 999", "999")
        prdma_text(f"stat qp unbind link ring0/1 cntn {cntn} lqpn {c}")
        assert prdma_json("stat qp")[0]["lqpn"] == [a]
        prdma_text(f"stat qp unbind link ring0/1 cntn {cntn}")
        assert prdma_json("stat qp") == []
        assert prdma_json("stat show link ring0")[0]["sent_pkts"] == 4


@case
def counters_bound_automatically():
    with ring_pair() as app:
        prdma_text("stat qp set link ring0/1 auto type,pid on optional-counters on")
        assert prdma_text("stat qp mode link ring0/1") == (
            "link ring0/1 mode auto type on pid on optional-counters on\n")
        finish(app, "create qp c ring0\ncreate qp d ring0\nconnect local c d")
        counter, = prdma_json(f"stat qp show pid {app.process.pid}")
        assert (counter["qp-type"], counter["lqpn"]) == ("RC", qp_numbers(app, "c", "d"))
        refused("stat qp set link ring0/1 auto type on", "counter")
        prdma_text("stat qp set link ring0/1 auto off")
        assert prdma_json("stat qp mode ring0")[0]["mode"] == "manual"


def dissect(path):
    fields = ["-e", "frame.len", "-e", "frame.cap_len", "-e", "infiniband.bth.opcode"]
    lines = run([tool("tshark"), "-n", "-r", path, "-T", "fields", *fields]).stdout.splitlines()
    return [tuple(map(int, line.split())) for line in lines]


@case
def capture_until_interrupted():
    with ring_pair() as app:
        finish(app, WRITE)
        with converse(prdma("capture", "out", "link", "ring0/1")) as capture:
            capture.expect("capturing on ring0/1")
            finish(app, WRITE * 3)
            capture.process.send_signal(signal.SIGINT)
            capture.expect("6 frames written, 0 missed")
            capture.expect_exit()
    assert dissect("out") == [(WRITE_FRAME, WRITE_FRAME, 10), (ACK_FRAME, ACK_FRAME, 17)] * 3
    assert os.stat("out").st_mode & 0o077 == 0


@case
def capture_within_limits():
    with ring_pair() as app:
        finish(app, WRITE)
        refused("capture nowhere/out link ring0", "cannot write nowhere/out: No such file")
        expect("0 frames written", run(prdma(*"capture f dev ring0 duration 0.1".split())).stderr)
        expect("No space", run(prdma(*"capture /dev/full dev ring0".split()), status=1).stderr)
        argv = prdma(*"capture - link ring1 count 3 snaplen 96".split())
        with open("out", "wb") as out, subprocess.Popen(
            argv, stdout=out, stderr=subprocess.PIPE, text=True
        ) as capture:
            assert capture.stderr
            expect("capturing", capture.stderr.readline())
            finish(app, WRITE * 4)
            assert capture.wait(PATIENCE) == 0
            expect("3 frames written", capture.stderr.read())
    assert [frame[:2] for frame in dissect("out")] == [
        (WRITE_FRAME, 96), (ACK_FRAME, ACK_FRAME), (WRITE_FRAME, 96)]


@case
def capture_counts_what_it_misses():
    def frames():
        counters, = prdma_json("stat show link ring0")
        return counters["sent_pkts"] + counters["rcvd_pkts"]

    with ring_pair() as app:
        prdma_text("stat set link ring0 lifespan 0")
        finish(app, WRITE)
        before = frames()
        with converse(prdma("capture", "/dev/null", "dev", "ring0")) as capture:
            capture.expect("capturing")
            capture.process.send_signal(signal.SIGSTOP)
            finish(app, "post write a size 1M\npoll a\n" * 8)
            capture.process.send_signal(signal.SIGCONT)
            total = frames() - before
            app.type("quit\n")
            written, missed = map(int, capture.expect(r"(\d+) frames written, (\d+) m").groups())
            capture.expect_exit()
    assert written > 0 and missed > 0 and written + missed == total


@case
def capture_outlives_its_process():
    with ring_pair() as app, converse(prdma("capture", "out", "dev", "ring0")) as capture:
        capture.expect("capturing")
        app.process.kill()
        capture.expect("0 frames written; the process then ended")
        capture.expect_exit(1)


main()
