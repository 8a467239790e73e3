# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Whether programs that run beside a test have stopped waking."""

import re
import time
from pathlib import Path
from typing import Any

from harness import PATIENCE, SANITIZER

# Longer than any period that a timer might plausibly have.
QUIET_SECONDS = 1.2


def switches(pid: int) -> dict[str, list[str]]:
    """By thread. One that never slept would be switched out, or else show its CPU time."""
    return {f"{task.name} {(task / 'comm').read_text().strip()}":
            re.findall(r"ctxt_switches:\s*(\d+)", (task / "status").read_text()) +
            (task / "stat").read_text().rpartition(")")[2].split()[11:13]
            for task in Path(f"/proc/{pid}/task").iterdir()}


def await_quiet(*idlers: Any) -> None:
    """Until none of their threads has run for QUIET_SECONDS."""
    if SANITIZER == "thread":  # It has a thread that wakes.
        time.sleep(QUIET_SECONDS)
        return
    deadline = time.monotonic() + PATIENCE
    last, since = None, 0.0
    while True:
        counts, now = [switches(idler.process.pid) for idler in idlers], time.monotonic()
        if counts != last:
            assert now < deadline, f"they still wake:\n{last}\n{counts}"
            last, since = counts, now
        elif now - since >= QUIET_SECONDS:
            return
        time.sleep(0.1)
