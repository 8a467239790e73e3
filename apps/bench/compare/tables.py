# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""A run as text for the terminal, and as the tables of doc/reference/performance.md."""

import math
import re
from collections.abc import Callable
from itertools import groupby

from figures import Json
from rows import BETWEEN, HEADLINES, SECTIONS, Row

ROWS = {row.name: row for rows in SECTIONS.values() for row in rows}
LINE = "{:<27}{:>14}{:>9}  {}"
HEADING = LINE.format("", "prdma", "beside", "prdma is (range)")
# For a row that the machine could not run.
ABSENT = "not measured"
UNITS = {"us": "µs", "Mmsg/s": "M/s"}
LINE_RATES = (100, 400)
# The preamble, Ethernet, IPv4, UDP, BTH, ICRC, FCS and the gap between frames.
WIRE_OVERHEAD = 8 + 14 + 20 + 8 + 12 + 4 + 4 + 12


def number(value: float) -> str:
    """With three significant digits, or all of those before the point."""
    if value == 0:
        return "0"
    return f"{value:,.{min(max(2 - math.floor(math.log10(abs(value))), 0), 6)}f}"


def extent(figure: Json) -> str:
    return f"({number(figure['min'])}-{number(figure['max'])})"


def ratio(result: Json) -> str:
    figure = result["ratio"]
    return f"{number(figure['median'])}{ROWS[result['name']].scale.suffix} {extent(figure)}"


def details(side: Json) -> str:
    return ", ".join(f"{key} {number(value)}" for key, value in side["details"].items())


def text(result: Json) -> str:
    name = result["name"]
    if "skipped" in result:
        return f"{name:<26} skipped: {result['skipped']}"
    if "curves" in result:
        points = next(iter(result["curves"].values()))
        return "\n".join([
            f"{name + ', ' + result['unit']:<22}" + "".join(f"{p['at']:>8g}" for p in points),
            *(f"  {label:<20}" + "".join(f"{number(p['median']):>8}" for p in curve)
              for label, curve in result["curves"].items())])
    row, ours, baseline = ROWS[name], result["ours"], result.get("baseline")
    lines = [LINE.format(
        name, f"{number(ours['median'])} {result['unit']:<6}",
        number(baseline["median"]) if baseline else "",
        ratio(result) if baseline else extent(ours))]
    lines[0] += " (emulated)" * result.get("emulated", False)
    if ours["details"]:
        theirs = details(baseline) if baseline else ""
        lines.append(f"    {details(ours)}" + f"; {row.against}: {theirs}" * bool(theirs))
    if name == "write-telemetry" and result["ratio"]["interval95"]:
        lines.append("    with 95% confidence, {:.3f}x to {:.3f}x".format(
            *result["ratio"]["interval95"]))
    return "\n".join(lines)


def table(heading: list[str], lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in
                   [heading, ["---"] * len(heading), *lines])


def figure_cell(side: Json, unit: str) -> str:
    values = [side["median"], *(side["details"][key] for key in ("p99", "p99.9")
                                if key in side["details"])]
    drops = f", {side['details']['drops']:,.0f} drops" if "drops" in side["details"] else ""
    return f"{' / '.join(map(number, values))} {UNITS.get(unit, unit)}{drops}"


def comparison_table(results: list[Json], _setting: Json) -> str:
    def cells(row: Row, result: Json) -> list[str]:
        if "skipped" in result:
            return [row.title, ABSENT, row.against, ""]
        ours = figure_cell(result["ours"], result["unit"])
        if not row.against:
            return [row.title, f"{ours} {extent(result['ours'])}", "", ""]
        return [row.title, ours,
                f"{row.against}: {figure_cell(result['baseline'], result['unit'])}", ratio(result)]

    return table(["", "prdma", "beside", "prdma is (range)"],
                 [cells(ROWS[result["name"]], result) for result in results])


def sizes_table(results: list[Json], _setting: Json) -> str:
    def cell(result: Json) -> str:
        if "skipped" in result:
            return ABSENT
        unit = UNITS.get(result["unit"], result["unit"])
        return (f"{number(result['ours']['median'])} {unit}, "
                f"UCX {number(result['baseline']['median'])}: {ratio(result)}")

    return table(["", *(size for size, _ in BETWEEN.values())],
                 [[title, *map(cell, line)] for title, line in
                  groupby(results, lambda result: ROWS[result["name"]].title)])


def simulated_table(results: list[Json], _setting: Json) -> str:
    def cell(result: Json, op: str) -> str:
        figures = result["ours"]["details"]
        fairness = figures.get(f"{op} fairness")
        return f"{figures[op]:.1f}%" + (f", fairness {fairness:.3f}" if fairness else "")

    return table(["path: rate, round trip and faults", "WRITE", "READ"],
                 [[ROWS[result["name"]].title, cell(result, "WRITE"), cell(result, "READ")]
                  for result in results])


def lcores_table(results: list[Json], setting: Json) -> str:
    lines, tsc_hz = [], setting["tsc_hz"]
    for result in results:
        payload = int(result["name"].removeprefix("cycles-"))
        for side, cycles in result["ours"]["details"].items():
            needs = [rate * 1e9 / 8 / (payload + WIRE_OVERHEAD) * cycles / tsc_hz
                     for rate in LINE_RATES]
            lines.append([f"{payload} B", side, number(cycles), *(f"{n:.1f}" for n in needs)])
    return table(["payload", "side", f"cycles a packet at {tsc_hz / 1e9:.2f} GHz, measured",
                  *(f"lcores for {rate} Gb/s, calculated" for rate in LINE_RATES)], lines)


LAYOUTS: dict[str, Callable[[list[Json], Json], str]] = {
    "sizes": sizes_table, "simulated": simulated_table, "cycles": lcores_table}


def markdown(run: Json) -> dict[str, str]:
    """The table of each section that the run has in full, unless it had to skip all of it."""
    results = {result["name"]: result for result in run["rows"] if "skipped" in result
               or "baseline" in result or "ours" in result and not ROWS[result["name"]].against}
    blocks = {}
    for section, rows in SECTIONS.items():
        chosen = [results[row.name] for row in rows if row.name in results]
        if len(chosen) == len(rows) and any("ours" in result for result in chosen):
            blocks[section] = LAYOUTS.get(section, comparison_table)(chosen, run["setting"])
    if "ring" in blocks:
        blocks["setting"] = ("Measured on {cpus} ({cpu}), with Linux {linux}, {dpdk},\n"
                             "the {icrc} ICRC kernel and no hugepages. Other work took "
                             "{others_cpu_percent}% of a CPU.\n").format(**run["setting"])
    return blocks


def headline_table(block_of: Callable[[str], str]) -> str:
    """From the page's own tables, so that the two agree whichever of them a run has replaced."""
    lines = {}
    for section, rows in SECTIONS.items():
        for row in (row for row in rows if row.name in HEADLINES):
            line = re.search(rf"^\| {re.escape(row.title)} \| (.*) \| "
                             rf"({re.escape(row.against)}: .*) \| (.*) \(.*\) \|$",
                             block_of(section), re.MULTILINE)
            if line:
                # Only the medians.
                lines[row.name] = [re.sub(r" / [\d,.]+|, [\d,]+ drops", "", cell)
                                   for cell in line.groups()]
    return table(["", "prdma", "beside", "prdma is"],
                 [[title, *lines[name]] for name, title in HEADLINES.items() if name in lines])
