# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

"""What a fabric's processes do together under --udp: multicast, and telling of one's death."""

import contextlib
from pathlib import Path

from harness import case, converse, expect, expect_refusal, main, prdma, run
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
    # The sender's own host had its copies from the fabric alone.
    assert datagrams_taken(0) == 0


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
def killed_client():
    """Gives the server, whose client on host 1 has just been killed."""
    where = [ADDRESSES[0], "7001", CONNECTIONS]
    crowd = test_program("cm_crowd")
    with converse(on_udp(0, crowd, "serve", *where)) as server:
        server.expect("listening")
        with converse(on_udp(1, crowd, "exit", *where)) as client:
            client.expect("resolved")
            client.type("\n")
            client.expect("established")
            server.expect("established")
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
