#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Replays made-up traffic through prdma-pipeline to a prdma-collector, and checks the files."""

import argparse
import os
import random
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

PATIENCE_SECONDS = 60
FILTER = "udp dst port 53"
SIZES = (60, 61, 67, 128, 590, 1007, 1008, 1009, 1514)
PCAP_HEADER = struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
PCAP_RECORD = struct.Struct("=4I")
TCP, UDP = 6, 17


def make_packet(chance: random.Random, size: int, wanted: bool) -> bytes:
    """IPv4 or IPv6. One that FILTER must not match misses it by its protocol or its port."""
    protocol, port = (UDP, 53) if wanted else chance.choice([(TCP, 53), (UDP, 123), (UDP, 4791)])
    if size < 74 or chance.random() < 0.7:
        ip = struct.pack("!HBBHIBBH4B4B", 0x0800, 0x45, 0, size - 14, 0, 64, protocol, 0,
                         203, 0, 113, 1, 203, 0, 113, 2)
    else:
        ip = struct.pack("!HIHBB", 0x86DD, 6 << 28, size - 54, protocol, 64)
        ip += b"".join(bytes.fromhex("20010db8ffff") + n.to_bytes(10, "big") for n in (1, 2))
    head = bytes.fromhex("020000000a02 020000000a01") + ip
    head += struct.pack("!4H", chance.randrange(32768, 61000), port, size - len(head), 0)
    return head + chance.randbytes(size - len(head))


def make_traffic(count: int, seed: int = 1, share: float = 0.3,
                 sizes: Sequence[int] = SIZES) -> tuple[list[bytes], list[bytes]]:
    """The packets, and those of them that FILTER matches."""
    chance = random.Random(seed)
    wanted = [chance.random() < share for _ in range(count)]
    packets = [make_packet(chance, chance.choice(sizes), is_wanted) for is_wanted in wanted]
    return packets, [packet for packet, is_wanted in zip(packets, wanted) if is_wanted]


def write_pcap(path: str, packets: Iterable[bytes]) -> None:
    records = (PCAP_RECORD.pack(0, 0, len(packet), len(packet)) + packet for packet in packets)
    Path(path).write_bytes(PCAP_HEADER + b"".join(records))


def read_pcap(path: str) -> list[bytes]:
    """Leaves out a last packet that is cut short."""
    data, at, packets = Path(path).read_bytes(), len(PCAP_HEADER), []
    while at + PCAP_RECORD.size <= len(data):
        start = at + PCAP_RECORD.size
        at = start + PCAP_RECORD.unpack_from(data, at)[2]
        if at <= len(data):
            packets.append(data[start:at])
    return packets


def shown(argv: list[str]) -> list[str]:
    print("\n$", shlex.join(Path(word).name if word.startswith("/") else word for word in argv))
    return argv


def replay(apps: Path) -> None:
    """The two programs meet over net_memif, in the working directory."""
    link = f"net_memif0,socket={Path.cwd()}/memif,socket-abstract=no"
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    collector_argv = [
        str(apps / "prdma"), "run", "--port", f"{link},role=server", "--addr", "192.0.2.2/24",
        "--", str(apps / "prdma-collector"), "mirror.pcap"]
    pipeline_argv = [
        str(apps / "prdma-pipeline"), f"--lcores=0@({cpus})", "--no-huge", "-m", "256", "--no-pci",
        "--no-shconf", "--no-telemetry", "--log-level=lib.eal:error",
        "--vdev", "net_pcap0,rx_pcap=in.pcap", "--vdev", "net_pcap1,tx_pcap=out.pcap",
        "--vdev", link, "--", "--left", "net_pcap0", "--right", "net_pcap1", "--via", "net_memif0",
        "--addr", "192.0.2.1/24", "--collector", "192.0.2.2", "--filter", FILTER, "--replay"]

    with subprocess.Popen(shown(collector_argv), stderr=subprocess.PIPE, text=True) as collector:
        try:
            for line in collector.stderr or ():
                print(line, end="")
                if "listening" in line:
                    break
            else:
                sys.exit("demo: the collector did not start")
            subprocess.run(shown(pipeline_argv), timeout=PATIENCE_SECONDS, check=True)
        finally:
            collector.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo pipeline", description=__doc__)
    parser.add_argument("apps", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--pcap", type=Path, metavar="FILE", help="keep the collector's file")
    arguments = parser.parse_args()
    apps, keep = arguments.apps.resolve(), arguments.pcap and arguments.pcap.resolve()
    packets, matching = make_traffic(20000)

    with tempfile.TemporaryDirectory(prefix="prdma-") as directory:
        os.chdir(directory)
        os.environ["RUNTIME_DIRECTORY"] = directory
        write_pcap("in.pcap", packets)
        print(f'in.pcap has {len(packets)} packets, and {len(matching)} are "{FILTER}".')
        replay(apps)
        print()
        for name, expected in ("out.pcap", packets), ("mirror.pcap", matching):
            if read_pcap(name) != expected:
                sys.exit(f"demo: {name} does not hold the {len(expected)} packets that it should")
            print(f"{name} holds the {len(expected)} packets, unchanged and in order.")
        if keep:
            shutil.copy("mirror.pcap", keep)


if __name__ == "__main__":
    sys.stdout = open(sys.stdout.fileno(), "w", buffering=1, closefd=False)
    try:
        main()
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"demo: {error}")
