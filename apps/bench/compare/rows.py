# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""What the benchmark compares, and the targets. doc/reference/performance.md has the method."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    """How a pair of figures becomes the one that is judged."""

    of: Callable[[float, float], float]
    suffix: str
    less_is_better: bool = False


COST = Scale(lambda ours, other: ours / other, "x", less_is_better=True)
GAIN = Scale(lambda ours, other: ours / other, "x")
SPEEDUP = Scale(lambda ours, other: other / ours, "x as fast")
SHARE = Scale(lambda ours, other: 100 * ours / other, "%")
EXTRA = Scale(lambda ours, other: ours - other, " ns more", less_is_better=True)
# For a figure that stands alone, and is judged in its own unit.
AT_MOST = Scale(lambda ours, _: ours, "", less_is_better=True)
AT_LEAST = Scale(lambda ours, _: ours, "")


OURS = "prdma"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    against: str
    scale: Scale
    must: float | None = None
    aim: float | None = None
    # Rows of one work are measured together, with their contenders taking turns.
    work: str = ""
    # Which contender is prdma's, where a work has several.
    ours: str = OURS
    # What to take from each sample, where a run gives the figures of several rows.
    figure: str = ""


@dataclass(frozen=True)
class Sweep:
    """A chart: rows of prdma-bench at several values of one of its options."""

    name: str
    title: str
    option: str
    values: list[float]
    curves: dict[str, str]  # the label of each row
    baseline: str  # the label of the first row's baseline


FLOOR = "the floor"
NATIVE = "native"
UCX_TCP = "UCX, TCP"
UCX_SHM = "UCX, shared memory"
UCX_CMA = "UCX, CMA"
UCX_PUT = "UCX, `ucp_put_bw`"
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
IPERF = "iperf3"


def beside_the_floor(prefix: str) -> list[Row]:
    return [
        *(Row(f"{prefix}{op}-latency{suffix}", f"8 B {op.upper()} latency{setting}", FLOOR, COST,
              1.7, 1.25)
          for suffix, setting in (("", ""), ("-late", ", `late_ack=1`"))
          for op in ("write", "send")),
        *(Row(f"{prefix}{op}-rate", f"8 B {op.upper()} rate", FLOOR, SHARE, 60, 85)
          for op in ("write", "send")),
        *(Row(f"{prefix}{op}-bandwidth", f"64 KiB {op.upper()}", FLOOR, GAIN, 1.1, 1.5)
          for op in ("write", "read", "send")),
    ]


LATENCY = "`ib_send_lat`, 8 B"
RATE = "`ib_write_bw`, 8 B"
BANDWIDTH = "`ib_write_bw`, 64 KiB"
# The works of bulk transfers, by the end of their rows' names.
BULK = {"64k": ("64 KiB", "bandwidth"), "1m": ("1 MiB", "bandwidth-1m"),
        "16m": ("16 MiB", "bandwidth-16m")}

ON_ONE_HOST = [
    *(Row(f"asleep-{name}", f"Round trip, both ends asleep, on {cpus}", SOCKETS, COST, 1.5, 1,
          work=f"asleep-{name}")
      for name, cpus in (("one-cpu", "one CPU"), ("two-cpus", "two CPUs"))),
    *(Row(f"valkey-{command.lower()}-{clients}-{name}",
          f"Valkey {command}, {size}, {clients} client{'s' * (clients > 1)}", TCP, GAIN, 1.2, 2,
          work=f"valkey-{clients}-{name}", figure=command)
      for name, size in (("small", "3 B"), ("64k", "64 KiB"))
      for clients in (1, 50) for command in ("GET", "SET")),
    *(Row(f"{kind}-{waiting}-{count}", f"{count} threads, {waiting}{where}", ONE_THREAD, GAIN,
          must, 1.8, work=f"{kind}-{waiting}", ours=f"{count} threads")
      for kind, where, must in (("threads", "", 0.7), ("local", ", both ends in one process", 1.2))
      for waiting in ("spinning", "asleep") for count in (2, 16, 64)),
    Row("ib_write_lat-p50", "`ib_write_lat`, 2 B, p50", CMA, COST, 1.5, 1, work="write-latency",
        figure="value"),
    Row("ib_write_lat-p99", "`ib_write_lat`, 2 B, p99", CMA, COST, 5, 2, work="write-latency",
        figure="p99"),
    Row("run-latency-shm", LATENCY, UCX_SHM, COST, 1.5, 1, work="latency"),
    Row("run-rate-shm", RATE, UCX_SHM, GAIN, 1, 2, work="rate"),
    *(Row(f"bulk-{op}-{name}", f"`ib_{op}_bw`, {size}", UCX_CMA, GAIN, 1.2, 2, work=work, ours=ours)
      for name, (size, work) in BULK.items()
      for op, ours in (("write", OURS), ("read", "READ"), ("send", "SEND"))),
    *(Row(f"file-write-{name}", f"`ib_write_bw`, {size}, on a shared file", UCX_PUT, GAIN, 0.8, 1,
          work=work, ours=SHARED_FILE)
      for name, (size, work) in BULK.items()),
    *(Row(f"dm-write-{name}", f"WRITEs of {size} to device memory", UCX_PUT, GAIN, 0.8, 1,
          work=work, ours=DEVICE_MEMORY)
      for name, (size, work) in BULK.items()),
    Row("idle-wakes", "Wake-ups of an idle process", "", AT_MOST, 0, work="idle"),
]

# The sizes that ON_ONE_HOST leaves out, by the end of their rows' names.
BETWEEN = {"256": ("256 B", 256), "1k": ("1 KiB", 1 << 10), "4k": ("4 KiB", 4 << 10),
           "16k": ("16 KiB", 16 << 10), "256k": ("256 KiB", 256 << 10)}

# No row has a target. They are for finding the worst gap.
BEYOND_THE_TARGETS = [
    *(Row(f"lat-{op}-{name}", f"`ib_{op}_lat`, {size}", UCX_SHM, COST, work=f"lat-{op}-{name}")
      for op in ("send", "write", "read") for name, (size, _) in BETWEEN.items()),
    *(Row(f"bw-{op}-{name}", f"`ib_{op}_bw`, {size}", UCX_SHM, GAIN, work=f"bw-{name}", ours=ours)
      for op, ours in (("send", "SEND"), ("write", OURS)) for name, (size, _) in BETWEEN.items()),
    Row("atomic-latency", "`ib_atomic_lat`", UCX_SHM, COST, work="atomic-latency"),
    Row("atomic-rate", "`ib_atomic_bw`", UCX_SHM, GAIN, work="atomic-rate"),
    *(Row(f"{qp}-{figure}-{waiting}", f"8 B SEND {figure}, {qp.upper()}, {waiting}", against, scale,
          work=f"queues-{figure}-{waiting}", ours=qp)
      for qp in ("ud", "srq") for figure, waiting, against, scale in (
          ("latency", "spinning", UCX_SHM, COST),
          # UCX's answer often comes before it has gone to sleep, and then neither end ever does.
          ("latency", "asleep", SOCKETS, COST),
          ("rate", "spinning", UCX_SHM, GAIN), ("rate", "asleep", UCX_SHM, GAIN))),
    *(Row(f"all-to-all-{count}", f"{count} processes, all to all", UNIX_SOCKETS, GAIN,
          work=f"processes-{count}") for count in (16, 64)),
    *(Row(f"allreduce-{name}-{suffix}", f"Open MPI allreduce, {size}", against, COST,
          work="allreduce", figure=name)
      for name, size in (("8", "8 B"), ("1m", "1 MiB"))
      for suffix, against in (("tcp", TCP), ("shm", SHM))),
    Row("qemu-migration", "QEMU migration, 256 MiB", TCP, GAIN, work="migration"),
    *(Row(f"{call}-mr-{name}", f"`ibv_{call}_mr`, {size}", MLOCK, COST, work=f"register-{name}",
          figure=call)
      for name, size in (("4k", "4 KiB"), ("1m", "1 MiB"), ("1g", "1 GiB"))
      for call in ("reg", "dereg")),
    *(Row(f"connect-by-{way}", f"Connect by {how}, echo and close", TCP, COST, work="connect",
          ours=way) for way, how in (("hand", "hand"), ("cm", "the CM"))),
]

# The MTU and the devargs of each work of bandwidth between hosts, and what its titles say of them.
UDP_SETTINGS = {"": (1500, "", ""),
                "-small-buffer": (1500, "udp_buffer=212992", ", buffers of 212,992 B"),
                "-mtu-9000": (9000, "", ", MTU 9000")}

BETWEEN_HOSTS = [
    *(Row(f"udp-{op}{suffix}", f"`ib_{op}_bw`, 64 KiB{words}", IPERF, GAIN,
          None if suffix else 1, None if suffix else 2, work=f"bandwidth{suffix}", ours=ours)
      for suffix, (_, _, words) in UDP_SETTINGS.items()
      for op, ours in (("write", OURS), ("read", "READ"), ("send", "SEND"))),
    Row("udp-rate", RATE, UCX_TCP, GAIN, 10, 30, work="rate"),
    Row("udp-latency", LATENCY, UCX_TCP, COST, 1, 0.6, work="latency"),
    Row("udp-asleep", "Round trip, both ends asleep", TCP, COST, 1.3, 1, work="asleep"),
    *(Row(f"udp-allreduce-{name}", f"Open MPI allreduce, {size}", TCP, SPEEDUP, 1, 2,
          work="allreduce", figure=name) for name, size in (("8", "8 B"), ("1m", "1 MiB"))),
]

# Each section is a table of doc/reference/performance.md.
SECTIONS = {
    "ring": beside_the_floor(""),
    "memif": beside_the_floor("memif-"),
    "loss": [
        Row(f"{op}-loss-{loss}", f"64 KiB {op.upper()}, {loss}% lost", "lossless", SHARE, must, aim)
        for op in ("write", "read") for loss, must, aim in ((0.1, 85, 97), (1, 50, 85))
    ],
    "scale": [
        Row("active-qps", "10,000 active QPs, 1 WRITE a turn", "16 QPs", SHARE, 50, 80),
        Row("active-qps-batched", "10,000 active QPs, 16 a turn", "16 QPs", SHARE, 50, 80),
        Row("idle-qps", "One QP among 60,000 idle", "alone", SHARE, 95),
        Row("qp-memory", "Memory of a connected idle QP", "", AT_MOST, 2048, 1024),
        *(Row(f"{kind.lower()}-{act}", f"{act.capitalize()} {article} {kind} among 100,000",
              "among 10,000", COST, 1.5)
          for article, kind in (("a", "QP"), ("an", "MR")) for act in ("create", "destroy")),
    ],
    "cycles": [
        Row(f"cycles-{size}", f"A {size} B packet, on the busier side", "", AT_MOST)
        for size in (4096, 1024)
    ],
    "parts": [
        *(Row(f"copy-icrc-{size}", f"Copy and sum {size} B", "memcpy, ISA-L", SPEEDUP, must)
          for size, must in ((64, None), (256, None), (1024, None), (4096, 1.5))),
        Row("no-copy-cold", "Send 4 KiB of a region, beyond the cache", "with a copy", COST, 0.5,
            0.3),
        Row("no-copy-fresh", "The same, with only the source in the cache", "with a copy", COST),
        Row("no-copy-hot", "The same, with all in the cache", "with a copy", COST),
        *(Row(f"post-mbufs-{size}", f"Send an mbuf of {size} B", "with a copy", COST)
          for size in (64, 1024, 4096)),
        Row("pass-through", "Pass a foreign packet", "the bare loop", EXTRA, 10),
        *(Row(f"recv-mbufs-{size}", f"Receive {size} B as an mbuf", "a posted receive", COST)
          for size in (64, 1024, 4096, 65536)),
        Row("recv-refill-64", "Receive a 64 B WRITE, refilling", "a posted receive", COST),
        *(Row(f"embedded-{size}", f"A {size} B SEND, both ends embedded", "ports of its own", COST)
          for size in (64, 1024, 4096, 65536)),
        Row("two-lanes", "8 B WRITE rate, two lanes", "one lane", GAIN, 1.8),
        Row("connect-rounds", "Connect and disconnect", "", AT_LEAST, 20),
        Row("write-telemetry", "8 B WRITE rate, ten queries a second", "between them", SHARE, 97),
        Row("allocations", "Allocations while traffic flows", "", AT_MOST, 0),
    ],
    "run": [
        Row("run-latency-native", LATENCY, NATIVE, COST, 1.5, work="latency"),
        Row("run-latency-tcp", LATENCY, UCX_TCP, COST, 0.1, work="latency"),
        Row("run-rate-native", RATE, NATIVE, SHARE, 70, work="rate"),
        Row("run-rate-tcp", RATE, UCX_TCP, GAIN, 30, work="rate"),
        Row("run-lists-native", f"{RATE}, in lists of 32", NATIVE, SHARE, work="lists"),
        Row("run-bandwidth-native", BANDWIDTH, NATIVE, SHARE, 80, work="bandwidth"),
        Row("run-bandwidth-tcp", BANDWIDTH, UCX_TCP, GAIN, 3, work="bandwidth"),
        Row("run-bandwidth-shm", BANDWIDTH, UCX_SHM, GAIN, aim=1.2, work="bandwidth"),
    ],
    "host": ON_ONE_HOST,
    "sweep": BEYOND_THE_TARGETS,
    "process": [
        Row("open-device", "Open the device", "", AT_MOST, 500, work="idle"),
        Row("idle-cpu", "An idle open device's CPU", "", AT_MOST, 1, work="idle"),
        Row("idle-resident", "Its resident memory", "", AT_MOST, 40, work="idle"),
        *(Row(f"malloc-{name}", f"`malloc` and `free`, {sizes}", "without prdma", SHARE, 95,
              work="allocator")
          for name, sizes in (("small", "64 to 512 B"), ("large", "256 KiB to 2 MiB"))),
    ],
    "udp": BETWEEN_HOSTS,
    "guest": [
        Row("guest-latency", f"{LATENCY}, emulated", RXE, SPEEDUP, 1, 5, work="latency"),
        Row("guest-rate", f"{RATE}, emulated", RXE, GAIN, 1, 5, work="rate"),
        Row("guest-bandwidth", f"{BANDWIDTH}, emulated", RXE, GAIN, 1, 5, work="bandwidth"),
    ],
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
