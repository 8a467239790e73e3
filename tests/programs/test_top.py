# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""prdma top, on a pseudo-terminal and in a pipe."""

import contextlib
import fcntl
import json
import os
import re
import select
import signal
import struct
import subprocess
import termios
import time

from harness import (
    PATIENCE, case, converse, expect, expect_refusal, main, prdma, prdma_text,
)
from scenes import finish, imitate, lone_device, qp_numbers, ring_pair

HOME = b"\x1b[H"
GIVEN_BACK = b"\x1b[?25h\x1b[?1049l"
AMOUNT = r"[1-9][\d.]*[kMG]?"


class Screen:
    def __init__(self):
        self.master, self.slave = os.openpty()
        self.modes = termios.tcgetattr(self.slave)
        self.unread = b""
        self.resize(80, 24)

    def resize(self, width, height):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    def read_until(self, mark):
        while mark not in self.unread:
            assert select.select([self.master], [], [], PATIENCE)[0], f"no {mark!r} came"
            self.unread += os.read(self.master, 65536)
        text, _, self.unread = self.unread.partition(mark)
        return text

    def expect(self, pattern, width=80, height=24):
        """Waits for a frame that matches and fits."""
        deadline = time.monotonic() + PATIENCE
        while True:
            frame = re.sub(r"\r|\x1b\[[\d;]*[mKJ]", "", self.read_until(HOME).decode())
            lines = frame.split("\n")
            fits = len(lines) <= height and max(map(len, lines)) <= width
            if fits and re.search(pattern, frame, re.MULTILINE):
                print(frame)
                return frame
            assert time.monotonic() < deadline, f"no frame matches {pattern!r}:\n{frame}"

    def expect_given_back(self):
        self.read_until(GIVEN_BACK)
        deadline = time.monotonic() + PATIENCE
        while termios.tcgetattr(self.slave) != self.modes:
            assert time.monotonic() < deadline, "the terminal's modes are not restored"
            time.sleep(0.01)


@contextlib.contextmanager
def watch(locale="C.UTF-8"):
    screen = Screen()
    with subprocess.Popen(
        prdma("top", "interval", "0.1"), stdin=screen.slave, stdout=screen.slave,
        env={**os.environ, "TERM": "xterm", "LC_ALL": locale}, start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as top:
        try:
            screen.expect("^prdma top .* q quits$")
            yield screen, top
        finally:
            top.kill()


@case
def traffic_loss_and_trouble_at_80_by_24():
    with ring_pair() as app, watch() as (screen, _):
        finish(app, "create qp c ring0\ncreate qp d ring1\nconnect local c d\n"
                    "post write c rkey 5\npoll c status REM_ACCESS_ERR\nset loss ring0 tx 2")
        a, b, c = qp_numbers(app, "a", "b", "c")
        app.type("bandwidth write a size 64K seconds 60\n")
        frame = screen.expect(rf"^ring0/1 +ACTIVE( +{AMOUNT}){{6}} +1 +\d+%\n"
                              r"  tx .*█.* rx .*█.* retx .*█.*\n"
                              rf"  dropped so far: .*{AMOUNT} drop_injected_tx(.*\n)*"
                              rf"ring0/1 +{a} RC +prdma-\S+ +192.0.2.2( +{AMOUNT}){{3}} ")
        expect(rf"^ring0/1 +{c} RC .* !failed$", frame)
        expect(rf"^ring1/1 +{b} RC +\[tour\] ", frame)

        screen.resize(50, 9)
        screen.expect(r"^PORT +QPN .*CONDITION *\n(.*\n)+and \d more", 50, 9)
        for size in (1, 1), (12, 5), (500, 3):
            screen.resize(*size)
            screen.expect("^(~|prdma top)", *size)
        screen.resize(132, 40)
        screen.expect(r"^PORT +QPN TYPE +PID .* RX pkt/s", 132, 40)


@case
def terminal_is_given_back():
    with lone_device("app", 1):
        for key in b"q", b"\x03", None:
            with watch() as (screen, top):
                assert termios.tcgetattr(screen.slave) != screen.modes
                if key:
                    os.write(screen.master, key)
                else:
                    top.terminate()
                screen.expect_given_back()
                assert top.wait(PATIENCE) == 0
        with watch() as (screen, top):
            os.write(screen.master, b"\x1a")
            screen.expect_given_back()
            os.waitid(os.P_PID, top.pid, os.WSTOPPED)
            top.send_signal(signal.SIGCONT)
            screen.expect("^prdma0/1 ")


@case
def processes_come_and_go():
    with lone_device("first", 1) as first, watch(locale="C") as (screen, _):
        assert screen.expect(r"^  tx +_+ 0 (.*\n)+no QP has moved").isascii()
        with lone_device("second", 2) as second:
            screen.expect(rf"2 processes(.*\n)+prdma0/1@{second.process.pid} +ACTIVE +0 ")
        screen.expect(r"1 process,(.*\n)+prdma0/1 +ACTIVE")
        first.process.kill()
        screen.expect(r"0 processes.*\nfound no prdma process")
        with ring_pair():
            screen.expect("^ring1/1 +ACTIVE")


@case
def rates_account_for_known_traffic():
    with ring_pair() as app, converse(prdma("-j", "top", "interval", "0.2")) as top:
        finish(app, "post write a\npoll a")
        top.expect(r'"type":"RC".*\n')
        top.expect(r'"type":"RC".*"tx_pps":0.0,.*\n')
        finish(app, "post write a size 4096\npoll a")
        while True:
            frame = json.loads(top.expect(r".*\n")[0])
            if (qp := min(frame["qps"], key=lambda qp: qp["ifname"]))["tx_pps"] > 0:
                break
    ethernet, ip, udp, bth, reth, icrc = 14, 20, 8, 12, 16, 4
    bits = 8 * (ethernet + ip + udp + bth + reth + 4096 + icrc)
    assert round(qp["tx_bps"] / qp["tx_pps"]) == bits
    assert (frame["processes"], frame["qp_count"], len(frame["ports"])) == (1, 4, 2)


@case
def plain_frames_in_a_pipe():
    expect_refusal(prdma("top"), "found no prdma process")
    expect_refusal(prdma("top", "interval", "0"), "interval must be")
    expect_refusal(prdma("top", "count", "0"), "count must be")
    row = {"port": 1, "comm": "\x1b[2J", "troubled": 1, "condition": "failed"}
    imitate("dpdk/other/dpdk_telemetry.v2", {
        "/prdma/info": {"pid": 7, "devices": ["x"]},
        "/prdma/dev": {"ifname": "x", "ports": 1},
        "/prdma/port": {"state": "DOWN"},
        "/prdma/stats": {},
        "/prdma/activity": {"rows": {qpn: {**row, "lqpn": qpn} for qpn in range(30)}},
    })
    text = prdma_text("top interval 0.1 count 2")
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 80
    assert text.count("prdma top") == text.count("and 10 more") == 2
    expect(r"^x/1 +0 .*\[\\x1b.* !failed$", text)
    assert prdma_text("top interval 0.1 count 1 qps 3").count("!failed") == 3
    expect_refusal(prdma("top", "link", "y"), 'no device "y"')


main()
