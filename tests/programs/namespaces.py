# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Two network namespaces of the case's own, with a veth between them."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator

from harness import run, skip, tool

NAMESPACES = [f"prdma-test-{os.getpid()}-{side}" for side in range(2)]
LINK = "veth0"


def inside(side: int, *argv: str) -> list[str]:
    return [tool("ip"), "netns", "exec", NAMESPACES[side], *argv]


@contextlib.contextmanager
def wired_namespaces() -> Iterator[None]:
    if os.geteuid() != 0:
        skip("only root can make network namespaces")
    ip = tool("ip")
    # Meson ends a test that is late with SIGTERM, and the namespaces must go then too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    with contextlib.ExitStack() as stack:
        for name in NAMESPACES:
            if subprocess.run([ip, "netns", "add", name], check=False).returncode != 0:
                skip("network namespaces are not allowed here")
            stack.callback(run, [ip, "netns", "delete", name])
        peer = ["peer", "name", LINK, "netns", NAMESPACES[1]]
        run([ip, "-n", NAMESPACES[0], "link", "add", LINK, "type", "veth", *peer])
        for name in NAMESPACES:
            run([ip, "-n", name, "link", "set", LINK, "addrgenmode", "none"])
            run([ip, "-n", name, "link", "set", LINK, "up"])
        yield
