# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The examples, against each other over net_memif."""

import os

from harness import case, converse, eal_options, expect, main, run, serial_case
from peers import ADDRESSES, memif_side


def example(side, *words):
    name = ("echo_server", "echo_client")[side]
    eal, device = memif_side(side)
    path = f"{os.environ['PRDMA_APPS']}/../examples/{name}"
    return [path, *eal_options(), *eal, "--", device, *words]


@serial_case
def echo():
    with converse(example(0, "7471")) as server:
        server.expect("listening")
        expect("^64 messages came back intact$", run(example(1, ADDRESSES[0], "7471")).stdout)
        server.expect(rf"echoed 64 messages; {ADDRESSES[1]}:\d+ has disconnected")
        server.expect_exit()


@serial_case
def nobody_listens():
    with converse(example(0, "7471")) as server:
        server.expect("listening")
        errors = run(example(1, ADDRESSES[0], "7472"), status=1).stderr
        expect(f"REJECTED: {ADDRESSES[0]}:7472 .*listen", errors)


@case
def bad_arguments():
    expect("usage: .* DEVARGS PORT$", run(example(0), status=1).stderr)
    expect("not an IP address and a port$", run(example(0, "echo"), status=1).stderr)


main()
