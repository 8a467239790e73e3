# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""prdma doctor, on copies of /sys and /proc that the cases make, and under seccomp filters."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from harness import PATIENCE, case, expect, expect_refusal, lack, main, not_under, prdma, run, tool

ADDRESS = "0000:03:00.0"
DEVICE = f"sys/bus/pci/devices/{ADDRESS}"
NODE_PAGES = "sys/devices/system/node/node1/hugepages/hugepages-2048kB"
EVERY_CAPABILITY = "000001ffffffffff"


def put(files):
    for name, text in files.items():
        path = Path("root", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")


def link(name, target):
    path, target = Path("root", name), Path("root", target)
    target.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target.resolve(), path.parent.resolve()))


def status(effective=EVERY_CAPABILITY, bounding=EVERY_CAPABILITY, cpus="0-15"):
    text = f"Name:\tprdma\nCapEff:\t{effective}\nCapBnd:\t{bounding}\nCpus_allowed_list:\t{cpus}"
    return {"proc/self/status": text}


def make_host(driver="mlx5_core", vendor="0x15b3", interface="enp3s0"):
    """Two nodes, and a NIC on the second with which nothing is wrong."""
    shutil.rmtree("root", ignore_errors=True)
    put({
        **status(),
        "proc/self/limits": "Max locked memory         8388608    8388608    bytes",
        "proc/mounts": "hugetlbfs /dev/hugepages hugetlbfs rw 0 0",
        "sys/class/net/lo/mtu": 65536,
        "sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages": 512,
        "sys/devices/system/node/node0/cpulist": "0-3,8-11",
        "sys/devices/system/node/node1/cpulist": "4-7,12-15",
        f"{NODE_PAGES}/free_hugepages": 256,
        f"{NODE_PAGES}/nr_hugepages": 300,
        "sys/bus/pci/devices/0000:00:1f.0/class": "0x060100",
        f"{DEVICE}/class": "0x020000",
        f"{DEVICE}/vendor": vendor,
        f"{DEVICE}/numa_node": 1,
        f"{DEVICE}/infiniband_verbs/uverbs0/dev": "231:192",
    })
    link(f"{DEVICE}/driver", f"sys/bus/pci/drivers/{driver}")
    if interface:
        net = f"{DEVICE}/net/{interface}"
        put({f"{net}/mtu": 4200, f"{net}/type": 1, f"{net}/flags": "0x1003", f"{net}/carrier": 1})
        link(f"{net}/device", DEVICE)
        link(f"sys/class/net/{interface}", net)


def by_check(output):
    return {row["check"]: row for row in json.loads(output)}


def doctor(*words, status=0):
    return by_check(run(prdma("-j", "doctor", *words, "root", "root"), status).stdout)


def complaints(rows):
    """Each check that warned or failed, with its commands as root would see them."""
    return {
        name: (row["result"], [command.replace("sudo ", "") for command in row["commands"]])
        for name, row in rows.items() if row["result"] in ("warn", "fail")
    }


def namespaces(*kinds):
    unshare = [tool("unshare"), "--map-root-user", *kinds]
    if subprocess.run([*unshare, "true"], check=False).returncode != 0:
        lack("user namespaces")
    return unshare


@case
def a_ready_nic_by_any_name():
    make_host()
    for name in ADDRESS, "03:00.0", "enp3s0":
        rows = doctor(name)
        assert list(rows) == [
            "driver", "hugepages", "capabilities", "numa", "link", "mtu", "roce", "isolation"]
        assert not complaints(rows)
        assert (rows["numa"]["pci"], rows["numa"]["netdev"]) == (ADDRESS, "enp3s0")
        expect("node 1.*CPUs 4-7,12-15", rows["numa"]["text"])


@case
def each_fault_has_its_remedy():
    net = f"{DEVICE}/net/enp3s0"
    for files, check, result, commands in [
        ({f"{NODE_PAGES}/free_hugepages": 3}, "hugepages", "fail",
         [f"echo 556 | tee /{NODE_PAGES}/nr_hugepages"]),
        (status(cpus="0-3,8"), "numa", "warn", ["taskset -cp 4-7,12-15 $$"]),
        ({f"{DEVICE}/numa_node": -1}, "numa", "warn", []),
        ({f"{net}/mtu": 4191}, "mtu", "warn", ["ip link set dev enp3s0 mtu 4200"]),
        ({f"{net}/mtu": 351}, "mtu", "fail", ["ip link set dev enp3s0 mtu 4200"]),
        ({f"{net}/flags": "0x1002"}, "link", "fail", ["ip link set dev enp3s0 up"]),
        ({f"{net}/carrier": 0}, "link", "fail", []),
        ({f"{net}/type": 32}, "link", "fail",
         [f"mstconfig -d {ADDRESS} set LINK_TYPE_P1=ETH  # and reboot"]),
        ({f"{DEVICE}/roce_enable": 1}, "roce", "fail", [f"echo 0 | tee /{DEVICE}/roce_enable"]),
        ({f"{DEVICE}/infiniband/mlx5_0/ports/1/gids/0": "fe80"}, "roce", "warn", []),
        (status(effective="0", bounding="0"), "capabilities", "fail", []),
    ]:
        make_host()
        put(files)
        assert complaints(doctor(ADDRESS, status=int(result == "fail"))) == {
            check: (result, commands)}


@case
def capabilities():
    make_host()
    put(status(effective="2000"))
    row = doctor(ADDRESS)["capabilities"]
    assert row["result"] == "warn"
    expect(r"lacks cap_net_admin .*cap_sys_rawio .*cap_ipc_lock", row["text"])
    expect(r"setpriv .*--ambient-caps=\+net_raw,\+net_admin,\+sys_rawio,", row["commands"][0])
    put({**status(effective="23000"), "proc/self/limits": "Max locked memory  unlimited"})
    assert not complaints(doctor(ADDRESS))


@case
def drivers():
    def rebind(driver):
        return "fail", [f"modprobe {driver}", f"dpdk-devbind.py --bind={driver} {ADDRESS}"]

    make_host(driver="vfio-pci", interface=None)
    assert complaints(doctor(ADDRESS, status=1)) == {"driver": rebind("mlx5_core")}
    make_host()
    shutil.rmtree(f"root/{DEVICE}/infiniband_verbs")
    assert complaints(doctor(ADDRESS, status=1)) == {
        "driver": ("fail", ["modprobe -a ib_uverbs mlx5_ib"])}

    make_host(driver="ixgbe", vendor="0x8086")
    assert complaints(doctor("enp3s0", status=1)) == {"driver": rebind("uio_pci_generic")}
    link(f"{DEVICE}/iommu_group", "sys/kernel/iommu_groups/42")
    assert complaints(doctor("enp3s0", status=1)) == {"driver": rebind("vfio-pci")}
    link(f"{DEVICE}/driver", "sys/bus/pci/drivers/vfio-pci")
    assert complaints(doctor(ADDRESS, status=1)) == {"vfio": ("fail", [])}
    put({"dev/vfio/42": ""})
    assert not complaints(doctor(ADDRESS))


@case
def the_whole_host():
    make_host(driver="ixgbe", vendor="0x8086")
    text = run(prdma("doctor", "root", "root")).stdout
    expect(r"\Ahost\n  ok +hugepages +1024 MiB.*\n  ok +hugetlbfs.*\n  skip +direct.*\n"
           rf"{ADDRESS} enp3s0\n  skip +driver +it has ixgbe.*\n\Z", text)

    put({"proc/mounts": "", "sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages": 0})
    result = run(prdma("doctor", "root", "root"))
    expect(r"warn +hugepages .*\n +echo 256 \| .*tee /sys/kernel/mm/", result.stdout)
    expect(r"warn +hugetlbfs .*\n.*mkdir.*\n.*mount -t hugetlbfs", result.stdout)
    assert result.stderr == ""


@case
def names_stay_text():
    for name in "$(id);`id`*", "a'b\"\\", "\x1b[2J\udcff7", "é!":
        make_host(interface=name)
        put({f"{DEVICE}/net/{name}/mtu": 1500})
        command = complaints(doctor(ADDRESS))["mtu"][1][0]
        words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"]).split(b"\0")
        assert words == [b"ip", b"link", b"set", b"dev", os.fsencode(name), b"mtu", b"4200", b""]
        assert "\x1b" not in run(prdma("doctor", ADDRESS, "root", "root")).stdout


@case
def refusals():
    make_host()
    for words, pattern in [
        (["0000:04:00.0"], "no NIC at 0000:04:00.0"),
        (["00:1f.0"], "no NIC at 0000:00:1f.0"),
        (["eth9"], "neither an interface nor a PCI address"),
        (["../net/lo"], "neither"),
        ([""], "neither"),
        (["03:00.8"], "neither"),
        (["lo", "extra"], "extra"),
    ]:
        expect_refusal(prdma("doctor", *words, "root", "root"), pattern)
    expect_refusal(prdma("doctor", "root", "nowhere"), "cannot read nowhere/sys")
    expect_refusal(prdma("doctor", "root"), "root")


@case
def what_only_the_kernel_knows():
    """The made-up /sys is mounted in namespaces, whose loopback plays the NIC's interface."""
    unshare = namespaces("--mount", "--net")
    fake = Path(os.environ["PRDMA_APPS"], "../tests/programs/libfake_devlink.so")

    def live(setup, roce, status):
        script = f'mount --bind root/sys /sys && {setup} && exec env "$@"'
        command = [f"LD_PRELOAD={fake}", *roce, *prdma("-j", "doctor", ADDRESS)]
        found = complaints(by_check(run([*unshare, "sh", "-c", script, "-", *command],
                                        status).stdout))
        return {name: found[name] for name in ("roce", "isolation") if name in found}

    make_host(interface="lo0")
    rename = f"{tool('ip')} link set lo name lo0"
    add = f"{rename} && {tool('ip')} address add dev lo0"
    reload = f"devlink dev reload pci/{ADDRESS}"
    assert live(f"{add} fe80::1/64", ["ENABLE_ROCE=true"], 1) == {
        "roce": ("fail", [f"devlink dev param set pci/{ADDRESS} name enable_roce value false "
                          "cmode driverinit", reload]),
        "isolation": ("warn", ["ip address add ADDRESS/PREFIX dev lo0  # the one given to prdma"]),
    }
    assert live(f"{add} 192.0.2.1/24", ["ENABLE_ROCE=false"], 0) == {}
    put({f"{DEVICE}/infiniband/mlx5_0/ports/1/gids/0": "fe80"})
    assert live(f"{add} 2001:db8::1/64", ["ENABLE_ROCE=false"], 0) == {"roce": ("warn", [reload])}
    assert live(f"{add} 192.0.2.1/24", [], 0) == {"roce": ("warn", [])}


NO_COPIES = "cannot copy between processes, so only SENDs of up to 4 KiB go directly: "


def forbid(how, call):
    return [f"{os.environ['PRDMA_APPS']}/../tests/programs/forbid", how, call]


def after(script, *kinds):
    return [*namespaces(*kinds), "sh", "-c", f'{script} && exec "$@"', "-"]


def expect_direct(wrapper, result, pattern, command=None):
    """Returns the commands. The status is not looked at, as it depends on the host's hugepages."""
    argv = [*wrapper, command or prdma()[0], "-j", "doctor"]
    output = subprocess.run(argv, stdout=subprocess.PIPE, timeout=PATIENCE, check=False).stdout
    row = by_check(output)["direct"]
    print(argv, row)
    assert row["result"] == result
    expect(pattern, row["text"])
    return [command.replace("sudo ", "") for command in row["commands"]]


@case
def direct_with_copies():
    """The root of a user namespace may trace its processes, unless Yama is locked."""
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) == 3:
        lack("a ptrace_scope below 3")
    leaves_nothing = '"$@"; test "$(wc -l </proc/sysvipc/shm)" = 1 || echo a segment is left'
    wrapper = [*namespaces("--ipc"), "sh", "-c", leaves_nothing, "-"]
    assert not expect_direct(wrapper, "ok", "can copy directly between processes")


@case
def direct_under_seccomp():
    for how, verb in {"refuse": "", "kill": "would kill", "kill-thread": "would kill",
                      "trap": "would kill"}.items():
        for call in "process_vm_readv", "process_vm_writev":
            expect_direct(forbid(how, call), "warn", f"{NO_COPIES}a seccomp filter {verb}.*{call}")
        for call in "shmget", "shmat", "shmctl":
            expect_direct(forbid(how, call), "warn",
                          f"sends packets instead: .*seccomp filter {verb}.*{call}")
    expect_direct(["env", "--ignore-signal=CHLD", *forbid("kill", "shmget")], "warn",
                  "sends packets instead: a seccomp filter would kill")


@case
def direct_under_yama():
    """A filter refuses as Yama would, and its setting is a file of ours."""
    for scope, pattern, commands in [
        (0, "one process may not reach another .*AppArmor", []),
        (1, "Yama's ptrace_scope is 1", ["sysctl kernel.yama.ptrace_scope=0"]),
        (3, "Yama's ptrace_scope is 3.*reboot", []),
    ]:
        put({"yama/ptrace_scope": scope})
        wrapper = [*after("mount --bind root /proc/sys/kernel", "--mount"),
                   *forbid("refuse-unless-empty", "process_vm_writev")]
        assert expect_direct(wrapper, "warn", NO_COPIES + pattern) == commands


@case
@not_under("address", "thread")  # They need /proc, and to trace their own process.
def direct_in_a_closed_process():
    for wrapper in after("mount -t tmpfs none /proc", "--mount"), namespaces("--pid", "--fork"):
        commands = expect_direct(wrapper, "warn", f"{NO_COPIES}/proc is missing")
        expect("^mount -t proc", commands[0])

    os.chmod(shutil.copy(prdma()[0], "unreadable"), 0o111)
    # setpriv itself can still read any file, and env no longer can.
    powerless = [tool("setpriv"), "--bounding-set=-all", "--inh-caps=-all", "env"]
    expect_direct(powerless if os.geteuid() == 0 else [], "warn",
                  f"{NO_COPIES}this process is not dumpable", "./unreadable")


if __name__ == "__main__":
    main()
