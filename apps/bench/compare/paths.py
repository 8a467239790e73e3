# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Paths that are long, lose frames or reorder them: impaired by "prdma run", and simulated."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack

import between_hosts
import programs
from figures import Contender, Failure, Json, Unavailable, measured, skipped
from machines import Host
from measure import FEW_PAIRS, Bench, take_turns
from rows import FIXED_WINDOW, IMPAIRMENTS, NOT_SELECTIVE, OURS, Row

DEVARGS = {OURS: "", FIXED_WINDOW: "window=128", NOT_SELECTIVE: "selective=0"}
# 64 MiB in flight, so that the program is not what limits a long path.
DEEP_QUEUE = ["-t", "1024"]
# A run includes the round trips in which the window grows, so it must last for many more.
GROWING_TIME_FACTOR = 3
# In Gb/s, for the length of the first run.
GUESSES = {OURS: 5, FIXED_WINDOW: 0.2}
# By default a run has 15,000 trips, of which 15 lie beyond p99.9.
TRIPS_A_SECOND = 50_000
SIMULATOR_PATIENCE_SECONDS = 900


def impaired_row(bench: Bench, host: Host, row: Row) -> Iterator[Json]:
    options = IMPAIRMENTS[row.work.removeprefix("udp-")].split()
    work = programs.WORKS["latency" if row.work == "tail" else "bandwidth"]

    def make(name: str) -> Contender:
        program = programs.perftest(host, work, host.launcher_with(options, DEVARGS[name]),
                                    host.perftest_options + DEEP_QUEUE * (not work.is_latency))
        if work.is_latency:
            # Not tuned, since the median says nothing of the time that the losses take.
            count = max(round(bench.program_seconds * TRIPS_A_SECOND), programs.TRIAL_COUNT)
            return lambda: program(count)
        seconds = bench.program_seconds * (GROWING_TIME_FACTOR if name == OURS else 1)
        return programs.tuned(work, [program], seconds, GUESSES[name], least=programs.LIST)

    return take_turns(bench, [row], work.unit, make, FEW_PAIRS)


def impaired_rows(bench: Bench, rows: list[Row]) -> Iterator[Json]:
    for row in rows:
        try:
            with ExitStack() as stack:
                host = (between_hosts.TwoHosts(bench.build, stack) if row.work.startswith("udp-")
                        else Host(bench.build))
                results = list(impaired_row(bench, host, row))
        except Unavailable as reason:
            results = [skipped(row, reason)]
        yield from results


def simulated_rows(bench: Bench, rows: list[Row]) -> Iterator[Json]:
    """The clock is virtual, so one run will do. A row's value is the lower of its two shares."""
    program = bench.build / "tests/sim/paths/paths"
    if not program.exists():
        raise Unavailable(f"{program} is missing; ./dev bench builds it")
    bench.tell("simulating")
    # Its status also reports a share below the test's bound, which is a figure all the same.
    done = subprocess.run(
        [program, "--jobs=2", f"--filter=paths/@({'|'.join(row.work for row in rows)})"],
        capture_output=True, text=True, timeout=SIMULATOR_PATIENCE_SECONDS, check=False)
    for row in rows:
        lines = re.findall(rf"^{row.work} +(WRITE|READ) +([\d.]+)%, Jain's index ([\d.]+)",
                           done.stdout, re.MULTILINE)
        if len(lines) != 2:
            raise Failure(f"the simulator printed no figures for {row.work}:\n{done.stderr}")
        sample = {op: float(share) for op, share, _ in lines}
        sample["value"] = min(sample.values())
        if "sixteen" in row.work:
            sample |= {f"{op} fairness": float(index) for op, _, index in lines}
        yield measured(row, "%", [sample], [])
