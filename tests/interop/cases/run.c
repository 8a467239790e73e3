/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Debian's programs at both ends: under "prdma run --iface" on the host, and plain in the guest. */

#include <stdlib.h>

#include "case.h"
#include "command.h"
#include "control.h"

#define LAUNCH "$build/apps/prdma run --iface $dev -- "
#define GUEST_GID_INDEX                                                                    \
	"$(cd /sys/class/infiniband/rxe0/ports/1/gids && grep -ls \"ffff:$(IFS=.; printf " \
	"%02x%02x:%02x%02x $self)\" ? ?\?)"
/* Their own choice is the port of this program's control connection. */
#define TCP_PORT " -p 18600"
#define TCP_LISTENS "grep -qs ':48A8 [0:]* 0A' /proc/net/tcp /proc/net/tcp6"
#define HOST_LISTENS "$build/apps/prdma res show cm_id 2>/dev/null | grep -q LISTEN"

struct program {
	const char *server;
	const char *client;
	bool uses_cm;
};

static void
meet(const struct side *side, const struct test_case *test)
{
	const struct program *program = test->data;
	const char *cm_listens = side->leads ? HOST_LISTENS : GUEST_LISTENS;
	const char *command = side->leads ? "gid=0; eval \"" LAUNCH "$line\"" :
					    "gid=" GUEST_GID_INDEX "; eval \"$line\"";

	setenv("line", side->requester ? program->client : program->server, 1);
	command_meet(side, command, program->uses_cm ? cm_listens : TCP_LISTENS, command);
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
#define OVER_TCP(name, line) ROW(name, line, line " $peer", false)
#define PERFTEST(program, options) OVER_TCP(program, program TCP_PORT " -F -x $gid -n 20 " options)

/* It prints "invalid data" and carries on. */
#define PINGPONG(peer)                                                           \
	"ibv_rc_pingpong" TCP_PORT " -g $gid -c -e -n 20 -s 20000 -m 4096 " peer \
	" 2>&1 | awk '{ print } "                                                \
	"/invalid data/ { bad = 1 } /iters in/ { done = 1 } END { exit bad || !done }'"

static const struct test_case cases[] = {
	ROW("ibv_rc_pingpong", PINGPONG(""), PINGPONG("$peer"), false),
	ROW("rping", "rping -s -a $self -V -C 10 -S 5000", "rping -c -a $peer -V -C 10 -S 5000",
	    true),
	PERFTEST("ib_write_bw", "-s 16384"),
	PERFTEST("ib_read_bw", "-s 16384"),
	PERFTEST("ib_send_bw", "-s 16384"),
	PERFTEST("ib_atomic_bw", ""),
	PERFTEST("ib_write_lat", ""),
	PERFTEST("ib_read_lat", ""),
	PERFTEST("ib_send_lat", ""),
	PERFTEST("ib_atomic_lat", ""),
	ROW("ib_write_bw-cm", "ib_write_bw -F -R -n 20", "ib_write_bw -F -R -n 20 $peer", true),
	{"beside-rxe", beside_rxe,
	 .flags = CASE_WITHOUT_DEVICE | CASE_NEEDS_PRDMA | CASE_ONLY_RXE_REQUESTS},
};

const struct suite run_suite = {"run", cases, COUNT_OF(cases)};
