# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""A memif link whose ends are never told that the other has gone.

At that news, net_memif's interrupt thread unmaps the rings. A poller that it has preempted within
a burst then crashes, and the tests share their CPUs. So the control messages go through a relay.
"""

import functools
import os
import select
import socket
import struct
import threading

from launcher import wait_until

DISCONNECT = 8
MESSAGE_SIZE = 128


def pass_message(source: socket.socket, sink: socket.socket) -> bool:
    message, descriptors, _, _ = socket.recv_fds(source, MESSAGE_SIZE, 1)
    if not message or struct.unpack_from("H", message)[0] == DISCONNECT:
        return False
    socket.send_fds(sink, [message], descriptors)
    for descriptor in descriptors:
        os.close(descriptor)
    return True


def relay(listener: socket.socket, server_path: str) -> None:
    client, server = listener.accept()[0], socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    wait_until(lambda: server.connect_ex(server_path) == 0, "the memif server")
    other = {client: server, server: client}
    while all(pass_message(end, other[end]) for end in select.select(list(other), [], [])[0]):
        pass
    threading.Event().wait()


@functools.cache
def relayed(server_path: str) -> str:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    path = f"{server_path}-relay"
    listener.bind(path)
    os.chmod(path, 0o777)
    listener.listen()
    threading.Thread(target=relay, args=(listener, server_path), daemon=True).start()
    return path


def memif_port(side: int) -> str:
    """Side 0 is the server. The link serves one client, and is named in the working directory."""
    path = f"{os.getcwd()}/memif"
    role, path = ("server", path) if side == 0 else ("client", relayed(path))
    return f"net_memif0,role={role},socket={path},socket-abstract=no"
