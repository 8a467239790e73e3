# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""The option --udp on two hosts, which are network namespaces, as a user with no capability."""

import contextlib
import itertools
import json
import random
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

from harness import HERE, PATIENCE, add_case, case, converse, expect, main, run, testrdma, tool
from hosts import ADDRESSES, hosts, ip
from launcher import (FABRIC, launched, rest_of, run_pair, test_program, user_prdma, wait_for_cm,
                      wait_for_tcp, wait_until)
from ledgers import SUCCESS, audited_round, await_headway, finish, ledger
from namespaces import LINK, inside
from peers import connected, run_every_operation
from quiet import await_quiet
from udp_wire import ROCE_PORT, RawSender, captured, socket_on

IPV6 = ["2001:db8::1", "2001:db8::2"]
VERSIONS = {"ipv4": ADDRESSES, "ipv6": IPV6}
UDP = ["--udp"]
PYTHON = "/usr/bin/python3"
TCP_PORT = "18515"
programs = contextlib.ExitStack()


@contextlib.contextmanager
def udp_hosts(mtu=1500):
    with hosts(mtu), programs:
        for side, address in enumerate(IPV6):
            ip(side, f"address add {address}/64 dev {LINK} nodad")
        yield


def on(side, name, *arguments, options=UDP):
    return inside(side, *launched(name, *arguments, options=options))


def start(argv):
    return programs.enter_context(converse(argv))


def rping_server(port=7000, options=UDP, address="::", side=0):
    server = start(on(side, "rping", "-s", "-P", "-V", "-S", "20000", "-a", address, "-p",
                      str(port), options=options))
    wait_until(lambda: server.process.poll() is not None or
               "LISTEN" in ask(server, "res show cm_id", None), "the listener")
    assert server.process.poll() is None, rest_of(server)
    return server


def rping_client(address, port=7000, options=UDP, count=20):
    return on(1, "rping", "-c", "-v", "-V", "-S", "20000", "-C", str(count), "-a", address, "-p",
              str(port), options=options)


def rping(address, port=7000, options=UDP, count=20):
    result = run(rping_client(address, port, options, count), patience=20)
    assert result.stdout.count("ping data: rdma-ping-") == count
    assert "mismatch" not in result.stderr


def ask(program, line, status=0):
    argv = user_prdma("--pid", str(program.process.pid), *line.split())
    if status is None:
        return subprocess.run(argv, capture_output=True, text=True, check=False).stdout
    return run(argv, status).stdout


def counters(program):
    ask(program, "stat set lifespan 0", None)
    row, = json.loads(ask(program, "-j stat show", None))
    print({name: value for name, value in row.items() if value})
    return row


def await_count(program, name, count):
    wait_until(lambda: counters(program)[name] >= count, f"{count} of {name}")
    assert counters(program)[name] == count


def await_why(program, pattern):
    def is_said():
        print(text := ask(program, "why", None))
        return re.search(pattern, text)

    wait_until(is_said, f"why to say {pattern!r}")


def sockets(side):
    return run(inside(side, tool("ss"), "-Huan")).stdout


def gid_index(side, address):
    text = run(on(side, "ibv_devinfo", "-v")).stdout
    return expect(rf"GID\[ *(\d+)\]:\s+(::ffff:)?{re.escape(address)},", text)[1]


def perftest(addresses, name, *arguments):
    """The two meet by TCP over IPv4, whichever version their GIDs have."""
    server, client = (on(side, name, "-F", "-n", "200", "-x", gid_index(side, addresses[side]),
                         *arguments) for side in range(2))
    expect(r"^ \d+ +200 ", run_pair(server, [*client, ADDRESSES[0]], TCP_PORT)[1])


# Traffic.

def stock_programs_send_true_icrcs(addresses):
    with udp_hosts():
        for side in range(2):
            ip(side, f"link set {LINK} gso_max_segs 1")  # The kernel cuts up each batch.
        with captured(0, "wire.pcap") as frames:
            server = rping_server()
            rping(addresses[0])
            assert counters(server)["drop_bad_icrc"] == 0
            perftest(addresses, "ib_write_bw", "-s", "5000")
        assert len(frames) > 1500 and max(map(len, frames)) <= 1514
        if addresses is ADDRESSES:
            assert len({frame[18:20] for frame in frames}) > 8, "there were no batches"
        run([str(HERE / "check-icrc"), "wire.pcap"])


def perftest_on_each_transport(addresses):
    with udp_hosts():
        perftest(addresses, "ib_read_bw", "-s", "65536")
        perftest(addresses, "ib_send_bw", "-s", "65536", "-e")
        perftest(addresses, "ib_atomic_bw")
        perftest(addresses, "ib_write_bw", "-c", "UC", "-s", "3000")
        perftest(addresses, "ib_send_lat", "-c", "UD", "-s", "1024", "-e")


@case
def qperf_ends_although_its_server_crashes():
    """After each test with -cm1, the server's child dies of a fault with the connection open."""
    tests = ["rc_lat", "rc_rdma_write_bw"]
    with udp_hosts():
        wait_for_tcp(start(on(0, "qperf", "-lp", TCP_PORT)), TCP_PORT)
        text = run(on(1, "qperf", "-lp", TCP_PORT, ADDRESSES[0], "-cm1", "-t", "1", *tests)).stdout
    assert re.findall(r"^(\w+):\n +(?:bw|latency) += +[1-9]", text, re.M) == tests


def datagram_services_are_found(addresses):
    with udp_hosts():
        server = start(on(0, "udaddy", "-b", addresses[0]))
        wait_for_cm(server, "7174")
        expect("test complete", run(on(1, "udaddy", "-s", addresses[0])).stdout)
        server.expect_exit()


for version, pair_of_addresses in VERSIONS.items():
    for check in (stock_programs_send_true_icrcs, perftest_on_each_transport,
                  datagram_services_are_found):
        add_case(case, f"{check.__name__}_{version}", check, pair_of_addresses)


@case
def the_mtu_is_the_interfaces():
    with udp_hosts(mtu=9000):
        expect(r"active_mtu:\s+4096", run(on(0, "ibv_devinfo")).stdout)
        rping_server()
        rping(ADDRESSES[0])
        ip(1, f"link set {LINK} mtu 1500")
        expect(r"active_mtu:\s+1024", run(on(1, "ibv_devinfo")).stdout)


@case
def the_native_api_takes_the_devarg():
    with udp_hosts():
        ends = [inside(side, *testrdma("--dev", f"fabric={FABRIC},udp={ADDRESSES[side]}"))
                for side in range(2)]
        with connected(*ends, 1024) as sides:
            run_every_operation(*sides)


@case
def impairments_and_captures_work():
    with udp_hosts():
        server = rping_server(options=[*UDP, "--drop", "3%", "--corrupt", "3%", "--reorder", "3%"])
        rping(ADDRESSES[0], options=[*UDP, "--pcap", "client.pcapng"])
        counts = counters(server)
        assert counts["drop_injected_rx"] and counts["drop_bad_icrc"]
        run([tool("tshark"), "-r", "client.pcapng", "-F", "pcap", "-w", "classic.pcap"])
        text = run([str(HERE / "check-icrc"), "classic.pcap"]).stdout
        assert int(expect(r"(\d+) of", text)[1]) > 800


@case
def an_idle_process_does_not_wake():
    with udp_hosts():
        servers = [rping_server(port) for port in (7000, 7001, 7002)]
        rping(ADDRESSES[0], 7002)
        servers.pop(0).process.kill()
        await_quiet(*servers)
        rping(ADDRESSES[0], 7002)


# What is exposed.

@case
def only_those_who_ask_are_reached():
    with udp_hosts():
        private = rping_server(7001, options=[])
        assert sockets(0) == ""
        visitor = start(on(0, test_program("visitor"), options=[]))
        qpn = int(visitor.expect(r"has QP (\d+)\n")[1])
        public = rping_server()
        rping(ADDRESSES[0])
        expect("REJECTED", run(rping_client(ADDRESSES[0], 7001), status=255).stderr)
        before = counters(public)["drop_no_qp"]
        with RawSender() as sender:
            sender.send(sender.packet(1, qpn=qpn))
        await_count(public, "drop_no_qp", before + 1)
        assert counters(public)["udp_forwarded_pkts"] == 0
        assert counters(private)["rcvd_pkts"] == counters(visitor)["rcvd_pkts"] == 0


def a_scope_limits_it(scope, is_reached_by_ipv6):
    with udp_hosts():
        ip(0, "link add other type veth peer name other-end")
        ip(0, "address add 198.51.100.1/24 dev other")
        ip(0, "link set other up")
        options = [f"--udp={scope}"]
        first, second = (rping_server(port, options) for port in (7001, 7000))
        rping(ADDRESSES[0])
        if is_reached_by_ipv6:
            rping(IPV6[0])
        else:
            assert is_closed(IPV6[0])
        # The wire's end hears nothing once the scope is another interface, or its address.
        for server in first, second:
            server.process.kill()
            server.process.wait()
        rping_server(options=["--udp=other" if scope == LINK else "--udp=198.51.100.1"])
        assert is_closed(ADDRESSES[0])


def is_closed(address):
    with socket_on(1, socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        probe.connect((address, ROCE_PORT))
        probe.settimeout(5)
        probe.send(bytes(16))
        try:
            probe.recv(1)
        except ConnectionRefusedError:
            return True
    return False


add_case(case, "an_interface_limits_it", a_scope_limits_it, LINK, True)
add_case(case, "an_address_limits_it", a_scope_limits_it, ADDRESSES[0], False)


@case
def another_program_of_the_host_cannot_pass_for_a_member():
    with udp_hosts():
        server = rping_server()
        for source in "127.0.0.1", "127.0.0.9", ADDRESSES[0]:
            with socket_on(0) as local:
                local.bind((source, 0))
                local.sendto(bytes(24), (ADDRESSES[0], ROCE_PORT))
        await_count(server, "drop_own_source", 3)


# Sharing the port.

@case
def members_come_and_go_beside_audited_traffic():
    def join():
        port = next(ports)
        members[port] = rping_server(port)

    choices, ports, members, stopped = random.Random(1), itertools.count(7000), {}, set()
    with udp_hosts():
        for _ in range(4):
            join()
        pair = [programs.enter_context(ledger(on, side, ADDRESSES[0])) for side in range(2)]
        with audited_round(pair, "ping-pong sleep"):
            for step in "kill join stop kill join join term stop kill go join kill go term".split():
                port = choices.choice(sorted(set(members) - stopped))
                if step == "join":
                    join()
                elif step == "stop":
                    members[port].process.send_signal(signal.SIGSTOP)
                    stopped.add(port)
                elif step == "go":
                    members[stopped.pop()].process.send_signal(signal.SIGCONT)
                else:
                    gone = members.pop(port).process
                    gone.send_signal(signal.SIGKILL if step == "kill" else signal.SIGTERM)
                    gone.wait()
                await_headway(pair)
                rping(ADDRESSES[0], choices.choice(sorted(set(members) - stopped)), count=3)
            everyone = [pair[0], *members.values()]
            forwarded = sum(counters(one)["udp_forwarded_pkts"] for one in everyone)
            assert forwarded < 200
            for port in members:
                rping(ADDRESSES[0], port)
            await_headway(pair)
            assert sum(counters(one)["udp_forwarded_pkts"] for one in everyone) == forwarded
            assert finish(*pair) == [SUCCESS, SUCCESS]


@case
def a_member_that_was_moved_while_stopped_finds_its_place():
    with udp_hosts():
        first, moved = rping_server(7000), rping_server(7001)
        moved.process.send_signal(signal.SIGSTOP)
        first.process.kill()
        first.process.wait()
        rping_server(7002).process.send_signal(signal.SIGSTOP)
        moved.process.send_signal(signal.SIGCONT)
        rping(ADDRESSES[0], 7001)


@case
def a_cm_port_is_steered_to_its_latest_listener():
    """The first has closed its listener, as a server does that takes one client."""
    with udp_hosts():
        first = start(on(0, PYTHON, "-c", LISTEN_ONCE))
        first.expect("closed")
        first.process.send_signal(signal.SIGSTOP)
        rping_server(7000)
        rping(ADDRESSES[0])


LISTEN_ONCE = """
import ctypes, struct, sys
cm = ctypes.CDLL("librdmacm.so.1")
def bound(port):
    cm_id = ctypes.c_void_p()
    assert cm.rdma_create_id(None, ctypes.byref(cm_id), None, 0x106) == 0
    assert cm.rdma_bind_addr(cm_id, struct.pack("H", 2) + struct.pack(">H12x", port)) == 0
    return cm_id
keeps_the_device_open, listener = bound(7001), bound(7000)
assert cm.rdma_listen(listener, 1) == 0 and cm.rdma_destroy_id(listener) == 0
print("closed", flush=True)
sys.stdin.read()
"""

REOPEN = """
import ctypes, sys
verbs = ctypes.CDLL("libibverbs.so.1")
verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
verbs.ibv_open_device.restype = ctypes.c_void_p
device = ctypes.c_void_p(verbs.ibv_get_device_list(None)[0])
while True:
    context = ctypes.c_void_p(verbs.ibv_open_device(device))
    assert context
    print("opened", flush=True)
    input()
    assert verbs.ibv_close_device(context) == 0
    print("closed", flush=True)
    input()
"""


@case
def a_device_is_closed_and_opened_again():
    with udp_hosts():
        program = start(on(0, PYTHON, "-c", REOPEN))
        program.expect("opened")
        server = rping_server()
        for word in ["closed", "opened"] * 3:
            program.type("\n")
            program.expect(word)
            rping(ADDRESSES[0], count=3)
        server.process.kill()
        server.process.wait()
        with RawSender() as sender:
            sender.send(sender.packet(1))
        wait_until(lambda: counters(program)["drop_no_qp"], "it to hear the wire")


# Troubles, and their sentences.

@case
def the_launcher_explains_what_it_cannot_open():
    def refused(option, pattern):
        result = subprocess.run(on(0, "ibv_devinfo", options=[option]), capture_output=True,
                                text=True, timeout=PATIENCE, check=False)
        print(result.stdout, result.stderr)
        assert result.returncode != 0
        expect(pattern, result.stderr)

    with udp_hosts():
        with socket_on(0) as squatter:
            squatter.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            squatter.bind(("", ROCE_PORT))
            refused("--udp", "port 4791 is taken")
        refused("--udp=absent0", "neither an interface nor an address")
        refused("--udp=192.0.2.77", "not an address of this host")
        refused("--udp=fe80::1", "give its interface")
        rping_server()
        refused(f"--udp={LINK}", "the other processes .* have udp=any")


@case
def why_tells_of_a_closed_port():
    with udp_hosts():
        for address in ADDRESSES[0], IPV6[0]:
            client = start(rping_client(address))
            await_why(client, f"port 4791 is closed.*{address}")
            assert counters(client)["sent_pkts"] == 1, "it was not told until the CM's retry"


@case
def why_tells_of_a_nat():
    with udp_hosts():
        ip(1, f"address add 192.0.2.9/24 dev {LINK}")
        run(inside(1, tool("nft"), "-f", "-"), stdin="""table ip nat { chain out {
            type nat hook postrouting priority 100; udp dport 4791 snat to 192.0.2.9; }; }\n""")
        server = rping_server()
        start(rping_client(ADDRESSES[0]))
        await_why(server, r"(?s)ICRC is wrong.*192\.0\.2\.9.*NAT")


@case
def why_tells_of_a_small_mtu():
    with udp_hosts():
        ip(1, f"route add {ADDRESSES[0]}/32 dev {LINK} mtu 900")
        pingpong = ["ibv_rc_pingpong", "-e", "-m", "1024", "-g"]
        wait_for_tcp(start(on(0, *pingpong, gid_index(0, ADDRESSES[0]))), TCP_PORT)
        client = start(on(1, *pingpong, gid_index(1, ADDRESSES[1]), ADDRESSES[0]))
        await_why(client, "route has an MTU of 900")


@case
def the_cm_takes_the_routes_mtu():
    with udp_hosts():
        for side in range(2):
            ip(side, f"route add {ADDRESSES[1 - side]}/32 dev {LINK} mtu 900")
        rping_server()
        rping(ADDRESSES[0])


@case
def the_kernels_drops_are_counted():
    sent = 12000
    with udp_hosts(), RawSender() as sender:
        server = rping_server()
        server.process.send_signal(signal.SIGSTOP)
        packet = sender.packet(1, payload=bytes(1024))
        for _ in range(sent):
            sender.send(packet)
        server.process.send_signal(signal.SIGCONT)
        drain(server)
        sender.send(packet)  # The kernel tells with the next that it delivers.
        await_why(server, "the socket was full")
        counts = counters(server)
        assert counts["drop_socket_full"] + counts["drop_no_qp"] == sent + 1


# The IPv4 ID. Sound packets are for a QP that does not exist, which counts them.

def drain(program):
    def is_empty():
        rows = Path(f"/proc/{program.process.pid}/net/udp6").read_text().splitlines()
        return all(row[4].endswith(":00000000") for row in map(str.split, rows)
                   if row[1].endswith(f":{ROCE_PORT:04X}"))

    deadline = time.monotonic() + PATIENCE
    while not is_empty():
        assert time.monotonic() < deadline, "the socket is not read"
        time.sleep(0.0005)


@case
def ids_that_count_and_leap_are_followed():
    ids = [*range(5000, 5050), 5080, 5130, *range(31000, 31010), *range(65520, 65536),
           *range(1, 100)]
    with udp_hosts(), RawSender() as sender:
        server = rping_server()
        for number in ids:
            sender.send(sender.packet(number))
        await_count(server, "drop_no_qp", len(ids))
        assert counters(server)["drop_unconfirmed_id"] == 0
        # One that comes alone is asked about, and given up if no answer comes.
        with socket_on(1) as peer:
            peer.bind(("", ROCE_PORT))
            peer.settimeout(PATIENCE)
            sender.send(sender.packet(20000))
            assert peer.recv(2048)[5:8] == b"\0\0\1"
        await_why(server, "IPv4 ID could not be confirmed")
        assert counters(server)["drop_no_qp"] == len(ids)


@case
def damaged_packets_are_dropped():
    with udp_hosts(), RawSender() as sender:
        server = rping_server()
        sound = sender.packet(7, qpn=1, payload=bytes(256))
        places = range(RawSender.PAYLOAD_AT, len(sound))
        for at in places:
            damaged = bytearray(sound)
            damaged[at] ^= 1 << at % 8
            sender.send(damaged)
            drain(server)
        await_count(server, "drop_bad_icrc", len(places))


@case
def only_256_ids_can_explain_damage():
    """Each ID is tried at the worst moment: after a leap, and before the packet that confirms it.

    The damage is to the opcode, by which those that pass are counted, and to the ICRC.
    """
    with udp_hosts(), RawSender() as sender:
        server = rping_server()
        before = [sender.packet(number) for number in (10000, 10001, 30000)]
        after = sender.packet(30001)
        for explanation in range(1 << 16):
            damaged = sender.packet(30001, opcode=0x1f, summed_id=explanation)
            for packet in *before, damaged, after:
                sender.send(packet)
            if explanation % 32 == 0:
                drain(server)
        drain(server)
        assert counters(server)["drop_socket_full"] == 0
        await_count(server, "drop_bad_opcode", 256)


main()
