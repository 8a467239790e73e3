# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The tables of doc/reference against the code: nothing missing, nothing invented, right numbers.

The unit tests named the_manual_explains_every_counter check that no counter is missing.
"""

import json
import re
import socket
from collections.abc import Iterator
from typing import Any

from harness import HERE, case, main, observed, prdma_text, run, testrdma

TOP = HERE.parent.parent
DRIVER = "drivers/net_rdma/"

Row = list[str]


def source(*patterns: str) -> str:
    files = [file for pattern in patterns for file in TOP.glob(pattern)]
    assert files, f"there is no {patterns}"
    return "".join(file.read_text() for file in files)


def page(name: str) -> str:
    return source(f"doc/reference/{name}.md")


def rows(name: str, heading: str) -> list[Row]:
    """Those of a page's tables whose first column has that heading."""
    tables = re.findall(rf"(?m)^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", page(name))
    assert tables, f"{name}.md has no table of {heading}"
    return [[cell.strip() for cell in line.split("|")[1:-1]]
            for line in "".join(tables).splitlines()]


def quoted(text: str) -> list[str]:
    return re.findall(r"`([^`]+)`", text)


def listed(name: str, heading: str) -> set[str]:
    return {word for row in rows(name, heading) for word in quoted(row[0])}


def expect_same(in_manual: set[str], in_code: set[str]) -> None:
    assert in_manual == in_code, (f"only the manual has {sorted(in_manual - in_code)}, "
                                  f"and only the code {sorted(in_code - in_manual)}")


def evaluate(expression: str, code: str) -> int:
    """A C expression of integers, and of the enumerators and macros that the code defines."""
    def look_up(name: re.Match[str]) -> str:
        definition = re.search(rf"(?m)^(?:\t{name[0]} =|#define {name[0]}) ([^,\n]+)", code)
        assert definition, f"{name[0]} is not defined"
        return str(evaluate(definition[1].partition("/*")[0], code))

    plain = expression.replace("UINT32_MAX", "0xffffffff").replace("SECONDS(", "(")
    return int(eval(re.sub(r"\b[A-Z]\w+", look_up, plain).replace("/", "//")))


def devargs_of_code() -> dict[str, tuple[str, str]]:
    """Each key's default and values as the manual writes them, or "" where it needs words."""
    headers = source(DRIVER + "**/*.h")
    keys = {}
    for name, parser, rest in re.findall(r'(?m)^\t\{"(\w+)", parse_(\w+), (.*)\},$',
                                         source(DRIVER + "devargs.c")):
        keys[name] = ("0", "0-100") if parser == "percent" else ("", "")
        if parser == "number":
            default, least, most = (evaluate(part, headers)
                                    for part in rest.partition("RANGE(")[2][:-1].split(","))
            keys[name] = (str(default) if default >= least else "", f"{least}-{most}")
        elif parser == "choice":
            words = [f"`{word}`" for word in re.findall(r'"(\w+)"', rest)]
            keys[name] = (words[0], ", ".join(words))
    return keys


@case
def devargs() -> None:
    keys = devargs_of_code()
    shown = {name: row for row in rows("devargs", "key") + rows("congestion", "key")
             for name in quoted(row[0])}
    expect_same(set(shown), set(keys))
    for name, (default, values) in keys.items():
        assert shown[name][2] == values, f"{name} takes {values!r}"
        if default:
            assert shown[name][1] == default, f"the default of {name} is {default}"
        else:
            assert not shown[name][1].isdigit(), f"{name} has no fixed default"


# The numbers in each row of limits.md, in order and in bytes where they have a unit. Each is a
# devarg's default, or an expression in the constants of the files that come first.
ETHDEV, FABRIC = DRIVER + "ports/ethdev/*.[ch]", DRIVER + "ports/fabric/*.h"
LIMITS = {
    "Frames not yet polled": [ETHDEV, "DEFAULT_RXD", "DEFAULT_RXD_OF_FAST_NIC"],
    "Frames handed to another lane": [ETHDEV, "ETHDEV_INBOX - 1"],
    "Frames from `prdma_net_input()`": [ETHDEV, "ETHDEV_ARRIVALS - 1"],
    "Frames held by": [DRIVER + "link/impair.c", "MOST_HELD"],
    "Replies to ARP": [ETHDEV, "ETHDEV_BACKLOG", "ETHDEV_URGENT_ROOM"],
    "Neighbours": ["", "max_neighbours"],
    "Neighbour queries": [ETHDEV, "MOST_QUESTIONS", "MOST_QUESTIONS"],
    "Early packets": [DRIVER + "transport/store.h", "hold << 20", "STORE_QUOTA"],
    "Gap before": [DRIVER + "transport/backlog.c", "LONGEST_GAP"],
    "[MADs]": ["", "mad_recv_queue"],
    "Answers not yet sent": ["", "mad_pool", "mad_jumbo_pool"],
    "MADs waiting": ["lib/mad/queue.c", "MAX_UNRESOLVED"],
    "An RMPP message": ["include/prdma_mad.h", "PRDMA_RMPP_MAX_SIZE"],
    "RMPP messages being": ["lib/mad/rmpp*", "RMPP_MAX_RECEIVERS", "RMPP_MAX_RECEIVERS_OF_PEER",
                            "LONGEST_TRANSFER"],
    "Finished RMPP": ["lib/mad/rmpp*", "RMPP_MAX_FINISHED", "FINISHED_REMEMBERED"],
    "RMPP echoes": ["lib/mad/*.[ch]", "MOST_UNDER_WAY"],
    "MADs unread": ["lib/preload/engine/umad.c", "MAX_UNREAD", "MAX_UNREAD_BYTES"],
    "Connection requests": ["lib/cm/cm.h", "CM_MAX_BACKLOG"],
    "Connection manager ids": ["", "max_cm_id"],
    "Closed or rejected": ["lib/cm/cm.h", "CM_MAX_ORPHANS"],
    "Frames from one process": [FABRIC, "FABRIC_BIG_RING",
                                "FABRIC_BIG_RING * FABRIC_BACKLOG_RINGS"],
    "Frames for a group": [FABRIC, "FABRIC_STAGED"],
    "Frames crossing": ["", "LINK_BURST"],
    "Frames for another process": [FABRIC, "XRC_INBOX", "XRC_BACKLOG"],
    "Direct SENDs": [DRIVER + "transport/direct.h", "CELLS", "CELL_SIZE"],
    "Processes": [DRIVER + "direct/layout.h", "DIRECT_MEMBERS - 1"],
    "Unread events": ["lib/verbs/event_queue.h", "EVENT_RUNS_PER_SOURCE"],
    "Warnings in the log": [DRIVER + "lane/lane.c", "LOG_LINES_PER_SECOND"],
    "Frames in a capture": ["lib/capture/capture.c", "RING_SIZE"],
}


@case
def limits() -> None:
    keys = devargs_of_code()
    units = {"": 1, " KiB": 1 << 10, " MiB": 1 << 20}
    checked = set()
    for what, limit, _ in rows("limits", "what"):
        shown = [int(digits.replace(",", "")) * units[unit]
                 for digits, unit in re.findall(r"(\d+(?:,\d+)*)( [KM]iB)?", limit)]
        start = next((start for start in LIMITS if what.startswith(start)), "")
        files, *expressions = LIMITS.get(start, [""])
        code = source(DRIVER + "link/link.h", *filter(None, [files]))
        actual = [evaluate(re.sub(r"\b[a-z]\w+", lambda key: keys[key[0]][0], one), code)
                  for one in expressions]
        assert shown == actual, f"{what}: the manual has {shown}, and the code {actual}"
        checked.add(start)
    expect_same(checked - {""}, set(LIMITS))


@case
def counters() -> None:
    for name, files in ("counters", [DRIVER + "wire/stats.h", DRIVER + "counters.c"]), \
            ("connecting", ["lib/cm/*.[ch]"]), ("management", ["lib/mad/*.[ch]"]):
        invented = listed(name, "name") - set(re.findall(r'"(\w+)"', source(*files)))
        assert not invented, f"{name}.md: there is no counter {invented}"


def members_of(reply: dict[str, Any]) -> Iterator[str]:
    yield from reply
    for row in reply.get("rows", {}).values():
        yield from row


@case
def telemetry() -> None:
    text = page("telemetry")
    words = {word for phrase in quoted(text) for word in re.findall(r"\w+", phrase)}
    shown = listed("telemetry", "command") - {"/prdma/res/TYPE"}
    shown |= {f"/prdma/res/{kind}" for kind in listed("telemetry", "TYPE")}

    seen: set[str] = set()
    with observed("--ring-pair") as app, \
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        def ask(request: str) -> Any:
            client.send(request.encode())
            return next(iter(json.loads(client.recv(1 << 16)).values()))

        app.type("create qp a ring0\ncreate qp b ring1\nconnect local a b\nbind a\n"
                 "bandwidth write a count 10\nshow qp a\n")
        app.expect("sent_pkts")
        client.connect("dpdk/app/dpdk_telemetry.v2")
        client.recv(1 << 16)
        commands = {command for command in ask("/") if command.startswith("/prdma/")}
        expect_same(shown, commands)

        qp = next(row for row in ask("/prdma/res/qp,ring0")["rows"].values() if "cntn" in row)
        parameters = {"/prdma/info": "", "/prdma/qp": f",ring0,lqpn={qp['lqpn']}",
                      "/prdma/counter": f",ring0,cntn={qp['cntn']}"}
        # The members of these two are the names of types and of counters.
        for command in commands - {"/prdma/res", "/prdma/stats/optional"}:
            if not command.startswith("/prdma/set/"):
                reply = ask(command + parameters.get(command, ",ring0"))
                assert "error" not in reply, f"{command}: {reply}"
                members = {re.sub(r"(?<=_burst_)\d+", "1", one) for one in members_of(reply)}
                assert members <= words, f"the manual lacks {members - words} of {command}"
                seen |= members

    # The rest appear only in states that this process is not in.
    known = set(re.findall(r'"(\w+)"', source("lib/telemetry/*.c")))
    cells = [row[1] for row in rows("telemetry", "command") + rows("telemetry", "TYPE")]
    members = {word for word in quoted(" ".join(cells)) if word.isidentifier()} - seen
    invented = (members | listed("telemetry", "members")) - known - listed("counters", "name")
    assert not invented, f"there is no member {invented}"


@case
def commands() -> None:
    offered = prdma_text("--help").partition("Commands:")[2]
    expect_same(listed("commands", "command"), set(re.findall(r"(?m)^  (\w+) ", offered)))
    expect_same(listed("commands", "check"),
                set(re.findall(r'\{"(\w+)", SUBJECT_', source("apps/prdma/doctor_rules.c"))))


@case
def commands_of_testrdma() -> None:
    """The examples that need two processes are not run, but their commands and options exist."""
    for line in re.findall(r"testrdma> (.*)", page("testrdma")):
        verb = line.split()[0]
        usage = run(testrdma("--ring-pair"), stdin=f"help {verb}\n").stdout
        unknown = set(re.findall(r"\b[a-z]{3,}\b", line)) - set(re.findall(r"\w+", usage))
        assert not unknown, f"help {verb} lacks {unknown}"


main()
