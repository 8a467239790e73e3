# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Two hosts, which are network namespaces, and "prdma run" and "prdma serve" on them."""

import contextlib
import signal

from harness import converse, prdma, run, tool
from launcher import FABRIC, launched
from namespaces import LINK, inside, wired_namespaces

ADDRESSES = ["192.0.2.1", "192.0.2.2"]
ON_LINK = ["--iface", LINK]
ON_FABRIC = ["--fabric", FABRIC]


@contextlib.contextmanager
def hosts(mtu=1500):
    with wired_namespaces():
        for side, address in enumerate(ADDRESSES):
            ip(side, "link set lo up")
            ip(side, f"link set {LINK} mtu {mtu}")
            ip(side, f"address add {address}/24 dev {LINK}")
        yield


def ip(side, line):
    return run(inside(side, tool("ip"), *line.split())).stdout


def on(side, options, name, *arguments):
    return inside(side, *prdma("run", *options, "--", tool(name), *arguments))


def over_udp(side, name, *arguments):
    """As an ordinary user."""
    return inside(side, *launched(name, *arguments, options=["--udp"], fabric=f"{side}-{FABRIC}"))


def udp_datagrams_received(side):
    """The kernel counts a run that GRO has joined as one."""
    table = run(inside(side, tool("nstat"), "-asz", "Udp*InDatagrams")).stdout
    return sum(int(line.split()[1]) for line in table.splitlines()[1:])


@contextlib.contextmanager
def serving(side, *options, ending=signal.SIGTERM):
    with converse(inside(side, *prdma("serve", *ON_FABRIC, *ON_LINK, *options))) as server:
        server.expect(rf"serving {LINK} to fabric {FABRIC}\b.*\n")
        yield server
        server.process.send_signal(ending)
        server.expect_exit(-ending if ending == signal.SIGKILL else 0)
