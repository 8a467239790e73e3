# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Processes under "prdma run" that have nothing to do never wake, and yet miss nothing."""

import contextlib
import os
import re
import signal
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness import SANITIZER, add_case, case, converse, heavy, main, not_under, skip, tool
from launcher import as_user, launched, test_program, wait_until
from quiet import await_quiet, switches

programs = contextlib.ExitStack()


class Idler:
    def __init__(self, *wrapper: str, options: Sequence[str] = ()) -> None:
        name, *arguments = *wrapper, test_program("idler")
        self.dialogue = programs.enter_context(
            converse(launched(name, *arguments, options=options)))
        self.process = self.dialogue.process
        self.port, self.qpn = self.dialogue.expect(r"port (\d+) qpn (\d+)\n").groups()

    def do(self, line: str) -> None:
        self.dialogue.type(line + "\n")
        self.dialogue.expect(f"done {line.split()[0]}\n")

    def connect(self, server: "Idler") -> None:
        self.do(f"connect {server.port}")
        for end in self, server:
            end.dialogue.expect("ESTABLISHED")

    def pair(self, other: "Idler") -> None:
        self.do(f"pair {other.qpn}")
        other.do(f"pair {self.qpn}")

    def count(self) -> int:
        self.dialogue.type("count\n")
        return int(self.dialogue.expect(r"received (\d+)\n")[1])


def star(hub: Idler, count: int) -> list[Idler]:
    spokes = [Idler() for _ in range(count)]
    for spoke in spokes:
        spoke.connect(hub)
    return spokes


def nothing_wakes(devargs: str) -> None:
    with programs:
        one, other, third = (Idler(options=["--devargs", devargs]) for _ in range(3))
        one.connect(other)
        third.connect(other)
        one.pair(third)
        for _ in range(2):
            one.do("send")
            third.dialogue.expect("completion: success")
            await_quiet(one, other, third)


for way in "on", "off":
    add_case(case, f"nothing_wakes_with_direct_{way}", nothing_wakes, f"direct={way}")


@case
def a_third_process_sees_the_counters_of_sleepers():
    with programs:
        sender, receiver, reader = Idler(), Idler(), Idler()
        sender.pair(receiver)
        for _ in range(2):
            await_quiet(sender, receiver, reader)
            before = reader.count()
            sender.do("send")
            wait_until(lambda: reader.count() > before, "the receiver's count")


def sleepers_notice(end: str) -> None:
    """All but one are stopped, and so cannot pass the news on."""
    with programs:
        victim = Idler()
        first, awake, last = star(victim, 3)
        if end == "fork":
            victim.do("fork")
        await_quiet(victim, first, awake, last)
        for stopped in first, last:
            stopped.process.send_signal(signal.SIGSTOP)
        if end == "exec":
            victim.dialogue.type("exec\n")
        else:
            victim.process.kill()
        awake.dialogue.expect("DISCONNECTED")
        for stopped in first, last:
            stopped.process.send_signal(signal.SIGCONT)
            stopped.dialogue.expect("DISCONNECTED")
        await_quiet(first, awake, last)


add_case(case, "sleepers_notice_a_kill", sleepers_notice, "kill")
add_case(case, "sleepers_notice_an_exec", sleepers_notice, "exec")
add_case(case, "sleepers_notice_the_kill_of_a_parent", sleepers_notice, "fork")


@case
@not_under("address", "thread")
def a_sleeper_notices_a_kill_in_another_pid_namespace():
    unshare = [tool("unshare"), "--map-current-user", "--pid", "--fork", "--kill-child"]
    if subprocess.run(as_user(*unshare, "true"), check=False).returncode != 0:
        skip("an ordinary user may not make namespaces")
    with programs:
        sleeper, victim = Idler(), Idler(*unshare)
        victim.connect(sleeper)
        await_quiet(sleeper)
        victim.process.kill()
        sleeper.dialogue.expect("DISCONNECTED")


@case
@not_under("address", "thread")
def deaths_are_noticed_with_few_descriptors():
    """The hub may have lifelines to only four."""
    with programs:
        hub = Idler(tool("prlimit"), "--nofile=32")
        spokes = star(hub, 7)
        await_quiet(*spokes)
        while len(spokes) > 4:
            spokes.pop().process.kill()
            hub.dialogue.expect("DISCONNECTED")
        await_quiet(hub)


def beacon_of(idler: Idler) -> str:
    files = {os.readlink(fd) for fd in Path(f"/proc/{idler.process.pid}/fd").iterdir()}
    sockets = re.findall(r"(\d+) @(prdma-beacon-\w+)", Path("/proc/net/unix").read_text())
    (name,) = (name for inode, name in sockets if f"socket:[{inode}]" in files)
    return "\0" + name


@case
def a_full_beacon_is_emptied():
    """As it is once many have come and gone."""
    with programs:
        victim = Idler()
        (early,) = star(victim, 1)
        await_quiet(victim, early)
        beacon, before = beacon_of(victim), switches(victim.process.pid)
        with contextlib.suppress(BlockingIOError):
            for _ in range(1000):
                with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as s:
                    s.connect(beacon)
            raise AssertionError("its queue has no end")
        assert SANITIZER == "thread" or switches(victim.process.pid) == before
        (late,) = star(victim, 1)
        await_quiet(victim, early, late)
        victim.process.kill()
        for survivor in early, late:
            survivor.dialogue.expect("DISCONNECTED")


@case
@heavy
def a_full_fabric_sleeps_and_notices_a_kill():
    with programs:
        hub = Idler(tool("prlimit"), "--nofile=1024")
        spokes = star(hub, 126)
        await_quiet(hub, *spokes)
        hub.process.kill()
        for spoke in spokes:
            spoke.dialogue.expect("DISCONNECTED")
        await_quiet(*spokes)


main()
