# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Reaching other hosts, which are network namespaces: --iface, --port, --udp and "prdma serve"."""

import json
import os
import signal
from pathlib import Path

from harness import (
    CPUS, case, converse, expect, expect_refusal, lack, main, prdma, prdma_json, prdma_text, run,
    serial_case, tool
)
from hosts import ADDRESSES, ON_FABRIC, ON_LINK, hosts, ip, on, serving, udp_datagrams_received
from launcher import FABRIC, free_port, launched, need_ucx_verbs, run_pair, user_prdma, wait_until
from memif import memif_port
from namespaces import LINK, inside, wired_namespaces

TCP_PORT = "18515"
VISITOR = f"{os.environ.get('PRDMA_APPS')}/../tests/programs/visitor"
ALLREDUCE = f"{os.environ.get('PRDMA_APPS')}/../tests/programs/allreduce"


def pingpong(server_options, client_options, *more):
    argv = ["ibv_rc_pingpong", "-g", "0", "-e", "-c", "-n", "20", "-s", "20000", *more]
    texts = run_pair(on(0, server_options, *argv), on(1, client_options, *argv, ADDRESSES[0]),
                     TCP_PORT)
    assert "invalid data" not in "".join(texts)
    return texts[1]


def unreachables_sent(side):
    names, values = (line.split() for line in run(inside(side, "grep", "^Icmp:", "/proc/net/snmp"))
                     .stdout.splitlines())
    return int(values[names.index("OutDestUnreachs")])


@case
def iface_takes_the_kernels_address_and_mtu():
    with hosts(mtu=9000):
        text = pingpong(ON_LINK, ON_LINK, "-m", "4096")
        expect(f"remote address: .*::ffff:{ADDRESSES[0]}$", text)
        assert unreachables_sent(0) == unreachables_sent(1) == 0


@case
def iface_with_addresses_of_its_own():
    with hosts():
        text = pingpong(*([*ON_LINK, "--addr", f"2001:db8::{last}/64"] for last in (1, 2)))
        expect("remote address: .* 2001:db8::1$", text)


@case
def the_kernels_default_route_is_followed():
    with hosts():
        ip(0, f"route add default via {ADDRESSES[1]}")
        ip(1, f"address add 203.0.113.1/24 dev {LINK}")
        far = [*ON_LINK, "--addr", "203.0.113.1/0", "--addr", f"{ADDRESSES[1]}/24"]
        expect("local address: .*::ffff:203.0.113.1$", pingpong(ON_LINK, far))


@case
def each_ping_gets_one_answer():
    with hosts():
        for address, answers in (ADDRESSES[0], 0), ("192.0.2.7", 2):
            with serving(0, "--addr", f"{address}/24") as server:
                text = run(inside(1, tool("ping"), "-c", "2", "-i", "0.2", address)).stdout
                assert " 2 received" in text and "DUP" not in text
                assert port_counters(server)["ping_replies_sent"] == answers


@case
def a_user_with_the_capabilities_can_serve():
    with hosts():
        argv = user_prdma("serve", *ON_FABRIC, *ON_LINK)
        argv[1:1] = [f"--{kind}-caps=+net_raw,+net_admin" for kind in ("inh", "ambient")]
        with converse(inside(0, *argv)) as server:
            server.expect("serving")
            expect(r"active_mtu:\s+1024", run(inside(0, *launched("ibv_devinfo"))).stdout)


@case
def a_port_that_dpdk_lacks_is_explained():
    for port, message in {"net_absent0": "DPDK did not start", "net_af_packet0": "could not open",
                          "ffff:ff:1F.7": "no PCI device ffff:ff:1f.7"}.items():
        text = run(prdma("serve", "--port", port, "--addr", "192.0.2.1/24"), status=1).stderr
        ours, = (line for line in text.splitlines() if line.startswith("prdma: "))
        expect(message, ours)
    assert not list(Path().glob("dpdk/*"))


@case
def xdp_leaves_the_kernel_its_traffic():
    tool("clang")
    with hosts():
        for _ in range(2):
            pingpong([*ON_LINK, "--xdp"], [*ON_LINK, "--xdp"])
            wait_until(lambda: "xdp" not in ip(0, f"link show {LINK}") + ip(1, f"link show {LINK}"),
                       "the filters to go")


@case
def any_dpdk_port_needs_no_root():
    port = free_port()

    def end(side, *peer):
        return user_prdma("run", "--port", memif_port(side), "--addr", f"{ADDRESSES[side]}/24",
                          "--", tool("ibv_rc_pingpong"), "-g", "0", "-e", "-n", "20", "-p", port,
                          *peer)

    run_pair(end(0), end(1, "127.0.0.1"), port)


@case
def a_port_keeps_the_affinity():
    port = f"net_null{os.getpid()},no-rx=1"
    with converse(prdma("run", "--port", port, "--addr", "192.0.2.1/24", VISITOR)) as app:
        app.expect("has QP")
        assert os.sched_getaffinity(app.process.pid) == set(CPUS)


@case
def a_port_has_one_user():
    with hosts():
        with converse(on(0, ON_LINK, VISITOR)) as app:
            app.expect("has QP")
            busy = f"interface {LINK} is busy: process {app.process.pid} .*prdma serve"
            expect_refusal(on(0, ON_LINK, "true"), busy)
            expect_refusal(inside(0, *prdma("serve", *ON_LINK)), busy)
            run(on(1, ON_LINK, "true"))
            app.type("fork\n")
            app.expect("prdma: .*prdma serve")


@case
def one_process_of_a_run_has_the_port():
    script = 'sleep 60 | "$0" & read -r _; "$0"; echo "status $?"; kill 0'
    with hosts(), converse(["setsid", *on(0, ON_LINK, "sh", "-c", script, VISITOR)]) as shell:
        shell.expect("has QP")
        shell.type("\n")
        shell.expect("(?s)prdma: another process .*prdma serve.*status 1")


@case
def an_unfit_interface_is_refused():
    with wired_namespaces():
        lacking = "CAP_NET_RAW and CAP_NET_ADMIN: run as root"
        expect_refusal(inside(0, *user_prdma("run", *ON_LINK, "true")), lacking)
        in_a_container = ["setpriv", "--bounding-set=-net_admin", *prdma("run", *ON_LINK, "true")]
        expect_refusal(inside(0, *in_a_container), lacking)
        expect_refusal(on(0, ON_LINK, "true"), "has no address: add one")
        addressed = [*ON_LINK, "--addr", "192.0.2.1/24"]
        expect_refusal(on(0, [*addressed, "--mtu", "4200"], "true"), "over the 1500 of")
        ip(0, f"link set {LINK} mtu 9000")
        expect_refusal(on(0, [*addressed, "--xdp"], "true"), "--xdp cannot carry the MTU")
        ip(0, f"link set {LINK} down")
        expect_refusal(on(0, addressed, "true"), f"is down: run \"ip link set {LINK} up")


def port_of(app):
    app.type("port\n")
    mtu, gids = app.expect(r"mtu (\d+) gids(.*)\n").groups()
    return int(mtu), set(gids.split())


@case
def a_served_address_joins_a_running_program():
    with hosts(), converse(on(0, ON_FABRIC, VISITOR)) as app:
        mtu, before = port_of(app)
        assert mtu == 4096
        for last, ending in (7, signal.SIGINT), (8, signal.SIGKILL), (9, signal.SIGTERM):
            with serving(0, "--addr", f"192.0.2.{last}/24", ending=ending):
                app.type("event\n")
                app.expect("event: GID table change")
                before.add(f"{len(before)}=::ffff:192.0.2.{last}")
                assert port_of(app) == (1024, before)


@case
def programs_talk_through_servers_that_restart():
    with hosts(), serving(0):
        for ending in signal.SIGKILL, signal.SIGTERM:
            with serving(1, ending=ending):
                pingpong(ON_FABRIC, ON_FABRIC)
        pingpong(ON_FABRIC, ON_LINK)


@case
def connections_find_their_listener_behind_a_server():
    def listeners():
        return prdma_json("res show cm_id state LISTEN")

    def rping(side, role, port):
        return on(side, ON_FABRIC, "rping", role, "-a", ADDRESSES[0], "-p", port, "-V", "-C", "5")

    with hosts(), serving(0), serving(1):
        with converse(rping(0, "-s", "7001")) as first, converse(rping(0, "-s", "7002")) as second:
            wait_until(lambda: len(listeners()) == 2, "both listeners")
            for server, port in (second, "7002"), (first, "7001"):
                run(rping(1, "-c", port))
                server.expect_exit()


def as_host(side, *argv):
    """Open MPI tells hosts apart by name."""
    return inside(side, "unshare", "--uts", "sh", "-c", f'hostname host{side} && exec "$@"', "sh",
                  *argv)


def port_counters(server):
    prdma_text(f"--pid {server.process.pid} stat set lifespan 0")
    return prdma_json(f"--pid {server.process.pid} stat show")[0]


def allreduce_on_two_hosts(ranks_per_host, rank_command):
    """The hosts share one command, since Debian 13's mpirun crashes when it is given two."""
    if not os.path.exists(ALLREDUCE):
        lack("libopenmpi-dev")
    need_ucx_verbs()
    agent = Path("agent").resolve()
    agent.write_text("#!/usr/bin/env python3\nimport os, sys\n"
                     f"argv = {json.dumps(as_host(1, 'sh', '-c'))} + [' '.join(sys.argv[2:])]\n"
                     "os.execv(argv[0], argv)\n")
    agent.chmod(0o755)
    settings = {"plm_rsh_agent": str(agent), "pml": "ucx", "pml_ucx_tls": "any", "btl": "self",
                "pml_ucx_devices": "any", "mpi_yield_when_idle": "1",
                "orte_tmpdir_base": os.getcwd()}
    mpirun = [tool("mpirun"), "--allow-run-as-root", "--bind-to", "none",
              *(word for setting in settings.items() for word in ("--mca", *setting))]
    slots = f"host0:{ranks_per_host},{ADDRESSES[1]}:{ranks_per_host}"
    output = run(as_host(0, *mpirun, "--host", slots, "-n", str(2 * ranks_per_host),
                         "-x", "UCX_TLS=rc_verbs,ud_verbs,self", *rank_command)).stdout
    for rank in range(2 * ranks_per_host):
        expect(f"^rank {rank} of {2 * ranks_per_host} on host{rank // ranks_per_host}: 0 wrong$",
               output)


@serial_case
def mpi_allreduce_crosses_two_servers():
    with hosts(), serving(0) as first, serving(1) as second:
        allreduce_on_two_hosts(2, prdma("run", *ON_FABRIC, "--", ALLREDUCE))
        # Each host must learn at least the other's sum, of vectors that total 2 MiB less 8 bytes.
        for counters in port_counters(first), port_counters(second):
            assert min(counters["tx_good_bytes"], counters["rx_good_bytes"]) >= 2 << 20


@serial_case
def mpi_allreduce_crosses_udp_sockets():
    """The ranks of each host share port 4791."""
    with hosts():
        on_own_fabric = f'exec "$0" run --fabric "$(hostname)-{FABRIC}" --udp -- "$1"'
        allreduce_on_two_hosts(3, ["sh", "-c", on_own_fabric, *prdma(), ALLREDUCE])
        # Of a sum of 2 MiB, at most 64 KiB is in one.
        assert min(udp_datagrams_received(side) for side in range(2)) >= 32


main()
