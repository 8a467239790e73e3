/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Debian's programs at both ends: under "prdma run" on the host, and plain in the guest. */

#include <stdlib.h>

#include "case.h"
#include "command.h"
#include "control.h"

/* The index of this side's GID. The command on the left, if any, gives it a device. */
#define FIND_GID(launch)                                                                       \
	"gid=$(" launch "sh -c 'grep -ls $self_gid /sys/class/infiniband/*/ports/1/gids/*'); " \
	"gid=${gid##*/}; "
#define ON_IFACE "$build/apps/prdma run --iface $dev -- "
#define ON_UDP "$user_prdma run --fabric interop-$PPID --udp -- "
/* Their own choice is the port of this program's control connection. */
#define TCP_PORT " -p 18600"
#define TCP_LISTENS "grep -qs ':48A8 [0:]* 0A' /proc/net/tcp /proc/net/tcp6"
#define CM_LISTENS " res show cm_id 2>/dev/null | grep -q LISTEN"

/* How one side runs $line. perftest meets over IPv4 alone, so $tcp_peer is on "control". */
struct launcher {
	const char *command;
	const char *cm_listens;
};

#define HOST_CONTROL "198.51.100.254"
#define GUEST_CONTROL "198.51.100.1"
#define RUN_LINE(launch, tcp_peer) "tcp_peer=" tcp_peer "; eval \"" launch "$line\""

static const struct launcher in_guest = {FIND_GID("") RUN_LINE("", HOST_CONTROL), GUEST_LISTENS};
static const struct launcher on_iface = {"gid=0; " RUN_LINE(ON_IFACE, GUEST_CONTROL),
					 "$build/apps/prdma" CM_LISTENS};
static const struct launcher on_udp = {FIND_GID(ON_UDP) RUN_LINE(ON_UDP, GUEST_CONTROL),
				       "$user_prdma" CM_LISTENS};
static const struct launcher with_pauses = {
	FIND_GID(ON_UDP) RUN_LINE("$source/rig/pause-until-leap " ON_UDP, GUEST_CONTROL),
	"$user_prdma" CM_LISTENS};

struct program {
	const struct launcher *host;
	const char *server;
	const char *client;
	bool uses_cm;
};

static void
meet(const struct side *side, const struct test_case *test)
{
	const struct program *program = test->data;
	const struct launcher *launcher = side->leads ? program->host : &in_guest;

	setenv("line", side->requester ? program->client : program->server, 1);
	command_meet(side, launcher->command, program->uses_cm ? launcher->cm_listens : TCP_LISTENS,
		     launcher->command);
}

static void
beside_rxe(const struct side *side, const struct test_case *test __attribute__((unused)))
{
	if (!side->leads)
		command_run(side, "/prdma/beside-rxe");
	control_barrier();
}

#define ROW(name, ...)                                                      \
	{                                                                   \
		name, meet, .data = &(const struct program){__VA_ARGS__},   \
			    .flags = CASE_WITHOUT_DEVICE | CASE_NEEDS_PRDMA \
	}
#define OVER_TCP(name, host, line) \
	ROW(name, host, line TCP_PORT " -F -x $gid", line TCP_PORT " -F -x $gid $tcp_peer", false)
#define PERFTEST(host, program, options) OVER_TCP(program, host, program " -n 20 " options)
#define RPING(host)                                              \
	ROW("rping", host, "rping -s -a $self -V -C 10 -S 5000", \
	    "rping -c -a $peer -V -C 10 -S 5000", true)

/* It prints "invalid data" and carries on. */
#define PINGPONG(peer)                                                           \
	"ibv_rc_pingpong" TCP_PORT " -g $gid -c -e -n 20 -s 20000 -m 4096 " peer \
	" 2>&1 | awk '{ print } "                                                \
	"/invalid data/ { bad = 1 } /iters in/ { done = 1 } END { exit bad || !done }'"

static const struct test_case cases[] = {
	ROW("ibv_rc_pingpong", &on_iface, PINGPONG(""), PINGPONG("$peer"), false),
	RPING(&on_iface),
	PERFTEST(&on_iface, "ib_write_bw", "-s 16384"),
	PERFTEST(&on_iface, "ib_read_bw", "-s 16384"),
	PERFTEST(&on_iface, "ib_send_bw", "-s 16384"),
	PERFTEST(&on_iface, "ib_atomic_bw", ""),
	PERFTEST(&on_iface, "ib_write_lat", ""),
	PERFTEST(&on_iface, "ib_read_lat", ""),
	PERFTEST(&on_iface, "ib_send_lat", ""),
	PERFTEST(&on_iface, "ib_atomic_lat", ""),
	ROW("ib_write_bw-cm", &on_iface, "ib_write_bw -F -R -n 20", "ib_write_bw -F -R -n 20 $peer",
	    true),
	{"beside-rxe", beside_rxe,
	 .flags = CASE_WITHOUT_DEVICE | CASE_NEEDS_PRDMA | CASE_ONLY_RXE_REQUESTS},
};

const struct suite run_suite = {"run", cases, COUNT_OF(cases)};

static const struct test_case udp_cases[] = {
	RPING(&on_udp),
	PERFTEST(&on_udp, "ib_write_bw", "-s 16384"),
	PERFTEST(&on_udp, "ib_read_bw", "-s 16384"),
	PERFTEST(&on_udp, "ib_send_bw", "-s 16384"),
	/* A ping-pong, which one lost datagram would stop. */
	OVER_TCP("ib_send_lat-ud", &on_udp, "ib_send_lat -c UD -n 20 -s 1024"),
};

const struct suite udp_suite = {"udp", udp_cases, COUNT_OF(udp_cases)};

/* The ACK timeout of 137 s outlasts the case, so no retransmission can help. */
static const struct test_case udp_pause_cases[] = {
	OVER_TCP("ib_read_lat", &with_pauses, "ib_read_lat -n 60 -u 25 --latency_gap=100000"),
};

const struct suite udp_pause_suite = {"udp-pause", udp_pause_cases, COUNT_OF(udp_pause_cases)};
