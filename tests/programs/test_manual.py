# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The manual's links, names, C and commands. doc/internals/testing.md has the rules."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

from harness import HERE, PATIENCE, case, main, run, serial_case, skip, tool

TOP = HERE.parent.parent
PAGES = [*sorted(TOP.glob("*.md")), *sorted(TOP.glob("doc/*/*.md"))]
FENCED = re.compile(r"^```(.*)\n((?:.*\n)*?)```$", re.MULTILINE)

# Sources that other cases build and run, the toy driver among the unit tests.
PROGRAMS = ["examples/*.[ch]", "apps/pipeline/*.c", "tests/support/toy_driver.c"]

# One of each package that the commands need.
TOOLS = ["ss", "ib_write_bw", "ibv_rc_pingpong", "rping", "perfquery", "tshark", "babeltrace"]

# The private /run holds what "ip netns add" makes, and the private /dev/shm the fabrics.
# A command in the background is a server, and a reader would type the next once it is ready.
PRELUDE = r"""
set -eo pipefail
mount -t tmpfs none /run
mount -t tmpfs none /dev/shm
ip link set lo up
listeners() {
    { ss -Hltn; ip -all netns exec ss -Hltn; prdma res show cm_id state LISTEN || true; } \
        2>/dev/null | wc -l
}
await_listener() {
    until (($(listeners) > $1)); do kill -0 $!; sleep 0.02; done
}
await_line() {
    until grep -qsP -- "$1" "$2"; do kill -0 $!; sleep 0.02; done
}
"""


def blocks(page, *kinds):
    return [body for kind, body in FENCED.findall(page.read_text()) if kind in kinds]


def prose(page):
    return FENCED.sub("", page.read_text())


def no_faults(faults):
    assert not faults, "\n" + "\n".join(faults)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@case
def links():
    faults = []
    for page in [*PAGES, *TOP.glob("tests/*/README.md")]:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                faults.append(f"{page.relative_to(TOP)}: {link} leads nowhere")
    no_faults(faults)


@case
def pages_named_in_code():
    """Comments, messages and manual pages name pages by their path."""
    faults = []
    for directory in "apps", "debian", "drivers", "examples", "include", "lib", "man", "tests":
        for file in filter(Path.is_file, (TOP / directory).rglob("*")):
            for name in re.findall(r"(?<![\w/])doc/[\w/]+\.md", file.read_text(errors="replace")):
                if file.suffix != ".pyc" and not (TOP / name).exists():
                    faults.append(f"{file.relative_to(TOP)}: there is no {name}")
    no_faults(faults)


@case
def readme_lists_every_page():
    readme = (TOP / "README.md").read_text()
    no_faults([f"README.md does not link to {page}" for page in PAGES
               if page != TOP / "README.md" and f"]({page.relative_to(TOP)})" not in readme])


@case
def names():
    """Every call, constant and command of ./dev that a page names exists."""
    sources = [TOP / "dev", *TOP.glob("devtools/*"), *TOP.glob("**/meson.build")]
    for directory in "include", "lib", "drivers", "apps", "tests":
        sources += (TOP / directory).rglob("*")
    text = "".join(file.read_text(errors="replace") for file in sources if file.is_file())
    known = set(re.findall(r"(?i)prdma_\w+", text))
    usage = run([str(TOP / "dev"), "help"]).stdout
    faults = []
    for page in PAGES:
        for name in re.findall(r"\bprdma_\w+(?=\()|\bPRDMA_\w+", page.read_text()):
            if name not in known:
                faults.append(f"{page.name}: there is no {name}")
        for words in re.findall(r"\./dev ((?:test )?[a-z]+)", page.read_text()):
            if not re.search(rf"^  {words}\b", usage, re.MULTILINE):
                faults.append(f"{page.name}: there is no ./dev {words}")
    no_faults(faults)


def is_excerpt(block, source):
    """A line that is only a comment stands for any code, and white space does not count."""
    pieces = re.split(r"^\s*/\*.*\*/$", block, flags=re.MULTILINE)
    code = " ".join(source.split())
    return all(" ".join(piece.split()) in code for piece in pieces)


@case
def c_is_from_programs():
    sources = [file.read_text() for pattern in PROGRAMS for file in TOP.glob(pattern)]
    shown = [(page, block) for page in PAGES for block in blocks(page, "c")]
    assert shown and not any(is_excerpt("#include <prdma.h>\nabort();", one) for one in sources)
    no_faults([f"{page.name}: no program has this:\n{block}" for page, block in shown
               if not any(is_excerpt(block, source) for source in sources)])


@case
def reference():
    tool("doxygen")
    run([str(TOP / "devtools/reference"), "reference"])
    assert "prdma_post_send" in Path("reference/html/prdma__verbs_8h.html").read_text()


def examples(page):
    """Each command, with the lines that are typed at its prompt and those that it prints."""
    for kind, body in FENCED.findall(page.read_text()):
        body = body.replace("\\\n", "")
        if kind == "sh run":
            yield from ((line, [], []) for line in body.splitlines())
        elif kind == "console run":
            for command, *lines in map(str.splitlines, re.split(r"(?m)^\$ ", body)[1:]):
                typed = [line.split("> ", 1)[1] for line in lines if line.startswith("testrdma> ")]
                yield command, typed, [line for line in lines if not line.startswith("testrdma> ")]


def script_of(commands):
    """Command N prints to output.N. What "wait" prints is the last background command's output."""
    lines = [PRELUDE]
    background = None
    for number, (command, typed, shown) in enumerate(commands):
        output = f"output.{number}"
        if server := re.fullmatch(r"(.*)&\s*(#.*)?", command):
            background = output
            lines += ["before=$(listeners)", f"{{ {server[1]}; }} >{output} 2>&1 &",
                      f"await_line {shlex.quote(pattern_of(shown[-1]))} {output}" if shown
                      else "await_listener $before"]
        elif command == "wait":
            lines += ["wait $!", f"cp {background} {output}"]
        else:
            keyboard = shlex.quote("\n".join(typed))
            test = "&&" if command.endswith("# fails") else "||"
            lines += [f"{{ {command}\n}} <<<{keyboard} >{output} 2>&1 {test} exit 1"]
    return "\n".join(lines)


def pattern_of(shown):
    """Numbers may differ, and "..." stands for anything."""
    def translate(part):
        return ".*" if part == "..." else r"\w+" if part[:1].isdigit() else re.escape(part)
    return "".join(map(translate, re.split(r"(\.\.\.|\b\d\w*)", shown)))


def follow(page):
    """Types a page's commands into one shell, in network and mount namespaces of its own."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = [tool("unshare"), *as_root, "--net", "--mount"]
    if subprocess.run([*unshare, "true"], check=False).returncode != 0:
        skip("network namespaces are not allowed here")
    apps = Path(os.environ["PRDMA_APPS"])
    Path("build").symlink_to(apps.parent)
    for name in "apps", "examples", "tests":
        Path(name).symlink_to(TOP / name)
    os.environ["PATH"] = f"{apps}:{os.environ['PATH']}:/usr/sbin:/sbin"
    commands = list(examples(page))
    for name in TOOLS:
        tool(name)

    shell = subprocess.Popen([*unshare, "bash", "-c", script_of(commands)], start_new_session=True)
    try:
        assert shell.wait(PATIENCE) == 0, "the last command failed"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        for output in sorted(Path().glob("output.*"), key=lambda path: int(path.suffix[1:])):
            print(f"$ {commands[int(output.suffix[1:])][0]}\n{output.read_text()}", end="")
    no_faults([f"$ {command}\ndoes not print: {line}"
               for number, (command, _, shown) in enumerate(commands) for line in shown
               if not re.search(pattern_of(line), Path(f"output.{number}").read_text())])


def add_case(page):
    def commands():
        follow(page)
    folder = "" if page.parent == TOP else f"{page.parent.name}_"
    commands.__name__ = f"commands_of_{folder}{page.stem}"
    serial_case(commands)


for one_page in PAGES:
    if any(examples(one_page)):
        add_case(one_page)

main()
