# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""prdma-pipeline, with its collector under "prdma run" at the far end of a memif link."""

import contextlib
import functools
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

from harness import (HERE, case, converse, expect, expect_refusal, main, program, run, serial_case,
                     tool)
from launcher import (FABRIC, as_user, launched, reachable_build, test_program, user_prdma,
                      wait_until)
from pipelines import (NOWHERE, ask, counters_in, endless, expect_replayed, make_traffic,
                       pipeline, read_pcap, stop_and_account, wait_for_more, write_pcap)


@functools.cache
def app_path(name):
    """Where an ordinary user can run it."""
    build = reachable_build()
    if not Path(program(name)).resolve().is_relative_to(build):
        shutil.copy(program(name), build / "apps")
        shutil.copy(Path(os.environ["PRDMA_APPS"]).parent / "libprdma.so.0", build)
    return str(build / f"apps/prdma-{name}")


def link(role):
    return f"net_memif0,role={role},socket={os.getcwd()}/memif,socket-abstract=no"


def linked(ports, *options):
    """The link is the last port."""
    return as_user(*pipeline([*ports, link("client")], "--via", "net_memif0", *options,
                             path=app_path("pipeline")))


@contextlib.contextmanager
def served(*options):
    """A process of its own has the far end, since net_memif may crash if its peer goes."""
    with converse(user_prdma("serve", "--fabric", FABRIC, "--port", link("server"),
                             "--addr", "192.0.2.2/24", *options)) as server:
        server.expect("serving")
        yield


@contextlib.contextmanager
def collecting(*arguments, options=()):
    with converse(launched(app_path("collector"), *arguments, options=options)) as collector:
        collector.expect("listening")
        yield collector


def sparse_traffic():
    return make_traffic(500, share=0.02, sizes=(60, 67, 128))


def expect_saved(counters, matching, *files):
    saved = [packet for file in files for packet in read_pcap(file)]
    assert set(saved) <= set(matching)
    assert counters["mirrored"] <= len(saved) <= counters["mirrored"] + counters["unconfirmed"]


@serial_case
def demo():
    demo_path = HERE.parents[1] / "apps/pipeline/demo.py"
    output = run([str(demo_path), os.environ["PRDMA_APPS"], "--pcap", "kept.pcap"]).stdout
    packets, matching = make_traffic(20000)
    expect_replayed(counters_in(output), packets, matching)
    assert read_pcap("kept.pcap") == matching


@serial_case
def replays_both_ways_round_a_small_ring():
    """Packets of more than 2 KiB are chains of mbufs."""
    east, east_matching = make_traffic(3000, sizes=(60, 61, 1007, 1009, 1514, 2049, 9000))
    west, west_matching = make_traffic(1000, seed=2)
    write_pcap("east.pcap", east)
    write_pcap("west.pcap", west)
    ports = ["net_pcap0,rx_pcap=east.pcap,tx_pcap=west-out.pcap",
             "net_pcap1,rx_pcap=west.pcap,tx_pcap=east-out.pcap"]
    start = time.time()
    with served(), collecting("--once", "--ring", "128", "mirror.pcap") as collector:
        output = run(linked(ports, "--replay")).stdout
        collector.expect(f"disconnected, after {len(east_matching + west_matching)} packets")
        collector.expect_exit()
    expect_replayed(counters_in(output), east + west, east_matching + west_matching)
    assert read_pcap("east-out.pcap") == east and read_pcap("west-out.pcap") == west

    saved = read_pcap("mirror.pcap")
    assert sum(map(len, saved)) > 10 * (128 << 10)
    assert sorted(saved) == sorted(east_matching + west_matching)
    for matching in east_matching, west_matching:
        assert list(filter(set(matching).__contains__, saved)) == matching

    tshark = [tool("tshark"), "-n", "-r", "mirror.pcap", "-Y", "udp.dstport == 53",
              "--disable-protocol", "dns", "-T", "fields", "-e", "frame.time_epoch"]
    times = [float(line) for line in run(tshark).stdout.split()]
    assert len(times) == len(saved) and start < min(times) and max(times) < time.time()


@serial_case
def filters_beyond_the_first_mbuf_and_repairs_loss():
    packets = make_traffic(300, sizes=(1514, 3000, 5000))[0]
    matching = [packet for packet in packets if len(packet) > 2500 and packet[2500] < 128]
    write_pcap("in.pcap", packets)
    with served(), collecting("mirror.pcap", options=["--drop", "1"]):
        output = run(linked(["net_pcap0,rx_pcap=in.pcap", NOWHERE], "--replay",
                            "--filter", "ether[2500] < 128")).stdout
    expect_replayed(counters_in(output), packets, matching)
    assert read_pcap("mirror.pcap") == matching


@serial_case
def shares_a_forwarding_port():
    def seen_on_link():
        subprocess.run([tool("tshark"), "-r", "link.pcapng", "-Y", "eth.src == 02:00:00:00:0a:01",
                        "-F", "pcap", "-w", "foreign.pcap"], capture_output=True, check=False)
        return read_pcap("foreign.pcap")

    packets, matching = make_traffic(600)
    write_pcap("in.pcap", packets)
    with served("--pcap", "link.pcapng"), collecting("mirror.pcap"), \
            converse(linked(["net_pcap0,rx_pcap=in.pcap,tx_pcap=back.pcap"], "--wait")) as app:
        app.expect("connected")
        wait_until(lambda: seen_on_link() == packets, "every packet to cross the link")
        expect_replayed(ask(app, signal.SIGTERM), packets, matching)
        app.expect_exit()
    assert read_pcap("mirror.pcap") == matching
    assert read_pcap("back.pcap") == []


@serial_case
def outlives_a_stopped_and_a_killed_collector():
    packets, matching = sparse_traffic()
    with served(), converse(linked([endless(packets), NOWHERE])) as app:
        app.expect("no collector")
        with collecting("first.pcap") as collector:
            wait_for_more(app, "mirrored")
            collector.process.send_signal(signal.SIGSTOP)
            # Many times what the pool holds goes by.
            wait_for_more(app, "forwarded", by=100000)
            app.expect("lost the collector")
            assert ask(app)["unconfirmed"] > 0
            collector.process.send_signal(signal.SIGCONT)
            app.expect("connected")
            wait_for_more(app, "mirrored")
        app.expect("lost the collector")
        with collecting("second.pcap") as collector:
            wait_for_more(app, "mirrored")
            counters = stop_and_account(app, packets, matching)
    assert counters["connections"] >= 3
    assert counters["no_collector"] > 0 and counters["queue_full"] > 0
    assert read_pcap("second.pcap")
    expect_saved(counters, matching, "first.pcap", "second.pcap")


@serial_case
def counts_what_a_slow_collector_misses():
    packets, matching = sparse_traffic()
    os.mkfifo("pipe")
    os.chmod("pipe", 0o666)
    unread = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    with served(), collecting("--ring", "128", "pipe") as collector, \
            converse(linked([endless(packets), NOWHERE], "--wait")) as app:
        app.expect("connected")
        wait_for_more(app, "forwarded", by=100000)
        wait_for_more(app, "ring_full", by=1000)
        collector.process.kill()
        os.close(unread)
        # Nothing more fits the ring, so it takes a probe to learn this.
        app.expect("lost the collector")
        counters = stop_and_account(app, packets, matching)
    assert counters["unconfirmed"] > 0


@serial_case
def the_collector_serves_one_pipeline_and_ends_in_good_order():
    packets, matching = sparse_traffic()
    with served(), collecting("mirror.pcap") as collector, \
            converse(linked([endless(packets), NOWHERE], "--wait")) as app:
        app.expect("connected")
        run(launched(test_program("ring_liar"), "overrun"), status=1)
        collector.expect("127.0.0.1: refused: another pipeline has the ring")
        wait_for_more(app, "mirrored")
        collector.process.terminate()
        saved = int(collector.expect(r"stopping, after (\d+) packets")[1])
        collector.expect_exit()
        app.expect("lost the collector")
        counters = stop_and_account(app, packets, matching)
    assert len(read_pcap("mirror.pcap")) == saved
    expect_saved(counters, matching, "mirror.pcap")


@serial_case
def the_pipeline_distrusts_its_collector():
    with served(), converse(linked([NOWHERE, "net_null1,no-rx=1"])) as app:
        for lie, message in {"tiny-ring": "offers no ring", "early-position": "never sent",
                             "early-records": "never sent"}.items():
            run(launched(test_program("ring_liar"), lie))
            app.expect(message)
        assert ask(app)["mirrored"] == 0


@case
def the_collector_distrusts_its_pipeline():
    with collecting("mirror.pcap") as collector:
        for lie, message in {"overrun": "more than the ring holds", "cut-record": "impossible",
                             "huge-record": "impossible"}.items():
            run(launched(test_program("ring_liar"), lie))
            collector.expect(f"{message}.*after 0 packets")
        stranger = run(launched("rping", "-c", "-a", "127.0.0.1", "-p", "7474"), status=255)
        expect("REJECTED", stranger.stderr)
        collector.expect("refused: it is no prdma-pipeline")
        expect_refusal(launched(app_path("collector"), "mirror.pcap"), "cannot listen on port 7474")
    assert read_pcap("mirror.pcap") == []
    for path in "/dev/full", "absent/file":
        expect_refusal(launched(app_path("collector"), path), f"cannot write to {path}")


main()
