/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * What telemetry queries cost a stream.
 *
 * Two runs differ by far more than that cost, so the stream is its own baseline. It is cut into
 * slices, and every other one starts with a query. A round's ratio is the rate over all its slices
 * to the rate over the quiet ones. On two CPUs, the asking and answering threads take their time
 * from the sending lcore, which is part of the cost.
 *
 * This does not see a cost that outlasts its slice, nor that of waking the asking thread, which
 * wakes for quiet slices too. Listings of more QPs cost more. If the confidence interval that
 * compare.py prints is too wide, raise --pairs or --seconds.
 */

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/compat.h"
#include "bench/rows.h"
#include "common/failure.h"
#include "telemetry/client.h"

#define PATIENCE_MS 10000

/* What a live view asks, each with a member that a running stream keeps above 0. */
static const struct query {
	const char *command;
	const char *member;
} queries[] = {
	{"/prdma/stats", "sent_pkts"},
	{"/prdma/activity", "sent_bytes"},
	{"/prdma/lanes", "busy_polls"},
	{"/prdma/res/qp", "rqpn"},
};

/* Each query has a slice, and a quiet one after it. */
#define SLICE_SECONDS (QUERIES_ROUND_SECONDS / RTE_DIM(queries) / 2)

enum client_state {
	CLIENT_NOT_STARTED,
	CLIENT_RUNNING,
	CLIENT_ENDED,
};

struct client {
	struct loopback *loopback;
	struct figure *ours;
	struct figure *baseline;
	size_t rounds;
	rte_thread_t thread;
	_Atomic enum client_state state; /* The join is what publishes the figures. */
	char failure[FAILURE_SIZE];
};

/* A moment of the stream, or the difference of two. */
struct span {
	double seconds;
	uint64_t messages;
};

static struct telemetry_client telemetry;

int
queries_connect(const char *directory)
{
	telemetry.fd = telemetry_connect(directory, TELEMETRY_SOCKET, SOCK_SEQPACKET, PATIENCE_MS);
	if (telemetry.fd < 0 && errno == ENAMETOOLONG)
		return fail("the telemetry socket's path is too long: set TMPDIR to a shorter one");
	if (telemetry.fd < 0 || client_greet(&telemetry) < 0)
		return fail("cannot reach %s/" TELEMETRY_SOCKET ": %s", directory,
			    strerror(telemetry.fd < 0 ? errno : telemetry.error));
	return 0;
}

static int
ask(const struct loopback *loopback, const struct query *query)
{
	json_auto_t *reply = NULL;
	char request[REQUEST_SIZE];
	json_t *values;

	snprintf(request, sizeof(request), "%s,dev=%s", query->command,
		 prdma_device_name(loopback->ends[0].dev));
	reply = client_ask(&telemetry, request);
	if (reply == NULL)
		return fail("%s was not answered: %s", query->command, strerror(telemetry.error));
	values = json_object_get(reply, "counters");
	if (values == NULL)
		values = json_object_iter_value(json_object_iter(json_object_get(reply, "rows")));
	if (member_number(values, query->member) == 0)
		return fail("the reply to %s shows no %s", query->command, query->member);
	return 0;
}

static struct span
read_stream(const struct loopback *loopback)
{
	return (struct span){tsc_seconds(), traffic_progress(loopback->initiator)};
}

/* Sleeps out the slice that began at @start, adds it to @total, and begins the next. */
static void
end_slice(const struct loopback *loopback, struct span *start, struct span *total)
{
	double left = start->seconds + SLICE_SECONDS - tsc_seconds();
	struct span end;

	if (left > 0)
		rte_delay_us_sleep(left * US_PER_S);
	end = read_stream(loopback);
	total->seconds += end.seconds - start->seconds;
	total->messages += end.messages - start->messages;
	*start = end;
}

static int
measure_round(struct client *client, size_t round)
{
	const struct loopback *loopback = client->loopback;
	struct span start = read_stream(loopback), queried = {0}, quiet = {0};

	for (size_t i = 0; i < RTE_DIM(queries); i++) {
		if (ask(loopback, &queries[i]) < 0)
			return -1;
		end_slice(loopback, &start, &queried);
		end_slice(loopback, &start, &quiet);
	}
	if (quiet.messages == 0)
		return fail("the stream stood still for a whole round: use an idle machine");
	client->ours[round].value =
		(queried.messages + quiet.messages) / (queried.seconds + quiet.seconds) / 1e6;
	client->baseline[round].value = quiet.messages / quiet.seconds / 1e6;
	return 0;
}

static uint32_t
run_client(void *arg)
{
	struct client *client = arg;
	struct traffic *stream = client->loopback->initiator;

	/* This warms the stream up, and gives the first replies something to show. */
	do
		rte_delay_us_sleep(SLICE_SECONDS * US_PER_S);
	while (traffic_progress(stream) == 0 && client->state == CLIENT_RUNNING);

	for (size_t round = 0; round < client->rounds && client->state == CLIENT_RUNNING; round++) {
		if (measure_round(client, round) < 0) {
			failure_save(client->failure);
			break;
		}
	}
	traffic_stop(stream);
	return 0;
}

/* The client is a control thread, so it runs on the same CPUs as the threads that answer it. */
static void
follow_stream(void *arg, bool flowing)
{
	struct client *client = arg;

	if (flowing) {
		client->state = CLIENT_RUNNING;
		if (compat_control_thread_create(&client->thread, "bench-queries", run_client,
						 client) == 0)
			return;
		client->state = CLIENT_NOT_STARTED;
		traffic_stop(client->loopback->initiator);
	} else if (client->state == CLIENT_RUNNING) {
		client->state = CLIENT_ENDED;
		rte_thread_join(client->thread, NULL);
	}
}

int
queries_measure(const struct trial *trial, struct figure *ours, struct figure *baseline,
		size_t rounds)
{
	struct client client = {&trial->wire->loopback, .rounds = rounds};
	const struct traffic_observer observer = {follow_stream, &client};
	const struct traffic_spec spec = trial_spec(trial, TRAFFIC_STREAM);

	client.ours = ours;
	client.baseline = baseline;
	if (loopback_run(client.loopback, &spec, &observer, NULL) < 0)
		return -1;
	if (client.state == CLIENT_NOT_STARTED)
		return fail("cannot start a thread for the queries");
	return client.failure[0] != '\0' ? fail("%s", client.failure) : 0;
}

const struct metric queried_metric = {"Mmsg/s"};
