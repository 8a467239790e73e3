# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The installed manual and API reference, whose links must not lead out of the installation."""

import re

from builds import TOP


def home_of(copy):
    return (copy.prefix / "share/doc/prdma").resolve()


def expect_links_to_work(copy, pages, pattern):
    """Returns the targets."""
    links = {(page, link) for page in pages for link in re.findall(pattern, page.read_text())}
    targets = {(page, link): (page.parent / link).resolve() for page, link in links}
    broken = [f"{page}: {link}" for (page, link), target in targets.items()
              if not (target.exists() and target.is_relative_to(home_of(copy)))]
    assert not broken, "these lead nowhere:\n" + "\n".join(sorted(broken))
    return set(targets.values())


def manual_is_whole(copy):
    """Its pages are the tree's, byte for byte, so "./dev test doc" has checked their anchors."""
    home = home_of(copy)
    for file in [*TOP.glob("*.md"), *TOP.glob("doc/*/*")]:
        assert (home / file.relative_to(TOP)).read_bytes() == file.read_bytes(), file
    targets = expect_links_to_work(copy, home.rglob("*.md"), r"\]\((?!\w+:)([^)\s#]+)")
    assert {".md", ".svg", ".c", ".h"} <= {target.suffix for target in targets}


def api_reference_is_whole(copy):
    api = home_of(copy) / "api"
    targets = expect_links_to_work(copy, api.glob("*.html"), r'(?:href|src)="(?!\w+:)([^"#]+)')
    assert (api / "index.html").exists()
    for header in copy.headers:
        assert api / f"{header.stem.replace('_', '__')}_8h.html" in targets, header
    assert "prdma_post_send" in (api / "prdma__verbs_8h.html").read_text()
