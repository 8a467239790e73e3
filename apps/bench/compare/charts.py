# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Draws a sweep as SVG, in colours that can be read on a light page and on a dark one."""

import math
from dataclasses import dataclass
from xml.sax.saxutils import escape

from figures import Json
from rows import Sweep
from tables import UNITS

WIDTH, HEIGHT = 720, 360
LEFT, RIGHT, TOP, BOTTOM = 64, 690, 64, 304
INK = "#79818b"
COLOURS = ["#2f81f7", "#d9730d", "#1f9d68"]
AXIS_TITLES = {"size": "message size", "loss": "frames lost in each direction"}


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    logarithmic: bool
    start: float
    end: float

    def place(self, value: float) -> float:
        least, most, value = (math.log(v) if self.logarithmic else v
                              for v in (self.ticks[0], self.ticks[-1], value))
        return round(self.start + (value - least) / (most - least) * (self.end - self.start), 1)


def value_axis(values: list[float], logarithmic: bool) -> Axis:
    round_numbers = [digit * 10.0 ** power for power in range(-6, 9) for digit in (1, 2, 5)]
    if logarithmic:
        least = max(n for n in round_numbers if n < min(values))
        most = min(n for n in round_numbers if n > max(values))
        return Axis([n for n in round_numbers if least <= n <= most], True, BOTTOM, TOP)
    step = min(n for n in round_numbers if n * 7 >= max(values))
    return Axis([step * i for i in range(math.ceil(max(values) / step) + 1)], False, BOTTOM, TOP)


def tick_label(option: str, value: float) -> str:
    if option == "loss":
        return f"{value:g}%"
    return f"{value:g} B" if value < 1024 else f"{value / 1024:g} KiB"


def label(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{style}>{escape(words)}</text>'


def frame(sweep: Sweep, unit: str, across: Axis, up: Axis) -> list[str]:
    parts = [label(LEFT, 22, f"{sweep.title} ({UNITS.get(unit, unit)})", "start",
                   ' font-size="16" font-weight="bold"'),
             label((LEFT + RIGHT) / 2, HEIGHT - 12, AXIS_TITLES[sweep.option])]
    for tick in up.ticks:
        y = up.place(tick)
        parts += [f'<path d="M{LEFT} {y}H{RIGHT}" stroke="{INK}" stroke-opacity="0.3"/>',
                  label(LEFT - 10, y + 4, f"{tick:g}", "end")]
    return parts + [label(across.place(tick), BOTTOM + 20, tick_label(sweep.option, tick))
                    for tick in across.ticks]


def curve(points: list[Json], pen: str, colour: str, across: Axis, up: Axis) -> list[str]:
    """The medians, each with a bar over the range of its runs."""
    path = "L".join(f"{across.place(p['at'])} {up.place(p['median'])}" for p in points)
    parts = [f'<path d="M{path}" {pen}/>']
    for point in points:
        x = across.place(point["at"])
        parts += [f'<path d="M{x} {up.place(point["min"])}V{up.place(point["max"])}" '
                  f'stroke="{colour}"/>',
                  f'<circle cx="{x}" cy="{up.place(point["median"])}" r="3" fill="{colour}"/>']
    return parts


def draw(sweep: Sweep, result: Json) -> str:
    curves = result["curves"]
    values = [p[end] for points in curves.values() for p in points for end in ("min", "max")]
    across = Axis([p["at"] for p in curves[sweep.baseline]], True, LEFT + 12, RIGHT - 12)
    up = value_axis(values, logarithmic=result["unit"] == "us")
    parts = frame(sweep, result["unit"], across, up)
    for index, (name, points) in enumerate(curves.items()):
        colour, dashes = (INK, "6 4") if name == sweep.baseline else (COLOURS[index], "none")
        pen = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        x = LEFT + 110 * index
        parts += [*curve(points, pen, colour, across, up), f'<path d="M{x} 42h26" {pen}/>',
                  label(x + 32, 46, name, "start")]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13" fill="{INK}">',
        f"<title>{escape(sweep.title)}</title>", *parts, "</svg>\n"])
