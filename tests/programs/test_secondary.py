# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""A DPDK secondary process is refused the primary's device. See secondary.c."""

import os

from harness import case, converse, eal_options, expect, main, not_under, run

FOREIGN = "first belongs to process {}, and a DPDK secondary process cannot share a device"
OTHER_REASONS = {
    "prdma_net_create": "port net_null0 belongs to the primary process",
    "prdma_get_device": "secondary process, which cannot share the primary's",
}


# There a device is not in the EAL's heap.
@case
@not_under("address", "thread")
def each_call_is_refused_and_the_primary_is_unharmed() -> None:
    argv = [f"{os.environ['PRDMA_APPS']}/../tests/programs/secondary",
            *eal_options(prefix="pair", megabytes=64), "--no-telemetry"]
    with converse([*argv, "--vdev=net_null0"]) as primary:
        primary.expect("ready")
        said = run([*argv, "--proc-type=secondary"]).stdout
        answers = [line.split(": ", 1) for line in said.splitlines() if line.startswith("prdma_")]
        assert len(answers) == 15
        for call, answer in answers:
            expect(OTHER_REASONS.get(call, FOREIGN.format(primary.process.pid)), answer)
        primary.type("\n")
        primary.expect_exit()


main()
