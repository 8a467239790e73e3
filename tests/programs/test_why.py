# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""prdma why, on QPs and ports that have been put in trouble."""

import re
import time

from harness import (
    HERE, PATIENCE, case, expect, expect_refusal, main, prdma, prdma_json, prdma_text,
)
from scenes import finish, imitate, objects, qp_numbers, ring_pair


def await_text(line, pattern):
    deadline = time.monotonic() + PATIENCE
    while not re.search(pattern, text := prdma_text(line), re.MULTILINE):
        assert time.monotonic() < deadline, f"nothing matches {pattern!r}"
        time.sleep(0.05)
    return text


@case
def nothing_wrong():
    with ring_pair() as app:
        a, b = qp_numbers(app, "a", "b")
        await_text("why", r"\AAll is well.*\n\Z")
        await_text("-j why", r"\A\[\]$")
        await_text(f"why {a}", rf"\Aring0/1 QP {a} \(RC, prdma-testrdma\) idle: it has nothing to")
        await_text(f"why {b}", rf"^ring1/1 QP {b} \(RC, \[tour\]\) idle: .*\.\n\Z")
        await_text("why 1", r"\Aring0/1 QP 1 \(GSI, \[mad\]\) .*\nring1/1 QP 1 .*\n\Z")
        qp, = prdma_json(f"why lqpn {b:#x} link ring1/1")
        assert (qp["ifname"], qp["lqpn"], qp["peer"]) == ("ring1", b, "192.0.2.1")
        expect_refusal(prdma("why", "9"), "there is no QP 9")
        expect_refusal(prdma("why", "16777216"), "the QPN must be")
        expect_refusal(prdma("why", "17x"), "the QPN must be")
        expect_refusal(prdma("why", "not"), 'unexpected "not"')


@case
def qp_that_has_no_port_yet():
    with objects(qps=1):
        listed, = prdma_json("res show qp type RC")
        qp, = prdma_json(f"why link ring0 lqpn {listed['lqpn']}")
        assert (qp["state"], qp["condition"], qp["troubled"]) == ("RESET", "unconnected", False)


@case
def both_ends_of_a_missing_receive():
    with ring_pair() as app:
        finish(app, "post send a")
        a, b = qp_numbers(app, "a", "b")
        await_text("why", rf"^ring0/1 QP {a} .* rnr_wait: QP {b} at 192.0.2.2 has no receive.*\n"
                          r"    Try: have the peer post .*\n"
                          rf"ring1/1 QP {b} .* no_receive: .*\n    Try: post receives\.$")
        finish(app, "post recv b\npoll a")
        await_text("why", "^All is well")


@case
def like_failures_are_summarised():
    with ring_pair() as app:
        for i in range(12):
            finish(app, f"create qp x{i} ring0\ncreate qp y{i} ring1\nconnect local x{i} y{i}\n"
                        f"post write x{i} size {i + 1} rkey 5\npoll x{i} status REM_ACCESS_ERR")
        first, *named = qp_numbers(app, *(f"x{i}" for i in range(9)))
        others = ", ".join(map(str, named))
        await_text("why link ring0", rf"\Aring0/1 QP {first} .* failed: WRITE .*refused access.*\n"
                                     r"    Try: check that the rkey .* or make a new one\.\n"
                                     rf"    Likewise 11 more: QP {others}, \.\.\..*\n\Z")
        assert prdma_text("-d why link ring0").count(" failed: ") == 12
        failed = [row for row in prdma_json("why") if row["condition"] == "failed"]
        assert len(failed) == 24 and all(row["troubled"] and row["advice"] for row in failed)


@case
def drops_that_no_qp_reports():
    with ring_pair() as app:
        finish(app, "destroy qp b\npost write a")
        await_text("why link ring1", r"\Aring1/1: so far \d+ .* does not exist \(drop_no_qp\); "
                                     r"the last was from 192.0.2.1 for QP \d+ at 192.0.2.2\.\n"
                                     r"    Try: check the sender's dest_qp_num")
        hint, = prdma_json("why link ring1")
        assert hint["condition"] == "drop_no_qp" and hint["count"] > 0


@case
def link_down_and_damage():
    imitate("dpdk/other/dpdk_telemetry.v2", {
        "/prdma/info": {"pid": 7, "devices": ["x"]},
        "/prdma/dev": {"ifname": "x", "ports": 1},
        "/prdma/port": {"state": "DOWN"},
        "/prdma/activity": {"rows": {}},
        "/prdma/losses": {"rows": {"0": {"troubled": 1, "reason": ["a wrong", "ICRC"],
                                         "advice": ["mend it"]}}},
    })
    expect(r"\Ax/1: the link is down\.\n    Try: .*\n"
           r"x/1: a wrong ICRC\.\n    Try: mend it\.\n\Z",
           prdma_text("why"))


@case
def a_past_loss_is_no_alarm():
    imitate("dpdk/other/dpdk_telemetry.v2", {
        "/prdma/info": {"pid": 7, "devices": ["x"]},
        "/prdma/dev": {"ifname": "x", "ports": 1},
        "/prdma/port": {"state": "ACTIVE"},
        "/prdma/activity": {"rows": {}},
        "/prdma/losses": {"rows": {"0": {"troubled": 0, "age_ms": 61000, "reason": ["damage"],
                                         "advice": ["mend it"]}}},
    })
    expect(r"\AAll is well.*\nPackets were lost earlier.*\n\Z", prdma_text("why"))
    expect(r"\Ax/1: damage; that ended 61 s ago\.\n", prdma_text("-d why"))
    assert prdma_json("why") == []


@case
def many_kinds_are_bounded_and_text_stays_text():
    imitate("dpdk/other/dpdk_telemetry.v2", {
        "/prdma/info": {"pid": 7, "devices": ["x"]},
        "/prdma/dev": {"ifname": "x", "ports": 25},
        "/prdma/activity": {"rows": {port: {"port": port, "lqpn": 17} for port in range(1, 26)}},
        "/prdma/qp": {"lqpn": 17, "troubled": 1, "comm": "\x1b[2J", "reason": ["in", "pieces"]},
    })
    lines = prdma_text("why").splitlines()
    assert lines[20:] == ["Troubled QPs not shown: 5 (-d lists all)."]
    expect(r"\[\\x1b\[2J\].*: in pieces\.$", lines[0])


@case
def every_condition_is_documented():
    top = HERE.parent.parent
    source = (top / "drivers/net_rdma/transport/diagnosis.c").read_text()
    conditions = re.findall(r'^\t\{"(\w+)", \w+(, true)?\},$', source, re.MULTILINE)
    manual = (top / "doc/reference/conditions.md").read_text()
    documented = re.findall(r"^\| `(\w+)` \| (yes|no) \|", manual, re.MULTILINE)
    assert documented
    assert documented == [(name, "yes" if troubled else "no") for name, troubled in conditions]


main()
