# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Programs under load, while their peers, servers and links fail them.

Each request must complete once, and succeed only if its data arrived: see ledger/book.h.
PRDMA_STRESS_ROUNDS multiplies the rounds of each case.
"""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from harness import case, converse, main, run
from hosts import ADDRESSES, ON_FABRIC, ON_LINK, hosts, ip, on, over_udp, serving
from launcher import FABRIC, launched, test_program, user_prdma, wait_until
from ledgers import (
    FLUSHED, HASTY, RETRIES_EXCEEDED, STYLES, SUCCESS, audited_round, await_headway,
    expect_no_growth, finish, footprint, ledger, ledger_program
)
from namespaces import LINK

ROUNDS = int(os.environ.get("PRDMA_STRESS_ROUNDS", "1"))
LOOPBACK = "127.0.0.1"
# Longer than a fabric waits for a reader, and than a port waits for room.
OUTAGE = 0.3
# A ping-pong may have had no request under way, and its peer may fail first and disconnect.
LOSS_OF_PEER = {SUCCESS, FLUSHED, RETRIES_EXCEEDED}


def styles(rounds):
    return itertools.islice(itertools.cycle(STYLES), rounds * ROUNDS)


def on_one_host(_, *argv):
    return launched(*argv)


def on_own_ports(side, *argv):
    return on(side, ON_LINK, *argv)


def behind_servers(side, *argv):
    return on(side, ON_FABRIC, *argv)


@contextlib.contextmanager
def ledger_pair(launch, address):
    with ledger(launch, 0, address) as listener, ledger(launch, 1, address) as client:
        yield listener, client


def kill_peers(launch, address, survivor_side, rounds, **options):
    """Yields after each round."""
    with ledger(launch, survivor_side, address) as survivor:
        for style in styles(rounds):
            with ledger(launch, 1 - survivor_side, address) as victim:
                with audited_round((survivor, victim), style, **options):
                    victim.kill()
                    assert set(finish(survivor)) <= LOSS_OF_PEER
            yield
        expect_no_growth(survivor.footprints)


def fabric_memory():
    return sum(file.stat().st_blocks * 512 for file in Path("/dev/shm").glob(f"*-{FABRIC}"))


def kill_peers_on_one_host(survivor_side):
    with ledger(on_one_host, 0, LOOPBACK):
        directory = fabric_memory()
    sizes = [fabric_memory() - directory
             for _ in kill_peers(on_one_host, LOOPBACK, survivor_side, 16)]
    assert 0 < directory < 1 << 20, directory
    # One pair's home ring and small ring each way, in slots of 12 KiB.
    assert 0 < max(sizes) <= 4 * 12 << 10, sizes


@case
def clients_are_killed():
    kill_peers_on_one_host(0)


@case
def listeners_are_killed():
    kill_peers_on_one_host(1)


@case
def clients_on_another_host_are_killed():
    with hosts(), serving(0) as first, serving(1) as second:
        footprints = [[footprint(server.process.pid) for server in (first, second)]
                      for _ in kill_peers(behind_servers, ADDRESSES[0], 0, 8, timeout=HASTY)]
    for of_one_server in zip(*footprints):
        expect_no_growth(of_one_server)


def kill_peers_over_udp(survivor_side):
    """The first eight peers make the survivor open each of the port's sending sockets."""
    with hosts():
        for _ in kill_peers(over_udp, ADDRESSES[0], survivor_side, 16, timeout=HASTY):
            pass


@case
def clients_over_udp_are_killed():
    kill_peers_over_udp(0)


@case
def listeners_over_udp_are_killed():
    kill_peers_over_udp(1)


@contextlib.contextmanager
def stopped(end):
    end.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, end.process.pid, os.WSTOPPED)
    yield
    end.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def link_down(side):
    ip(side, f"link set {LINK} down")
    yield
    ip(side, f"link set {LINK} up")
    wait_until(lambda: all("state UP" in ip(end, f"link show {LINK}") for end in (0, 1)), "carrier")


def ride_out(pair, outage, rounds, **options):
    """No request may fail for a short outage of either side."""
    for number, style in enumerate(styles(rounds)):
        with audited_round(pair, style, **options):
            with outage((number + number // len(STYLES)) % 2):
                time.sleep(OUTAGE)
            await_headway(pair)
            assert finish(*pair) == [SUCCESS, SUCCESS]


@case
def a_peer_is_stopped_for_a_moment():
    with ledger_pair(on_one_host, LOOPBACK) as pair:
        ride_out(pair, lambda side: stopped(pair[side]), 4)


@case
def a_peer_is_stopped_for_longer_than_its_retries():
    with ledger_pair(on_one_host, LOOPBACK) as pair:
        ride_out(pair, lambda side: stopped(pair[side]), 8, timeout=HASTY)
        for end in pair:
            expect_no_growth(end.footprints)


@case
def a_peer_over_udp_is_stopped_for_a_moment():
    with hosts(), ledger_pair(over_udp, ADDRESSES[0]) as pair:
        ride_out(pair, lambda side: stopped(pair[side]), 4)


@case
def servers_are_restarted():
    with hosts(), contextlib.ExitStack() as first, contextlib.ExitStack() as second:
        def serve(side):
            ending = [signal.SIGKILL, signal.SIGTERM][side]
            [first, second][side].enter_context(serving(side, ending=ending))

        @contextlib.contextmanager
        def no_server(side):
            [first, second][side].close()
            yield
            serve(side)

        serve(0)
        serve(1)
        with ledger_pair(behind_servers, ADDRESSES[0]) as pair:
            ride_out(pair, no_server, 4)
            for end in pair:
                expect_no_growth(end.footprints)


@case
def the_link_flaps():
    """Between a port of the program's own and a served one."""
    def launch(side, *argv):
        return [on_own_ports, behind_servers][side](side, *argv)

    with hosts(), serving(1), ledger_pair(launch, ADDRESSES[0]) as pair:
        ride_out(pair, link_down, 4)
        for end in pair:
            expect_no_growth(end.footprints)


@case
def the_link_flaps_under_udp():
    with hosts(), ledger_pair(over_udp, ADDRESSES[0]) as pair:
        ride_out(pair, link_down, 4)
        for end in pair:
            expect_no_growth(end.footprints)


def lose_the_link(launch):
    with hosts(), ledger_pair(launch, ADDRESSES[0]) as pair:
        for number, style in enumerate(styles(6)):
            with audited_round(pair, style, timeout=HASTY), link_down(number % 2):
                assert set(finish(*pair)) <= LOSS_OF_PEER
        for end in pair:
            expect_no_growth(end.footprints)


@case
def the_link_is_down_for_too_long():
    lose_the_link(on_own_ports)


@case
def the_link_is_down_for_too_long_under_udp():
    lose_the_link(over_udp)


# The client ends in each of the ways that follow, straight after its last call. Whatever that call
# left undone, the listener's requests must all succeed.


def end_after_last_completion(launch, address, endings, chosen_styles):
    with ledger(launch, 0, address) as listener:
        for _, ending, style in itertools.product(range(ROUNDS), endings, chosen_styles):
            with ledger(launch, 1, address) as client:
                with audited_round((listener, client), style, endings=("sleep", ending)):
                    client.stop_posting()
                    listener.await_sleep()
                    if ending == "sleep":
                        client.await_sleep()
                        client.wake()
                    if ending.endswith("exit"):
                        client.dialogue.expect_exit()
                    else:
                        assert client.outcome() == SUCCESS
                    # Only now, or its disconnection could flush the client's receives.
                    listener.wake()
                    assert listener.outcome() == SUCCESS, f"after {ending}, in {style}"


@case
def a_program_sleeps_or_closes_after_its_last_completion():
    end_after_last_completion(on_one_host, LOOPBACK, ["sleep", "disconnect", "destroy"], STYLES)


@case
def a_program_exits_after_its_last_completion():
    end_after_last_completion(on_one_host, LOOPBACK, ["exit", "_exit"], STYLES)


@case
def a_program_with_a_port_of_its_own_exits_after_its_last_completion():
    with hosts():
        end_after_last_completion(on_own_ports, ADDRESSES[0], ["exit", "_exit"], ["ping-pong spin"])


@case
def a_program_over_udp_ends_after_its_last_completion():
    with hosts():
        end_after_last_completion(over_udp, ADDRESSES[0],
                                  ["sleep", "disconnect", "destroy", "exit", "_exit"],
                                  ["ping-pong spin", "stream sleep"])


def sleep_after_last_post(launch, address):
    with ledger_pair(launch, address) as pair:
        listener, client = pair
        for style in styles(8):
            with audited_round(pair, style, endings=("sleep", "post-and-sleep")):
                client.stop_posting()
                client.await_sleep()
                requests = client.head().posted
                sends = requests // 4 if style.startswith("stream") else requests
                wait_until(lambda: listener.head().received == sends, "the last SEND")
                client.wake()
                listener.await_sleep()
                listener.wake()
                assert [end.outcome() for end in pair] == [SUCCESS, SUCCESS]


@case
def a_program_sleeps_after_its_last_post():
    sleep_after_last_post(on_one_host, LOOPBACK)


@case
def a_program_over_udp_sleeps_after_its_last_post():
    with hosts():
        sleep_after_last_post(over_udp, ADDRESSES[0])


@case
def the_audit_finds_data_that_did_not_arrive():
    with ledger_pair(on_one_host, LOOPBACK) as pair:
        with audited_round(pair, "stream sleep"):
            assert finish(*pair) == [SUCCESS, SUCCESS]
            book = pair[1].book.read_bytes()
            Path("forged").write_bytes(book[:4096].ljust(len(book), b"\0"))
            audit = run([ledger_program(), "audit", str(pair[0].book), "forged"], status=1)
            assert "succeeded, but its data did not arrive" in audit.stderr


@case
def mads_that_a_program_does_not_read_are_bounded():
    """A file keeps 4096 of them, and 4 MiB."""
    def await_count(name, count):
        def read():
            return json.loads(subprocess.check_output(user_prdma("-j", "mad")))[0][name]

        wait_until(lambda: read() == count, f"{name} to be {count}")

    with converse(launched(test_program("unread_mads"))) as program:
        program.expect("ready\n")
        program.type(f"{10 * 4096} 256\n")
        await_count("drop_unread", 9 * 4096)
        program.type("\n")
        program.expect("read 4096\n")
        for sent in range(10 * 4):
            program.type(f"1 {1 << 20}\n")
            await_count("rmpp_received", sent + 1)
        await_count("drop_unread", 9 * 4096 + 9 * 4)
        program.type("\n")
        program.expect("read 4\n")


main()
