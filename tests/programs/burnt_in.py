# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""A RoCEv2 sender whose settings are burnt in. It shares no code with prdma, and never listens.

    burnt_in.py INTERFACE JSON    sends the streams whose settings that list gives, in turn
"""

import dataclasses
import json
import socket
import struct
import sys
import time
import zlib
from collections.abc import Iterator, Sequence

WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST_IMM, WRITE_ONLY_IMM = 6, 7, 9, 11
UC = 0x20


@dataclasses.dataclass
class Stream:
    """WRITEs with immediate data. Each 32-bit word of a message holds its number."""

    qpn: int
    rkey: int
    reliable: bool
    mac: str = "02:00:00:00:00:01"
    vlan: int = 0
    source: str = "192.0.2.2"
    destination: str = "192.0.2.1"
    udp_port: int = 4791
    fragments: int = 0x4000
    pkey: int = 0xffff
    opcode: int | None = None
    icrc: str = "true"  # or "zero", or "absent"
    psn: int = 0xfffff0
    mtu: int = 512
    address: int = 0
    size: int = 2048
    first: int = 0
    count: int = 10
    skip: Sequence[int] = ()  # packets, counted from the stream's first
    cut: int | None = None  # each frame ends here
    pause: float = 0.0  # after each message

    def frame(self, opcode: int, psn: int, body: bytes) -> bytes:
        asks = self.reliable and opcode >= WRITE_LAST_IMM
        opcode = self.opcode or opcode | (0 if self.reliable else UC)
        length = 8 + 12 + len(body) + (0 if self.icrc == "absent" else 4)
        addresses = socket.inet_aton(self.source) + socket.inet_aton(self.destination)

        def headers(tos: int, ttl: int, ip_sum: int, udp_sum: int, reserved: int) -> bytes:
            return struct.pack(
                "!BBHHHBBH8s4HBBHII", 0x45, tos, 20 + length, 0, self.fragments, ttl,
                socket.IPPROTO_UDP, ip_sum, addresses, 49152, self.udp_port, length, udp_sum,
                opcode, 0x40, self.pkey, reserved << 24 | self.qpn, asks << 31 | psn & 0xffffff)

        ip_sum = -int.from_bytes(headers(0, 64, 0, 0, 0)[:20], "big") % 0xffff
        icrc = zlib.crc32(b"\xff" * 8 + headers(0xff, 0xff, 0xffff, 0xffff, 0xff) + body)
        trailer = {"true": icrc.to_bytes(4, "little"), "zero": bytes(4), "absent": b""}[self.icrc]
        tag = struct.pack("!HH", 0x8100, self.vlan) if self.vlan else b""
        ethernet = bytes.fromhex(self.mac.replace(":", "") + "020000000002") + tag + b"\x08\x00"
        return (ethernet + headers(0, 64, ip_sum, 0, 0) + body + trailer)[:self.cut]

    def packets(self, number: int) -> Iterator[tuple[int, bytes]]:
        data = number.to_bytes(4, "little") * (self.size // 4)
        reth = struct.pack("!QII", self.address, self.rkey, self.size)
        immediate = number.to_bytes(4, "big")
        for at in range(0, self.size, self.mtu):
            opcode, extensions = {
                (True, True): (WRITE_ONLY_IMM, reth + immediate),
                (True, False): (WRITE_FIRST, reth),
                (False, False): (WRITE_MIDDLE, b""),
                (False, True): (WRITE_LAST_IMM, immediate),
            }[at == 0, at + self.mtu >= self.size]
            yield opcode, extensions + data[at:at + self.mtu]

    def send(self, wire: socket.socket) -> None:
        index = 0
        for number in range(self.first, self.first + self.count):
            for opcode, body in self.packets(number):
                if index not in self.skip:
                    wire.send(self.frame(opcode, self.psn + index, body))
                index += 1
            if self.pause:
                time.sleep(self.pause)


if __name__ == "__main__":
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.bind((sys.argv[1], 0))
        for settings in json.loads(sys.argv[2]):
            Stream(**settings).send(raw)
