# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Debian's benchmark programs, unmodified, and how to read them."""

import math
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from figures import Contender, Failure, Sample
from machines import Machine, tcp_listens
from rows import BETWEEN

LIST = 32
POST_LISTS = ["-l", str(LIST), "-Q", str(LIST), "-I", "8"]
PERCENTILES = {"value": 50, "p99": 99, "p99.9": 99.9}
TRIAL_COUNT = 16 * LIST
# From this size on, messages take so long that a run may have few.
LONG_MESSAGE = 1 << 20
# It also keeps perftest's table of time stamps small.
MOST_COUNT = 1 << 23


@dataclass(frozen=True)
class Work:
    perftest: str
    size: int
    unit: str
    native: str = ""  # the row of prdma-bench that does the same
    options: tuple[str, ...] = ()
    on_shared_file: bool = False
    ucx_test: str = ""  # with its options, where it is not tag_lat or tag_bw
    # Debian's perftest takes a second to start and end, so most works do without trial runs.
    first_guess: float | None = None

    @property
    def is_long(self) -> bool:
        return self.size >= LONG_MESSAGE

    @property
    def is_latency(self) -> bool:
        return self.unit == "us"

    def from_rate(self, mega_messages: float) -> Sample:
        return {"value": mega_messages * (self.size * 8 / 1e3 if self.unit == "Gb/s" else 1)}

    def seconds_each(self, sample: Sample) -> float:
        if self.is_latency:
            return 2 * sample["value"] / 1e6
        return self.from_rate(1e-6)["value"] / sample["value"]


WORKS = {
    "latency": Work("ib_send_lat", 8, "us", "send-latency-late"),
    "write-latency": Work("ib_write_lat", 2, "us"),
    "rate": Work("ib_write_bw", 8, "Mmsg/s", "write-rate"),
    "lists": Work("ib_write_bw", 8, "Mmsg/s", "write-rate", tuple(POST_LISTS)),
    "bandwidth": Work("ib_write_bw", 64 << 10, "Gb/s", "write-bandwidth", first_guess=100),
    "bandwidth-1m": Work("ib_write_bw", 1 << 20, "Gb/s", first_guess=100),
    "bandwidth-16m": Work("ib_write_bw", 16 << 20, "Gb/s", first_guess=100),
    **{f"lat-{op}-{name}": Work(f"ib_{op}_lat", size, "us", ucx_test=test,
                                first_guess=2 + size / 1e4)
       for op, test in (("send", ""), ("write", "ucp_put_lat"), ("read", "ucp_get -O 1"))
       for name, (_, size) in BETWEEN.items()},
    **{f"bw-{name}": Work("ib_write_bw", size, "Gb/s", first_guess=min(size / 100, 100))
       for name, (_, size) in BETWEEN.items()},
    "atomic-latency": Work("ib_atomic_lat", 8, "us", ucx_test="ucp_fadd -O 1", first_guess=2),
    "atomic-rate": Work("ib_atomic_bw", 8, "Mmsg/s", ucx_test="ucp_fadd -O 32", first_guess=1),
    # In place of perftest, these have programs of the benchmark's own.
    "queues-latency-spinning": Work("", 8, "us"),
    "queues-latency-asleep": Work("", 8, "us"),
    "queues-rate-spinning": Work("", 8, "Mmsg/s"),
    "queues-rate-asleep": Work("", 8, "Mmsg/s", ucx_test="tag_bw -I -E sleep"),
}

# Runs so many messages.
Program = Callable[[int], Sample]


@contextmanager
def buffer_options(work: Work) -> Iterator[list[str]]:
    """For one end of perftest, which maps a buffer to send from and one to receive into."""
    if not work.on_shared_file:
        yield []
        return
    size = 2 * work.size + os.sysconf("SC_PAGESIZE")
    # A container has little shared memory, and the fabric needs some too.
    has_room = shutil.disk_usage("/dev/shm").free > size + (64 << 20)
    with tempfile.NamedTemporaryFile(prefix="prdma-bench-",
                                     dir="/dev/shm" if has_room else None) as file:
        os.posix_fallocate(file.fileno(), 0, size)
        yield [f"--mmap={file.name}"]


def perftest(machine: Machine, work: Work, launcher: list[str], options: list[str]) -> Program:
    machine.need(work.perftest, "perftest")
    size = [] if "atomic" in work.perftest else ["-s", str(work.size)]

    def run(count: int) -> Sample:
        # It times the CPU's clock first, and prints no usable figure if that was disturbed.
        for _ in range(3):
            port = machine.free_port()
            argv = [*launcher, work.perftest, "-F", "-p", str(port), *size,
                    "-n", str(count), *([] if work.is_latency else ["-N"]), *work.options, *options]
            with buffer_options(work) as server, buffer_options(work) as client:
                table = machine.meet([*argv, *server], tcp_listens(port),
                                     [*argv, *client, machine.server_address])
            line = re.search(rf"^ *{work.size} +{count} +(\d[\d.\s]*\d)", table, re.MULTILINE)
            columns = [float(word) for word in line[1].split()] if line else []
            # Least, most, median, mean, deviation, p99 and p99.9; or peak, mean and rate.
            if work.is_latency and len(columns) == 7 and columns[2] > 0:
                return dict(zip(PERCENTILES, (columns[2], *columns[5:])))
            if not work.is_latency and len(columns) == 3 and columns[2] > 0:
                # With long messages, the rate has too few digits. The mean is in MiB/s.
                return work.from_rate(columns[1] * 2**20 / work.size / 1e6 if work.is_long
                                      else columns[2])
        raise Failure(f"{work.perftest} printed no figures:\n{table}")

    return run


def ucx(machine: Machine, work: Work, transports: str, scratch: Path) -> Program:
    machine.need("ucx_perftest", "ucx-utils")
    # Where it is built with MPI, it takes itself for a rank unless its input is a terminal.
    path = shutil.which("ucx_perftest")
    no_mpi = ["-P", "0"] if path and b"-P <0|1>" in Path(path).read_bytes() else []
    test = work.ucx_test or ("tag_lat" if work.is_latency else "tag_bw")
    # One operation at a time may take too little for the digits of a percentile, unlike a trip.
    has_percentiles = "_lat" in test

    def run(count: int) -> Sample:
        # A test gives one percentile, of its last 2048 trips, so latency takes three.
        ranks = PERCENTILES if has_percentiles else {"value": 50}
        count //= len(ranks)
        batch = scratch / "ucx-tests"
        batch.write_text("".join(
            f"{key} -t {test} -s {work.size} -n {count} "
            f"-w {count // 10} -R {rank}\n" for key, rank in ranks.items()))
        port = machine.free_port()
        argv = ["env", f"UCX_TLS={transports}", f"UCX_NET_DEVICES={machine.interface}",
                "ucx_perftest", "-p", str(port), "-b", str(batch), "-f", "-v", *no_mpi]
        table = machine.meet(argv, tcp_listens(port), [*argv, machine.server_address])
        # The name, the count, the percentile, and so on to the overall rate.
        lines = {cells[0]: cells for cells in (line.split(",") for line in table.splitlines())}
        if not ranks.keys() <= lines.keys():
            raise Failure(f"ucx_perftest printed no figures:\n{table}")
        if has_percentiles:
            return {key: float(lines[key][2]) for key in ranks}
        rate = float(lines["value"][-1]) / 1e6
        return {"value": 1 / rate} if work.is_latency else work.from_rate(rate)

    return run


def tuned(work: Work, settings: list[Program], seconds: float,
          guess: float | None = None, least: int = TRIAL_COUNT) -> Contender:
    """The quickest of a contender's settings, with the count of messages that takes so long.

    With only one setting, a guess at its speed saves the trial runs.
    """
    least = LIST if work.is_long else least

    def count_for(sample: Sample) -> int:
        count = math.ceil(seconds / work.seconds_each(sample) / LIST) * LIST
        return min(max(count, least), MOST_COUNT)

    if guess and len(settings) == 1:
        sample, best = {"value": guess}, settings[0]
    else:
        trials = [(program(least), program) for program in settings]
        # So few messages say little, as the program is cold throughout.
        trials = [(program(count_for(sample)), program) for sample, program in trials]
        sample, best = min(trials, key=lambda trial: work.seconds_each(trial[0]))

    def run() -> Sample:
        nonlocal sample
        sample = best(count_for(sample))
        return sample

    return run


def verify_path(machine: Machine, launcher: list[str], address: str) -> None:
    """perftest never looks at its data. rping compares what it SENDs for, READs and WRITEs."""
    machine.need("rping", "rdmacm-utils")
    port = machine.free_port()
    argv = [*launcher, "rping", "-a", address, "-p", str(port), "-V", "-C", "20", "-S", "65535"]
    lister = shlex.quote(machine.prdma) + " res" if launcher else "rdma resource"
    machine.meet([*argv, "-s"], f"{lister} show cm_id 2>/dev/null | grep -q LISTEN", [*argv, "-c"])
