#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Measures prdma beside raw frames, UCX, TCP and Soft-RoCE: see doc/reference/performance.md."""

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
import paths
import tables
from figures import Failure, Json, Unavailable, skipped
from rows import NAMES, SECTIONS, SWEEPS

TOP = Path(__file__).resolve().parents[3]
TOLERABLE_PERCENT = 10
MEASURERS = {**dict.fromkeys(("run", "host", "sizes", "applications", "threads", "process"),
                             measure.host_rows),
             "udp": measure.udp_rows, "paths": paths.impaired_rows,
             "simulated": paths.simulated_rows, "guest": measure.guest_rows}


def names_matching(pattern: str) -> list[str]:
    if pattern in SECTIONS:
        return [row.name for row in SECTIONS[pattern]]
    return [name for name in NAMES if fnmatchcase(name, pattern)]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__, usage="%(prog)s [OPTION...] [ROW...]",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="It fails if data arrives damaged, and never for being slow. The rows are:\n\n" +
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
    parser.add_argument("--from", type=Path, dest="sources", metavar="FILE", nargs="+",
                        action="extend", help="measure nothing, and take the JSON of earlier "
                        "runs; a later file's rows replace an earlier one's")
    parser.add_argument("--write-doc", action="store_true",
                        help="write the tables and charts of performance.md, and the README's")
    parser.add_argument("--top", type=Path, default=TOP, metavar="DIR",
                        help="the source tree that has those pages (this one)")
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


def find_block(page: Path, name: str) -> re.Match[str]:
    place = re.search(rf"<!-- bench: {name} -->\n(.*?)<!-- end -->", page.read_text(), re.DOTALL)
    if place is None:
        raise Failure(f"{page} lacks <!-- bench: {name} --> and <!-- end -->")
    return place


def write_block(page: Path, name: str, block: str) -> None:
    place = find_block(page, name)
    page.write_text(f"{place.string[:place.start(1)]}\n{block}\n{place.string[place.end(1):]}")


def write_doc(run: Json, top: Path) -> None:
    page = top / "doc/reference/performance.md"
    blocks = tables.markdown(run)
    for name, block in blocks.items():
        write_block(page, name, block)
    results = {result["name"]: result for result in run["rows"]}
    for sweep in SWEEPS:
        if sweep.name in results:
            page.with_name(f"{sweep.name}.svg").write_text(charts.draw(sweep, results[sweep.name]))
    write_block(top / "README.md", "headline",
                tables.headline_table(lambda section: find_block(page, section)[1]))
    left = [name for name in SECTIONS if name not in blocks]
    left += [sweep.name for sweep in SWEEPS if sweep.name not in results]
    if left:
        print(f"bench: left as they were, for lack of rows: {', '.join(left)}", file=sys.stderr)
    if absent := [name for name, result in results.items() if "skipped" in result]:
        print(f"bench: {tables.ABSENT}: {', '.join(absent)}", file=sys.stderr)


def read_runs(sources: list[Path], names: list[str]) -> Json:
    """As one run, with those of the rows that it has. A skipped row replaces no other."""
    setting, seconds, disturbance, results = dict[str, object](), 0, 0, dict[str, Json]()
    for source in sources:
        try:
            run = json.loads(source.read_text())
            setting |= run["setting"]
            seconds += run["seconds"]
            disturbance = max(disturbance, run["setting"]["others_cpu_percent"])
            for result in run["rows"]:
                tables.text(result)
                if "skipped" not in result or result["name"] not in results:
                    results[result["name"]] = result
        except (ValueError, LookupError, TypeError):
            raise Failure(f"{source} is not what --json prints") from None
    return {"setting": setting | {"others_cpu_percent": disturbance}, "seconds": seconds,
            "rows": [results[name] for name in names if name in results]}


def main() -> None:
    options = parse_options()
    names = [name for name in NAMES
             if any(name in names_matching(pattern) for pattern in options.patterns or ["*"])]
    run = read_runs(options.sources, names) if options.sources else None
    if not options.json:
        print(tables.HEADING.rstrip(), flush=True)
    if run is None:
        with tempfile.TemporaryDirectory(prefix="prdma-bench-") as scratch:
            os.environ["RUNTIME_DIRECTORY"] = scratch
            run = run_rows(options, names, Path(scratch))
    elif not options.json:
        print(*map(tables.text, run["rows"]), sep="\n")
    if options.json:
        print(json.dumps(run, indent=1))
    if options.write_doc:
        write_doc(run, options.top)


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
