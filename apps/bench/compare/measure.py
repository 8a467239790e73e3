# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Takes the samples of each kind of row."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import groupby, product
from pathlib import Path

import between_hosts
import programs
import qemu
import valkey
from figures import Contender, Json, Sample, Unavailable, measured, skipped, spread
from machines import PATIENCE_SECONDS, Guest, Host, output_of
from rows import (CMA, DEVICE_MEMORY, IPERF, LATE_ACK, NATIVE, OURS, RXE, SHARED_FILE, SHM, SOCKETS,
                  TCP, UCX_CMA, UCX_PUT, UCX_SHM, UCX_TCP, UDP_SETTINGS, Row, Sweep)

NATIVE_PAIRS = 7
PAIRS = 5
# For the works that have many rows, or take long to start.
FEW_PAIRS = 3
# A process starts cold, so it runs for longer than prdma-bench does.
PROGRAM_TIME_FACTOR = 2
IDLE_TIME_FACTOR = 7
SWEEP_TIME_FACTOR = 1 / 3
# Left to itself, Open MPI would use shared memory each time.
MPI_SETTINGS = {
    OURS: "OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any "
          "OMPI_MCA_btl=self UCX_TLS=rc_verbs,ud_verbs,self",
    TCP: "OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=lo",
    SHM: "OMPI_MCA_pml=ob1 OMPI_MCA_btl=vader,self",
}


@dataclass
class Bench:
    build: Path
    scratch: Path
    pairs: int | None
    seconds: float
    ours_only: bool
    setting: Json = field(default_factory=dict)
    allocations: Sample = field(default_factory=lambda: {"value": 0, "messages": 0})
    stage: str = ""

    def tell(self, step: str = "") -> None:
        """Shows progress: on a terminal in one line that is rewritten, and elsewhere by stage."""
        if sys.stderr.isatty():
            print(f"\r\x1b[K{self.stage} {step}\r", end="", file=sys.stderr, flush=True)
        elif not step and self.stage:
            print(self.stage, file=sys.stderr, flush=True)

    @property
    def program_seconds(self) -> float:
        return self.seconds * PROGRAM_TIME_FACTOR

    def native(self, name: str, pairs: int, seconds: float, *options: str) -> Json:
        argv = [str(self.build / "apps/prdma-bench"), "--json", f"--pairs={pairs}",
                f"--seconds={max(seconds, 0.001)}", *options, name]
        lines: list[Json] = [json.loads(line) for line in
                             output_of(argv, PATIENCE_SECONDS + 20 * pairs * seconds).splitlines()]
        self.setting |= lines[0]
        for line in lines[2:]:
            for key, count in line["ours"][0].items():
                self.allocations[key] += count
        return lines[1]


def native_rows(bench: Bench, rows: list[Row]) -> Iterator[Json]:
    for row in rows:
        if row.name == "allocations":
            if bench.allocations["messages"] == 0:
                bench.native("write-rate", 1, bench.seconds, "--ours-only")
            yield measured(row, "calls", [bench.allocations], [])
            continue
        line = bench.native(row.name, bench.pairs or NATIVE_PAIRS, bench.seconds,
                            *["--ours-only"] * bench.ours_only)
        yield measured(row, line["unit"], line["ours"], line["baseline"])


def take_turns(bench: Bench, rows: list[Row], unit: str, make: Callable[[str], Contender],
               pairs: int = PAIRS) -> Iterator[Json]:
    """Measures rows of one work. Each round runs ours and then each of the others."""
    bench.tell("trial runs")
    names = [row.ours for row in rows]
    names += [row.against for row in rows if row.against and not bench.ours_only]
    contenders = {name: make(name) for name in dict.fromkeys(names)}
    samples: dict[str, list[Sample]] = {name: [] for name in names}
    for turn in range(bench.pairs or pairs):
        for name, contender in contenders.items():
            bench.tell(f"round {turn + 1}: {name}")
            samples[name].append(contender())
    for row in rows:
        yield measured(row, unit, samples[row.ours], samples.get(row.against, []))


def idle_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    """Opening includes loading the engine and making the fabric. Memory includes what is shared."""
    columns = {"open-device": ("ms", 1e3), "idle-cpu": ("%", 100),
               "idle-resident": ("MiB", 1 / 1024), "idle-wakes": ("/s", 1)}
    argv = ["taskset", "-c", host.both_cpus, *host.launcher,
            str(bench.build / "apps/prdma-bench-idle"),
            str(int(bench.seconds * IDLE_TIME_FACTOR * 1e6))]
    runs = [dict(zip(columns, map(float, output_of(argv).split())))
            for _ in range(bench.pairs or PAIRS)]
    for row in rows:
        unit, factor = columns[row.name]
        yield measured(row, unit, [{"value": run[row.name] * factor} for run in runs], [])


def allocator_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    least_sizes = {"malloc-small": 64, "malloc-large": 256 << 10}
    for row in rows:
        argv = ["taskset", "-c", str(host.client_cpu),
                str(bench.build / "apps/prdma-bench-allocator"), str(least_sizes[row.name]),
                str(bench.program_seconds)]
        ours: list[Json] = []
        alone: list[Json] = []
        for _ in range(bench.pairs or PAIRS):
            ours.append({"value": float(output_of([*host.launcher, *argv]))})
            alone.append({"value": float(output_of(argv))})
        yield measured(row, "M/s", ours, alone)


def figures_of(argv: list[str], keys: Iterable[str] = ("value",)) -> Contender:
    """For a program that prints one number for each key."""
    return lambda: dict(zip(keys, map(float, output_of(argv).split()), strict=True))


def plain(bench: Bench, cpus: str, launcher: list[str], name: str, *options: str) -> list[str]:
    """The command of one of our own programs that need only libibverbs."""
    return ["taskset", "-c", cpus, *launcher, str(bench.build / f"apps/prdma-bench-{name}"),
            f"--seconds={bench.program_seconds}", *options]


def ping_pong(bench: Bench, cpus: str, launcher: list[str], way: str, *options: str,
              legs: int = 1) -> Contender:
    """With two legs, it gives the latency one way."""
    trips = figures_of(plain(bench, cpus, launcher, "pingpong", f"--way={way}", *options),
                       programs.PERCENTILES)
    return lambda: {key: value / legs for key, value in trips().items()}


def asleep_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    cpus = host.client_cpu if rows[0].work == "asleep-one-cpu" else host.both_cpus
    return take_turns(bench, rows, "us", lambda name: (
        ping_pong(bench, cpus, host.launcher, "channel") if name == OURS else
        ping_pong(bench, cpus, [], "socket")))


def thread_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    """The threads' peer makes no calls. Both processes may use both CPUs."""
    kind, waiting = rows[0].work.split("-")
    argv = plain(bench, host.both_cpus, host.launcher, "threads",
                 *["--one-process"] * (kind == "local"), *["--asleep"] * (waiting == "asleep"))
    return take_turns(bench, rows, "k/s",
                      lambda name: figures_of([*argv, f"--threads={name.split()[0]}"]), FEW_PAIRS)


def valkey_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    directory, load = valkey.programs_in(bench.build), valkey.LOADS[rows[0].work]
    return take_turns(bench, rows, "k/s", lambda name: valkey.contender(
        host, directory, bench.scratch, load, name == OURS, bench.program_seconds), FEW_PAIRS)


def perftest_contender(bench: Bench, host: Host, work: programs.Work, name: str) -> Contender:
    seconds, guess = bench.program_seconds, work.first_guess
    if name == NATIVE:
        return lambda: dict(bench.native(work.native, 1, seconds, "--ours-only")["ours"][0])
    if name == CMA:
        return ping_pong(bench, host.both_cpus, [], "cma", legs=2)
    if name == DEVICE_MEMORY:
        return figures_of(plain(bench, host.both_cpus, host.launcher, "dm", f"--size={work.size}"))
    ours = {OURS: work, "READ": replace(work, perftest="ib_read_bw"),
            "SEND": replace(work, perftest="ib_send_bw"),
            SHARED_FILE: replace(work, on_shared_file=True)}
    if name in ours:
        return programs.tuned(work, [programs.perftest(host, ours[name], host.launcher, [])],
                              seconds, guess)
    # UCX_CMA is tag_bw, whose receiver calls process_vm_readv(). Put and get map the peer's buffer.
    # With "sm", UCX has the kernel copy a long message, which is not always the quicker way.
    choices = {UCX_TCP: ["tcp"], UCX_SHM: ["sm", "posix"] if work.unit == "Gb/s" else ["sm"],
               UCX_CMA: ["sm"], UCX_PUT: ["sm"]}
    if name == UCX_PUT:
        work = replace(work, ucx_test="ucp_put_bw")
    return programs.tuned(work, [programs.ucx(host, work, transports, bench.scratch)
                                 for transports in choices[name]], seconds, guess)


def perftest_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    work = programs.WORKS[rows[0].work]
    programs.verify_path(host, host.launcher, host.address)
    return take_turns(bench, rows, work.unit,
                      lambda name: perftest_contender(bench, host, work, name),
                      FEW_PAIRS if work.first_guess else PAIRS)


def queue_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    work, spin = programs.WORKS[rows[0].work], ["--spin"] * rows[0].work.endswith("spinning")

    def make(name: str) -> Contender:
        if name == UCX_SHM:
            return perftest_contender(bench, host, work, name)
        if name == SOCKETS:
            return ping_pong(bench, host.both_cpus, [], "socket", legs=2)
        options = [f"--qp={name}", *spin]
        if work.is_latency:
            return ping_pong(bench, host.both_cpus, host.launcher, "channel", *options, legs=2)
        return figures_of(plain(bench, host.both_cpus, host.launcher, "sends", *options))

    return take_turns(bench, rows, work.unit, make, FEW_PAIRS)


def process_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    count = f"--{rows[0].work.replace('-', '=')}"
    return take_turns(bench, rows, "k/s", lambda name: figures_of(
        plain(bench, host.both_cpus, host.launcher, "all-to-all", count) if name == OURS else
        plain(bench, host.both_cpus, [], "all-to-all", count, "--sockets")), FEW_PAIRS)


def allreduce_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    program = str(bench.build / "apps/prdma-bench-allreduce")
    host.need("mpirun", "openmpi-bin")
    host.need(program, "libopenmpi-dev")

    def make(name: str) -> Contender:
        rank = [*host.launcher * (name == OURS), program, str(bench.program_seconds)]
        return figures_of(["env", *MPI_SETTINGS[name].split(), "mpirun", "--allow-run-as-root",
                           "--bind-to", "none", "--host", "localhost:2",
                           "-n", "1", "taskset", "-c", host.client_cpu, *rank, ":",
                           "-n", "1", "taskset", "-c", host.server_cpu, *rank], ("8", "1m"))

    return take_turns(bench, rows, "us", make, FEW_PAIRS)


def migration_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    return take_turns(bench, rows, "Gb/s",
                      lambda name: qemu.contender(host, bench.scratch, name == OURS), FEW_PAIRS)


def register_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    size = f"--size={rows[0].work.split('-')[1].upper()}"
    return take_turns(bench, rows, "us", lambda name: figures_of(
        plain(bench, host.client_cpu, host.launcher, "register", size) if name == OURS else
        plain(bench, host.client_cpu, [], "register", size, "--mlock"), ("reg", "dereg")),
        FEW_PAIRS)


def connect_rows(bench: Bench, host: Host, rows: list[Row]) -> Iterator[Json]:
    return take_turns(bench, rows, "us", lambda name: figures_of(
        plain(bench, host.both_cpus, host.launcher * (name != TCP), "reconnect",
              f"--way={name.lower()}")), FEW_PAIRS)


# By the first word of a work's name. The other works are perftest's.
HOST_MEASURERS = {"idle": idle_rows, "allocator": allocator_rows, "asleep": asleep_rows,
                  "threads": thread_rows, "local": thread_rows, "valkey": valkey_rows,
                  "queues": queue_rows, "processes": process_rows, "allreduce": allreduce_rows,
                  "migration": migration_rows, "register": register_rows, "connect": connect_rows}


def host_rows(bench: Bench, rows: list[Row]) -> Iterator[Json]:
    """Each work is measured once, even if its rows are in several tables."""
    host, results = Host(bench.build), dict[str, Json]()
    for row in rows:
        if row.name not in results:
            group = [other for other in rows if other.work == row.work]
            measurer = HOST_MEASURERS.get(row.work.split("-")[0], perftest_rows)
            try:
                results |= {result["name"]: result for result in measurer(bench, host, group)}
            except Unavailable as reason:
                results |= {other.name: skipped(other, reason) for other in group}
        yield results[row.name]


def udp_work_rows(bench: Bench, hosts: between_hosts.TwoHosts, rows: list[Row]) -> Iterator[Json]:
    kind, seconds = rows[0].work.split("-")[0], bench.program_seconds
    mtu, devargs, _ = UDP_SETTINGS[rows[0].work.removeprefix(kind)]
    hosts.set_mtu(mtu)
    if kind == "asleep":
        return take_turns(bench, rows, "us", lambda name: (
            between_hosts.rdma_round_trip(hosts, seconds) if name == OURS else
            between_hosts.tcp_round_trip(hosts, seconds)), FEW_PAIRS)
    if kind == "allreduce":
        program = str(bench.build / "apps/prdma-bench-allreduce")
        hosts.need("mpirun", "openmpi-bin")
        hosts.need(program, "libopenmpi-dev")
        return take_turns(bench, rows, "us", lambda name: figures_of(between_hosts.mpirun(
            hosts, bench.scratch, MPI_SETTINGS[name].split(),
            [*hosts.launcher * (name == OURS), program, str(seconds)]), ("8", "1m")), FEW_PAIRS)

    work = programs.WORKS[kind]
    guess = {"bandwidth": 10, "rate": 1, "latency": 5}[kind]

    def make(name: str) -> Contender:
        if name == IPERF:
            return between_hosts.iperf3(hosts, seconds)
        if name == UCX_TCP:
            return perftest_contender(bench, hosts, work, name)
        ours = (replace(work, perftest=f"ib_{name.lower()}_bw") if name in ("READ", "SEND")
                else work)
        launcher = hosts.launcher_with([], "late_ack=1" if name == LATE_ACK else devargs)
        program = programs.perftest(hosts, ours, launcher, hosts.perftest_options)
        contender = programs.tuned(work, [program], seconds, guess)
        return contender if work.is_latency else between_hosts.with_drops(hosts, contender)

    return take_turns(bench, rows, work.unit, make, FEW_PAIRS)


def udp_rows(bench: Bench, rows: list[Row]) -> Iterator[Json]:
    with between_hosts.two_hosts(bench.build) as hosts:
        programs.verify_path(hosts, hosts.launcher, hosts.server_address)
        for _, of_one_work in groupby(rows, lambda row: row.work):
            group = list(of_one_work)
            try:
                yield from udp_work_rows(bench, hosts, group)
            except Unavailable as reason:
                yield from (skipped(row, reason) for row in group)


def guest_contender(bench: Bench, guest: Guest, work: programs.Work, name: str) -> Contender:
    launcher, device = (([], ["-d", "rxe0", "-x", "1"]) if name == RXE else
                        (guest.launcher, ["-d", "prdma0"]))
    # Soft-RoCE makes a system call for each post, so lists may suit it. Both may use them.
    choices: list[list[str]] = [[], programs.POST_LISTS] if work.unit == "Mmsg/s" else [[]]
    return programs.tuned(work, [programs.perftest(guest, work, launcher, device + options)
                                 for options in choices], bench.program_seconds)


def guest_rows(bench: Bench, rows: list[Row]) -> Iterator[Json]:
    bench.tell("booting the guest")
    with closing(Guest(bench.build, bench.scratch)) as guest:
        guest.await_boot()
        programs.verify_path(guest, [], guest.address)
        programs.verify_path(guest, guest.launcher, "127.0.0.1")
        for row in rows:
            work = programs.WORKS[row.work]
            for result in take_turns(bench, [row], work.unit,
                                     lambda name: guest_contender(bench, guest, work, name)):
                yield result | {"emulated": True}


def sweep_curves(bench: Bench, sweep: Sweep) -> Json:
    """Each round visits every point, so that a change in the machine's speed bends no curve."""
    samples = {label: {value: list[float]() for value in sweep.values}
               for label in (*sweep.curves.values(), sweep.baseline)}
    for turn, value in product(range(bench.pairs or PAIRS), sweep.values):
        bench.tell(f"round {turn + 1}: at {value:g}")
        for index, (name, label) in enumerate(sweep.curves.items()):
            line = bench.native(name, 1, bench.seconds * SWEEP_TIME_FACTOR,
                                f"--{sweep.option}={value}", *["--ours-only"] * (index > 0))
            for curve, taken in (label, line["ours"]), (sweep.baseline, line["baseline"]):
                samples[curve][value] += [sample["value"] for sample in taken]
    curves = {label: [{"at": value, **spread(taken)} for value, taken in points.items()]
              for label, points in samples.items()}
    return {"name": sweep.name, "unit": line["unit"], "curves": curves}
