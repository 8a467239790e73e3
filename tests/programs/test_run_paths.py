# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Verified traffic under "prdma run", on paths that are long, lose frames and reorder them."""

import collections
import contextlib
import json
import socket
import subprocess

from harness import PATIENCE, add_case, case, converse, main, run
from hosts import ADDRESSES, hosts
from launcher import FABRIC, launched, user_prdma, wait_for_cm, wait_until
from ledgers import SUCCESS, audited_round, finish, ledger
from namespaces import inside
from udp_wire import captured

BAD_PATH = ["--delay", "500us", "--drop", "2", "--reorder", "10"]
PINGS = 40
# So many frames are lost on the way to each end while its recovery is watched.
LOSSES = 100
OF_SELECTIVE_RECOVERY = ["selective_offers", "selective_reports", "selective_losses", "kept_pkts"]
OF_DAMAGE = ["drop_bad_opcode", "drop_bad_length", "drop_bad_icrc", "peer_restarts"]


@contextlib.contextmanager
def one_host(*options):
    """Yields what makes a side's command, and the listener's address."""
    yield lambda _, *argv: launched(*argv, options=[*BAD_PATH, *options]), "127.0.0.1"


@contextlib.contextmanager
def over_udp(*options):
    def launch(side, *argv):
        return inside(side, *launched(*argv, options=["--udp", *BAD_PATH, *options],
                                      fabric=f"{side}-{FABRIC}"))

    with hosts():
        yield launch, ADDRESSES[0]


def counters(program):
    query = user_prdma("--pid", str(program.process.pid), "-j", "stat", "show")
    row, = json.loads(subprocess.check_output(query, timeout=PATIENCE))
    return collections.Counter({name: n for name, n in row.items() if isinstance(n, int) and n})


def go_backs(counts):
    return counts["rcvd_seq_err"] + counts["implied_nak_seq_err"]


def expect_sound(counts):
    print(dict(counts))
    assert counts["drop_injected_rx"] and counts["injected_reorders"] and counts["held_pkts"]
    assert not any(counts[name] for name in OF_DAMAGE)


def rping_recovers_selectively(path):
    """Its server READs each ping, and WRITEs it back."""
    with path() as (launch, address):
        common = ["-V", "-S", "65000", "-a", address, "-p", "7000"]
        with converse(launch(0, "rping", "-s", "-P", *common)) as server:
            wait_for_cm(server, "7000")
            client = run(launch(1, "rping", "-c", "-v", "-C", str(PINGS), *common))
            assert client.stdout.count("ping data: rdma-ping-") == PINGS
            assert "mismatch" not in client.stderr
            counts = counters(server)
    expect_sound(counts)
    assert counts["selective_offers"] and counts["selective_losses"] > go_backs(counts)


def stream(path, *options, is_ready):
    """Each end WRITEs, READs, adds and SENDs. Returns what each counted once both were ready."""
    with path(*options) as (launch, address), contextlib.ExitStack() as stack:
        pair = [stack.enter_context(ledger(launch, side, address)) for side in range(2)]
        with audited_round(pair, "stream sleep"):
            wait_until(lambda: all(is_ready(counters(end)) for end in pair), "the first losses")
            starts = [counters(end) for end in pair]
            wait_until(lambda: all((counters(end) - start)["drop_injected_rx"] >= LOSSES
                                   for end, start in zip(pair, starts)), "more losses")
            rises = [counters(end) - start for end, start in zip(pair, starts)]
            for end in pair:
                expect_sound(counters(end))
            assert finish(*pair) == [SUCCESS, SUCCESS]
    print(*map(dict, rises), sep="\n")
    return rises


def streams_recover_selectively(path, *options):
    def is_selective(counts):
        return all(counts[name] for name in OF_SELECTIVE_RECOVERY)

    for rise in stream(path, *options, is_ready=is_selective):
        # A QP that was idle for a second, as on a busy machine, may go back before it is selective.
        assert rise["selective_losses"] > 10 * go_backs(rise)
        assert rise["retransmitted_pkts"] < rise["sent_pkts"] / 4


for place in one_host, over_udp:
    for check in rping_recovers_selectively, streams_recover_selectively:
        add_case(case, f"{check.__name__}_{place.__name__}", check, place)


@case
def sprayed_streams_recover_selectively():
    @contextlib.contextmanager
    def watched(*options):
        with over_udp(*options) as path, captured(0, "wire.pcap") as frames:
            yield path
        for address in map(socket.inet_aton, ADDRESSES):
            ports = {frame[34:36] for frame in frames if frame[26:30] == address}
            assert len(ports) == 8, f"{len(ports)} source ports"

    streams_recover_selectively(watched, "--devargs", "spray=8")


@case
def streams_go_back_when_told_not_to_be_selective():
    for rise in stream(one_host, "--devargs", "selective=0", is_ready=go_backs):
        assert go_backs(rise) and not any(rise[name] for name in OF_SELECTIVE_RECOVERY)


main()
