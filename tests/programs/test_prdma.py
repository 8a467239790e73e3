# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The prdma command: its command line, how it finds processes, and what it lists."""

import json
import os
import signal
import subprocess

from harness import (
    case, converse, eal_options, expect, expect_refusal, main, prdma, prdma_json, prdma_text, run,
    tool,
)
from scenes import finish, imitate, lone_device, objects, qp_numbers, ring_pair


def refused(line, pattern):
    expect_refusal(prdma(*line.split()), pattern)


def column(line, name):
    return [row.get(name) for row in prdma_json(line)]


@case
def help_at_every_level():
    expect(r"^prdma \d+\.\d+", prdma_text("-V"))
    overview = prdma_text("help")
    assert overview == prdma_text("--help") == prdma_text("")
    commands = [line.split()[0] for line in expect(r"(?s)Commands:\n(.*?)\n\n", overview)[1]
                .splitlines()]
    assert {"dev", "link", "resource", "statistic", "capture"} <= set(commands)
    for topic in *commands, "statistic qp":
        text = prdma_text(f"{topic} help")
        expect(f"^Usage: prdma .*{topic}", text)
        assert text == prdma_text(f"{topic} --help") == prdma_text(f"help {topic}")
        assert max(map(len, text.splitlines())) <= 80
    expect("^  cm_id +cm-idn", prdma_text("res show qp help"))
    expect("^Usage: prdma statistic qp", prdma_text("stat qp bind --help"))


@case
def malformed_parameters():
    for line, message in {
        "frobnicate": 'unknown command "frobnicate"',
        "--frob dev": "unknown option --frob",
        "--pid x dev": "--pid must be a whole number",
        "dev --pid": "--pid needs a value",
        "link show a b": 'unexpected "a": see prdma link help',
        "link show ring0/x": 'the port must be a whole number from 1 to 255, not "x"',
        "res show qp lqpn": "lqpn needs a value",
        "res show qp lqpn 9-5": 'rising ranges, as in 1-5,9, not "9-5"',
        "res show qp lqpn 1,,2": "numbers and rising ranges",
        "res show qp lqpn 99999999999999999999": "numbers and rising ranges",
        "res show qp lqpn 1 lqpn 2": "given twice",
        "res show qp state ERROR": 'among RESET,.*,ERR, not "ERROR"',
        "res show cq lqpn 1": 'unexpected "lqpn": see prdma resource help',
        "stat set": "needs optional-counters or lifespan",
        "stat set lifespan 10001": "from 0 to 10000",
        "stat unset": "needs optional-counters",
        "stat qp set auto colour on": 'not "colour"',
        "stat qp set auto type": "needs on",
        "stat qp set auto type on optional-counters yes": "on or off",
        "stat qp bind": "needs lqpn",
        "stat qp unbind lqpn 17": "needs cntn",
        "stat qp bind qpn 17": "see prdma statistic qp help",
        "capture": "needs a file",
        "capture count 3": "the file must come before count",
        "capture f count 0": "count must be",
        "capture f duration soon": "duration must be",
    }.items():
        refused(line, message)
    expect_refusal(prdma("\x1b[2J\n"), r'"\\x1b\[2J\\x0a"')


@case
def no_process_or_a_stale_socket():
    refused("dev", f"found no prdma process under {os.getcwd()}/dpdk")
    with ring_pair() as app:
        refused("--pid 1 dev", "no prdma process with pid 1 ")
        refused("--file-prefix other dev", "no prdma process under .*/dpdk/other")
        refused("link show ring7", 'no device "ring7"')
        refused("res show qp link ring0/2", "ring0 has no port 2")
        app.process.kill()
        app.process.wait()
    refused("dev", "dpdk/app/dpdk_telemetry.v2 is stale")
    with lone_device("other", 1):
        assert column("dev", "ifname") == ["prdma0"]


@case
def dpdk_without_prdma_is_passed_over():
    with converse([tool("dpdk-testpmd"), *eal_options(lcores=2, prefix="pmd"), "--",
                   "--total-num-mbufs=2048", "-i"]) as testpmd:
        testpmd.expect("testpmd> ")
        refused("dev", f"process {testpmd.process.pid} uses DPDK, but not prdma")
        with lone_device("app", 1):
            assert column("dev", "ifname") == ["prdma0"]


@case
def stopped_process():
    with lone_device("stopped", 1) as stopped, ring_pair() as app:
        stopped.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, stopped.process.pid, os.WSTOPPED)
        # The first clients fill its backlog, and the later cannot even connect.
        for _ in range(4):
            refused("--timeout 0.1 --file-prefix stopped dev", "did not answer in 0.1 s")
        partial = run(prdma("--timeout", "1", "dev"), status=1)
        expect("ring1", partial.stdout)
        expect("may be incomplete", partial.stderr)
        refused("--timeout 1 stat set link ring0 lifespan 5", "nothing was done")
        prdma_text(f"--timeout 1 --pid {app.process.pid} stat set link ring0 lifespan 5")
        stopped.process.send_signal(signal.SIGCONT)
        assert column("dev", "ifname") == ["prdma0", "ring0", "ring1"]


@case
def devices_and_their_parts():
    with ring_pair() as app:
        finish(app, "post write a\npoll a")
        expect(r"^\d+: ring0: node_type ca .*node_guid \w{4}(:\w{4}){3} ", prdma_text("dev"))
        expect(r"^    caps: <.*RC_RNR_NAK_GEN", prdma_text("-d dev show ring1"))
        dev, = prdma_json("-d -p dev show ring1")
        assert dev["limits"]["max_qp"] == 262144 and dev["pids"] == [app.process.pid]
        assert prdma_text("l s ring1/1") == (
            "link ring1/1 state ACTIVE physical_state LINK_UP netdev net_ring_pair1\n")
        assert column("-d link", "active_mtu") == [4096, 4096]
        expect(r"^link ring1/1 index 0 gid \S+ address 192\.0\.2\.2", prdma_text("gid"))
        expect(r"^link ring0/1 address 192\.0\.2\.2 .*state REACHABLE", prdma_text("neigh"))
        lane, = prdma_json("-d lane show dev ring0")
        assert lane["polls"] >= lane["busy-polls"] > 0 and lane["tx-burst-1"] > 0
        assert 0 <= lane["busy-percent"] <= 100


@case
def qps_as_rdma_shows_them():
    with ring_pair() as app:
        a, b = qp_numbers(app, "a", "b")
        connection = "type RC state RTS rq-psn 100 sq-psn 100"
        special = r"lqpn 1 type GSI state RTS .* comm \[mad\]\n"
        for device in "ring0", "ring1":
            expect(f"^link {device}/1 {special}", prdma_text("res show qp"))
        expect(rf"\Alink ring0/1 lqpn {a} rqpn {b} {connection} path-mig-state MIGRATED pdn \d+"
               rf" pid {app.process.pid} comm prdma-testrdma\n"
               rf"link ring1/1 lqpn {b} rqpn {a} {connection} .* pdn \d+ comm \[tour\]\n\Z",
               prdma_text("r s qp type RC"))
        expect(r"^\d+: ring0: pd 2 cq 2 qp 2 cm_id 0 mr 2 ctx 2 srq 0 mad_agent \d+$",
               prdma_text("res"))
        for filters, devices in {
            "link ring1/1": ["ring1", "ring1"],
            f"pid {app.process.pid}": ["ring0"],
            "comm tour": ["ring1"],
            "comm [tour],prdma-testrdma state rts,err": ["ring0", "ring1"],
            "sq-psn 0x64 dev ring0": ["ring0"],
            "state INIT": [],
        }.items():
            assert column(f"res show qp {filters}", "ifname") == devices


@case
def every_type_of_resource():
    with objects(qps=9) as app:
        counts, = prdma_json("res show ring0")
        assert counts["qp"] == 1 + 9
        for kind in "ctx pd cq mr srq ah mw xrcd dm comp_channel".split():
            key = kind.removeprefix("comp_") + "n"
            *built_in, row = prdma_json(f"res show {kind} dev ring0")
            assert counts[kind] == len(built_in) + 1
            assert all(each["comm"] == "mad" for each in built_in)
            assert row["pid"] == app.process.pid and row["comm"] == "scene"
            assert prdma_json(f"res show {kind} dev ring0 {key} {row[key]}") == [row]
        assert column("res show mr comm scene", "mrlen") == [12345]
        assert "key" not in prdma_text("-d res show mr")
        assert column("res show srq type basic", "max-wr") == [64]
        qpns = column("res show qp comm scene", "lqpn")
        chosen = f"lqpn {qpns[0]}-{qpns[3]},{qpns[6]},{qpns[8]} type RC,UD"
        assert column(f"res show qp {chosen}", "lqpn") == [qpns[i] for i in (0, 2, 3, 6, 8)]
        assert prdma_json("res show cm_id") == []


@case
def twenty_thousand_qps():
    with objects(qps=20000):
        listing = subprocess.check_output(prdma("-j", "res", "show", "qp", "comm", "scene"))
        numbers = [row["lqpn"] for row in json.loads(listing)]
        assert numbers == list(range(numbers[0], numbers[0] + 20000))
        assert column("res show ring0", "qp") == [1 + 20000]


@case
def names_stay_text():
    name = os.fsdecode(b'"a,\\\n\x1b[2J\xff\xc3\xa9\xc2\x9b')
    with objects(qps=1, owner=name):
        shown = r'"a,\\x0a\x1b[2J\xff\xc3\xa9\xc2\x9b'
        assert column("res show pd", "comm") == ["mad", shown] * 2
        task, component = prdma_text("res show pd").splitlines()[1::2]
        assert task.endswith(f" comm {shown}") and component.endswith(f" comm [{shown}]")
        assert len(run(prdma("res", "show", "pd", "comm", shown)).stdout.splitlines()) == 2
    with objects(qps=1, owner="café"):
        assert column("res show qp comm café", "type") == ["RC"]


@case
def namesakes_are_told_apart():
    with lone_device("one", 1) as one, lone_device("two", 2) as two:
        pids = sorted([one.process.pid, two.process.pid])
        assert column("link", "process") == pids
        expect(f"^link prdma0/1 process {pids[1]} state", prdma_text("link"))
        refused("stat set link prdma0/1 lifespan 77", f"{pids[0]} and {pids[1]} each have")
        refused("capture file", "choose one with --pid")
        assert not os.path.exists("file")
        prdma_text(f"--pid {two.process.pid} stat set lifespan 77")
        assert column("-d --file-prefix one stat", "lifespan") == [10]
        assert column("-d --file-prefix two stat", "lifespan") == [77]


@case
def a_shared_device_is_merged():
    # Without MADs, each process numbers its QPs from 17.
    with lone_device("one", 1, ",mad=0") as one, lone_device("two", 1, ",mad=0") as two:
        for app, writes in (one, 1), (two, 2):
            finish(app, "create qp a prdma0\ncreate qp b prdma0\nconnect local a b\n"
                   + "post write a\npoll a\n" * writes)
        prdma_text("stat set lifespan 0")
        assert column("-d --file-prefix two stat", "lifespan") == [0]
        assert column("-d --file-prefix one stat", "lifespan") == [0]
        assert column("link", "process") == [None]
        assert column("res", "qp") == [4]
        assert len(prdma_json("res show qp")) == 4
        assert column("stat", "sent_pkts") == [2 * (1 + 2)]
        assert set(column("lane", "process")) == {one.process.pid, two.process.pid}
        refused("stat qp bind lqpn 17", "both have it")
        prdma_text("--file-prefix two stat qp bind lqpn 17")
        assert column("stat qp mode", "mode") == ["manual"]
        assert column("stat qp", "pid") == [two.process.pid]


@case
def replies_of_another_version():
    cm_id = {"port": 1, "state": "CONNECT", "ps": "TCP", "pid": 7, "comm": "rping", "novel": 5}
    imitate("dpdk/rte/dpdk_telemetry.v2:1", {
        "/prdma/info": {"pid": 7, "comm": "rping", "devices": ["d"]},
        "/prdma/dev": {"ifname": "d", "ports": 1},
        "/prdma/res/cm_id": {"count": 2, "rows": {
            "1": {**cm_id, "cm_idn": 1, "src_addr": "192.0.2.1:7174"},
            "2": {**cm_id, "cm_idn": 2, "src_addr": "[2001:db8::1]:7174"},
        }},
    })
    assert prdma_text("res show cm_id src-addr 192.0.2.1") == (
        "link d/1 cm-idn 1 state CONNECT ps TCP src-addr 192.0.2.1:7174 pid 7 comm rping\n")
    assert column("res show cm_id src-addr 2001:db8::1", "cm-idn") == [2]
    assert column("-d res show cm_id", "novel") == [5, 5]
    refused("link", "does not know /prdma/port")


main()
