# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The examples: against each other over net_memif, and against a sender with fixed settings."""

import os

import fixed_sender
from harness import add_case, case, converse, eal_options, expect, main, run, serial_case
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


def receiver(service, streams, count, lcores=2):
    """Each stream waits in a capture file, on the queue of its lane."""
    port = "net_pcap0"
    for stream in range(2):
        frames = [each for event in streams[stream] for each in event]
        fixed_sender.write_pcap(f"in{stream}", frames)
        port += f",rx_pcap=in{stream},tx_pcap=out{stream}"
    return [f"{os.environ['PRDMA_APPS']}/../examples/receiver", *eal_options(lcores), "--vdev",
            port, "--", f"port=net_pcap0,lanes=2,{fixed_sender.DEVARGS}", fixed_sender.SENDER,
            service, str(count)]


def receives_two_streams(service):
    count = 600
    streams = [fixed_sender.events(stream, service, count) for stream in range(2)]
    output = run(receiver(service, streams, count)).stdout
    answers = [fixed_sender.acknowledged(each)
               for name in ("out0", "out1") for each in fixed_sender.read_pcap(name)]
    for stream in range(2):
        expect(f"^stream {stream}: {count} intact, 0 damaged, 0 missing$", output)
        assert ((stream, count) in answers) == (service == "rc")


for name in fixed_sender.SERVICES:
    add_case(serial_case, f"receiver_{name}", receives_two_streams, name)


@serial_case
def receiver_tells_of_damage_and_loss():
    streams = [list(fixed_sender.events(stream, "uc", 30, damaged=5 + stream))
               for stream in range(2)]
    del streams[0][13][2], streams[0][12][1], streams[0][9]
    output = run(receiver("uc", streams, 30)).stdout
    expect("^stream 0: 26 intact, 1 damaged, 3 missing$", output)
    expect("^stream 1: 29 intact, 1 damaged, 0 missing$", output)


@serial_case
def receiver_passes_over_duplicates():
    streams = [list(fixed_sender.events(stream, "uc", 30)) for stream in range(2)]
    streams[0] += streams[0][-1:] * 3
    streams[1].insert(8, streams[1][7])
    output = run(receiver("uc", streams, 30)).stdout
    for stream in range(2):
        expect(f"^stream {stream}: 30 intact, 0 damaged, 0 missing$", output)


@case
def receiver_refuses_bad_arguments():
    expect("rc or uc", run(receiver("ud", [[], []], 1), status=1).stderr)
    expect("an lcore for each lane", run(receiver("uc", [[], []], 1, lcores=1), status=1).stderr)


main()
