# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Asks an installation for the names that users depend on and that abidiff does not see."""

import ctypes
import json
import re
import socket
import string
from pathlib import Path

import helptext
from builds import output_of
from harness import PATIENCE, converse, eal_options


def command_lines(copy):
    for program in copy.programs:
        for topic in helptext.read_all(program):
            command = " ".join(topic.words)
            yield f"command {command}"
            for block in topic.blocks:
                if block.kind == "option":
                    *short, long = block.term.split(", ")
                    yield from (f"flag {command} {flag}" for flag in short)
                    yield f"flag {command} {re.sub(r'[A-Z][A-Z=]*', 'VALUE', long)}"
            if program.name == "prdma":
                terms = [block.term for block in topic.blocks if block.kind == "term"]
                words = re.findall(r"(?<![\w-])[a-z][\w-]*", " ".join(topic.synopses + terms))
                if len(topic.words) > 1:
                    yield from (f"keyword {command} {word}" for word in words
                                if word not in topic.words)


def devargs(copy):
    """In refusing an unknown key, the library names the keys that start alike."""
    library = ctypes.CDLL(str(copy.libdir / "libprdma.so"))
    library.prdma_last_error.restype = ctypes.c_char_p
    library.rte_log_set_global_level(1)
    for start in "", "max_":
        for letter in string.ascii_lowercase:
            assert not library.prdma_net_create(f"{start}{letter}?=1".encode())
            advice = library.prdma_last_error().decode().split(": try ")[1]
            yield from (f"devarg {key}" for key in re.findall(r"(\w+), ", advice))


def constants(copy):
    """Flags and limits are compiled into programs, and no function's type mentions them."""
    include = f"-I{copy.prefix}/include"
    text = output_of("cc", "-E", "-dD", include, copy.prefix / "include/prdma.h")
    names = set(re.findall(r"\bPRDMA_\w+", text))
    prints = [f'printf("constant {name} = %lld\\n", (long long){name});\n' for name in names
              if not re.fullmatch(r"PRDMA_API|\w+_H", name)]
    Path("constants.c").write_text(
        f"#include <stdio.h>\n#include <prdma.h>\nint main(void) {{\n{''.join(prints)}}}\n")
    output_of("cc", "-o", "constants", include, "constants.c")
    yield from output_of("./constants").splitlines()


def telemetry_commands(path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        def ask(request):
            connection.send(request.encode())
            return json.loads(connection.recv(size))[request.split(",")[0]]

        connection.settimeout(PATIENCE)
        connection.connect(str(path))
        size = json.loads(connection.recv(1024))["max_output_len"]
        for command in ask("/"):
            if command.startswith("/prdma/"):
                yield f"telemetry {command}"
                parameters = ask(f"/help,{command}")[command].partition("Parameters:")[2]
                yield from (f"telemetry {command},{name}"
                            for name in re.findall(r" (\w+)", parameters))


def running_process(copy):
    testrdma = [str(copy.prefix / "bin/prdma-testrdma"), *eal_options(prefix="app")]
    with converse([*testrdma, "--", "--ring-pair"]) as app:
        # Some metrics appear only with a QP, or once a lane has been polled.
        app.type("create qp a ring0\nsleep 0.1\nshow devices\n")
        app.expect(r"\b(up|down)\b.*\n")
        yield from telemetry_commands(next(Path().glob("dpdk/app/dpdk_telemetry.v2")))

        def prdma(line):
            return output_of(*copy.prdma("--timeout", "60", *line.split()))

        metrics = prdma("metrics per-qp on")
        yield from (f"metric {name}" for name in re.findall(r"# TYPE (\w+)", metrics))
        not_ours = {"ifname", "port", *re.findall(r'_pmd_xstats_\w+{.*name="(\w+)"', metrics)}
        for owner, line in {
            "port": "statistic show", "device": "statistic global", "mad": "mad", "cm": "cm",
        }.items():
            names = json.loads(prdma(f"-j {line}"))[0].keys() - not_ours
            yield from (f"counter {owner} {name}" for name in names)


def describe(copy):
    return {*command_lines(copy), *devargs(copy), *constants(copy), *running_process(copy)}
