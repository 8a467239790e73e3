# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Two prdma-testrdma processes with a connection between them."""

import contextlib
from collections.abc import Iterator, Sequence

from harness import OPERATIONS, TRANSFERS, Dialogue, converse
from memif import memif_port

ADDRESSES = ["192.0.2.1", "192.0.2.2"]

# Runs are bounded by time, as the two processes may have to share a CPU.
RUNS = [
    *(("latency", operation, 8) for operation in OPERATIONS),
    *(("bandwidth", operation, 8) for operation in OPERATIONS),
    *(("bandwidth", operation, 70001) for operation in TRANSFERS),
]


def memif_side(side: int, port_args: str = "") -> tuple[list[str], str]:
    """The EAL options and the devargs for one end of a memif link."""
    return ["--vdev", memif_port(side) + port_args], f"port=net_memif0,addr={ADDRESSES[side]}/24"


@contextlib.contextmanager
def connected(
    server_argv: Sequence[str], client_argv: Sequence[str], path_mtu: int, timeout: int = 15
) -> Iterator[tuple[Dialogue, Dialogue]]:
    """Each must have the device prdma0 at its place in ADDRESSES, and gets the QP q."""
    with contextlib.ExitStack() as stack:
        sides, numbers = [], []
        for argv in server_argv, client_argv:
            sides.append(stack.enter_context(converse(argv)))
            sides[-1].type("create qp q prdma0\n")
            numbers.append(sides[-1].expect(r"q: QP (\d+) ")[1])
        psns = [0xFFFFF0, 1234]
        for own, side in enumerate(sides):
            side.type(
                "wait link prdma0\n"
                f"connect remote q {ADDRESSES[1 - own]} {numbers[1 - own]} timeout {timeout}"
                f" psn {psns[own]} peer-psn {psns[1 - own]}\n"
                "show qp q\n"
            )
            side.expect(rf"path MTU +{path_mtu}\n")
        yield sides[0], sides[1]


def run_every_operation(server: Dialogue, client: Dialogue, exchange: bool = True) -> None:
    server.type(f"serve q runs {len(RUNS)}\n")
    for mode, operation, size in RUNS:
        client.type(f"{mode} {operation} q size {size} seconds 0.03\n")
        count = client.expect(rf"{operation} {size} B: ([1-9]\d*) messages verified")[1]
        server.expect(f"served {operation} {size} B: {count} messages")

    if exchange:
        for side in server, client:
            side.type("exchange q\n")
    client.type("set buffer q across\npost write q size 6 peer-offset 32\npoll q\n")
    client.expect("SUCCESS, write")
    server.type("show buffer q offset 32 size 6\n")
    server.expect(" across\n")

    for side in client, server:
        side.type("quit\n")
        side.expect_exit()
