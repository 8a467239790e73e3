# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The benchmark's data and output. How fast it ran is never judged here."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

from harness import (CPUS, HERE, case, expect, expect_refusal, lack, main, prdma, program, run,
                     serial_case, skip)

QUICK = ["--pairs", "1", "--seconds", "0.01"]
TOP = HERE.parent.parent
PAGE = "doc/reference/performance.md"


def bench(*options: str) -> list[str]:
    return [program("bench"), *options] if os.path.exists(program("bench")) else lack("ISA-L")


def compare(*options: str) -> list[str]:
    build = Path(bench()[0]).parents[1]
    return [str(TOP / "apps/bench/compare/compare.py"), f"--build={build}", *options]


def tables_of(page: Path) -> dict[str, list[str]]:
    """The lines of each block that the benchmark writes."""
    return {name: block.strip().splitlines() for name, block in
            re.findall(r"<!-- bench: (\w+) -->(.*?)<!-- end -->", page.read_text(), re.DOTALL)}


def sections() -> dict:
    sys.path.append(str(TOP / "apps/bench/compare"))
    from rows import SECTIONS
    return SECTIONS


def copy_pages() -> None:
    Path(PAGE).parent.mkdir(parents=True)
    shutil.copy(TOP / PAGE, PAGE)
    Path("README.md").write_text("<!-- bench: headline -->\n<!-- end -->\n")


def check_headlines(top: Path) -> None:
    def words(cell: str) -> list[str]:
        """Without the tail's percentiles, the drops and the range."""
        return re.split(r"(?: / \S+)+|, \S+ drops| \(.*\)", cell)

    page = [["".join(words(cell)) for cell in line.strip("| ").split(" | ")[1:]]
            for lines in tables_of(top / PAGE).values() for line in lines]
    headlines = tables_of(top / "README.md")["headline"][2:]
    assert len(headlines) == 8, "the README lacks figures: run ./dev bench --write-doc"
    for line in headlines:
        assert line.strip("| ").split(" | ")[1:] in page, f"{PAGE} does not have {line}"


def check_ratio(row: dict) -> None:
    """Of a single pair. More is better, for a time too."""
    ours, other = row["ours"]["median"], row["baseline"]["median"]
    assert row["ratio"]["median"] == (other / ours if row["unit"] == "us" else ours / other) > 0


def samples_of(*options: str) -> dict:
    _, *lines = map(json.loads, run(bench("--json", *options)).stdout.splitlines())
    return {line["name"]: line for line in lines}


def check_rows(*patterns: str) -> dict:
    rows = samples_of(*QUICK, *patterns)
    # A QP allocates once when its window first fills, and each run has a new one.
    allocations = rows.pop("allocations")["ours"][0]["value"]
    assert allocations <= sum(len(row["ours"]) for row in rows.values() if row["unit"] == "Gb/s")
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

    # 100 Gb/s is 2.99 million frames of 4096 B a second, which is one lcore at this cost.
    cycles["ours"]["details"]["sender"] = result["setting"]["tsc_hz"] / 2.992e6
    points = [{"at": at, "median": 5, "min": 4, "max": 6} for at in (0.1, 1)]
    result["rows"].append({"name": "sweep-loss", "unit": "Gb/s",
                           "curves": {"WRITE": points, "lossless": points}})
    Path("run.json").write_text(json.dumps(result))
    copy_pages()
    before = Path(PAGE).read_text()
    done = run(compare("--from=run.json", "--write-doc", "--top=."))
    expect(r"^copy-icrc-4096 +[\d.,]+ ns .*x as fast \([\d.]+-[\d.]+\)$", done.stdout)
    expect("left as they were, for lack of rows: ring, .*parts", done.stderr)
    after = Path(PAGE).read_text()
    expect(r"^\| 4096 B \| sender \| [\d,]+ \| 1.0 \| 4.0 \|$", after)
    assert before.split("<!-- bench: cycles")[0] == after.split("<!-- bench: cycles")[0]
    assert len(ElementTree.parse("doc/reference/sweep-loss.svg").findall("{*}circle")) == 4

    expect_refusal(compare("speed"), 'no row matches "speed"')
    expect_refusal(compare("--from=README.md"), "is not what --json prints")


def write_run(path: str, rows: list[dict]) -> None:
    setting = dict.fromkeys(("cpus", "cpu", "linux", "dpdk", "icrc"), "any")
    Path(path).write_text(json.dumps({
        "setting": setting | {"tsc_hz": 1e9, "others_cpu_percent": 0}, "seconds": 1, "rows": rows}))


def made_up(name: str, value: float) -> dict:
    details = {"p99": 2e3, "drops": 1e3, "WRITE": value, "READ": value}
    side = {"median": value, "min": value, "max": value, "details": details, "interval95": None}
    return {"name": name, "unit": "us", "ours": side, "baseline": side, "ratio": side}


@case
def every_row_of_several_runs_lands_in_a_table() -> None:
    names = [row.name for rows in sections().values() for row in rows]
    values = {name: 100 + index for index, name in enumerate(names)}
    write_run("first.json", [made_up(name, 999 if name == "udp-write" else values[name])
                             for name in names if name != "reg-mr-1g"])
    write_run("second.json", [made_up("udp-write", values["udp-write"]),
                              *({"name": name, "skipped": "why"}
                                for name in ("reg-mr-1g", "udp-read"))])
    copy_pages()
    done = run(compare("--from", "first.json", "second.json", "--write-doc", "--top=."))
    expect("not measured: reg-mr-1g$", done.stderr)
    tables = tables_of(Path(PAGE))
    assert tables.keys() == {"setting", *sections()}
    for section, rows in sections().items():
        for row in rows:
            figure = "not measured" if row.name == "reg-mr-1g" else values[row.name]
            assert any(line.startswith(f"| {row.title} |") and f"| {figure}" in line
                       for line in tables[section]), row.name
    check_headlines(Path())


@case
def the_readme_agrees_with_the_page() -> None:
    assert not [name for name, lines in tables_of(TOP / PAGE).items() if not lines], \
        "tables are empty: run ./dev bench --write-doc"
    check_headlines(TOP)


@case
def every_simulated_path_has_a_row() -> None:
    cases = re.findall(r"^PATH\((\w+)", (TOP / "tests/sim/paths/test_paths.c").read_text(), re.M)
    assert sorted(cases) == sorted(row.work for row in sections()["simulated"])


@serial_case
def measures_our_own_programs_on_one_host() -> None:
    done = run(compare("--json", *QUICK, "asleep-*", "threads-asleep-2", "local-spinning-[12]*",
                       "idle-wakes"))
    *compared, wakes = json.loads(done.stdout)["rows"]
    assert [row["name"] for row in compared] == [
        "asleep-one-cpu", "asleep-two-cpus", "threads-asleep-2", "local-spinning-2",
        "local-spinning-16"]
    for row in compared:
        check_ratio(row)
    for side in compared[0]["ours"], compared[0]["baseline"]:
        assert side["median"] <= side["details"]["p99"] <= side["details"]["p99.9"]
    # The counts of threads take turns with the same runs of one thread.
    assert compared[-1]["baseline"] == compared[-2]["baseline"]
    assert compared[-1]["ours"] != compared[-2]["ours"]
    assert wakes["unit"] == "/s" and "ratio" not in wakes

    Path("run.json").write_text(done.stdout)
    for table, count in ("threads", 5), ("process", 1), ("host", 0):
        chosen = json.loads(run(compare("--json", "--from=run.json", table)).stdout)
        assert len(chosen["rows"]) == count


@serial_case
def measures_between_two_hosts() -> None:
    names = ["udp-write-small-buffer", "udp-asleep", "path-udp-drop"]
    rows = json.loads(run(compare("--json", *QUICK, *names)).stdout)["rows"]
    assert [row["name"] for row in rows] == names
    for row in rows:
        if "skipped" in row:
            skip(row["skipped"])
        check_ratio(row)
    assert "drops" in rows[0]["ours"]["details"]


@serial_case
def measures_processes_queues_and_setting_up() -> None:
    names = ["all-to-all-16", "reg-mr-4k", "dereg-mr-4k", "connect-by-hand", "connect-by-cm"]
    rows = json.loads(run(compare("--json", *QUICK, *names)).stdout)["rows"]
    assert [row["name"] for row in rows] == names
    for row in rows:
        check_ratio(row)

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
