# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""What the prdma command shows of the connection manager and the MAD layer."""

import contextlib

from harness import case, expect, main, observed, prdma, prdma_json, prdma_text, run
from scenes import finish, lone_device, qp_numbers


@contextlib.contextmanager
def connection_and_listener():
    with observed("--ring-pair") as app:
        finish(app, "listen 7471 qp b dev ring1\nconnect 192.0.2.2:7471 qp a\nlisten 80 qp c")
        yield app


@case
def ids_channels_and_agents():
    with connection_and_listener() as app:
        a, b = qp_numbers(app, "a", "b")
        owner = f"pid {app.process.pid} comm prdma-testrdma"
        expect(rf"\Alink ring0/1 cm-idn \d+ lqpn {a} qp-type RC state CONNECT step ESTABLISHED"
               rf" ps TCP src-addr 192\.0\.2\.1:\d+ dst-addr 192\.0\.2\.2:7471 {owner}\n\Z",
               prdma_text("res show cm_id dst-addr 192.0.2.2"))
        passive, = prdma_json("res show cm_id link ring1/1")
        assert (passive["lqpn"], passive["src-addr"]) == (b, "192.0.2.2:7471")
        listener, = prdma_json("res show cm_id state LISTEN")
        assert (listener["ifname"], listener["src-addr"]) == ("ring0", "[::]:80")
        assert [row["users"] for row in prdma_json("res show cm_channel dev ring0")] == [1, 1]
        assert [row["cm_id"] for row in prdma_json("res")] == [2, 1]

        expect(r"\Alink ring0/1 agentn \d+ name cm class 7 version 2 methods 3 pending 0"
               r" comm \[mad\]\n\Z", prdma_text("res show mad_agent link ring0/1 class 0x07"))
        assert len(prdma_json("res show mad_agent name cm")) == 2


@case
def counters_and_pools():
    with connection_and_listener() as app:
        finish(app, "ping 192.0.2.2 size 5000 ms 5000\nsleep 0.05")
        active, passive = prdma_json("cm")
        assert (active["requests_sent"], active["requests_received"]) == (1, 0)
        assert passive["requests_received"] == passive["established"] == passive["connections"] == 1
        expect(r"\Alink ring1/1 pool_size 1535 pool_free \d+ jumbo_pool_size 767 .* rmpp_received 1"
               r" .*\n\Z", prdma_text("mad show ring1/1"))


@case
def shared_devices_are_summed_and_those_without_mads_passed_over():
    with lone_device("none", 1, ",mad=0"):
        for words in ["mad"], ["cm"], ["res", "show", "mad_agent"]:
            result = run(prdma(*words))
            assert result.stdout + result.stderr == ""
        metrics = run(prdma("metrics"))
        assert "prdma_port_up" in metrics.stdout and metrics.stderr == ""
        assert "prdma_mad_" not in metrics.stdout and "prdma_cm_" not in metrics.stdout
        with lone_device("one", 1, ",mad_pool=600"), lone_device("two", 1, ",mad_pool=700"):
            row, = prdma_json("mad")
            assert (row["pool_size"], row["jumbo_pool_size"]) == (1300, 0)


main()
