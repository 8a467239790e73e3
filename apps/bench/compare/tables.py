# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""A run as text for the terminal, and as the tables of doc/reference/performance.md."""

import math

from figures import Json
from rows import SECTIONS, Row

ROWS = {row.name: row for rows in SECTIONS.values() for row in rows}
LINE = "{:<23}{:>14}{:>9}  {:<28}{:>8}{:>9}  {}"
HEADING = LINE.format("", "prdma", "beside", "median (min-max)", "must", "aim", "")
UNITS = {"us": "µs", "Mmsg/s": "M/s"}
LINE_RATES = (100, 400)
# The preamble, Ethernet, IPv4, UDP, BTH, ICRC, FCS and the gap between frames.
WIRE_OVERHEAD = 8 + 14 + 20 + 8 + 12 + 4 + 4 + 12


def number(value: float) -> str:
    """With three significant digits, or all of those before the point."""
    if value == 0:
        return "0"
    return f"{value:,.{min(max(2 - math.floor(math.log10(abs(value))), 0), 6)}f}"


def judged(result: Json) -> str:
    figure = result.get("ratio", result["ours"])
    extent = f"({number(figure['min'])}-{number(figure['max'])})"
    if "ratio" not in result:
        return extent
    return f"{number(figure['median'])}{ROWS[result['name']].scale.suffix} {extent}"


def target(row: Row, value: float | None, signs: str | tuple[str, str]) -> str:
    if value is None:
        return ""
    return f"{signs[row.scale.less_is_better]}{value:g}{row.scale.suffix.split(' ')[0]}"


def details(side: Json) -> str:
    return ", ".join(f"{key} {number(value)}" for key, value in side["details"].items())


def text(result: Json) -> str:
    name = result["name"]
    if "skipped" in result:
        return f"{name:<22} skipped: {result['skipped']}"
    if "curves" in result:
        points = next(iter(result["curves"].values()))
        return "\n".join([
            f"{name + ', ' + result['unit']:<22}" + "".join(f"{p['at']:>8g}" for p in points),
            *(f"  {label:<20}" + "".join(f"{number(p['median']):>8}" for p in curve)
              for label, curve in result["curves"].items())])
    row, ours, baseline = ROWS[name], result["ours"], result.get("baseline")
    lines = [LINE.format(
        name, f"{number(ours['median'])} {result['unit']:<6}",
        number(baseline["median"]) if baseline else "", judged(result),
        target(row, row.must, (">=", "<=")), target(row, row.aim, (">=", "<=")),
        result["verdict"] + " (emulated)" * result.get("emulated", False)).rstrip()]
    if ours["details"]:
        theirs = details(baseline) if baseline else ""
        lines.append(f"    {details(ours)}" + f"; {row.against}: {theirs}" * bool(theirs))
    if name == "write-telemetry" and result["ratio"]["interval95"]:
        lines.append("    with 95% confidence, {:.1f}% to {:.1f}%".format(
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


def comparison_table(results: list[Json]) -> str:
    lines = []
    for result in results:
        row, unit = ROWS[result["name"]], result["unit"]
        theirs = f"{row.against}: {figure_cell(result['baseline'], unit)}" if row.against else ""
        lines.append([row.title, figure_cell(result["ours"], unit), theirs, judged(result),
                      target(row, row.must, "≥≤"), target(row, row.aim, "≥≤"),
                      result["verdict"].replace("MISSED", "**missed**")])
    return table(["", "prdma", "beside", "ratio (range)", "must reach", "aim for", ""], lines)


def lcores_table(results: list[Json], tsc_hz: float) -> str:
    lines = []
    for result in results:
        payload = int(result["name"].removeprefix("cycles-"))
        for side, cycles in result["ours"]["details"].items():
            needs = [rate * 1e9 / 8 / (payload + WIRE_OVERHEAD) * cycles / tsc_hz
                     for rate in LINE_RATES]
            lines.append([f"{payload} B", side, number(cycles), *(f"{n:.1f}" for n in needs)])
    return table(["payload", "side", f"cycles a packet at {tsc_hz / 1e9:.2f} GHz, measured",
                  *(f"lcores for {rate} Gb/s, calculated" for rate in LINE_RATES)], lines)


def markdown(run: Json) -> dict[str, str]:
    """The table of each section that the run has in full."""
    results = {result["name"]: result for result in run["rows"] if "ours" in result
               and ("baseline" in result or not ROWS[result["name"]].against)}
    blocks = {}
    for section, rows in SECTIONS.items():
        if all(row.name in results for row in rows):
            chosen = [results[row.name] for row in rows]
            blocks[section] = (lcores_table(chosen, run["setting"]["tsc_hz"])
                               if section == "cycles" else comparison_table(chosen))
    if "ring" in blocks:
        blocks["setting"] = ("Measured on {cpus} ({cpu}), with Linux {linux}, {dpdk},\n"
                             "the {icrc} ICRC kernel and no hugepages. Other work took "
                             "{others_cpu_percent}% of a CPU.\n").format(**run["setting"])
    return blocks
