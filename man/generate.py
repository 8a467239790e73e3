# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Usage: generate.py VERSION TEMPLATE PROGRAM

Prints a manual page: the template, with the program's --help in place of @HELP@.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from helptext import Block, Help, read_all


def escape(text: str) -> str:
    return "\\&" + text.translate({ord("\\"): "\\e", ord("-"): "\\-", ord("'"): "\\(aq"})


def syntax(text: str) -> str:
    """What is typed as it stands is bold, and what stands for a value is italic."""
    def emphasise(match: re.Match[str]) -> str:
        return f"\\f{'I' if match[0][0].isupper() else 'B'}{escape(match[0])}\\fR"

    return re.sub(r"[\w-]+", emphasise, text)


def synopses(topic: Help) -> Iterator[str]:
    for synopsis in topic.synopses:
        yield f".SY {escape(topic.words[0])}"
        yield syntax(synopsis.removeprefix(topic.words[0]).strip())
        yield ".YS"


def paragraph(block: Block) -> str:
    if block.term:
        return f".TP\n{syntax(block.term)}\n{escape(block.text)}"
    if block.kind == "example":
        return f".IP\n.EX\n{escape(block.text)}\n.EE"
    return f".PP\n{escape(block.text)}"


def sections(program: Path) -> Iterator[str]:
    overview, *commands = read_all(program)
    yield ".SH SYNOPSIS"
    yield from synopses(overview)
    yield ".SH DESCRIPTION"
    for block in overview.blocks:
        yield f".SH {block.text.upper()}" if block.kind == "heading" else paragraph(block)
    for command in commands:
        yield f".SS {' '.join(command.words)}"
        yield from synopses(command)
        yield from (paragraph(block) for block in command.blocks if block.kind != "heading")


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    version, template, program = sys.argv[1:]
    page = Path(template).read_text().replace("@VERSION@", version)
    sys.stdout.write(page.replace("@HELP@", "\n".join(sections(Path(program)))))


if __name__ == "__main__":
    main()
