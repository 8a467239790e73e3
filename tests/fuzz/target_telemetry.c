/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Requests to our own telemetry server, a line each, over a pair of sockets. Whatever one holds,
 * its answer must be JSON with the one member.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "queue_pair.h"
#include "stage.h"
#include "telemetry/telemetry.h"

enum {
	MOST_REQUESTS = 6,
	MAX_OUTPUT = 16384,
};

static void
check_answer(const char *text, size_t length)
{
	json_error_t error;
	json_t *answer = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
	const json_t *reply = json_object_iter_value(json_object_iter(answer));

	require(json_object_size(answer) == 1, "%s: %.*s", error.text, (int)length, text);
	if (json_object_get(reply, "error") != NULL)
		reach("refused");
	else if (!json_is_null(reply))
		reach(json_object_iter_key(json_object_iter(answer)));
	json_decref(answer);
}

static void
ask(const char *request)
{
	static int sockets[2] = {-1, -1};
	static char answer[MAX_OUTPUT];
	ssize_t length = (ssize_t)strlen(request);

	if (sockets[0] < 0)
		require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, sockets) == 0, "%s",
			strerror(errno));
	require(send(sockets[0], request, length, 0) == length, "%s", strerror(errno));
	require(telemetry_serve(sockets[1]), "the client was dropped");
	length = recv(sockets[0], answer, sizeof(answer), 0);
	require(length > 0, "there is no answer");
	check_answer(answer, length);
}

static void
read_requests(char *text)
{
	const char *own = getenv("RUNTIME_DIRECTORY"), *request;

	/* A capture's socket would go there. It has been removed, so none is ever opened. */
	require(own != NULL && strncmp(telemetry_directory(), own, strlen(own)) == 0,
		"%s is not this process's own", telemetry_directory());
	stage_open(0, SMALL_MAD_LAYER);
	queue_pair_open(&SETTING(.flags = WITH_SRQ), IBV_QPT_RC);
	for (int i = 0; i < MOST_REQUESTS && (request = strsep(&text, "\n")) != NULL; i++)
		if (request[0] != '\0')
			ask(request);
	queue_pair_close();
}

static void
add_text(const char *text)
{
	add_seed(text, strlen(text));
}

static void
make_seeds(void)
{
	for (const struct command *command = telemetry_commands; command->name != NULL; command++) {
		char request[REQUEST_SIZE];

		snprintf(request, sizeof(request), "%s,prdma0%s%s", command->name,
			 (command->takes & TAKES(PORT)) ? ",port=1" : "",
			 (command->takes & TAKES(FROM)) ? ",from=0" : "");
		add_text(request);
	}
	add_text("/\n/info\n/help,/prdma/qp\n/prdma/info");
	add_text("/prdma/qp,dev=prdma0,lqpn=17\n/prdma/activity,only=active");
	add_text(
		"/prdma/set/bind,lqpn=17\n/prdma/counter,cntn=1\n/prdma/set/unbind,lqpn=17,cntn=1");
	add_text("/prdma/set/optional,on=rdma_tx_bytes+cc_rx_ce_pkts\n/prdma/set/lifespan,ms=0\n"
		 "/prdma/set/counter_mode,by_type=1,by_pid=1,optional=1\n/prdma/set/"
		 "capture,snaplen=9");
}

const struct target telemetry_target = {
	"telemetry",
	.read = read_requests,
	.make_seeds = make_seeds,
	MILESTONES("/", "/help", "/prdma/qp", "/prdma/res/qp", "/prdma/stats", "/prdma/counter",
		   "/prdma/set/unbind", "/prdma/set/optional", "refused"),
};
