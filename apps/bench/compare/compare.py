#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Measures prdma beside the floor, UCX and Soft-RoCE. doc/reference/performance.md has the method."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path

import charts
import measure
import tables
from figures import Failure, Json, Unavailable, skipped
from rows import NAMES, SECTIONS, SWEEPS

DOC = Path(__file__).resolve().parents[3] / "doc/reference"
TOLERABLE_PERCENT = 10
MEASURERS = {**dict.fromkeys(("run", "host", "sweep", "process"), measure.host_rows),
             "udp": measure.udp_rows, "guest": measure.guest_rows}


def names_matching(pattern: str) -> list[str]:
    if pattern in SECTIONS:
        return [row.name for row in SECTIONS[pattern]]
    return [name for name in NAMES if fnmatchcase(name, pattern)]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__, usage="%(prog)s [OPTION...] [ROW...]",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="The exit status reports bad data, but not a missed target. The rows are:\n\n" +
        textwrap.indent(textwrap.fill(" ".join(NAMES), 76, break_on_hyphens=False), "  "))
    parser.add_argument("patterns", nargs="*", metavar="ROW",
                        help="a row, a pattern such as '*-loss-*', or one of the tables "
                        f"{', '.join(SECTIONS)} (all)")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--json", action="store_true", help="print the run as JSON, at its end")
    parser.add_argument("--pairs", type=int, metavar="N", help="runs of each contender "
                        f"({measure.NATIVE_PAIRS} of the native API, else {measure.PAIRS} or "
                        f"{measure.FEW_PAIRS})")
    parser.add_argument("--seconds", type=float, default=0.15, metavar="S",
                        help="of a run of the native API; the others follow (0.15)")
    parser.add_argument("--ours-only", action="store_true", help="leave out what is beside prdma")
    parser.add_argument("--from", type=Path, dest="source", metavar="FILE",
                        help="take the JSON of an earlier run, and measure nothing")
    parser.add_argument("--write-doc", action="store_true",
                        help="put the tables into performance.md, and the charts beside it")
    parser.add_argument("--doc", type=Path, default=DOC, metavar="DIR", help="where that is (doc/)")
    options = parser.parse_intermixed_args()
    if options.pairs is not None and not 1 <= options.pairs <= 1000:
        raise Failure("--pairs must be from 1 to 1000")
    if not 0.001 <= options.seconds <= 10:
        raise Failure("--seconds must be from 0.001 to 10")
    for pattern in options.patterns:
        if not names_matching(pattern):
            raise Failure(f'no row matches "{pattern}": --help lists them')
    return options


def results_of(bench: measure.Bench, names: list[str]) -> Iterator[Json]:
    """One for each name, in that order."""
    for measurer, sections in groupby(SECTIONS, MEASURERS.get):
        rows = [row for section in sections for row in SECTIONS[section] if row.name in names]
        done = 0
        try:
            for result in (measurer or measure.native_rows)(bench, rows) if rows else ():
                done += 1
                yield result
        except Unavailable as reason:
            yield from (skipped(row, reason) for row in rows[done:])
    yield from (measure.sweep_curves(bench, sweep) for sweep in SWEEPS if sweep.name in names)


def describe_machine() -> Json:
    cpu = dict(re.findall(r"^(.*?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    # A hypervisor may give every generation the same name.
    family = f", family {cpu['cpu family']}" if "cpu family" in cpu else ""
    return {"cpu": cpu.get("model name", platform.machine()) + family,
            "linux": ".".join(platform.release().split(".")[:2])}


def others_cpu_seconds() -> float:
    """What our two CPUs have given so far to other programs, and to the host's other guests."""
    names = [f"cpu{cpu}" for cpu in sorted(os.sched_getaffinity(0))[:2]]
    ticks = 0
    for name, *columns in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in names:
            user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, columns[:8])
            ticks += user + nice + system + irq + softirq + steal
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def run_rows(options: argparse.Namespace, names: list[str], scratch: Path) -> Json:
    bench = measure.Bench(options.build, scratch, options.pairs, options.seconds, options.ours_only)
    started, others, results = time.monotonic(), others_cpu_seconds(), list[Json]()

    def announce(upcoming: list[str]) -> None:
        place = f"[{len(results) + 1}/{len(names)}, {time.monotonic() - started:.0f} s]"
        bench.stage = f"{place} {upcoming[0]}" if upcoming else ""
        bench.tell()

    announce(names)
    for result in results_of(bench, names):
        results.append(result)
        announce([])
        if not options.json:
            print(tables.text(result), flush=True)
        announce(names[len(results):])
    seconds = time.monotonic() - started
    disturbance = max(round(100 * (others_cpu_seconds() - others) / seconds), 0)
    if disturbance > TOLERABLE_PERCENT:
        print(f"bench: other work took {disturbance}% of a CPU, so do not trust these figures",
              file=sys.stderr)
    return {"setting": describe_machine() | bench.setting | {"others_cpu_percent": disturbance},
            "seconds": round(seconds), "rows": results}


def write_doc(run: Json, directory: Path) -> None:
    page = directory / "performance.md"
    text = page.read_text()
    blocks = tables.markdown(run)
    for name, block in blocks.items():
        place = re.search(rf"<!-- bench: {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)
        if place is None:
            raise Failure(f"{page} lacks <!-- bench: {name} --> and <!-- end -->")
        text = f"{text[:place.start(1)]}\n{block}\n{text[place.end(1):]}"
    page.write_text(text)
    results = {result["name"]: result for result in run["rows"]}
    for sweep in SWEEPS:
        if sweep.name in results:
            (directory / f"{sweep.name}.svg").write_text(charts.draw(sweep, results[sweep.name]))
    left = [name for name in SECTIONS if name not in blocks]
    left += [sweep.name for sweep in SWEEPS if sweep.name not in results]
    if left:
        print(f"bench: left as they were, for lack of rows: {', '.join(left)}", file=sys.stderr)


def read_run(path: Path) -> Json:
    try:
        run: Json = json.loads(path.read_text())
        for result in run["rows"]:
            tables.text(result)
    except (ValueError, LookupError, TypeError):
        raise Failure(f"{path} is not what --json prints") from None
    return run


def main() -> None:
    options = parse_options()
    names = [name for name in NAMES
             if any(name in names_matching(pattern) for pattern in options.patterns or ["*"])]
    run = read_run(options.source) if options.source else None
    if not options.json:
        print(tables.HEADING.rstrip(), flush=True)
    if run is None:
        with tempfile.TemporaryDirectory(prefix="prdma-bench-") as scratch:
            os.environ["RUNTIME_DIRECTORY"] = scratch
            run = run_rows(options, names, Path(scratch))
    else:
        run["rows"] = [result for result in run["rows"] if result["name"] in names]
        if not options.json:
            print(*map(tables.text, run["rows"]), sep="\n")
    if options.json:
        print(json.dumps(run, indent=1))
    if options.write_doc:
        write_doc(run, options.doc)


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
