# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""prdma-testrdma at a terminal."""

import contextlib
import fcntl
import pty
import subprocess
import termios
from collections.abc import Iterator

from harness import Dialogue, case, main, testrdma

CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"


@contextlib.contextmanager
def prompt(lcores: int = 1) -> Iterator[Dialogue]:
    master, terminal = pty.openpty()
    settings = termios.tcgetattr(terminal)
    with subprocess.Popen(
        testrdma("--ring-pair", lcores=lcores),
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        try:
            app = Dialogue(process, master, master)
            app.expect("testrdma> ")
            yield app
            app.expect_exit()
            assert termios.tcgetattr(terminal) == settings
        finally:
            process.kill()


@case
def helps_and_survives_mistakes() -> None:
    with prompt() as app:
        app.type("help\n")
        app.expect(r"Traffic\n +latency OPERATION QP \.\.\. +Time one")
        app.type("help connect\n")
        app.expect(r"connect remote QP ADDRESS QPN(.|\n)* timeout N .*\(default 14\)")
        app.type("shw devices\n")
        app.expect('error: unknown command "shw"')
        app.type("show devices\n")
        app.expect("ring1 ")
        app.type(UP + "\n")
        app.expect("ring1 ")
        app.type("quit\n")


@case
def completes() -> None:
    with prompt() as app:
        app.type("cr\t\tleft r\t0\n")
        app.expect(r"create qp left ring0\nleft: QP \d+")
        app.type("show \t")
        app.expect(r"counters +Show the port's counters")
        app.type("q\t\t\n")
        app.expect(r"show qp left \nleft: QP \d+")
        app.type("bandw\tfe\t\tch\t?")
        app.expect(r"bandwidth fetch-add left check \n +all *\n +stamps")
        app.type(CTRL_C)
        app.expect(r"\^C\ntestrdma> ")
        app.type(CTRL_D)


@case
def polls_while_it_waits() -> None:
    with prompt() as app:
        app.type("create qp a ring0\ncreate qp b ring1\nconnect local a b\n")
        app.type("set buffer a arrived\npost write a\n")
        # No command here waits, so only the prompt can move the write along.
        for _ in range(10000):
            app.type("show buffer b size 7\n")
            if app.expect(r"\n000000 .*  (\S+)\n")[1] == "arrived":
                break
        else:
            raise AssertionError("the write never arrived")
        app.type("quit\n")


@case
def ctrl_c_stops_traffic() -> None:
    with prompt(lcores=2) as app:
        app.type("create qp a ring0\ncreate qp b ring1\nconnect local a b timeout 16\n")
        app.type("bandwidth send a size 100 seconds 0 interval 0.05\n")
        app.expect(r" s +(?!0\.000)[\d.]+ Mmsg/s")
        app.type(CTRL_C)
        app.expect(r"send 100 B: \d+ messages verified.*\ntestrdma> ")
        app.type("latency send b count 10\n")
        app.expect("10 messages verified")
        app.type("quit\n")


main()
