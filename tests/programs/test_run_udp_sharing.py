# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""What a fabric's processes do together under --udp: multicast, and telling of one's death."""

import contextlib
import json
import resource
import signal
from pathlib import Path

from harness import add_case, case, converse, expect, expect_refusal, main, prdma, run
from hosts import ADDRESSES, ON_FABRIC, hosts, ip
from launcher import FABRIC, launched, test_program, wait_until
from namespaces import LINK, inside

# More than one journal holds.
CONNECTIONS = "200"


def on_udp(side, name, *arguments, option="--udp"):
    return inside(side, *launched(name, *arguments, options=[option]))


def mckey(side, group, *more, option="--udp"):
    return on_udp(side, "stdbuf", "-oL", "mckey", "-m", group, *more, option=option)


def datagrams_taken(side):
    """By the host's UDP sockets, over both versions of IP."""
    text = run(inside(side, "cat", "/proc/net/snmp", "/proc/net/snmp6")).stdout
    return sum(int(expect(pattern, text)[1])
               for pattern in (r"^Udp: (\d+)", r"^Udp6InDatagrams\s+(\d+)"))


def every_member_hears(group, sources, *of_sender):
    with contextlib.ExitStack() as stack:
        members = [stack.enter_context(converse(mckey(side, group, "-b", sources[side], "-C", "9")))
                   for side in (0, 1, 1)]
        for member in members:
            member.expect("joined dgid")
        assert group in ip(1, f"maddress show dev {LINK}")
        run(mckey(0, group, *of_sender, "-s", "-C", "9"))
        for member in members:
            member.expect("data transfers complete")
            member.expect_exit()
    # The sender's own host had its copies from the fabric alone. When a member goes, the others'
    # probes for their sockets' places cross the loopback interface, which no such copy would.
    probes = json.loads(ip(0, "-json -stats link show lo"))[0]["stats64"]["rx"]["packets"]
    assert datagrams_taken(0) <= probes < 9


@case
def an_ipv4_group_spans_hosts():
    with hosts():
        ip(0, f"route add 224.0.0.0/4 dev {LINK} src {ADDRESSES[0]}")
        every_member_hears("239.1.2.3", ADDRESSES)


@case
def an_ipv6_group_spans_hosts():
    sources = ["2001:db8::1", "2001:db8::2"]
    with hosts():
        for side, source in enumerate(sources):
            ip(side, f"address add {source}/64 dev {LINK} nodad")
        every_member_hears("ff15::123", sources, "-b", sources[0])


@case
def a_socket_on_one_address_says_that_it_hears_no_group():
    argv = mckey(0, "239.1.2.3", "-b", ADDRESSES[0], option=f"--udp={ADDRESSES[0]}")
    with hosts(), converse(argv) as member:
        member.expect("send to 239.1.2.3 may not arrive: .*give udp an interface")


@contextlib.contextmanager
def killed_client(by=signal.SIGKILL, address=ADDRESSES[0], connections=CONNECTIONS):
    """Gives the server, whose client on host 1 has just been killed."""
    where = [address, "7001", connections]
    crowd = test_program("cm_crowd")
    with converse(on_udp(0, crowd, "serve", *where)) as server:
        server.expect("listening")
        with converse(["env", "--default-signal", *on_udp(1, crowd, "exit", *where)]) as client:
            client.expect("resolved")
            client.type("\n")
            client.expect("established")
            server.expect("established")
            client.process.send_signal(by)
            client.expect_exit(-by)
        yield server


@contextlib.contextmanager
def bystander():
    with converse(on_udp(1, test_program("visitor"))) as visitor:
        visitor.expect("has QP")
        yield
        visitor.type("quit\n")
        visitor.expect_exit()


def expect_no_file(server):
    server.type("\n")
    server.expect_exit()
    wait_until(lambda: not list(Path("/dev/shm").glob(f"prdma-*-{FABRIC}")), "the files to go")


@case
def a_survivor_tells_the_peers_of_one_that_is_killed():
    with hosts(), contextlib.ExitStack() as stack:
        stack.enter_context(bystander())
        with killed_client() as server:
            server.expect("disconnected")
            stack.close()
            expect_no_file(server)


@case
def a_later_process_tells_them_if_none_survives():
    with hosts(), killed_client() as server:
        with bystander():
            server.expect("disconnected")
        expect_no_file(server)


def tells_them_itself(by, address=ADDRESSES[0], connections=CONNECTIONS):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with hosts():
        for side in range(2):
            ip(side, f"address add 2001:db8::{side + 1}/64 dev {LINK} nodad")
        with killed_client(by, address, connections) as server:
            server.expect("disconnected")
            # It clears away the records, which stay in case that the messages were lost.
            with bystander():
                pass
            expect_no_file(server)


for fatal in signal.SIGINT, signal.SIGTERM, signal.SIGABRT, signal.SIGSEGV:
    add_case(case, f"a_process_tells_them_itself_at_{fatal.name.lower()}", tells_them_itself, fatal)
add_case(case, "it_tells_thousands_over_ipv6", tells_them_itself, signal.SIGHUP, "2001:db8::1",
         "3000")


@case
def the_program_sees_the_default_actions():
    """Neither the open device nor its handlers change what a signal does, in a child either."""
    script = """if True:
        import ctypes, os, signal
        libc, verbs = ctypes.CDLL(None), ctypes.CDLL("libibverbs.so.1")
        libc.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
        libc.signal.restype = ctypes.c_void_p
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGUSR1, lambda *_: print("handled", flush=True))
        assert libc.ibv_open_device(ctypes.c_void_p(libc.ibv_get_device_list(None)[0]))
        action = (ctypes.c_void_p * 32)()
        assert libc.sigaction(signal.SIGTERM, None, action) == 0 and action[0] is None
        assert libc.signal(signal.SIGTERM, None) is None
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGUSR1)
        if os.fork() == 0:
            signal.raise_signal(signal.SIGTERM)
            os._exit(0)
        print("child", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        signal.raise_signal(signal.SIGTERM)
        libc.sigsuspend((ctypes.c_long * 16)())
        """
    with hosts(), converse(on_udp(0, "/usr/bin/python3", "-c", script)) as app:
        app.expect("handled")
        app.expect("child -15")
        app.expect_exit(-signal.SIGTERM)


@case
def the_sockets_ask_for_the_buffer_that_is_given():
    def visitor(size):
        return inside(0, *prdma("run", *ON_FABRIC, "--udp", "--devargs", f"udp_buffer={size}",
                                test_program("visitor")))

    with hosts():
        expect_refusal(visitor(100), "udp_buffer")
        with converse(visitor(70000)) as app:
            app.expect("has QP")
            sockets = run(inside(0, "ss", "-uanm")).stdout
            # The kernel doubles it, for its own overhead.
            assert "rb140000," in sockets and "tb140000," in sockets


@case
def waits_for_events_keep_their_rules():
    """Signals, cancellation and channels that do not block: see verbs/test_events.c."""
    with hosts():
        text = run(on_udp(0, test_program("verbs/verbs-calls"), "--jobs=1", "--verbose",
                          "--filter=*events/*")).stderr
    expect(r"PASS.* udp_events::", text)
    expect(r"Tested: ([1-9]\d*) \| Passing: \1 ", text)


main()
