# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The direct path between two processes, beside frames. The programs are in direct/."""

import os
import platform
import resource
import subprocess
from pathlib import Path

from harness import (Case, add_case, case, expect, heavy, main, not_under, run, serial_case, skip,
                     tool)
from launcher import as_user, launched, test_program

# Each way has options for the launcher, and arguments for the program.
WAYS: dict[str, tuple[list[str], list[str]]] = {
    "copies": ([], []),
    "seccomp": ([], ["seccomp"]),
    "no_copy": (["--devargs", "direct=no_copy"], []),
    "one_process": ([], ["one-process"]),
    "frames": (["--devargs", "direct=off"], []),
    "tapped": (["--pcap", "frames.pcap"], []),
    "impaired": (["--delay", "10us"], []),
}
DIRECT = ("copies", "seccomp", "no_copy")
ALL = (*DIRECT, "frames")
STRESSED = (*DIRECT, "one_process")
STRESS_SUMMARY = r"^[1-9]\d* sessions, [1-9]\d* completions"


def output(program: str, way: str, *arguments: str, patience: float = 60) -> str:
    options, last = WAYS[way]
    argv = launched(test_program(f"direct/direct-{program}"), *arguments, *last, options=options)
    return run(argv, patience=patience).stdout


def need_copies() -> None:
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) != 0:
        skip("Yama keeps processes out of each other's memory")


def holds(name: str, ways: tuple[str, ...]) -> None:
    if ways == ("copies",):
        need_copies()
    for way in ways:
        output("cases", way, name)


for case_name, its_ways in {
    "stopped": ("copies",),
    "stopped_after_reopening": ("copies",),
    "stopped_in_a_stream": ("copies",),
    "held_in_mid_copy": ("copies",),
    "running_in_mid_copy": ("copies",),
    "exec_in_mid_copy": ("copies",),
    "long_copies": ("copies",),
    "stopped_in_a_long_copy": ("copies",),
    "late_filter_on_copies": ("copies",),
    "late_filter_on_shared_memory": ("copies",),
    "killed_before_event": ("no_copy",),
    "stopped_behind_frames": DIRECT,
    "out_of_step": ALL,
    "dead": DIRECT,
    "last_short_send": DIRECT,
    "last_long_send": DIRECT,
    "last_framed_send": DIRECT,
    "order": ALL,
    "deregistered_receive": ALL,
    "unmapped_receive": ALL,
    "many_events": ALL,
    "stray_datagrams": ALL,
    "unread_event": ALL,
    "one_event_for_each_answer": ("copies", "frames"),
    "waits_keep_timeouts_and_signals": ("no_copy",),
    "cq_destroyed_under_a_waiter": ("no_copy",),
}.items():
    add_case(case, case_name, holds, case_name, its_ways)


@case
@not_under("thread")  # It cannot see an order that passes through the other process.
def send_into_shared_memory() -> None:
    holds("send_into_shared_memory", ALL)


@case
def filter_in_mid_stream() -> None:
    for _ in range(5):
        holds("filter_in_mid_stream", ("copies",))


def holds_with_aliases(name: str) -> None:
    if platform.machine() != "x86_64":
        skip("only x86-64 has the restartable copy that an alias needs")
    holds(name, ("copies", "seccomp") if name == "kinds_of_memory" else ("seccomp",))


for case_name in ("kinds_of_memory", "device_memory", "alias_of_the_dead",
                  "alias_of_one_that_exits", "alias_after_closing", "stopped_in_an_alias",
                  "locked_file"):
    add_case(case, case_name, holds_with_aliases, case_name)


@case
@not_under("thread")  # It takes the fault for itself.
def file_that_shrinks() -> None:
    holds_with_aliases("file_that_shrinks")


def is_as_with_frames(name: str, pattern: str) -> None:
    wanted = output("cases", "frames", name)
    expect(pattern, wanted)
    for way in DIRECT:
        assert output("cases", way, name) == wanted, f"{way} differs from frames"


add_case(case, "errors", is_as_with_frames, "errors", r"bad key, target: \[.*access")
add_case(case, "overrun", is_as_with_frames, "overrun", r"target:.*\[CQ error\]")


def counted(way: str) -> dict[str, int]:
    rows = map(str.split, output("cases", way, "counters").splitlines())
    return {name: int(value) for name, value in rows}


@case
def counters_lack_only_acks() -> None:
    need_copies()
    frames, direct = counted("frames"), counted("copies")
    assert (frames.pop("direct_requests"), direct.pop("direct_requests")) == (0, 24)
    for side in "sent", "rcvd":
        acks = frames.pop(f"{side}_pkts") - direct.pop(f"{side}_pkts")
        size = frames.pop(f"{side}_bytes") - direct.pop(f"{side}_bytes")
        assert acks >= 18 and size in (62 * acks, 82 * acks), "by IPv4 or IPv6"
    assert frames == direct


@case
def refused_copies_leave_short_sends_direct() -> None:
    for way in "seccomp", "no_copy":
        assert 0 < counted(way)["direct_requests"] <= 4


@case
def a_tap_or_an_impairment_gets_frames() -> None:
    assert counted("impaired")["direct_requests"] == 0
    tapped = counted("tapped")
    assert tapped["direct_requests"] == 0
    captured = sum(file.stat().st_size for file in Path().glob("frames.pcap*"))
    assert captured > tapped["sent_bytes"]


def filtered(name: str, *filters: tuple[str, str], outside: bool = False) -> str:
    """Which way the case finds in use, with filters from before the launcher or from after it."""
    wrappers = [word for each in filters for word in (test_program("forbid"), *each)]
    argv = [test_program("direct/direct-cases"), name]
    argv = [*wrappers, *launched(*argv)] if outside else launched(*wrappers, *argv)
    text = run(["sh", "-c", 'ulimit -Sc "$(ulimit -Hc)"; exec "$@"', "-", *argv]).stdout
    assert not list(Path().glob("core*"))
    return text.strip()


def inherited_filter(how: str) -> None:
    for call in "process_vm_readv", "process_vm_writev":
        assert filtered("unnoticed_probe", (how, call)) == "short SENDs"
    for call in "shmget", "shmat", "shmctl":
        assert filtered("unnoticed_probe", (how, call), outside=call == "shmget") == "rings"


for action in "kill", "kill-thread", "trap", "refuse":
    add_case(case, f"inherited_filter_{action.replace('-', '_')}", inherited_filter, action)


@case
def harmless_filter_keeps_copies() -> None:
    need_copies()
    assert filtered("unnoticed_probe", ("kill", "acct"), ("kill", "shmdt"),
                    ("log", "process_vm_writev")) == "copies"
    assert filtered("unnoticed_probe", ("pretend", "shmctl")) == "rings"


@case
def probe_without_shared_memory() -> None:
    """With no room for even a core of one byte, the child has a copy of the memory."""
    need_copies()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    assert filtered("unnoticed_probe", ("kill", "acct")) == "copies"
    assert filtered("unnoticed_probe", ("kill", "process_vm_readv")) == "short SENDs"


@case
def own_filter_before_the_device() -> None:
    assert filtered("early_filter_on_copies") == "short SENDs"


@case
@not_under("address")  # It starts a process to look for leaks.
def own_filter_forbids_the_probe() -> None:
    holds("late_filter_on_spawning", ("copies",))
    assert filtered("early_filter_on_spawning") == "copies"
    assert filtered("early_filter_on_spawning", ("kill", "shmat")) == "rings"


def in_namespaces(program: str, *arguments: str) -> str:
    """As the same user, but with the capabilities to make more. It is the child of pid 1."""
    unshare = [tool("unshare"), "--map-current-user", "--keep-caps", "--pid", "--kill-child",
               "--mount-proc", "sh", "-c", '"$@"; exit', "-"]
    trial = [*unshare, "sh", "-c", "echo 9 >/proc/sys/kernel/ns_last_pid"]
    if subprocess.run(as_user(*trial), check=False).returncode != 0:
        skip("an ordinary user cannot make user and pid namespaces here, and choose pids in them")
    argv = launched(*unshare, test_program(f"direct/direct-{program}"), *arguments)
    return run(argv, patience=60).stdout


def namespace_case(function: Case) -> Case:
    # Their own threads and processes rule out a new user namespace, and take pids.
    return case(not_under("address", "thread")(function))


def goes_directly(name: str, wanted: int) -> None:
    """Each end makes 21 requests, 4 of them short SENDs.

    doc/reference/fabric.md says which go directly.
    """
    if wanted > 8:
        need_copies()
    assert int(in_namespaces("cases", name)) == wanted


for case_name, direct_count in {
    "sibling_pid_namespaces": 8,
    "pid_namespaces_without_proc": 8,
    "nested_pid_namespace": 8,
    "sibling_user_namespaces": 8,
    "nested_user_namespace": 25,
}.items():
    add_case(namespace_case, case_name, goes_directly, case_name, direct_count)


@case
@not_under("address")  # It traces its own process to look for leaks.
def undumpable_target() -> None:
    need_copies()
    assert int(output("cases", "copies", "undumpable_target")) == 25
    # Its first short SEND meets the refusal, and so goes as frames.
    assert int(output("cases", "copies", "target_becomes_undumpable")) == 24


@namespace_case
def reused_pid() -> None:
    need_copies()
    for name in "write_to_reused_pid", "read_from_reused_pid":
        in_namespaces("cases", name)


@case
@heavy
def stopped_past_old_frames() -> None:
    holds("stopped_past_old_frames", ("copies",))


def stress(way: str, seconds: int, *options: str) -> None:
    """The seed decides the requests and the mishaps, but not when they meet."""
    seed = os.environ.get("PRDMA_STRESS_SEED", str(seconds + STRESSED.index(way)))
    text = output("stress", way, seed, str(seconds), *options, patience=seconds + 60)
    expect(STRESS_SUMMARY, text)


for direct_way in STRESSED:
    add_case(serial_case, f"stress_{direct_way}", stress, direct_way, 2)


@serial_case
@heavy
def long_stress() -> None:
    for way in STRESSED:
        stress(way, 15)


@serial_case
@heavy
def stress_uc() -> None:
    for way in STRESSED:
        stress(way, 3, "uc")


@serial_case
@heavy
@not_under("address", "thread")  # As in namespace_case().
def stress_pid_namespaces() -> None:
    seed = os.environ.get("PRDMA_STRESS_SEED", "1")
    expect(STRESS_SUMMARY, in_namespaces("stress", seed, "5", "pid-namespaces"))


main()
