# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Pairs of the program in ledger/: their rounds, the audit of each, and the memory they hold."""

import contextlib
import functools
import itertools
import os
import signal
import struct
import time
from pathlib import Path
from typing import NamedTuple

from harness import converse, run
from launcher import rest_of, test_program, wait_until

PORT = "7471"
# Each pattern with each way of waiting.
STYLES = ["stream spin", "ping-pong sleep", "ping-pong spin", "stream sleep"]
# ACK timeouts, whose eight tries last 8.6 s and 0.13 s.
PATIENT = 18
HASTY = 12
# A connection is at work once so many more requests have succeeded, and is then given this long.
HEADWAY = 4
HEADWAY_SECONDS = 0.05
SUCCESS = "success"
FLUSHED = "Work Request Flushed Error"
RETRIES_EXCEEDED = "transport retry counter exceeded"

_books = (Path(f"book{number}") for number in itertools.count())


@functools.cache
def ledger_program():
    return test_program("ledger/ledger")


class Head(NamedTuple):
    """The start of a struct book."""

    succeeded: int
    completed: int
    posted: int
    received: int
    receives_completed: int
    receives_posted: int
    failure: int


HEAD = struct.Struct("6QI")


class Footprint(NamedTuple):
    allocated: int
    resident: int
    descriptors: int
    mappings: int


# What connections in time-wait, a dead peer's rings and the first use of a page may add.
SLACK = Footprint(allocated=16 << 10, resident=2 << 20, descriptors=0, mappings=6)


def footprint(pid, allocated=0):
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    resident = sum(int(status[kind].split()[0]) << 10 for kind in ("RssAnon", "RssShmem"))
    return Footprint(allocated, resident, len(os.listdir(process / "fd")),
                     len((process / "maps").read_text().splitlines()))


def expect_no_growth(footprints):
    """The first half warms up. A leak lifts every later footprint, and what is passing does not."""
    print(*footprints, sep="\n")
    half = len(footprints) // 2
    for name, slack, values in zip(Footprint._fields, SLACK, zip(*footprints)):
        assert min(values[-2:]) <= max(values[:half]) + slack, f"{name} grows: {values}"


class Ledger:
    def __init__(self, dialogue):
        self.dialogue = dialogue
        self.process = dialogue.process
        self.book = None
        self.footprints = []

    def begin(self, style, timeout, ending):
        self.book = next(_books)
        self.dialogue.type(f"{self.book} {style} {timeout} {ending}\n")

    def head(self):
        if self.process.poll():
            raise AssertionError(f"it has failed:\n{rest_of(self.dialogue)}")
        head = b""
        with contextlib.suppress(FileNotFoundError), self.book.open("rb") as book:
            head = book.read(HEAD.size)
        return Head(*HEAD.unpack(head.ljust(HEAD.size, b"\0")))

    def stop_posting(self):
        self.process.send_signal(signal.SIGUSR1)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def await_sleep(self):
        self.dialogue.expect("asleep\n")

    def wake(self):
        self.dialogue.type("\n")

    def outcome(self):
        """SUCCESS if each request of the round had it, and otherwise the status of the failure."""
        succeeded, posted, allocated, status = self.dialogue.expect(
            r"over: (\d+) of (\d+) succeeded, and (\d+) bytes are allocated; (.*)\n").groups()
        self.footprints.append(footprint(self.process.pid, int(allocated)))
        return SUCCESS if succeeded == posted and int(posted) > 0 else status


@contextlib.contextmanager
def ledger(launch, side, address):
    """Side 0 listens. launch(side, program, *arguments) gives the command."""
    # The C library would count the blocks that it keeps for each thread as allocated.
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0"
    role = ["listen", "connect"][side]
    with converse(launch(side, ledger_program(), role, address, PORT)) as dialogue:
        dialogue.expect("ready\n")
        yield Ledger(dialogue)


def await_headway(pair):
    """Or a failure, which a hasty connection may meet on a busy machine."""
    goals = [end.head().succeeded + HEADWAY for end in pair]

    def is_made():
        heads = [end.head() for end in pair]
        return any(head.failure for head in heads) or all(
            head.succeeded >= goal for head, goal in zip(heads, goals))

    wait_until(is_made, "headway")
    time.sleep(HEADWAY_SECONDS)


@contextlib.contextmanager
def audited_round(pair, style, timeout=PATIENT, endings=("sleep", "sleep")):
    """It is under way on entry, and goes on until an end is told to stop posting."""
    for end, ending in zip(pair, endings):
        end.begin(style, timeout, ending)
    await_headway(pair)
    yield
    run([ledger_program(), "audit", *(str(end.book) for end in pair)])
    for end in pair:
        end.book.unlink()


def finish(*ends):
    """Ends a round of those that sleep after it, and returns their outcomes."""
    for end in ends:
        end.stop_posting()
    for end in ends:
        end.await_sleep()
    for end in ends:
        end.wake()
    return [end.outcome() for end in ends]
