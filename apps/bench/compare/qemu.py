# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""QEMU, unmodified, migrates a paused guest that is full of noise, over RDMA or TCP."""

import json
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from figures import Contender, Failure, Json, Sample
from machines import PATIENCE_SECONDS, Host

MIB = 1 << 20
# The noise lies above the ROMs and the BIOS's tables.
NOISE_AT, NOISE_SIZE = 16 * MIB, 256 * MIB
# By default QEMU holds a migration to 128 MiB/s.
UNLIMITED = 1 << 40

# Executes a command of QMP, with its arguments.
Monitor = Callable[[str, Json], Json]


@contextmanager
def machine(prefix: list[str], *options: str) -> Iterator[Monitor]:
    argv = ["timeout", str(PATIENCE_SECONDS), *prefix, "qemu-system-x86_64", "-nodefaults", "-S",
            "-display", "none", "-accel", "tcg", "-m", f"{(NOISE_AT + NOISE_SIZE) // MIB}M",
            "-qmp", "stdio", *options]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True) as process:
        def execute(command: str, arguments: Json) -> Json:
            assert process.stdout is not None
            print(json.dumps({"execute": command, "arguments": arguments}), file=process.stdin,
                  flush=True)
            said = ""
            for line in process.stdout:
                if line.startswith('{"return"'):
                    return dict(json.loads(line)["return"])
                said += line
                if line.startswith('{"error"'):
                    break
            raise Failure(f"QEMU failed in {command}: {said.strip()}")

        try:
            execute("qmp_capabilities", {})
            yield execute
        finally:
            process.terminate()


def await_migration(monitor: Monitor) -> Json:
    while (progress := monitor("query-migrate", {})).get("status") != "completed":
        if progress.get("status") == "failed":
            raise Failure(f"the migration failed: {progress}")
        time.sleep(0.05)
    return progress


def contender(host: Host, scratch: Path, over_rdma: bool) -> Contender:
    """Its samples are the noise over the time that the source reports, in Gb/s."""
    host.need("qemu-system-x86_64", "qemu-system-x86")
    launcher, scheme = (host.launcher, "rdma") if over_rdma else ([], "tcp")
    noise, arrived = scratch / "noise", scratch / "arrived"
    if not noise.exists():
        with noise.open("wb") as file:
            file.writelines(random.randbytes(MIB) for _ in range(NOISE_SIZE // MIB))

    def run() -> Sample:
        uri = {"uri": f"{scheme}:{host.address}:{host.free_port()}"}
        with (machine(["taskset", "-c", host.client_cpu, *launcher],
                      "-device", f"loader,file={noise},addr={NOISE_AT},force-raw=on") as source,
              machine(["taskset", "-c", host.server_cpu, *launcher],
                      "-incoming", "defer") as target):
            target("migrate-incoming", uri)
            source("migrate-set-parameters", {"max-bandwidth": UNLIMITED})
            source("migrate", uri)
            milliseconds = await_migration(source)["total-time"]
            await_migration(target)
            target("pmemsave", {"val": NOISE_AT, "size": NOISE_SIZE, "filename": str(arrived)})
        if subprocess.call(["cmp", "-s", noise, arrived]) != 0:
            raise Failure(f"a migration over {scheme} changed the guest's memory")
        arrived.unlink()
        return {"value": NOISE_SIZE * 8 / milliseconds / 1e6}

    return run
