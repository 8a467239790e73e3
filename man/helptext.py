# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Reads a program's --help. The manual pages and the list of promised flags are made from it."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

OPTION = re.compile(r" {2,6}((?:-\w, )?--[\w-]+(?:\[=\w+\]| [A-Z][A-Z=]*\b)?) +(.*)")
TERM = re.compile(r"  ([a-z_]+) +(.*)")
SUBTOPIC = re.compile(r"see prdma ([a-z ]+) help")


@dataclass
class Block:
    kind: Literal["heading", "text", "example", "option", "term"]
    text: str
    term: str = ""


@dataclass
class Help:
    words: list[str]
    synopses: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    def listed_under(self, heading: str) -> Iterator[Block]:
        current = ""
        for block in self.blocks:
            if block.kind == "heading":
                current = block.text
            elif block.term and current == heading:
                yield block


def classify(line: str) -> Block:
    if line.startswith("  prdma"):
        return Block("example", line.strip())
    if match := OPTION.fullmatch(line):
        return Block("option", match[2], match[1])
    if match := TERM.fullmatch(line):
        return Block("term", match[2], match[1])
    if re.fullmatch(r"\w+:", line):
        return Block("heading", line[:-1])
    return Block("text", line.strip())


def read(program: Path, words: list[str]) -> Help:
    lines = subprocess.check_output([program.absolute(), *words, "--help"], text=True).splitlines()
    result = Help([program.name, *words], [lines.pop(0).removeprefix("Usage: ")])
    while lines and lines[0].startswith(" "):
        line = lines.pop(0).strip()
        if line.startswith(program.name):
            result.synopses.append(line)
        else:
            result.synopses[-1] += " " + line

    last = None
    for line in lines:
        block = classify(line) if line else None
        if block and last and block.kind == "text" and (
            last.kind == "text" or line.startswith(" ")
        ):
            last.text += " " + block.text
            continue
        if block:
            result.blocks.append(block)
        last = block
    return result


def read_all(program: Path, *words: str) -> Iterator[Help]:
    """The program's own help, and then that of each command."""
    topic = read(program, list(words))
    yield topic
    for command in topic.listed_under("Commands"):
        yield from read_all(program, *words, command.term)
    for block in topic.blocks:
        if match := SUBTOPIC.search(block.text):
            yield from read_all(program, *match[1].split())
