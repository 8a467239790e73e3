# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

import os
import re
from pathlib import Path

from harness import (
    CPUS,
    HERE,
    OPERATIONS,
    case,
    expect,
    expect_refusal,
    main,
    prdma,
    program,
    run,
    serial_case,
    tool,
)

RC_OPCODES = set(range(21))  # SEND First to FetchAdd


def check_tables(output: str) -> None:
    for operation in OPERATIONS:
        rows = re.findall(rf"^  {operation} .* (\d+) +\d+$", output, re.MULTILINE)
        assert len(rows) == 2 and rows[0] == "0", f"{operation} dropped {rows}"
    lossy = re.findall(r" (\d+) +(\d+)$", output.split("1% of frames")[1], re.MULTILINE)
    assert sum(int(dropped) for dropped, _ in lossy) > 0
    assert sum(int(resent) for _, resent in lossy) > 0
    expect(r"^Every byte was verified: [1-9]", output)


def save_capture() -> int:
    output = run([program("demo"), "--seconds", "0.001", "--pcap", "demo.pcap"]).stdout
    return int(expect(r"^Saved (\d+) frames", output)[1])


@serial_case
def verifies_and_leaves_nothing() -> None:
    os.environ["TMPDIR"] = os.getcwd()
    result = run(prdma("demo", "--seconds", "0.03"))
    check_tables(result.stdout)
    assert result.stderr == ""
    assert os.listdir() == []


@case
def runs_on_one_cpu() -> None:
    os.sched_setaffinity(0, CPUS[-1:])
    output = run([program("demo"), "--seconds", "0.02"]).stdout
    expect(f"CPU {CPUS[-1]} alone", output)
    check_tables(output)


@serial_case
def capture_has_right_icrcs() -> None:
    frames = save_capture()
    checker = [tool("python3"), str(HERE / "check-icrc")]
    expect(f"{frames} of {frames} ICRCs hold", run([*checker, "demo.pcap"]).stdout)

    damaged = bytearray(Path("demo.pcap").read_bytes())
    damaged[-6] ^= 1
    Path("damaged.pcap").write_bytes(damaged)
    expect(f"{frames - 1} of {frames}", run([*checker, "damaged.pcap"], status=1).stdout)


@serial_case
def capture_is_dissected() -> None:
    tshark = [tool("tshark"), "-n", "-o", "ip.check_checksum:TRUE", "-r", "demo.pcap"]
    frames = save_capture()
    opcodes = run([*tshark, "-T", "fields", "-e", "infiniband.bth.opcode"]).stdout.split()
    assert len(opcodes) == frames
    assert set(map(int, opcodes)) == RC_OPCODES
    assert run([*tshark, "-Y", "_ws.malformed || _ws.expert.severity >= warning"]).stdout == ""


@case
def refuses_bad_options() -> None:
    for options, reason in [
        (["--pcap"], "--pcap needs a value"),
        (["--pcap", "no/such/dir.pcap"], "cannot write no/such/dir.pcap: No such file"),
        (["--pcap", "/dev/full"], "cannot write /dev/full"),
        (["--seconds", "soon"], '--seconds must be a number .* not "soon"'),
        (["--fast"], "unknown option --fast"),
        (["extra"], 'unexpected argument "extra"'),
    ]:
        expect_refusal([program("demo"), *options], reason)


@case
def lost_output_is_a_failure() -> None:
    expect_refusal(["sh", "-c", '"$@" >/dev/full', "sh", program("demo"), "--seconds", "0.01"],
                   "cannot write the output")


main()
