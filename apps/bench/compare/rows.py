# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""What the benchmark compares. doc/reference/performance.md has the method."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    """How a pair of figures becomes one."""

    of: Callable[[float, float], float]
    suffix: str


# For a time and for a rate. Both give a ratio of speeds, so that more is always better.
COST = Scale(lambda ours, other: other / ours, "x as fast")
GAIN = Scale(lambda ours, other: ours / other, "x as fast")
EXTRA = Scale(lambda ours, other: ours - other, " ns slower")

OURS = "prdma"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    against: str = ""
    scale: Scale = GAIN
    # Rows of one work are measured together, with their contenders taking turns.
    work: str = ""
    # Which contender is prdma's, where a work has several.
    ours: str = OURS
    # What to take from each sample, where a run gives the figures of several rows.
    figure: str = ""
    # Which part of a sample the ratio is of, where the table shows them all.
    compared: str = "value"


@dataclass(frozen=True)
class Sweep:
    """A chart: rows of prdma-bench at several values of one of its options."""

    name: str
    title: str
    option: str
    values: list[float]
    curves: dict[str, str]  # the label of each row
    baseline: str  # the label of the first row's baseline


FLOOR = "raw frames"
NATIVE = "the native API"
UCX_TCP = "UCX, TCP"
UCX_SHM = "UCX, shared memory"
UCX_CMA = "UCX, kernel copy"
UCX_PUT = "UCX, mapped memory"
RXE = "Soft-RoCE"
SOCKETS = "a socket pair"
CMA = "`process_vm_writev`"
TCP = "TCP"
ONE_THREAD = "1 thread"
SHARED_FILE = "shared file"
DEVICE_MEMORY = "device memory"
UNIX_SOCKETS = "Unix sockets"
SHM = "shared memory"
MLOCK = "`mlock`, `munlock`"
IPERF = "TCP, iperf3"
LATE_ACK = "`late_ack=1`"
FIXED_WINDOW = "`window=128`"
NOT_SELECTIVE = "`selective=0`"


def beside_the_floor(prefix: str) -> list[Row]:
    return [
        *(Row(f"{prefix}{op}-latency{suffix}", f"8 B {op.upper()} latency{setting}", FLOOR, COST)
          for suffix, setting in (("", ""), ("-late", f", {LATE_ACK}"))
          for op in ("write", "send")),
        *(Row(f"{prefix}{op}-rate", f"8 B {op.upper()} rate", FLOOR) for op in ("write", "send")),
        *(Row(f"{prefix}{op}-bandwidth", f"64 KiB {op.upper()}", FLOOR)
          for op in ("write", "read", "send")),
    ]


LATENCY = "`ib_send_lat`, 8 B"
RATE = "`ib_write_bw`, 8 B"
BANDWIDTH = "`ib_write_bw`, 64 KiB"
# The works of bulk transfers, by the end of their rows' names.
BULK = {"64k": ("64 KiB", "bandwidth"), "1m": ("1 MiB", "bandwidth-1m"),
        "16m": ("16 MiB", "bandwidth-16m")}

ON_ONE_HOST = [
    Row("run-latency-shm", LATENCY, UCX_SHM, COST, work="latency"),
    Row("run-latency-tcp", LATENCY, UCX_TCP, COST, work="latency"),
    *(Row(f"ib_write_lat-{rank}", f"`ib_write_lat`, 2 B, {rank}", CMA, COST, work="write-latency",
          figure=figure) for rank, figure in (("p50", "value"), ("p99", "p99"))),
    Row("run-rate-shm", RATE, UCX_SHM, work="rate"),
    Row("run-rate-tcp", RATE, UCX_TCP, work="rate"),
    Row("atomic-latency", "`ib_atomic_lat`", UCX_SHM, COST, work="atomic-latency"),
    Row("atomic-rate", "`ib_atomic_bw`", UCX_SHM, work="atomic-rate"),
    Row("run-bandwidth-tcp", BANDWIDTH, UCX_TCP, work="bandwidth"),
    Row("run-bandwidth-shm", BANDWIDTH, UCX_SHM, work="bandwidth"),
    *(Row(f"bulk-{op}-{name}", f"`ib_{op}_bw`, {size}", UCX_CMA, work=work, ours=ours)
      for name, (size, work) in BULK.items()
      for op, ours in (("write", OURS), ("read", "READ"), ("send", "SEND"))),
    *(Row(f"file-write-{name}", f"`ib_write_bw`, {size}, on a shared file", UCX_PUT, work=work,
          ours=SHARED_FILE) for name, (size, work) in BULK.items()),
    *(Row(f"dm-write-{name}", f"WRITEs of {size} to device memory", UCX_PUT, work=work,
          ours=DEVICE_MEMORY) for name, (size, work) in BULK.items()),
]

# The sizes that ON_ONE_HOST leaves out, by the end of their rows' names.
BETWEEN = {"256": ("256 B", 256), "1k": ("1 KiB", 1 << 10), "4k": ("4 KiB", 4 << 10),
           "16k": ("16 KiB", 16 << 10), "256k": ("256 KiB", 256 << 10)}

# Its table has a line for each program, and a column for each size.
BY_SIZE = [
    *(Row(f"lat-{op}-{name}", f"`ib_{op}_lat`", UCX_SHM, COST, work=f"lat-{op}-{name}")
      for op in ("send", "write", "read") for name in BETWEEN),
    *(Row(f"bw-{op}-{name}", f"`ib_{op}_bw`", UCX_SHM, work=f"bw-{name}", ours=ours)
      for op, ours in (("send", "SEND"), ("write", OURS)) for name in BETWEEN),
]

APPLICATIONS = [
    *(Row(f"valkey-{command.lower()}-{clients}-{name}",
          f"Valkey {command}, {size}, {clients} client{'s' * (clients > 1)}", TCP,
          work=f"valkey-{clients}-{name}", figure=command)
      for name, size in (("small", "3 B"), ("64k", "64 KiB"))
      for clients in (1, 50) for command in ("GET", "SET")),
    *(Row(f"allreduce-{name}-{suffix}", f"Open MPI allreduce, {size}", against, COST,
          work="allreduce", figure=name)
      for name, size in (("8", "8 B"), ("1m", "1 MiB"))
      for suffix, against in (("tcp", TCP), ("shm", SHM))),
    Row("qemu-migration", "QEMU migration, 256 MiB", TCP, work="migration"),
]

THREADS = [
    *(Row(f"asleep-{name}", f"Round trip, both ends asleep, on {cpus}", SOCKETS, COST,
          work=f"asleep-{name}")
      for name, cpus in (("one-cpu", "one CPU"), ("two-cpus", "two CPUs"))),
    *(Row(f"{kind}-{waiting}-{count}", f"{count} threads, {waiting}{where}", ONE_THREAD,
          work=f"{kind}-{waiting}", ours=f"{count} threads")
      for kind, where in (("threads", ""), ("local", ", both ends in one process"))
      for waiting in ("spinning", "asleep") for count in (2, 16, 64)),
    *(Row(f"{qp}-{figure}-{waiting}", f"8 B SEND {figure}, {qp.upper()}, {waiting}", against, scale,
          work=f"queues-{figure}-{waiting}", ours=qp)
      for qp in ("ud", "srq") for figure, waiting, against, scale in (
          ("latency", "spinning", UCX_SHM, COST),
          # UCX's answer often comes before it has gone to sleep, and then neither end ever does.
          ("latency", "asleep", SOCKETS, COST),
          ("rate", "spinning", UCX_SHM, GAIN), ("rate", "asleep", UCX_SHM, GAIN))),
    *(Row(f"all-to-all-{count}", f"{count} processes, all to all", UNIX_SOCKETS,
          work=f"processes-{count}") for count in (16, 64)),
]

PROCESS = [
    Row("open-device", "Open the device", work="idle"),
    Row("idle-cpu", "CPU use of an idle process", work="idle"),
    Row("idle-resident", "Resident memory of an idle process", work="idle"),
    Row("idle-wakes", "Wake-ups of an idle process", work="idle"),
    *(Row(f"malloc-{name}", f"`malloc` and `free`, {sizes}", "without prdma", work="allocator")
      for name, sizes in (("small", "64 to 512 B"), ("large", "256 KiB to 2 MiB"))),
    *(Row(f"{call}-mr-{name}", f"`ibv_{call}_mr`, {size}", MLOCK, COST, work=f"register-{name}",
          figure=call)
      for name, size in (("4k", "4 KiB"), ("1m", "1 MiB"), ("1g", "1 GiB"))
      for call in ("reg", "dereg")),
    *(Row(f"connect-by-{way}", f"Connect {how}, echo and close", TCP, COST, work="connect",
          ours=way) for way, how in (("hand", "by hand"), ("cm", "with librdmacm"))),
]

# The MTU and the devargs of each work of bandwidth between hosts, and what its titles say of them.
UDP_SETTINGS = {"": (1500, "", ""),
                "-small-buffer": (1500, "udp_buffer=212992", ", buffers of 212,992 B"),
                "-mtu-9000": (9000, "", ", MTU 9000")}

BETWEEN_HOSTS = [
    *(Row(f"udp-{op}{suffix}", f"`ib_{op}_bw`, 64 KiB{words}", IPERF, work=f"bandwidth{suffix}",
          ours=ours)
      for suffix, (_, _, words) in UDP_SETTINGS.items()
      for op, ours in (("write", OURS), ("read", "READ"), ("send", "SEND"))),
    Row("udp-rate", RATE, UCX_TCP, work="rate"),
    Row("udp-latency", LATENCY, UCX_TCP, COST, work="latency"),
    Row("udp-latency-late", f"{LATENCY}, {LATE_ACK}", UCX_TCP, COST, work="latency", ours=LATE_ACK),
    Row("udp-asleep", "Round trip, both ends asleep", TCP, COST, work="asleep"),
    *(Row(f"udp-allreduce-{name}", f"Open MPI allreduce, {size}", TCP, COST, work="allreduce",
          figure=name) for name, size in (("8", "8 B"), ("1m", "1 MiB"))),
]

# The options of "prdma run" at both ends, for each work on an impaired path.
IMPAIRMENTS = {"clean": "--delay 4ms", "drop": "--delay 4ms --drop 0.2",
               "reorder": "--delay 4ms --reorder 20", "tail": "--drop 1"}

PATHS = [
    *(Row(f"path-{prefix}{work}", f"`ib_write_bw`, `{option}{IMPAIRMENTS[work]}`", FIXED_WINDOW,
          work=prefix + work)
      for prefix, option in (("", ""), ("udp-", "--udp "))
      for work in ("clean", "drop", "reorder")),
    Row("path-tail", f"{LATENCY}, `{IMPAIRMENTS['tail']}` (the ratio is of p99)", NOT_SELECTIVE,
        COST, work="tail", compared="p99"),
]

NEAR = "100 Gb/s, 20 µs"
LATE = "30% of frames 2 µs late"
SIXTEEN = "10 Gb/s, 20 µs, 16 senders into one port, no ECN"

# The works are the cases of tests/sim/paths/test_paths.c.
SIMULATED = [Row(f"sim-{work.replace('_', '-')}", title, work=work) for work, title in {
    "near_and_clean": NEAR,
    "near_losing_1": f"{NEAR}, 1% lost",
    "near_losing_5": f"{NEAR}, 5% lost",
    "near_with_30_late": f"{NEAR}, {LATE}",
    "sprayed_by_the_network": "100 Gb/s, 4 routes of 20 to 40 µs, chosen by the network",
    "sprayed_by_source_port": "100 Gb/s, 4 routes of 20 to 40 µs, chosen by `spray=64`",
    "across_town_losing_1": "10 Gb/s, 200 µs, 1% lost",
    **{f"far_{ms}_{name}": f"10 Gb/s, {ms} ms{words}" for ms in (10, 50) for name, words in (
        ("clean", ""), ("losing_0_1", ", 0.1% lost"), ("losing_1", ", 1% lost"))},
    "sixteen_into_one": SIXTEEN,
    "plain_with_30_late": f"{NOT_SELECTIVE}: {NEAR}, {LATE}",
    "plain_losing_1": f"{NOT_SELECTIVE}: {NEAR}, 1% lost",
    "plain_far_10": f"{NOT_SELECTIVE}: 10 Gb/s, 10 ms",
    "plain_sixteen_into_one": f"{NOT_SELECTIVE}: {SIXTEEN}",
}.items()]

# Each section is a table of doc/reference/performance.md.
SECTIONS = {
    "ring": beside_the_floor(""),
    "memif": beside_the_floor("memif-"),
    "loss": [Row(f"{op}-loss-{loss}", f"64 KiB {op.upper()}, {loss}% lost", "lossless")
             for op in ("write", "read") for loss in (0.1, 1)],
    "scale": [
        Row("active-qps", "10,000 active QPs, 1 WRITE a turn", "16 QPs"),
        Row("active-qps-batched", "10,000 active QPs, 16 a turn", "16 QPs"),
        Row("idle-qps", "One QP among 60,000 idle", "alone"),
        Row("qp-memory", "Memory of a connected idle QP"),
        *(Row(f"{kind.lower()}-{act}", f"{act.capitalize()} {article} {kind} among 100,000",
              "among 10,000", COST)
          for article, kind in (("a", "QP"), ("an", "MR")) for act in ("create", "destroy")),
    ],
    "cycles": [Row(f"cycles-{size}", f"{size} B") for size in (4096, 1024)],
    "parts": [
        *(Row(f"copy-icrc-{size}", f"Copy and sum {size} B", "memcpy, ISA-L", COST)
          for size in (64, 256, 1024, 4096)),
        *(Row(f"no-copy-{name}", f"Send 4 KiB without a copy, {cached} in the cache", "with a copy",
              COST)
          for name, cached in (("cold", "nothing"), ("fresh", "the source"), ("hot", "all"))),
        *(Row(f"post-mbufs-{size}", f"Send an mbuf of {size} B", "with a copy", COST)
          for size in (64, 1024, 4096)),
        Row("pass-through", "Pass a foreign packet", "the bare loop", EXTRA),
        *(Row(f"recv-mbufs-{size}", f"Receive {size} B as an mbuf", "a posted receive", COST)
          for size in (64, 1024, 4096, 65536)),
        Row("recv-refill-64", "Receive a 64 B WRITE, refilling", "a posted receive", COST),
        *(Row(f"embedded-{size}", f"A {size} B SEND, both ends embedded", "ports of its own", COST)
          for size in (64, 1024, 4096, 65536)),
        Row("two-lanes", "8 B WRITE rate, two lanes", "one lane"),
        Row("connect-rounds", "Connect and disconnect"),
        Row("write-telemetry", "8 B WRITE rate, ten telemetry queries a second", "between them"),
        Row("allocations", "Allocations while lossless traffic flows"),
    ],
    "run": [
        Row("run-latency-native", LATENCY, NATIVE, COST, work="latency"),
        Row("run-rate-native", RATE, NATIVE, work="rate"),
        Row("run-lists-native", f"{RATE}, in lists of 32", NATIVE, work="lists"),
        Row("run-bandwidth-native", BANDWIDTH, NATIVE, work="bandwidth"),
    ],
    "host": ON_ONE_HOST,
    "sizes": BY_SIZE,
    "applications": APPLICATIONS,
    "threads": THREADS,
    "process": PROCESS,
    "udp": BETWEEN_HOSTS,
    "paths": PATHS,
    "simulated": SIMULATED,
    "guest": [
        Row("guest-latency", f"{LATENCY}, emulated", RXE, COST, work="latency"),
        Row("guest-rate", f"{RATE}, emulated", RXE, work="rate"),
        Row("guest-bandwidth", f"{BANDWIDTH}, emulated", RXE, work="bandwidth"),
    ],
}

# The rows that README.md repeats, with titles that need no table around them.
HEADLINES = {
    "write-rate": "DPDK program: 8 B WRITEs on a memory ring",
    "run-latency-shm": "One host: 8 B SEND latency, one way",
    "run-rate-shm": "One host: 8 B WRITEs",
    "bulk-write-1m": "One host: 1 MiB WRITEs",
    "valkey-get-50-small": "One host: Valkey GETs, 50 clients",
    "udp-write": "UDP between network namespaces: 64 KiB WRITEs",
    "udp-latency": "UDP between network namespaces: 8 B SEND latency, one way",
    "guest-bandwidth": "In an emulated guest: 64 KiB WRITEs",
}

SIZES: list[float] = [8, 64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10]

SWEEPS = [
    Sweep("sweep-latency", "Latency one way, on net_ring", "size", SIZES,
          {"write-latency": "WRITE", "send-latency": "SEND"}, FLOOR),
    Sweep("sweep-bandwidth", "Bandwidth, on net_ring", "size", SIZES,
          {"write-bandwidth": "WRITE", "read-bandwidth": "READ", "send-bandwidth": "SEND"}, FLOOR),
    Sweep("sweep-loss", "Goodput of 64 KiB messages, on net_ring", "loss",
          [0.01, 0.1, 0.3, 1, 2, 5], {"write-loss-1": "WRITE", "read-loss-1": "READ"}, "lossless"),
]

NAMES = [row.name for rows in SECTIONS.values() for row in rows] + [sweep.name for sweep in SWEEPS]
