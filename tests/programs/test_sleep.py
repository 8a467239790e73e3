# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""A lane that sleeps on a real PMD's Rx interrupts. See sleeper.c."""

import os

from harness import eal_options, expect, main, run, serial_case, tool
from namespaces import LINK, inside, wired_namespaces


def sleeper(*ports: str) -> list[str]:
    path = f"{os.environ['PRDMA_APPS']}/../tests/programs/sleeper"
    devargs = [f"port={port.split(',')[0]},addr=192.0.2.{host}/24,mac=02:00:00:00:00:0{host}"
               for host, port in enumerate(ports, 1)]
    return inside(0, path, *eal_options(), *(f"--vdev={port}" for port in ports), "--",
                  f"{devargs[0]},rx_intr=1", devargs[1])


@serial_case
def net_tap_misses_no_wake_and_idles_asleep() -> None:
    with wired_namespaces():
        # The kernel's own frames would wake the lane.
        run(inside(0, tool("sh"), "-c", "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6"))
        said = run(sleeper("net_tap0,iface=tap0", "net_af_packet0,iface=tap0")).stdout
    writes, sleeps, idle_polls = map(int, expect(r"(\d+) writes, (\d+) sleeps, (\d+) idle",
                                                 said).groups())
    assert sleeps > writes / 10 and idle_polls == 0


@serial_case
def af_packet_says_that_it_has_no_interrupts() -> None:
    with wired_namespaces():
        said = run(sleeper(f"net_af_packet0,iface={LINK}", "net_null0"), status=1).stderr
    expect("net_af_packet has no Rx interrupt for queue 0, .*: leave out rx_intr", said)


main()
