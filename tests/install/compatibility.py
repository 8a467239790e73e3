# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The compatibility promise of doc/guides/installing.md, against the files in baseline/."""

import subprocess
import sys
from pathlib import Path

import abi
import interface
from builds import HERE

ABI = HERE / "baseline/libprdma.abi"
INTERFACE = HERE / "baseline/interface"
UPDATE = '"./dev test install --update"'
PREAMBLE = f"# What later releases must keep. {UPDATE} writes this file.\n"
ADVICE = f"Undo that; or if doc/guides/installing.md allows it, run {UPDATE}"


def dump_abi(copy, file):
    abi.dump(copy.with_debug_info, copy.prefix / "include", file)


def note_additions(what):
    print(f"New, and promised after {UPDATE}:\n{what}", file=sys.stderr)


def abi_is_kept(copy):
    def compare(*options):
        # What is harmless to a binary, such as a renamed member, still breaks its source.
        argv = ["abidiff", "--no-default-suppression", "--harmless", *options, ABI, current]
        return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=False)

    current = Path("current.abi")
    dump_abi(copy, current)
    changes = compare("--no-added-syms")
    assert changes.returncode == 0, f"the ABI has changed:\n{changes.stdout}{ADVICE}"
    if (additions := compare()).returncode != 0:
        note_additions(additions.stdout)


def interface_is_kept(copy):
    promised = {line for line in INTERFACE.read_text().splitlines() if not line.startswith("#")}
    current = interface.describe(copy)
    if current - promised:
        note_additions("\n".join(sorted(current - promised)))
    lost = "".join(f"  {line}\n" for line in sorted(promised - current))
    assert not lost, f"these are gone or changed:\n{lost}{ADVICE}"


def update_baselines(copy):
    dump_abi(copy, ABI)
    INTERFACE.write_text(PREAMBLE + "\n".join(sorted(interface.describe(copy))) + "\n")
