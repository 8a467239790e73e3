# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""A RoCEv2 sender with fixed settings, as an FPGA is. It uses nothing of prdma's.

    fixed_sender.py INTERFACE rc|uc EVENTS    sends two streams on a kernel interface
"""

import socket
import struct
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

SENDER, RECEIVER = "192.0.2.2", "192.0.2.1"
SENDER_MAC, RECEIVER_MAC = "02:00:00:00:00:02", "02:00:00:00:00:01"
DEVARGS = f"addr={RECEIVER}/24,mac={RECEIVER_MAC},neighbour={SENDER}@{SENDER_MAC}"
PATH_MTU, SLOTS, SLOT_SIZE = 1024, 256, 8192
SIZES = [4, 64, 1024, 1028, 3000, 4096, 8192]
SERVICES = {"rc": 0x00, "uc": 0x20}
# The opcodes of a first, a middle, a last and an only packet. Those two have immediate data.
SEND, WRITE = (0x00, 0x01, 0x03, 0x05), (0x06, 0x07, 0x09, 0x0B)
ACKNOWLEDGE = 0x11
BTH_AT = 14 + 20 + 8


def ipv4_header(length: int, tos: int, ttl: int, checksum: int) -> bytes:
    fields = struct.pack(">BBHIBBH", 0x45, tos, 20 + length, 0x4000, ttl, socket.IPPROTO_UDP,
                         checksum)
    return fields + socket.inet_aton(SENDER) + socket.inet_aton(RECEIVER)


def frame(stream: int, opcode: int, psn: int, wants_ack: bool, body: bytes) -> bytes:
    def datagram(checksum: int, reserved: int) -> bytes:
        udp = struct.pack(">4H", 0xC000 + stream, 4791, length, checksum)
        bth = struct.pack(">BxHII", opcode, 0xFFFF, reserved << 24 | 0x100 + stream,
                          wants_ack << 31 | psn)
        return udp + bth + body

    length = 8 + 12 + len(body) + 4
    # The ICRC takes the fields that a router may change, and an absent LRH, to be all ones.
    icrc = zlib.crc32(b"\xff" * 8 + ipv4_header(length, 0xFF, 0xFF, 0xFFFF)
                      + datagram(0xFFFF, 0xFF))
    checksum = -int.from_bytes(ipv4_header(length, 0, 64, 0), "big") % 0xFFFF
    ethernet = bytes.fromhex((RECEIVER_MAC + SENDER_MAC).replace(":", "") + "0800")
    return (ethernet + ipv4_header(length, 0, 64, checksum) + datagram(0, 0)
            + icrc.to_bytes(4, "little"))


def events(stream: int, service: str, count: int, damaged: int = -1) -> Iterator[list[bytes]]:
    """The frames of each event. Every third is a SEND, and the others are WRITEs."""
    psn = 0
    for number in range(count):
        data = number.to_bytes(4, sys.byteorder) * (SIZES[number % len(SIZES)] // 4)
        if number == damaged:
            data = data[:-1] + b"\xff"
        opcodes = SEND if number % 3 == 0 else WRITE
        frames = []
        for offset in range(0, len(data), PATH_MTU):
            first, last = offset == 0, offset + PATH_MTU >= len(data)
            headers = b""
            if first and opcodes is WRITE:
                headers += struct.pack(">QII", number % SLOTS * SLOT_SIZE, 1 + stream, len(data))
            if last:
                headers += number.to_bytes(4, "big")
            opcode = opcodes[2 + first if last else 1 - first]
            frames.append(frame(stream, SERVICES[service] | opcode, psn, last and service == "rc",
                                headers + data[offset:offset + PATH_MTU]))
            psn += 1
        yield frames


def write_pcap(path: str, frames: list[bytes]) -> None:
    records = (struct.pack("=4I", 0, 0, len(each), len(each)) + each for each in frames)
    Path(path).write_bytes(struct.pack("=IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
                           + b"".join(records))


def read_pcap(path: str) -> Iterator[bytes]:
    rest = Path(path).read_bytes()[24:]
    while rest:
        end = 16 + struct.unpack_from("=I", rest, 8)[0]
        yield rest[16:end]
        rest = rest[end:]


def acknowledged(answer: bytes) -> tuple[int, int] | None:
    """The stream and the count of its messages, if the frame is a positive ACK."""
    if answer[12:14] != b"\x08\x00" or answer[23] != socket.IPPROTO_UDP:
        return None
    opcode, qp_num, aeth = struct.unpack_from(">B3xI4xI", answer, BTH_AT)
    if opcode != ACKNOWLEDGE or aeth >> 29 != 0:
        return None
    return (qp_num & 0xFFFFFF) - 0x100, aeth & 0xFFFFFF


def transmit(interface: str, service: str, count: int) -> None:
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as wire:
        wire.bind((interface, 0))
        for pair in zip(events(0, service, count), events(1, service, count)):
            for each in pair[0] + pair[1]:
                wire.send(each)
            time.sleep(0.002)


if __name__ == "__main__":
    transmit(sys.argv[1], sys.argv[2], int(sys.argv[3]))
