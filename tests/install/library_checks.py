# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The libraries, the headers and prdma.pc, as a program outside the tree meets them."""

import re
import shutil
from pathlib import Path

from builds import TOP, output_of
from harness import converse, eal_options, expect, run
from peers import ADDRESSES, memif_side

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]


def declared_functions(copy):
    text = "".join(header.read_text() for header in copy.headers)
    return set(re.findall(r"^PRDMA_API [^(;]*?(\w+)\(", text, re.MULTILINE))


def only_the_api_is_global(copy):
    def defined_in(*arguments):
        return set(output_of("nm", "--defined-only", "--just-symbols", *arguments).split())

    api = declared_functions(copy)
    assert "prdma_post_send" in api
    archived = defined_in("--extern-only", copy.libdir / "libprdma.a")
    assert archived == api, archived ^ api

    exported = defined_in("--dynamic", copy.libdir / "libprdma.so")
    functions = {re.sub(r"@@PRDMA_[\d.]+$", "()", name) for name in exported
                 if not re.fullmatch(r"PRDMA_[\d.]+", name)}
    assert functions == {f"{name}()" for name in api}, functions ^ {f"{name}()" for name in api}
    soname = expect(r"soname: \[(libprdma\.so\.\d+)\]",
                    output_of("readelf", "--dynamic", copy.libdir / "libprdma.so"))[1]
    assert (copy.libdir / soname).exists()


def headers_stand_alone(copy):
    """Each without DPDK's flags; and from C++, every function links by its C name."""
    assert [header.name for header in copy.headers] == sorted(
        header.name for header in TOP.glob("include/*.h"))
    for header in copy.headers:
        Path(f"{header.stem}.c").write_text(f"#include <{header.name}>\n")
    for command in [
        ["gcc", "-std=c11", *Path().glob("*.c")],
        ["clang", "-std=c11", "prdma.c"],
        ["g++", "-std=c++11", "-xc++", "prdma.c"],
        ["clang++", "-std=c++20", "-xc++", "prdma.c"],
    ]:
        output_of(*command, *STRICT, f"-I{copy.prefix}/include")

    addresses = ",\n".join(f"(void (*)()){name}" for name in sorted(declared_functions(copy)))
    Path("all.cc").write_text(f"#include <prdma.h>\nvoid (*all[])() = {{{addresses}}};\n"
                              "int main() { return *prdma_version() == 0; }\n")
    output_of("g++", "all.cc", *copy.pkg_config("--cflags", "--libs"))
    output_of("env", f"LD_LIBRARY_PATH={copy.libdir}", "./a.out")


def build_example(copy, name, *options):
    """With clang, since Debian's gcc would pass --as-needed whether prdma.pc does or not."""
    for file in "echo.h", f"{name}.c":
        shutil.copy(copy.prefix / "share/doc/prdma/examples" / file, ".")
    output_of("clang", "-o", name, f"{name}.c", *copy.pkg_config("--cflags", "--libs", *options))


def echo(copy):
    """The server's library must have registered its telemetry and its connection manager."""
    def argv(name, side, prefix, *words):
        eal, device = memif_side(side)
        return ["env", f"LD_LIBRARY_PATH={copy.libdir}", f"./{name}", *eal_options(prefix=prefix),
                *eal, "--", device, *words]

    with converse(argv("echo_server", 0, "server", "7471")) as server:
        server.expect("listening")
        expect("LISTEN", output_of(*copy.prdma("--timeout", "60", "resource", "show", "cm_id")))
        client = run(argv("echo_client", 1, "", ADDRESSES[0], "7471"))
        expect("^64 messages came back intact$", client.stdout)
        server.expect("echoed 64 messages")
        server.expect_exit()


def examples_build_with_pkg_config(copy):
    build_example(copy, "echo_server")
    build_example(copy, "echo_client")
    expect(r"NEEDED.*libprdma\.so", output_of("readelf", "--dynamic", "echo_server"))
    echo(copy)


def static_example_needs_no_shared_prdma_or_dpdk(copy):
    build_example(copy, "echo_server", "--static")
    build_example(copy, "echo_client")
    assert not re.search("libprdma|librte_", output_of("readelf", "--dynamic", "echo_server"))
    echo(copy)
