# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The benchmark's data and output. How fast it ran is never judged here."""

import os
import re
from pathlib import Path

from harness import CPUS, case, expect, expect_refusal, lack, main, program, run, serial_case

QUICK = ["--pairs", "2", "--seconds", "0.01"]


def bench(*options: str) -> list[str]:
    return [program("bench"), *options] if os.path.exists(program("bench")) else lack("ISA-L")


def check_every_row() -> None:
    rows = re.findall(r"^  (\w+-\w+)$", run(bench("--help")).stdout, re.MULTILINE)
    assert {"write-latency", "write-rate", "write-bandwidth", "copy-icrc"} <= set(rows)
    output = run(bench(*QUICK)).stdout
    rows.remove("connect-rounds")
    expect(r"^connect-rounds +[\d.]+ +k/s +\(\d+-\d+\) +>= 20 +(met|missed)$", output)
    rows.remove("pass-through")
    expect(r"^pass-through +[\d.]+ +[\d.]+ ns +-?[\d.]+ns \(\S+\) +<= 10ns +(met|missed)$", output)
    expect(r"^two-lanes .* >= 1.8x +(met|missed)$", output)
    for row in rows:
        expect(rf"^{row} +\d+ (B|KiB) +[\d.]+ +[\d.]+ \S+ +[\d.]+[x%] \([\d.]+-[\d.]+\)", output)
    expect(r"^write-rate .* >= 40% +(met|missed)$", output)
    expect(r"^write-telemetry .* >= 97% +(met|missed)$", output)
    expect(r"^allocations +0 +calls +0 +met$", output)


@serial_case
def prints_every_row() -> None:
    check_every_row()


@case
def runs_on_one_cpu() -> None:
    os.sched_setaffinity(0, CPUS[:1])
    check_every_row()


@serial_case
def selects_rows() -> None:
    output = run(bench(*QUICK, "--ours-only", "*-rate")).stdout
    assert re.findall(r"^(\w+-\w+) +\d+ ", output, re.MULTILINE) == ["write-rate", "send-rate"]
    expect_refusal(bench("speed"), 'no row matches "speed"')
    expect_refusal(bench("--pairs", "0"), "--pairs must be a whole number from 1")


@serial_case
def telemetry_row_has_an_interval_and_leaves_no_files() -> None:
    os.environ["TMPDIR"] = "."
    output = run(bench("--pairs", "1", "--seconds", "0.19", "write-telemetry")).stdout
    kept = float(expect(r"^write-telemetry .* ([\d.]+)% \(", output)[1])
    cost = expect(r"cost (-?[\d.]+)% to (-?[\d.]+)%, with 95% confidence, over 6 rounds$", output)
    assert float(cost[1]) - 0.11 <= 100 - kept <= float(cost[2]) + 0.11
    assert not list(Path().iterdir())

    os.environ["TMPDIR"] = "absent"
    expect_refusal(bench("write-telemetry"), "cannot make absent/.*set TMPDIR")


main()
