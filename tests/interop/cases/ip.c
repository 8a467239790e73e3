/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What prdma does as an IP host: ARP or neighbour discovery, and ping. */

#include "command.h"
#include "control.h"
#include "play.h"

static void
guest_runs(const struct side *side, const char *command)
{
	if (side->self.stack == STACK_RXE)
		command_run(side, command);
	control_barrier();
}

static void
ping(const struct side *side, const struct test_case *test)
{
	(void)test;
	/* A raw socket, which busybox uses, sees replies with a bad checksum too. */
	guest_runs(side, "errors() {"
			 "  awk '/^Icmp: [0-9]/ { n += $3 } /^Icmp6InErrors/ { n += $2 }"
			 "       END { print n }' /proc/net/snmp /proc/net/snmp6;"
			 "};"
			 "before=$(errors);"
			 "for size in 0 56 57 1472 4000; do"
			 "  ping -c 1 -W 20 -s $size $peer | grep \"^$((size + 8)) bytes\" || exit;"
			 "done;"
			 "[ $(errors) = $before ]");
}

static void
asked_by_rxe(const struct side *side, const struct test_case *test)
{
	(void)test;
	/* Only a reply makes an entry REACHABLE; a request that prdma sent would leave it STALE. */
	guest_runs(side, "ip neigh flush dev $dev nud all && ping -c 1 -W 20 $peer &&"
			 "ip neigh show $peer dev $dev | grep \"$mac.*REACHABLE\"");
}

static void
asked_by_prdma(const struct side *side, const struct test_case *test)
{
	/* The guest now sends nothing first, so prdma can learn its address only by asking. */
	guest_runs(side, "ip neigh replace $peer dev $dev lladdr $mac nud permanent");
	play(side, test);
	guest_runs(side, "ip neigh del $peer dev $dev");
}

static void
one_send(struct script *script, const struct test_case *test)
{
	(void)test;
	script_add(script, IBV_WR_SEND, 64);
}

static const struct test_case neighbour_cases[] = {
	{"ask", asked_by_prdma, one_send, .flags = CASE_ONLY_PRDMA_REQUESTS},
	{"ask", asked_by_rxe, .flags = CASE_NEEDS_PRDMA | CASE_ONLY_RXE_REQUESTS},
};

static const struct test_case ip_cases[] = {
	{"ping", ping, .flags = CASE_ONLY_RXE_REQUESTS},
};

const struct suite neighbour_suite = {"neighbour", neighbour_cases, COUNT_OF(neighbour_cases)};
const struct suite ip_suite = {"ip", ip_cases, COUNT_OF(ip_cases)};
