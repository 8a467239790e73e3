# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Usage: manual.py DIRECTORY DEPFILE [DOXYGEN]

Gathers what is installed as share/doc/prdma: the manual, the examples, and every file that a page
links to. Each keeps its path in the tree, so the links work unchanged. Given Doxygen, it adds the
API reference as api/.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
WANTED = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "doc/*/*", "examples/*.[ch]"]

# Another release of Doxygen may warn of more, which must not stop an installation.
DOXYGEN_SETTINGS = """
@INCLUDE = doc/Doxyfile
OUTPUT_DIRECTORY = "{}"
HTML_OUTPUT = api
GENERATE_XML = NO
WARN_AS_ERROR = NO
"""


def linked_from(page: Path) -> Iterator[Path]:
    """A link to a directory stands for the files in it. "./dev test doc" reports broken links."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s#]+)", page.read_text(encoding="utf-8")):
        target = (page.parent / link).resolve()
        yield from filter(Path.is_file, target.iterdir() if target.is_dir() else [target])


def gather() -> set[Path]:
    waiting = [file for pattern in WANTED for file in TOP.glob(pattern) if file.is_file()]
    files: set[Path] = set()
    while waiting:
        file = waiting.pop()
        if file.suffix == ".md" and file not in files:
            waiting += linked_from(file)
        files.add(file)
    return files


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    directory, depfile, *doxygen = sys.argv[1:]
    shutil.rmtree(directory, ignore_errors=True)
    sources = gather()
    for source in sources:
        copy = directory / source.relative_to(TOP)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    if doxygen:
        settings = DOXYGEN_SETTINGS.format(Path(directory).resolve())
        subprocess.run([*doxygen, "-"], input=settings, text=True, cwd=TOP, check=True)
        sources |= {TOP / "doc/Doxyfile", *TOP.glob("include/*.h")}
    # A directory's time shows that a file has been added to it.
    sources |= {source.parent for source in sources} - {TOP}
    names = sorted(str(source).replace(" ", r"\ ") for source in sources)
    Path(depfile).write_text(f"{directory}: {' '.join(names)}\n")


if __name__ == "__main__":
    main()
