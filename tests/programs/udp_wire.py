# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Sockets in the case's namespaces: a capture, and a sender that shares no code with prdma."""

import concurrent.futures
import contextlib
import ctypes
import socket
import struct
import zlib
from pathlib import Path

from hosts import ADDRESSES
from namespaces import LINK, NAMESPACES

ROCE_PORT = 4791
CLONE_NEWNET = 0x40000000
SO_RCVBUFFORCE = 33
ETH_P_ALL = 3
UD_SEND_ONLY = 0x64


def socket_on(side, family=socket.AF_INET, kind=socket.SOCK_DGRAM, protocol=0):
    """A socket stays in the namespace of the thread that made it."""
    def make():
        with open(f"/run/netns/{NAMESPACES[side]}", "rb") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
        return socket.socket(family, kind, protocol)

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()


@contextlib.contextmanager
def captured(side, name):
    """On exit, the list and the pcap file have the UDP frames that passed, in either direction."""
    frames = []
    with socket_on(side, socket.AF_PACKET, socket.SOCK_RAW) as tap:
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        tap.bind((LINK, ETH_P_ALL))
        yield frames
        with contextlib.suppress(BlockingIOError):
            while frame := tap.recv(1 << 17, socket.MSG_DONTWAIT):
                if frame[23 if frame[12:14] == b"\x08\x00" else 20] == socket.IPPROTO_UDP:
                    frames.append(frame)
    Path(name).write_bytes(struct.pack("<IHH4I", 0xa1b2c3d4, 2, 4, 0, 0, 1 << 17, 1) + b"".join(
        struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame for frame in frames))


class RawSender(contextlib.AbstractContextManager):
    """From the second host to the first, with any IPv4 ID but 0, which the kernel would replace."""

    PAYLOAD_AT = 20 + 8 + 12 + 8

    def __init__(self):
        self.socket = socket_on(1, socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)

    def __exit__(self, *_):
        self.socket.close()

    @staticmethod
    def packet(ip_id, qpn=0x123456, opcode=UD_SEND_ONLY, payload=bytes(8), summed_id=None):
        """Its ICRC is true for summed_id, which is ip_id unless that is given."""
        length = RawSender.PAYLOAD_AT + len(payload) + 4
        addresses = socket.inet_aton(ADDRESSES[1]) + socket.inet_aton(ADDRESSES[0])

        def build(number, ones):
            return struct.pack(
                ">BBHHHBBH8s4HBBHIIII", 0x45, ones & 255, length, number, 0x4000, ones & 255 or 64,
                socket.IPPROTO_UDP, ones, addresses, 50000, ROCE_PORT, length - 20, ones,
                opcode, 0, 0xffff, (ones & 255) << 24 | qpn, 0, 0x80010000, 1) + payload

        icrc = zlib.crc32(b"\xff" * 8 + build(ip_id if summed_id is None else summed_id, 0xffff))
        return build(ip_id, 0) + icrc.to_bytes(4, "little")

    def send(self, packet):
        self.socket.sendto(packet, (ADDRESSES[0], 0))
