# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""From samples to the figures of a row, as the JSON has them."""

import math
import statistics
from collections.abc import Callable
from typing import Any

from rows import Row

# One run of one contender: its "value", and details such as "p99".
Sample = dict[str, float]
Contender = Callable[[], Sample]
Json = dict[str, Any]


class Failure(Exception):
    """Ends the benchmark."""


class Unavailable(Exception):
    """Skips the rows that need what this machine lacks."""


def spread(values: list[float]) -> Json:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def summary(samples: list[Sample]) -> Json:
    values = [sample["value"] for sample in samples]
    details = {key: statistics.median(sample[key] for sample in samples)
               for key in samples[0] if key != "value"}
    return {**spread(values), "details": details, "samples": values}


def median_interval(values: list[float]) -> list[float] | None:
    """The sign test's 95% interval, which assumes nothing of the noise's shape. It needs six."""
    ordered, interval, ways = sorted(values), None, 0
    for below in range(len(values)):
        ways += math.comb(len(values), below)
        if ways / 2 ** len(values) > 0.025:
            break
        interval = [ordered[below], ordered[-1 - below]]
    return interval


def skipped(row: Row, reason: Unavailable) -> Json:
    return {"name": row.name, "skipped": str(reason)}


def measured(row: Row, unit: str, ours: list[Sample], baseline: list[Sample]) -> Json:
    if row.figure:
        ours, baseline = ([{"value": sample[row.figure]} for sample in samples]
                          for samples in (ours, baseline))
    result: Json = {"name": row.name, "unit": unit, "ours": summary(ours)}
    if baseline:
        ratios = [row.scale.of(a[row.compared], b[row.compared]) for a, b in zip(ours, baseline)]
        result |= {"against": row.against, "baseline": summary(baseline),
                   "ratio": {**spread(ratios), "interval95": median_interval(ratios)}}
    return result
