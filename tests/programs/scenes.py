# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Processes for the prdma command to look at."""

import contextlib
import json
import os
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Dialogue, converse, eal_options, observed


def finish(app: Dialogue, commands: str) -> None:
    """Returns when testrdma has run the commands."""
    app.type(f"{commands}\nhelp sleep\n")
    app.expect("sleep SECONDS")


def qp_numbers(app: Dialogue, *names: str) -> list[int]:
    """A device starts its QP numbers at a random place, and counts up from there."""
    app.type("".join(f"show qp {name}\n" for name in names))
    return [int(app.expect(rf"(?s){name}: QP (\d+) on.*? outstanding\n")[1]) for name in names]


@contextlib.contextmanager
def ring_pair(prefix: str = "app") -> Iterator[Dialogue]:
    """The QPs a of ring0 and b of ring1 are connected. A component owns b."""
    with observed("--ring-pair", prefix=prefix) as app:
        finish(app, "create qp a ring0\ncreate qp b ring1 owner tour\nconnect local a b psn 100")
        yield app


def lone_device(
    prefix: str, mac: int, devargs: str = ""
) -> contextlib.AbstractContextManager[Dialogue]:
    """A prdma0 on a port that loops back. Its node GUID follows from `mac`."""
    device = f"port=net_ring0,addr=192.0.2.1/24,mac=02:00:00:00:00:{mac:02x}{devargs}"
    return observed("--dev", device, prefix=prefix, eal=["--vdev", "net_ring0"])


@contextlib.contextmanager
def objects(qps: int, owner: str = "scene") -> Iterator[Dialogue]:
    """See scene.c."""
    scene = f"{os.environ['PRDMA_APPS']}/../tests/programs/scene"
    with converse([scene, *eal_options(prefix="scene"), "--", str(qps), owner]) as app:
        app.expect("ready\n")
        yield app


def serve(listener: socket.socket, replies: dict[str, Any]) -> None:
    greeting = {"version": "DPDK", "pid": os.getpid(), "max_output_len": 16384}
    while True:
        with listener.accept()[0] as client, contextlib.suppress(ConnectionError):
            client.send(json.dumps(greeting).encode())
            while request := client.recv(1024).decode():
                command = request.split(",")[0]
                client.send(json.dumps({command: replies.get(command)}).encode())


def imitate(path: str, replies: dict[str, Any]) -> None:
    """Gives fixed replies on a telemetry socket, as another version of prdma might."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(path)
    listener.listen()
    threading.Thread(target=serve, args=(listener, replies), daemon=True).start()
