# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""prdma why names each way in which a fixed sender's stream is lost, and no sound stream."""

import contextlib
import json
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

from harness import (
    HERE, PATIENCE, Dialogue, add_case, case, converse, eal_options, expect, main, prdma_json,
    prdma_text, run,
)
from namespaces import LINK, inside, wired_namespaces

DEVICE = "mac=02:00:00:00:00:01,arp=off,mad=0,neighbour=192.0.2.2@02:00:00:00:00:02"
FIRST_PSN = 0xfffff0
AF_PACKET = f"net_af_packet0,iface={LINK},framecnt=2048"
# Unlike that in DPDK 22.11, this PMD passes IP fragments, and counts what its ring has no room for.
PCAP = f"net_pcap0,rx_iface_in={LINK},tx_iface={LINK}"
Settings = dict[str, Any]


class Sink:
    """See sink.c. A message of the sender's has four packets, unless it is told otherwise."""

    def __init__(self, app: Dialogue, reliable: bool) -> None:
        self.app = app
        self.qpn, rkey = map(int, app.expect(r"qpn (\d+) rkey (\d+)\n").groups())
        self.settings = {"qpn": self.qpn, "rkey": rkey, "reliable": reliable}

    def send(self, *streams: Settings) -> None:
        plan = json.dumps([self.settings | stream for stream in streams])
        run(inside(1, sys.executable, "-B", str(HERE / "burnt_in.py"), LINK, plan))

    def expect_totals(self, messages: int, missed: int) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            self.app.type("\n")
            totals = tuple(map(int, self.app.expect(r"messages (\d+) missed (\d+)\n").groups()))
            if totals == (messages, missed):
                return
            assert totals[0] <= messages and time.monotonic() < deadline
            time.sleep(0.1)

    def expect_why(self, finding: str, remedy: str) -> str:
        """In a pattern, QP# stands for this one."""
        pattern = f"{finding}.*\n    Try: .*{remedy}".replace("QP#", f"QP {self.qpn}")
        deadline = time.monotonic() + PATIENCE / 4
        while not re.search(pattern, text := prdma_text("why")):
            assert time.monotonic() < deadline, f"nothing matches {pattern!r}"
            time.sleep(0.1)
        assert "All is well" not in text
        return text


def counter(name: str) -> int:
    prdma_text("stat set lifespan 0")
    return int(prdma_json("stat show")[0][name])


@contextlib.contextmanager
def sink(service: str, port: str = "owned", receives: int = 4096, address: str = "192.0.2.1/24",
         devargs: str = "", vdev: str = AF_PACKET) -> Iterator[Sink]:
    path = f"{os.environ['PRDMA_APPS']}/../tests/programs/sink"
    argv = [path, *eal_options(prefix="sink"), "--vdev", vdev, "--", service, port, str(receives),
            f"addr={address},{DEVICE}{devargs}"]
    with wired_namespaces(), converse(inside(0, *argv)) as app:
        yield Sink(app, service == "rc")


@case
def uc_skips_messages() -> None:
    with sink("uc", "embedded") as receiver:
        receiver.send({"skip": [*range(8, 12), *range(24, 32)]})
        receiver.expect_totals(7, 12)
        text = receiver.expect_why(
            r"QP# .* losing: it has missed 12 of the packets from 192.0.2.2 \(missed_pkts\); "
            "the last gap, of 8 at PSN 8, took whole messages", "slow the sender")
        assert len(text.splitlines()) == 2
        assert counter("missed_pkts") == 12


@case
def uc_skips_packets() -> None:
    with sink("uc") as receiver:
        # A first, a middle and a last packet.
        receiver.send({"skip": [4, 13, 23]})
        receiver.expect_totals(7, 3)
        receiver.expect_why("QP# .* losing: it has missed 3 .* of 1 at PSN 7, broke a message",
                            "slow the sender")


@case
def uc_numbers_each_message_afresh() -> None:
    with sink("uc") as receiver:
        receiver.send(*[{"count": 1}] * 3)
        receiver.expect_totals(3, 0)
        expect("^All is well", prdma_text("why"))
        receiver.send({"count": 1}, {"count": 1, "skip": [0]})
        receiver.expect_why(r"QP# .*\(drop_broken_message\)", "all of each message")


def check_restart(again: Settings, fresh: int) -> None:
    with sink("rc", "embedded") as receiver:
        receiver.send({"count": 40}, again)
        receiver.expect_why(
            rf"QP# .* restarted: 192.0.2.2 started again at PSN {FIRST_PSN} when PSN 144 was due "
            r"\(peer_restarts\), so 160 of its packets were taken for duplicates", "reset this QP")
        receiver.expect_totals(40 + fresh, 0)
        assert counter("peer_restarts") == 1


add_case(case, "rc_restarts", check_restart, {"first": 40, "count": 40}, 0)
add_case(case, "rc_restarts_and_catches_up", check_restart, {"first": 40, "count": 45}, 5)
add_case(case, "rc_restarts_with_the_same_data", check_restart, {"count": 40, "pause": 0.02}, 0)


def check_fault(service: str, port: str, stream: Settings, name: str, finding: str, remedy: str,
                options: Settings) -> None:
    with sink(service, port, **options) as receiver:
        receiver.send(stream)
        receiver.expect_why(finding, remedy)
        assert counter(name) > 0


def fault(label: str, stream: Settings, name: str, finding: str, remedy: str, service: str = "uc",
          ports: str = "embedded", **options: object) -> None:
    for port in ports.split():
        add_case(case, f"{label}_{port}", check_fault, service, port, stream, name, finding, remedy,
                 options)


BOTH = "owned embedded"
LAST = "; the last was from 192.0.2.2 for QP# at 192.0.2.1"
fault("mac", {"mac": "02:00:00:00:00:09"}, "drop_wrong_mac",
      rf"40 frames .* \(drop_wrong_mac\){LAST}, to 02:00:00:00:00:09",
      "use 02:00:00:00:00:01, or give the port mac=02:00:00:00:00:09", ports=BOTH)
fault("vlan", {"vlan": 7}, "drop_wrong_vlan", rf"40 frames .*{LAST}, on VLAN 7",
      "send untagged, or put @7 after", ports=BOTH)
fault("no_vlan", {}, "drop_wrong_vlan", f"{LAST}, untagged", "use VLAN 5", address="192.0.2.1/24@5")
fault("destination", {"destination": "198.51.100.9"}, "rx_good_packets",
      "address that the port does not have.* from 192.0.2.2 for QP# at 198.51.100.9",
      "destination address", ports=BOTH)
fault("udp_port", {"udp_port": 4792}, "drop_wrong_udp_port", f"{LAST}, to port 4792", "4791",
      ports="owned")
fault("udp_port", {"udp_port": 4792}, "rx_good_packets",
      "QP# .* unheard: .* nothing has ever come from 192.0.2.2",
      "MAC 02:00:00:00:00:01, no VLAN tag, address 192.0.2.1, UDP port 4791")
fault("source", {"source": "192.0.2.3"}, "drop_wrong_peer",
      r"QP# .*\(drop_wrong_peer\).* the last was from 192.0.2.3", "dgid")
fault("qpn", {"qpn": 5}, "drop_no_qp", "from 192.0.2.2 for QP 5 at 192.0.2.1", "dest_qp_num")
fault("rkey", {"rkey": 5}, "drop_access_denied", "QP# .* key <hidden> is not registered", "rkey")
fault("rkey_rc", {"rkey": 5}, "qp_errors", "QP# .* failed: .* key <hidden> is not registered",
      "the peer's rkey", "rc")
fault("range", {"address": 8000}, "drop_access_denied", "QP# .* outside the 8192 bytes", "address")
fault("pkey", {"pkey": 0x8001}, "drop_bad_pkey", r"QP# .*\(drop_bad_pkey\)", "P_Key, 65535")
fault("service", {"reliable": True}, "drop_wrong_service", "QP# .* another transport", "QP type")
fault("opcode", {"opcode": 0x3f}, "drop_bad_opcode", f"{LAST}, with opcode 63", "an opcode of")
fault("icrc_zero", {"icrc": "zero"}, "drop_bad_icrc", "QP# .* ICRC is wrong", "icrc=ignore")
fault("icrc_absent", {"icrc": "absent"}, "drop_bad_icrc", "QP# .* ICRC is wrong", "icrc=absent")
fault("icrc_absent_ignored", {"icrc": "absent"}, "path_mtu_err", "QP# .* packets of 508 bytes",
      "give icrc=absent", devargs=",icrc=ignore")
fault("icrc_unexpected", {}, "path_mtu_err", "QP# .* packet of 516 bytes", "leave out icrc=absent",
      devargs=",icrc=absent")
fault("cut_short", {"cut": 300}, "drop_truncated", f"{LAST}, of 560 bytes", "same MTU", ports=BOTH)
fault("fragments", {"fragments": 0x2000}, "drop_fragment", f"fragments .*{LAST}", "path MTU",
      ports=BOTH, vdev=PCAP)
fault("no_receive", {}, "drop_no_receive", "QP# .* no receive is posted", "post", receives=3)
fault("no_receive_rc", {}, "send_rnr_err", "QP# .* no_receive: 192.0.2.2", "post", "rc", receives=3)
fault("gap_rc", {"skip": [9]}, "out_of_seq_request", f"QP# .* waiting for PSN {FIRST_PSN + 9}",
      "look for loss", "rc")
fault("psn_ahead_rc", {"psn": 1000}, "out_of_seq_request", "QP# .* only later ones", "rq_psn", "rc")
fault("psn_behind_rc", {"psn": FIRST_PSN - 1000}, "peer_restarts",
      f"QP# .* started at PSN {FIRST_PSN - 1000} when PSN {FIRST_PSN} was due", "rq_psn", "rc")
fault("lane_not_run", {"count": 200}, "drop_input_full", r"\(drop_input_full\)", "run every lane",
      ports="hoarding")
for kind in "uc", "rc":
    for mtu in 256, 1024:
        fault(f"mtu_{mtu}_{kind}", {"mtu": mtu}, "path_mtu_err",
              f"QP# .* from 192.0.2.2 .* of {mtu} bytes",
              f"this QP's is 512, and the sender's is {mtu}", kind)


@case
def a_troubled_qp_hides_no_other_loss() -> None:
    with sink("uc") as receiver:
        receiver.send({"skip": [5]}, {"vlan": 7})
        expect(" losing: ", receiver.expect_why("drop_wrong_vlan", "untagged"))


@case
def a_qp_is_explained_with_what_its_port_lost_for_it() -> None:
    with sink("uc") as receiver:
        receiver.send({"qpn": 5}, {"vlan": 7})
        receiver.expect_why("drop_wrong_vlan", "untagged")
        expect(r"\A.* unheard: .*\n.*\n.*\(drop_wrong_vlan\).*\n.*\n\Z",
               prdma_text(f"why {receiver.qpn}"))


@case
def rx_ring_overflows() -> None:
    with sink("uc", vdev=PCAP) as receiver:
        receiver.app.process.send_signal(signal.SIGSTOP)
        receiver.send({"count": 3000, "size": 1024})
        receiver.app.process.send_signal(signal.SIGCONT)
        receiver.expect_why(r"Rx ring was full \(rx_missed_errors\)", "poll more often")


def check_sound(service: str, port: str) -> None:
    elsewhere = {"destination": "192.0.2.9"}
    others = [
        elsewhere | {"mac": "02:00:00:00:00:09"},
        elsewhere | {"mac": "02:00:00:00:00:09", "cut": 100},
        elsewhere | {"mac": "02:00:00:00:00:09", "fragments": 0x2000},
        elsewhere | {"mac": "02:00:00:00:00:09", "opcode": 0x3f},
        elsewhere | {"source": "192.0.2.3"},  # as a router gets it
        {"mac": "02:00:00:00:00:09", "vlan": 7},  # our address, in another network
        {"udp_port": 53, "qpn": 5},
        {"udp_port": 53, "fragments": 0x2000},
    ]
    if service == "uc":
        # It is first heard inside a message, with a PSN of its own, and later starts again.
        streams: list[Settings] = [{"psn": 0x7ffff0, "skip": [0]}, {"psn": 0x7ffff0, "count": 11}]
    else:
        # The PSN wraps. It goes back to its first packet, and then to one in the middle.
        streams = [{}, {"count": 15}, {"psn": FIRST_PSN + 48, "first": 12, "count": 8}]
    with sink(service, port, vdev=PCAP) as receiver:
        receiver.send(*({"count": 1} | other for other in others), *streams)
        receiver.expect_totals(20, 0)
        expect(r"\AAll is well.*\n\Z", prdma_text("why"))
        assert prdma_json("-d why") == []


for kind in "uc", "rc":
    for owner in "owned", "embedded":
        add_case(case, f"sound_{kind}_{owner}", check_sound, kind, owner)

main()
