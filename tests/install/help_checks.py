# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The manual pages and bash completion, both of which come from the programs' --help."""

import re
import shlex
from pathlib import Path

import helptext
from builds import output_of
from harness import run

# What readline does for a Tab at the end of $1.
COMPLETE = r"""
. /usr/share/bash-completion/bash_completion
COMP_LINE=$1 COMP_POINT=${#1}
read -ra COMP_WORDS <<<"${1//=/ = }"
[[ $1 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
__load_completion "${COMP_WORDS[0]}"
read -r _ _ function _ < <(complete -p "${COMP_WORDS[0]}")
"$function" "${COMP_WORDS[0]}"
printf '%s\n' "${COMPREPLY[@]}"
"""

COMPLETIONS = {
    "prdma d": "demo dev doctor",
    "prdma --pid 7 -j wh": "why",
    "prdma help ca": "capture",
    "prdma --f": "--file-prefix",
    "prdma link --p": "--pid --pretty",
    "prdma res show cm": "cm_channel cm_id",
    "prdma stat q": "qp",
    "prdma stat qp un": "unbind",
    "prdma top in": "interval",
    "prdma top interval ": "",
    "prdma demo --": "--help --pcap --seconds",
    "prdma demo --pcap sa": "saved.pcap",
    "prdma run --xdp --d": "--delay --devargs --drop",
    "prdma run --drop 1 prdma-c": "prdma-collector",
    "prdma run --devargs max_qp=4 -- prdma-collector --o": "--once",
    "prdma serve --ga": "--gateway",
    "prdma run --u": "--udp",
    "prdma run --udp=lo": "lo",
    "prdma-testrdma -- --ri": "--ring-pair",
    "prdma-pipeline -- --r": "--replay --right",
    "prdma-collector sa": "saved.pcap",
}


def words_of(text):
    return set(re.findall(r"-*\w[\w-]*", text.lower()))


def manual_pages_hold_the_help(copy):
    def page(section, name):
        result = run(["env", "MANWIDTH=100", "man", "--warnings=w", "-M",
                      str(copy.prefix / "share/man"), section, name])
        assert result.stderr == "" and "@VERSION@" not in result.stdout
        return words_of(result.stdout)

    overview = page("7", "prdma")
    for program in copy.programs:
        assert program.name in overview
        in_page = page("1", program.name) | {"usage"}
        for topic in helptext.read_all(program):
            lacking = words_of(output_of(program, *topic.words[1:], "--help")) - in_page
            assert not lacking, f"{program.name}(1) lacks {lacking}"


def bash_completes(copy):
    Path("saved.pcap").touch()
    setting = (f"PATH={shlex.quote(f'{copy.prefix}/bin')}:/usr/bin:/bin "
               f"XDG_DATA_DIRS={shlex.quote(f'{copy.prefix}/share')} XDG_DATA_HOME=$PWD\n")
    for line, expected in COMPLETIONS.items():
        offered = output_of("bash", "-c", setting + COMPLETE, "bash", line).split()
        assert sorted(set(offered)) == expected.split(), f"{line!r} offers {offered}"
