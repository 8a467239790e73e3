# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Where a server and its client run: on this host, or in an emulated guest."""

import os
import select
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from figures import Failure, Unavailable

PATIENCE_SECONDS = 120
SKIPPED = 77


def output_of(argv: list[str], patience: float = PATIENCE_SECONDS) -> str:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          timeout=patience, check=False)
    if done.returncode == SKIPPED:
        raise Unavailable(done.stderr.strip())
    if done.returncode != 0:
        raise Failure(f"{shlex.join(argv)} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def tcp_listens(port: int) -> str:
    """A shell command that says so."""
    return f"grep -qs ':{port:04X} [0:]* 0A' /proc/net/tcp /proc/net/tcp6"


class Host:
    address = server_address = "127.0.0.1"
    interface = "lo"
    perftest_options: list[str] = []

    def __init__(self, build: Path) -> None:
        allowed = sorted(os.sched_getaffinity(0))[:2]
        self.client_cpu, self.server_cpu = str(allowed[0]), str(allowed[-1])
        self.both_cpus = f"{self.client_cpu},{self.server_cpu}"
        self.prdma = str(build / "apps/prdma")
        self.launcher = [self.prdma, "run", "--fabric", f"bench-{os.getpid()}", "--"]

    def launcher_with(self, options: list[str], devargs: str) -> list[str]:
        return [*self.launcher[:-1], *options, *["--devargs", devargs] * bool(devargs), "--"]

    def need(self, program: str, package: str) -> None:
        if shutil.which(program) is None:
            raise Unavailable(f"{program} is missing; install {package}")

    def free_port(self) -> int:
        with socket.socket() as probe:
            probe.bind((self.address, 0))
            return int(probe.getsockname()[1])

    @contextmanager
    def serving(self, server: list[str], ready: str) -> Iterator[subprocess.Popen[str]]:
        """Enters once the shell command `ready` succeeds. Afterwards, the server must end well."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        with subprocess.Popen(["taskset", "-c", self.server_cpu, *server], text=True,
                              stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            try:
                while process.poll() is None and subprocess.call(["sh", "-c", ready]) != 0:
                    if time.monotonic() > deadline:
                        raise Failure(f"{shlex.join(server)} did not listen")
                    time.sleep(0.01)
                listened = process.returncode is None
                if listened:
                    yield process
                complaint = process.communicate(timeout=PATIENCE_SECONDS)[1]
            finally:
                process.kill()
        if process.returncode != 0 or not listened:
            raise Failure(f"{shlex.join(server)} failed: {complaint.strip()}")

    def run_client(self, client: list[str]) -> str:
        return output_of(["taskset", "-c", self.client_cpu, *client])

    def meet(self, server: list[str], ready: str, client: list[str]) -> str:
        """Returns the client's output. The server ends by itself."""
        with self.serving(server, ready):
            return self.run_client(client)


class Guest:
    """Debian's kernel under QEMU, with a shell on its serial port and no network.

    Soft-RoCE uses its own loopback, which passes no network stack. Both stacks sum with tables.
    """

    address = "192.0.2.1"
    server_address = "127.0.0.1"
    interface = "lo"
    prdma = "/prdma/apps/prdma"
    launcher = [prdma, "run", "--"]
    END = b"@status "

    def __init__(self, build: Path, scratch: Path) -> None:
        host = Host(build)
        self.port = 18600
        self.log = scratch / "guest.log"
        with self.log.open("w") as log:
            self.qemu = subprocess.Popen(
                ["taskset", "-c", host.both_cpus,
                 str(Path(__file__).with_name("boot-guest")), str(build), str(scratch)],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, bufsize=0)

    def await_boot(self) -> None:
        # The first run downloads the kernel.
        self.read_reply("booting", 5 * PATIENCE_SECONDS)

    def close(self) -> None:
        self.qemu.terminate()
        self.qemu.communicate()

    def need(self, program: str, package: str) -> None:
        """boot-guest has checked."""

    def free_port(self) -> int:
        self.port += 1
        return self.port

    def read_reply(self, what: str, patience: float) -> str:
        assert self.qemu.stdout is not None
        deadline, reply = time.monotonic() + patience, b""
        while self.END not in reply or not reply.endswith(b"\n"):
            if not select.select([self.qemu.stdout], [], [],
                                 max(deadline - time.monotonic(), 0))[0]:
                raise Failure(f"the guest hung in {what}: {reply.decode(errors='replace')}")
            chunk = self.qemu.stdout.read(4096)
            if not chunk:
                reason = (self.log.read_text() + reply.decode(errors="replace")).strip()
                if self.qemu.wait() == SKIPPED:
                    raise Unavailable(reason)
                raise Failure(f"the guest stopped in {what}: {reason}")
            reply += chunk
        output, status = reply.rsplit(self.END, 1)
        if int(status) != 0:
            raise Failure(f"in the guest, {what} failed: {output.decode(errors='replace')}")
        return output.decode(errors="replace")

    def meet(self, server: list[str], ready: str, client: list[str]) -> str:
        assert self.qemu.stdin is not None
        self.qemu.stdin.write(
            f"taskset -c 1 {shlex.join(server)} >/dev/null & "
            f"until {ready} || ! kill -0 $!; do sleep 0.05; done; "
            f"taskset -c 0 {shlex.join(client)} && wait $!\n".encode())
        return self.read_reply(shlex.join(client), PATIENCE_SECONDS)


Machine = Host | Guest
