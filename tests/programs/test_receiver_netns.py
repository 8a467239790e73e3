# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The sample receiver on a veth, against a sender with fixed settings in another namespace."""

import os
import sys

import fixed_sender
from harness import converse, eal_options, main, run, serial_case
from namespaces import LINK, inside, wired_namespaces


@serial_case
def two_streams() -> None:
    # All of the frames fit in the port's rings and the lanes' inboxes, however late they are read.
    count = "100"
    argv = [f"{os.environ['PRDMA_APPS']}/../examples/receiver", *eal_options(2), "--vdev",
            f"net_af_packet0,iface={LINK},qpairs=2,framecnt=1024", "--",
            f"port=net_af_packet0,lanes=2,{fixed_sender.DEVARGS}", fixed_sender.SENDER, "uc", count]
    with wired_namespaces(), converse(inside(0, *argv)) as app:
        app.expect("ready")
        run(inside(1, sys.executable, "-B", fixed_sender.__file__, LINK, "uc", count))
        for _ in range(2):
            app.expect(f"stream [01]: {count} intact, 0 damaged, 0 missing")
        app.expect_exit()


main()
