# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Disturbing and watching programs under "prdma run"."""

import contextlib
import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

from harness import (
    CPUS, HERE, PATIENCE, case, converse, expect, main, program, run, serial_case, skip, tool
)
from launcher import free_port, launched, run_pair, user_prdma, wait_for_tcp, wait_until


@contextlib.contextmanager
def visitor(*options):
    path = shutil.copy(Path(os.environ["PRDMA_APPS"], "../tests/programs/visitor"), os.getcwd())
    with converse(launched(path, options=options)) as app:
        app.qpn = int(app.expect(r"has QP (\d+)\n")[1])
        yield app


def ask(line):
    return json.loads(run(user_prdma("-j", *line.split())).stdout)


def owners():
    return {(qp["pid"], qp["comm"], qp["lqpn"]) for qp in ask("res show qp type RC")}


def is_listening():
    """The query fails until the server's socket takes connections, which is after it appears."""
    query = subprocess.run(user_prdma("-j", "res", "show", "cm_id", "state", "LISTEN"),
                           capture_output=True, timeout=PATIENCE, check=False)
    return json.loads(query.stdout or "[]")


def counters_under(options, *names):
    """Validated pings go to a server that stays, until its counters show the disturbance."""
    port = free_port()
    rping = ["-a", "127.0.0.1", "-p", port, "-V", "-S", "20000"]
    with converse(launched("rping", "-s", "-P", *rping, options=options)) as server:
        wait_until(is_listening, "the listener")
        result = run(launched("rping", "-c", "-v", "-C", "30", *rping))
        assert result.stdout.count("ping data: rdma-ping-") == 30
        assert "mismatch" not in result.stderr
        run(user_prdma("stat", "set", "lifespan", "0"))
        counters, = ask(f"--pid {server.process.pid} stat show")
    return [counters[name] for name in names]


@case
def dropped_frames_are_sent_again():
    assert all(counters_under(["--drop", "5%", "--seed", "3"], "drop_injected_rx"))


@case
def corrupt_frames_never_arrive():
    assert all(counters_under(["--corrupt", "5"], "drop_bad_icrc"))


@case
def reordered_frames_are_put_right():
    assert any(counters_under(["--reorder", "10"], "out_of_seq_request", "implied_nak_seq_err"))


@case
def undisturbed_nothing_is_lost():
    assert not any(counters_under([], "drop_injected_rx", "drop_bad_icrc", "out_of_seq_request"))


def pingpong(count, options):
    port = free_port()
    argv = ["-g", "0", "-e", "-c", "-n", str(count), "-s", "1000", "-p", port]
    texts = run_pair(launched("ibv_rc_pingpong", *argv),
                     launched("ibv_rc_pingpong", *argv, "127.0.0.1", options=options), port)
    assert "invalid data" not in "".join(texts)
    return texts[1]


@case
def no_round_trip_is_shorter_than_the_delay():
    assert float(expect(r"([\d.]+) usec/iter", pingpong(10, ["--delay", "5ms"]))[1]) >= 5000


def frames_in(file, *fields):
    columns = [word for field in fields for word in ("-e", field)]
    text = run([tool("tshark"), "-r", file, "--disable-protocol", "rpcordma", "-T", "fields",
                *columns]).stdout
    return [tuple(line.split("\t")) for line in text.splitlines()]


@case
def tshark_reads_the_capture():
    pingpong(10, ["--pcap", "client.pcap"])
    frames = frames_in("client.pcap", "infiniband.bth.opcode", "infiniband.bth.destqp",
                       "infiniband.bth.psn", "_ws.malformed")
    send_only, acknowledge = "4", "17"
    assert len({frame for frame in frames if frame[0] == send_only}) == 20
    assert {(frame[0], frame[3]) for frame in frames} == {(send_only, ""), (acknowledge, "")}


@case
def a_child_captures_to_a_file_of_its_own():
    with visitor("--pcap", "frames") as app:
        app.type("fork\nfail\nquit\nquit\n")
        child = app.expect(r"pid (\d+)")[1]
        app.expect_exit()
    assert frames_in("frames", "infiniband.reth.r_key") == []
    assert ("0x00000bad",) in frames_in(f"frames.{child}", "infiniband.reth.r_key")


@case
def a_second_run_leaves_a_capture_in_progress_alone():
    with visitor("--pcap", "frames") as app:
        app.type("fail\nfork\nquit\n")
        app.expect("child's status 0")
        run(launched("true", options=["--pcap", "frames"]))
        app.type("quit\n")
        app.expect_exit()
    assert ("0x00000bad",) in frames_in("frames", "infiniband.reth.r_key")


@case
def every_exit_completes_the_capture_and_removes_the_socket():
    statistics_block, wrong_key = 5, struct.pack(">I", 0xbad)
    for ending in "quit", "_exit", "quick_exit":
        with visitor("--pcap", "frames") as app:
            app.type(f"fail\n{ending}\n")
            app.expect_exit()
        blocks = Path("frames").read_bytes()
        assert wrong_key in blocks, ending
        last_length, = struct.unpack("I", blocks[-4:])
        assert struct.unpack_from("I", blocks, -last_length) == (statistics_block,), ending
        assert not list(Path("dpdk").iterdir()), ending


@case
def a_handler_may_exit_from_inside_the_allocator():
    if "GCOV_ERROR_FILE" in os.environ:
        skip("gcov allocates as it writes its counts at exit")
    # libnl's destructors free many small blocks, for which the newest glibc would take the lock.
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=4096:glibc.malloc.tcache_max=120"
    with visitor() as app:
        app.type("signal\n")
        app.expect_exit()


@case
def output_to_a_closed_descriptor_spoils_nothing():
    with visitor():
        run(launched("sh", "-c", "exec ./visitor >&-", options=["--pcap", "frames"]))
        run(launched("sh", "-c", "./visitor"))
    assert b"has QP" not in Path("frames").read_bytes()


@case
def res_sees_parent_and_child():
    with visitor() as app:
        parent = (app.process.pid, "visitor", app.qpn)
        assert owners() == {parent}
        app.type("fork\n")
        pid, qpn = map(int, app.expect(r"pid (\d+) has QP (\d+)\n").groups())
        assert owners() == {parent, (pid, "visitor", qpn)} and qpn != app.qpn
        assert len(ask("dev")) == 1
        app.type("quit\n")
        app.expect("child's status 0")
        assert owners() == {parent}
        app.type("quit\n")
        app.expect_exit()
    expect("found no prdma process under", run(user_prdma("res"), status=1).stderr)


@case
def why_and_top_name_the_program():
    with visitor() as app:
        app.type("fork\nfail\n")
        pid, qpn = app.expect(r"pid (\d+) has QP (\d+)\n").groups()
        app.expect("completion: .*\n")
        why = run(user_prdma("why", qpn)).stdout
        assert pid in why and "visitor" in why and "is not registered" in why
        top = run(user_prdma("top", "count", "1", "interval", "0.1")).stdout
        expect("2 processes", top)
        expect(rf"\b{qpn}\b.*visitor", top)


@case
def a_stock_program_is_seen_by_name():
    port = free_port()
    with converse(launched("ibv_rc_pingpong", "-g", "0", "-p", port)) as server:
        wait_for_tcp(server, port)
        assert [owner[:2] for owner in owners()] == [(server.process.pid, "ibv_rc_pingpong")]


@case
def affinity_is_kept():
    for cpus in CPUS, CPUS[-1:]:
        os.sched_setaffinity(0, cpus)
        with visitor() as app:
            for thread in Path(f"/proc/{app.process.pid}/task").iterdir():
                assert os.sched_getaffinity(int(thread.name)) == set(cpus)


@case
def verbose_says_why_a_call_was_refused():
    argv = ["ibv_rc_pingpong", "-g", "0", "-r", "500"]
    limit = ["--devargs", "max_qp_wr=100"]
    assert "max_qp_wr" not in run(launched(*argv, options=limit), status=1).stderr
    expect("max_qp_wr", run(launched(*argv, options=["-v", *limit]), status=1).stderr)


@serial_case
def the_benchmark_reads_the_stock_programs():
    tool("ib_send_lat")
    tool("ucx_perftest")
    output = run([str(HERE / "../../apps/bench/compare/compare.py"), "--json", "--pairs=1",
                  "--build", str(Path(program("bench")).parents[1]), "--seconds=0.003",
                  "run-latency-shm", "open-device", "idle-cpu", "idle-resident"]).stdout
    latency, opening, _, resident = json.loads(output)["rows"]
    ours, ucx = latency["ours"], latency["baseline"]
    assert 0 < ours["median"] <= ours["details"]["p99"] <= ours["details"]["p99.9"]
    assert latency["ratio"]["median"] == ucx["median"] / ours["median"]
    assert opening["ours"]["median"] > 0 and resident["ours"]["median"] > 0


main()
