#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Measures what an unmodified program pays under "prdma run". doc/performance.md has the method."""

import argparse
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

PATIENCE_SECONDS = 120
TCP_LISTEN = "0A"


def launched(build: Path, *argv: str) -> list[str]:
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    return ["taskset", "-c", cpus, str(build / "apps/prdma"), "run", "--fabric",
            f"bench-{os.getpid()}", "--", *argv]


def output_of(argv: list[str]) -> str:
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, timeout=PATIENCE_SECONDS,
                          check=True).stdout


def is_listening(port: int) -> bool:
    rows = [line.split() for table in Path("/proc/net").glob("tcp*")
            for line in table.read_text().splitlines()]
    return any(row[1].endswith(f":{port:04X}") and row[3] == TCP_LISTEN for row in rows)


def write_latency(build: Path, iterations: int) -> float:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    argv = launched(build, "ib_write_lat", "-d", "prdma0", "-F", "-n", str(iterations),
                    "-p", str(port))
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not is_listening(port):
                time.sleep(0.02)
            table = output_of([*argv, "127.0.0.1"])
            server.wait(PATIENCE_SECONDS)
        finally:
            server.kill()
    # The columns are bytes, iterations, least, most, and typical, which is the median.
    row = re.search(rf"^ *2 +{iterations} +\S+ +\S+ +(\S+)", table, re.MULTILINE)
    if row is None:
        sys.exit(f"bench: ib_write_lat printed no figures:\n{table}")
    return float(row[1])


def show(name: str, values: list[float], unit: str, limit: float) -> None:
    median = statistics.median(values)
    spread = f"({min(values):.3f}-{max(values):.3f})"
    verdict = "met" if median < limit else "missed"
    print(f"{name:<16}{median:>10.3f} {unit:<4}{spread:<22}< {limit:<5g}{verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build directory")
    parser.add_argument("--runs", type=int, default=5, help="of each measurement (5)")
    parser.add_argument("--idle-seconds", type=float, default=1, help="in each run (1)")
    parser.add_argument("--iterations", type=int, default=2000, help="of ib_write_lat (2000)")
    options = parser.parse_args()
    if options.runs < 1 or options.iterations < 5 or not 0 < options.idle_seconds <= 60:
        parser.error("give at least 1 run and 5 iterations, and up to 60 idle seconds")

    idle = launched(options.build, str(options.build / "apps/prdma-bench-idle"),
                    str(int(options.idle_seconds * 1e6)))
    runs = [[float(word) for word in output_of(idle).split()] for _ in range(options.runs)]
    print(f"{'under prdma run':<16}{'median':>10} {'':<4}{'range':<22}target")
    show("open-device", [run[0] for run in runs], "s", 0.5)
    show("idle-cpu", [run[1] * 100 for run in runs], "%", 1)
    show("idle-resident", [run[2] / 1024 for run in runs], "MiB", 40)
    show("ib_write_lat", [write_latency(options.build, options.iterations)
                          for _ in range(options.runs)], "us", 50)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"bench: {error}")
