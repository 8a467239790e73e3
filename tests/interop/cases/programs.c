/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* A command on the host against one in the guest. The requester's is the client. */

#include "case.h"
#include "command.h"

struct commands {
	const char *server;
	const char *ready; /* See command_meet(). */
	const char *client;
};

static void
meet(const struct side *side, const struct test_case *test)
{
	const struct commands *commands = test->data;

	command_meet(side, commands->server, commands->ready, commands->client);
}

/* A program that knows nothing of the connection manager still refuses at once. */
static const struct commands testrdma_refuses = {
	.server = "{ echo \"start capture prdma0 $capture\"; cat; } |"
		  "$build/apps/prdma-testrdma --lcores \"(0,1)@($cpus)\" --no-huge -m 256 --no-pci"
		  " --no-shconf --no-telemetry --vdev $vdev -- --dev port=net_af_packet0,$devargs",
	.ready = "[ -e $capture ]",
	.client = "rping -c -a $peer -C 1 2>&1 | grep 'RDMA_CM_EVENT_REJECTED, error 8'",
};

/* The guest hands its file to the host over the control network. */
static const struct commands pipeline = {
	.server = "prdma-collector --once --ring 128 /mirror.pcap && nc -l -p 18601 </mirror.pcap",
	.ready = GUEST_LISTENS,
	.client = "$source/rig/replay-to-collector",
};

static const struct test_case cases[] = {
	{"pipeline", meet, .data = &pipeline,
	 .flags = CASE_WITHOUT_DEVICE | CASE_NEEDS_PRDMA | CASE_ONLY_PRDMA_REQUESTS},
	{"testrdma-refuses", meet, .data = &testrdma_refuses,
	 .flags = CASE_WITHOUT_DEVICE | CASE_NEEDS_PRDMA | CASE_ONLY_RXE_REQUESTS},
};

const struct suite programs_suite = {"programs", cases, COUNT_OF(cases)};
