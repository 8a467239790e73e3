# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The benchmark's data and output. How fast it ran is never judged here."""

import json
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

from harness import (CPUS, HERE, case, expect, expect_refusal, lack, main, prdma, program, run,
                     serial_case, skip)

QUICK = ["--pairs", "1", "--seconds", "0.01"]


def bench(*options: str) -> list[str]:
    return [program("bench"), *options] if os.path.exists(program("bench")) else lack("ISA-L")


def compare(*options: str) -> list[str]:
    build = Path(bench()[0]).parents[1]
    return [str(HERE / "../../apps/bench/compare/compare.py"), f"--build={build}", *options]


def samples_of(*options: str) -> dict:
    _, *lines = map(json.loads, run(bench("--json", *options)).stdout.splitlines())
    return {line["name"]: line for line in lines}


def check_rows(*patterns: str) -> dict:
    rows = samples_of(*QUICK, *patterns)
    assert rows.pop("allocations")["ours"][0]["value"] == 0
    for row in rows.values():
        assert row["ours"] and all(sample["value"] > 0 for sample in row["ours"] + row["baseline"])
    return rows


@serial_case
def measures_every_row() -> None:
    rows = check_rows()
    assert list(rows) == re.findall(r"^  (\w\S+)$", run(bench("--help")).stdout, re.MULTILINE)
    assert set(rows) <= set(run(compare("--help")).stdout.split())
    for name in "write-latency", "memif-send-latency":
        for sample in rows[name]["ours"] + rows[name]["baseline"]:
            assert sample["value"] <= sample["p99"] <= sample["p99.9"]
    assert rows["write-loss-1"]["baseline"][0]["lost_percent"] == 0


@case
def runs_on_one_cpu() -> None:
    os.sched_setaffinity(0, CPUS[:1])
    check_rows("*write-[lr]a*", "*read-bandwidth", "active-qps", "cycles-1024", "two-lanes")


@serial_case
def the_floor_has_our_frames_and_the_loss_is_real() -> None:
    rows = samples_of("--pairs=1", "--seconds=0.05", "--loss=5", "[ws]*-rate", "[wr]*-bandwidth",
                      "write-loss-1")
    # Ethernet, IPv4, UDP, BTH and ICRC are 58 bytes, a RETH 16 and an AETH 4.
    for name, size in {"write-rate": 58 + 16 + 8, "send-rate": 58 + 8,
                       "write-bandwidth": 58 + 4096 + 16 / 16,
                       "read-bandwidth": 58 + 4096 + 2 * 4 / 16}.items():
        assert rows[name]["baseline"][0]["frame_bytes"] == size
        # Ours is a mean, with the few frames that open and close the run.
        assert abs(rows[name]["ours"][0]["frame_bytes"] / size - 1) < 0.08
    assert 0 < rows["write-loss-1"]["ours"][0]["lost_percent"] < 15


@serial_case
def selects_rows() -> None:
    output = run(bench(*QUICK, "--ours-only", "[ws]*-rate")).stdout
    assert re.findall(r"^(\w+-\w+) +[\d.]+ ", output, re.MULTILINE) == ["write-rate", "send-rate"]
    expect_refusal(bench("speed"), 'no row matches "speed"')
    expect_refusal(bench("--pairs", "0"), "--pairs must be a whole number from 1")
    expect_refusal(bench("--size", "100"), "--size must be a power of two")


@serial_case
def telemetry_row_leaves_no_files() -> None:
    os.environ["TMPDIR"] = "."
    expect(r"^write-telemetry +[\d.]+ Mmsg/s", run(bench(*QUICK, "write-telemetry")).stdout)
    assert not list(Path().iterdir())

    os.environ["TMPDIR"] = "absent"
    expect_refusal(bench("write-telemetry"), "cannot make absent/.*set TMPDIR")


@serial_case
def a_run_becomes_tables_and_charts() -> None:
    done = run(compare("--json", "--pairs=3", "--seconds=0.003", "cycles-*", "copy-icrc-4096"))
    expect(r"^\[3/3, \d+ s\] copy-icrc-4096$", done.stderr)
    result = json.loads(done.stdout)
    cycles, _, kernel = result["rows"]
    ratios = sorted(b / a for a, b in zip(kernel["ours"]["samples"], kernel["baseline"]["samples"]))
    assert [kernel["ratio"][key] for key in ("min", "median", "max")] == ratios
    assert kernel["verdict"] == ("met" if ratios[1] >= 1.5 else "MISSED")

    # 100 Gb/s is 2.99 million frames of 4096 B a second, which is one lcore at this cost.
    cycles["ours"]["details"]["sender"] = result["setting"]["tsc_hz"] / 2.992e6
    points = [{"at": at, "median": 5, "min": 4, "max": 6} for at in (0.1, 1)]
    result["rows"].append({"name": "sweep-loss", "unit": "Gb/s",
                           "curves": {"WRITE": points, "lossless": points}})
    Path("run.json").write_text(json.dumps(result))
    before = Path(shutil.copy(HERE / "../../doc/reference/performance.md", ".")).read_text()
    done = run(compare("--from=run.json", "--write-doc", "--doc=."))
    expect(r"^copy-icrc-4096 +[\d.,]+ ns .*x as fast \(.*>=1.5x +(met|MISSED)$", done.stdout)
    expect("left as they were, for lack of rows: ring, .*parts", done.stderr)
    after = Path("performance.md").read_text()
    expect(r"^\| 4096 B \| sender \| [\d,]+ \| 1.0 \| 4.0 \|$", after)
    assert before.split("<!-- bench: cycles")[0] == after.split("<!-- bench: cycles")[0]
    assert len(ElementTree.parse("sweep-loss.svg").findall("{*}circle")) == 4

    expect_refusal(compare("speed"), 'no row matches "speed"')
    expect_refusal(compare("--from=performance.md"), "is not what --json prints")


@serial_case
def measures_our_own_programs_on_one_host() -> None:
    done = run(compare("--json", *QUICK, "asleep-*", "threads-asleep-2", "local-spinning-[12]*",
                       "idle-wakes"))
    *compared, wakes = json.loads(done.stdout)["rows"]
    assert [row["name"] for row in compared] == [
        "asleep-one-cpu", "asleep-two-cpus", "threads-asleep-2", "local-spinning-2",
        "local-spinning-16"]
    for row in compared:
        assert row["ratio"]["median"] == row["ours"]["median"] / row["baseline"]["median"] > 0
    for side in compared[0]["ours"], compared[0]["baseline"]:
        assert side["median"] <= side["details"]["p99"] <= side["details"]["p99.9"]
    # The counts of threads take turns with the same runs of one thread.
    assert compared[-1]["baseline"] == compared[-2]["baseline"]
    assert compared[-1]["ours"] != compared[-2]["ours"]
    assert wakes["verdict"] == ("met" if wakes["ours"]["median"] == 0 else "MISSED")

    Path("run.json").write_text(done.stdout)
    for table, count in ("host", 6), ("process", 0):
        chosen = json.loads(run(compare("--json", "--from=run.json", table)).stdout)
        assert len(chosen["rows"]) == count


@serial_case
def measures_between_two_hosts() -> None:
    names = ["udp-write-small-buffer", "udp-asleep"]
    rows = json.loads(run(compare("--json", *QUICK, *names)).stdout)["rows"]
    assert [row["name"] for row in rows] == names
    for row in rows:
        if "skipped" in row:
            skip(row["skipped"])
        assert row["ratio"]["median"] == row["ours"]["median"] / row["baseline"]["median"] > 0
    assert "drops" in rows[0]["ours"]["details"]


@serial_case
def measures_what_the_targets_leave_out() -> None:
    names = ["all-to-all-16", "reg-mr-4k", "dereg-mr-4k", "connect-by-hand", "connect-by-cm"]
    rows = json.loads(run(compare("--json", *QUICK, *names)).stdout)["rows"]
    assert [row["name"] for row in rows] == names
    for row in rows:
        assert row["ratio"]["median"] == row["ours"]["median"] / row["baseline"]["median"] > 0
        assert row["verdict"] == ""

    queues = json.loads(run(compare("--json", "--ours-only", *QUICK, "ud-*", "srq-*")).stdout)
    assert [row["ours"]["median"] > 0 for row in queues["rows"]] == [True] * 8
    assert float(run(prdma("run", "--", program("bench-dm"), "--seconds=0.01")).stdout) > 0


@case
def the_plain_programs_refuse_bad_options() -> None:
    expect_refusal([program("bench-pingpong"), "--way=pipe"], "must be channel, socket or cma")
    expect_refusal([program("bench-threads"), "--threads=257"], "--threads must be .* to 256")
    expect_refusal([program("bench-sends"), "--qp=uc"], "must be rc, srq or ud")
    expect_refusal([program("bench-reconnect"), "--way=udp"], "must be hand, cm or tcp")
    expect_refusal([program("bench-dm"), "--size=5000"], "must be a multiple of 4096")


main()
