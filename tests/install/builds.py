# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The two builds. Each works in a directory that it is given, and returns its Installation."""

import json
import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness import expect, run

HERE = Path(__file__).resolve().parent
TOP = HERE.parents[1]
BUILD_PATIENCE = 1800


@dataclass
class Installation:
    prefix: Path
    with_debug_info: Path | None = None  # libprdma.so before it was stripped

    @property
    def libdir(self):
        return next(self.prefix.glob("lib/**/libprdma.so")).parent

    @property
    def headers(self):
        return sorted(self.prefix.glob("include/*.h"))

    @property
    def programs(self):
        return sorted(self.prefix.glob("bin/*"))

    def prdma(self, *words):
        return [str(self.prefix / "bin/prdma"), *words]

    def pkg_config(self, *options):
        path = f"PKG_CONFIG_PATH={self.libdir}/pkgconfig"
        return shlex.split(output_of("env", path, "pkg-config", *options, "prdma"))


def output_of(*argv, status=0):
    return run([str(word) for word in argv], status, patience=BUILD_PATIENCE).stdout


def packages(home):
    """Unpacked, since installing them would change the machine."""
    options = f"DEB_BUILD_OPTIONS=werror noautodbgsym parallel={len(os.sched_getaffinity(0))}"
    debs = output_of("env", options, TOP / "devtools/package", home).splitlines()
    assert [Path(deb).name.split("_")[0] for deb in debs] == ["libprdma-dev", "libprdma0", "prdma"]
    for deb in debs:
        output_of("dpkg-deb", "--extract", deb, home / "root")
    copy = Installation(home / "root/usr", home / "source/build/libprdma.so")
    for file in copy.libdir.glob("pkgconfig/*.pc"):
        file.write_text(file.read_text().replace("prefix=/usr\n", f"prefix={copy.prefix}\n"))

    version = output_of("dpkg-deb", "--field", debs[-1], "Version")
    assert output_of(*copy.prdma("-V")) == f"prdma {version}", "debian/changelog is out of date"
    expect(r"\blibrte-mempool-ring\d+\b", output_of("dpkg-deb", "--field", debs[1], "Depends"))
    for deb in debs[:-1]:
        assert "share/doc/prdma/" not in output_of("dpkg-deb", "--contents", deb), \
            "one package must hold the whole manual, or some links need another"
    return copy


def publish(repository):
    """Commits the tree as it is now to a repository of its own, and returns the URL."""
    git = ["env", "GIT_CONFIG_GLOBAL=/dev/null", "git", f"--git-dir={repository}"]
    output_of(*git, "init", "--bare", "--initial-branch=main")
    git += [f"--work-tree={TOP}", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    output_of(*git, "add", "--all")
    output_of(*git, "commit", "--quiet", "--message=The tree under test")
    return repository.as_uri()


def subproject(home):
    """First as a parent gets it; then with the programs, installed, and moved."""
    parent, build = home / "parent", home / "build"
    shutil.copytree(HERE / "parent", parent)
    (parent / "subprojects").mkdir()
    (parent / "subprojects/prdma.wrap").write_text(
        f"[wrap-git]\nurl = {publish(home / 'prdma.git')}\nrevision = main\n\n"
        "[provide]\ndependency_names = prdma\n")
    output_of("env", "CC=clang", "meson", "setup", build, parent, "--buildtype=plain",
              "--force-fallback-for=prdma", "-Dprdma:werror=true", "-Dpkgconfig.relocatable=true",
              f"--prefix={home / 'first place'}", "--libdir=lib", "--libexecdir=lib/helpers")

    def introspect(what):
        return json.loads((build / f"meson-info/intro-{what}.json").read_text())

    programs = {row["name"] for row in introspect("targets") if row["type"] == "executable"}
    assert programs == {"shared-user", "static-user"} and introspect("tests") == []
    output_of("ninja", "--quiet", "-C", build)
    for kind in "shared", "static":
        expect(r"^prdma \S+ made prdma0$", output_of(build / f"{kind}-user", f"test-{os.getpid()}"))
        assert ("libprdma.so" in output_of("ldd", build / f"{kind}-user")) == (kind == "shared")

    output_of("meson", "configure", build, "-Dprdma:programs=enabled")
    output_of("ninja", "--quiet", "-C", build)
    output_of("meson", "install", "-C", build, "--quiet")
    shutil.rmtree(build)
    return Installation((home / "first place").rename(home / "another place"))
