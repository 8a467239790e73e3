# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""prdma-pipeline with no collector, and the options of both programs."""

from harness import case, converse, expect, expect_refusal, main, program, run
from pipelines import (NOWHERE, ask, endless, make_traffic, pipeline, stop_and_account,
                       wait_for_more, write_pcap)

PORTS = [NOWHERE, "net_null1,no-rx=1"]


@case
def forwards_without_a_collector():
    packets, matching = make_traffic(200)
    with converse(pipeline([endless(packets), NOWHERE])) as app:
        app.expect("no collector: .*192.0.2.2")
        wait_for_more(app, "forwarded")
        counters = stop_and_account(app, packets, matching)
    assert counters["no_collector"] == counters["matching"] > 0


@case
def waits_if_asked_to():
    write_pcap("in.pcap", make_traffic(200)[0])
    with converse(pipeline(["net_pcap0,rx_pcap=in.pcap", NOWHERE], "--wait")) as app:
        app.expect("no collector")
        assert ask(app)["received"] == 0


@case
def bad_options():
    for name in "pipeline", "collector":
        expect(f"^Usage: prdma-{name} ", run([program(name), "--help"]).stdout)
    expect_refusal([program("pipeline")], "give --addr and --collector")
    for options, message in {
        "--filter pork": '--filter "pork": .*pcap-filter',
        "--collector example": "--collector must be an IPv4 or IPv6 address",
        "--service 65536": "--service must be a number from 1 to 65535",
        "--mtu big": "--mtu must be a number",
        "--no-huge": 'there is no option --no-huge; the EAL\'s go before "--"',
        "--via": "--via needs a value",
        "udp": '"udp" is no option',
        "--via eth0": '--via: there is no port "eth0" among the EAL\'s 2',
        "--left net_null1": "--left and --right are both port 1",
        "--addr 192.0.2": "addr=192.0.2",
        "--collector 198.51.100.1": "198.51.100.1.*gateway",
    }.items():
        expect_refusal(pipeline(PORTS, *options.split()), message)
    for options, message in {
        "": "name one file",
        "--ring 64 file": "--ring must be a number from 128",
        "--service 0 file": "--service must be a number from 1",
        "--addr here file": "--addr must be an IPv4 or IPv6 address",
    }.items():
        expect_refusal([program("collector"), *options.split()], message)


main()
