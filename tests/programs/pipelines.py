# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""What the tests of prdma-pipeline share. The traffic is that of its demo."""

import re
import signal
import sys

from harness import HERE, eal_options, program
from launcher import wait_until

sys.path.append(str(HERE.parents[1] / "apps/pipeline"))

from demo import FILTER, make_traffic, read_pcap, write_pcap  # noqa: E402, F401

FATES = ["mirrored", "no_collector", "ring_full", "queue_full", "too_long", "unconfirmed",
         "in_flight"]
NOWHERE = "net_null0,no-rx=1"


def pipeline(ports, *options, path=None):
    """A later option replaces an earlier one."""
    return [path or program("pipeline"), *eal_options(), "--log-level=lib.eal:error",
            *(f"--vdev={port}" for port in ports), "--", "--addr", "192.0.2.1/24",
            "--collector", "192.0.2.2", "--filter", FILTER, *options]


def counters_in(text):
    counters = {name: int(value) for name, value in re.findall(r"^ *(\w+) (\d+)$", text, re.M)}
    assert sum(counters[fate] for fate in FATES) == counters["matching"]
    return counters


def ask(app, number=signal.SIGUSR1):
    app.process.send_signal(number)
    return counters_in(app.expect(r"(?s)received \d+\n.*?connections \d+\n")[0])


def wait_for_more(app, name, by=1):
    least = ask(app)[name] + by
    wait_until(lambda: ask(app)[name] >= least, f"{name} to reach {least}")


def endless(packets):
    """A port that receives them again and again, as fast as it is read."""
    write_pcap("endless.pcap", packets)
    return "net_pcap0,rx_pcap=endless.pcap,infinite_rx=1"


def stop_and_account(app, packets, matching):
    """For an endless port: all was forwarded, and each match has its fate."""
    counters = ask(app, signal.SIGINT)
    app.expect_exit()
    laps, rest = divmod(counters["received"], len(packets))
    assert counters["forwarded"] == counters["received"]
    assert counters["matching"] == laps * len(matching) + len(set(packets[:rest]) & set(matching))
    assert counters["in_flight"] == 0
    return counters


def expect_replayed(counters, packets, matching):
    assert counters["received"] == counters["forwarded"] == len(packets)
    assert counters["matching"] == counters["mirrored"] == len(matching)
    assert counters["connections"] == 1
