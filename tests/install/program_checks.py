# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The installed programs, with nothing in the environment to help them."""

import shutil
import subprocess
from pathlib import Path

from builds import Installation, output_of
from harness import converse, expect, expect_refusal, run
from launcher import FABRIC, free_port, wait_until


def demo_passes(copy):
    expect("^Every byte was verified: [1-9]", run(copy.prdma("demo", "--seconds", "0.01")).stdout)


def listens(copy):
    query = copy.prdma("resource", "show", "cm_id", "state", "LISTEN")
    return b"LISTEN" in subprocess.run(query, capture_output=True, check=False).stdout


def run_carries_rping(copy):
    rping = copy.prdma("run", "--fabric", FABRIC, "--",
                       "rping", "-a", "127.0.0.1", "-p", free_port(), "-C10", "-V")
    with converse([*rping, "-s"]) as server:
        wait_until(lambda: listens(copy), "rping to listen")
        maps = Path(f"/proc/{server.process.pid}/maps").read_text()
        assert f"{copy.libdir}/prdma/libprdma-engine.so" in maps
        assert run([*rping, "-c", "-v"]).stdout.count("ping data: rdma-ping-") == 10
        server.expect_exit()


def programs_find_their_libraries(copy):
    for program in copy.programs:
        expect(f"^Usage: {program.name} ", output_of(program, "--help"))
    assert f"{copy.prefix}/bin/../lib/libprdma.so" in output_of(
        "ldd", copy.prefix / "bin/prdma-testrdma")


def duplicate(copy, name):
    return Installation(shutil.copytree(copy.prefix, Path(name).absolute(), symlinks=True))


def colon_in_prefix_stops_only_run(copy):
    odd = duplicate(copy, "a:b")
    demo_passes(odd)
    expect_refusal(odd.prdma("run", "true"), 'the loader cannot take .*: move prdma .* without ":"')


def missing_demo_is_explained(copy):
    partial = duplicate(copy, "partial")
    next(partial.prefix.glob("**/prdma-demo")).unlink()
    expect_refusal(partial.prdma("demo"), "cannot read .*/prdma-demo: .*install all of prdma")
