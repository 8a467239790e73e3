# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""Describes libprdma.so for abidiff: its functions and public types, and nothing of the machine."""

import xml.etree.ElementTree as xml

from builds import output_of

# Their layout is for DPDK, rdma-core and libc to keep, and depends on the version at hand.
FOREIGN = ("rte_", "ibv_", "ib_uverbs_", "rdma_", "sockaddr")
NEEDLESS_ATTRIBUTES = ["mangled-name", "visibility", "binding"]


def keep_only_name(type_):
    """abidw can only drop a type, and then also drops each parameter and member that has it."""
    type_[:] = type_.findall("underlying-type")
    if type_.tag != "enum-decl":
        type_.attrib.pop("size-in-bits", None)
        type_.set("is-declaration-only", "yes")


def used_by(users, types):
    used, pending = {}, list(users)
    while pending:
        for element in pending.pop().iter():
            key = element.get("type-id")
            if key in types and key not in used:
                used[key] = types[key]
                pending.append(types[key])
    return [used[key] for key in sorted(used)]


def dump(library, headers, file):
    corpus = xml.fromstring(output_of(
        "abidw", "--headers-dir", headers, "--drop-private-types", "--exported-interfaces-only",
        "--drop-undefined-syms", "--no-architecture", "--no-corpus-path", "--no-elf-needed",
        "--no-show-locs", "--no-parameter-names", "--type-id-style", "hash", library))

    types = {}
    for type_ in corpus.findall("abi-instr/*[@id]"):
        if type_.get("name", "").startswith(FOREIGN):
            keep_only_name(type_)
        if len(type_) >= len(types.get(type_.get("id"), [])):
            types[type_.get("id")] = type_
    functions = sorted(corpus.findall("abi-instr/*[@elf-symbol-id]"), key=lambda f: f.get("name"))
    assert len(functions) == len(corpus.findall("*/elf-symbol")), "debugging information is missing"

    # One sorted unit, so that moving a function to another file changes nothing.
    for unit in corpus.findall("abi-instr"):
        corpus.remove(unit)
    unit = xml.SubElement(corpus, "abi-instr", {"address-size": "64", "language": "LANG_C11"})
    unit.extend(used_by(functions, types) + functions)
    for element in unit.iter():
        for name in NEEDLESS_ATTRIBUTES:
            element.attrib.pop(name, None)
    xml.indent(corpus, space=" ")
    file.write_text(xml.tostring(corpus, encoding="unicode") + "\n")
