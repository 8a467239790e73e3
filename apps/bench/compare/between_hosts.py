# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Two hosts, which are network namespaces on a veth, and the programs that only they run."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from figures import Contender, Failure, Sample, Unavailable
from machines import Host, output_of, tcp_listens

CLIENT, SERVER = range(2)
ADDRESSES = ["192.0.2.2", "192.0.2.1"]
NAMESPACES = ["--net", "--uts", "--mount"]
GUESSED_ROUND_TRIP = 20e-6
NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


class TwoHosts(Host):
    server_address = ADDRESSES[SERVER]
    interface = "veth0"
    # The veth's address is the first GID.
    perftest_options = ["-x", "0"]

    def __init__(self, build: Path, stack: ExitStack) -> None:
        super().__init__(build)
        self.need("ip", "iproute2")
        self.launcher[-1:-1] = ["--udp"]
        self.pids: list[int] = []
        # An ordinary user makes both within one user namespace.
        self.as_user = os.geteuid() != 0
        self.add_host(stack, ["unshare", *["--map-root-user"] * self.as_user])
        self.add_host(stack, [*self.enter(CLIENT), "unshare"])
        self.ip(CLIENT, f"link add {self.interface} type veth "
                f"peer name {self.interface} netns {self.pids[SERVER]}")
        for side, address in enumerate(ADDRESSES):
            self.ip(side, f"address add {address}/24 dev {self.interface}")
            self.ip(side, f"link set {self.interface} addrgenmode none")
            self.ip(side, f"link set {self.interface} up")
            self.ip(side, "link set lo up")

    def add_host(self, stack: ExitStack, unshare: list[str]) -> None:
        """It lasts until its holder's input ends."""
        # Open MPI tells hosts apart by name, and UCX looks for interfaces in sysfs.
        script = f"hostname host{len(self.pids)} && mount -t sysfs sysfs /sys && echo && exec cat"
        holder = stack.enter_context(subprocess.Popen(
            [*unshare, *NAMESPACES, "sh", "-c", script], text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        assert holder.stdout is not None
        if (complaint := holder.stdout.readline()) != "\n":
            raise Unavailable(f"cannot make a network namespace: {complaint.strip()}")
        self.pids.append(holder.pid)

    def enter(self, side: int) -> list[str]:
        return ["nsenter", f"--target={self.pids[side]}", *NAMESPACES, "--wd",
                *["--user", "--preserve-credentials"] * self.as_user]

    def ip(self, side: int, line: str) -> None:
        output_of([*self.enter(side), "ip", *line.split()])

    def set_mtu(self, mtu: int) -> None:
        for side in CLIENT, SERVER:
            self.ip(side, f"link set {self.interface} mtu {mtu}")

    @contextmanager
    def serving(self, server: list[str], ready: str) -> Iterator[subprocess.Popen[str]]:
        with super().serving([*self.enter(SERVER), *NO_CAPABILITIES, *server],
                             shlex.join([*self.enter(SERVER), "sh", "-c", ready])) as process:
            yield process

    def run_client(self, client: list[str]) -> str:
        return super().run_client([*self.enter(CLIENT), *NO_CAPABILITIES, *client])

    def socket_drops(self) -> int:
        """Overflows at both hosts' UDP sockets so far. A batch counts once."""
        total = 0
        for pid in self.pids:
            names, values = (line.split() for line in
                             Path(f"/proc/{pid}/net/snmp").read_text().splitlines()
                             if line.startswith("Udp:"))
            total += int(values[names.index("RcvbufErrors")])
        return total


@contextmanager
def two_hosts(build: Path) -> Iterator[TwoHosts]:
    with ExitStack() as stack:
        yield TwoHosts(build, stack)


def with_drops(hosts: TwoHosts, contender: Contender) -> Contender:
    def run() -> Sample:
        before = hosts.socket_drops()
        return contender() | {"drops": hosts.socket_drops() - before}

    return run


def iperf3(hosts: TwoHosts, seconds: float) -> Contender:
    hosts.need("iperf3", "iperf3")

    def run() -> Sample:
        port = hosts.free_port()
        argv = ["iperf3", "-p", str(port)]
        report = hosts.meet([*argv, "-s", "-1"], tcp_listens(port),
                            [*argv, "-c", hosts.server_address, "-J", "-t", whole(seconds)])
        return {"value": json.loads(report)["end"]["sum_received"]["bits_per_second"] / 1e9}

    return run


def mean_in(text: str, pattern: str) -> float:
    if (figure := re.search(pattern, text)) is None:
        raise Failure(f"a ping-pong printed no figures:\n{text}")
    return float(figure[1])


def rdma_round_trip(hosts: TwoHosts, seconds: float) -> Contender:
    """Not qperf's rc_lat, whose server crashes as it closes a connection of the CM's."""
    hosts.need("ibv_rc_pingpong", "ibverbs-utils")
    count = max(round(seconds / GUESSED_ROUND_TRIP), 1000)

    def run() -> Sample:
        port = hosts.free_port()
        argv = [*hosts.launcher, "ibv_rc_pingpong", "-e", "-g", "0", "-s", "8", "-n", str(count),
                "-p", str(port)]
        text = hosts.meet(argv, tcp_listens(port), [*argv, hosts.server_address])
        return {"value": mean_in(text, r"([\d.]+) usec/iter")}

    return run


def tcp_round_trip(hosts: TwoHosts, seconds: float) -> Contender:
    hosts.need("qperf", "qperf")

    def run() -> Sample:
        port = hosts.free_port()
        argv = ["qperf", "-lp", str(port)]
        text = hosts.meet(argv, tcp_listens(port), [*argv, hosts.server_address, "-uu", "-m", "8",
                                                    "-t", whole(seconds), "tcp_lat", "quit"])
        return {"value": 2 * mean_in(text, r"latency += +([\d.]+) ns") / 1e3}

    return run


def whole(seconds: float) -> str:
    return str(max(round(seconds), 1))


def mpirun(hosts: TwoHosts, scratch: Path, settings: list[str], rank: list[str]) -> list[str]:
    """One rank on each host. Only mpirun keeps its capabilities, to enter the other."""
    agent = scratch / "agent"
    agent.write_text(f"#!/bin/sh\nshift\nexec nsenter --target={hosts.pids[SERVER]} "
                     f'{shlex.join(NAMESPACES)} --wd sh -c "$*"\n')
    agent.chmod(0o755)
    # One command for both ranks, since Debian 13's mpirun crashes when it is given two.
    cpu = f"$((OMPI_COMM_WORLD_RANK == 0 ? {hosts.client_cpu} : {hosts.server_cpu}))"
    pinned = ["sh", "-c", f'exec taskset -c {cpu} "$@"', "sh", *NO_CAPABILITIES, *rank]
    return [*hosts.enter(CLIENT), "env", *settings, f"OMPI_MCA_plm_rsh_agent={agent}",
            f"OMPI_MCA_btl_tcp_if_include={hosts.interface}",
            f"OMPI_MCA_orte_tmpdir_base={scratch}", "mpirun", "--allow-run-as-root",
            "--bind-to", "none", "--host", f"host0,{hosts.server_address}", "-n", "2", *pinned]
