/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Through DPDK's own socket, which drops in silence whatever does not fit. */

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_eal.h>

#include "client.h"
#include "drivers/net_rdma/shortcuts.h"
#include "lib/capture/pcapng_reader.h"
#include "support/eal.h"
#include "support/fake_xstats.h"

enum {
	REPLY_SIZE = 16384,
	MANY_QPS = 20000,
};

static int telemetry;
static json_t *envelope;

static int
connect_to(const char *name, int type)
{
	struct sockaddr_un address = {AF_UNIX};
	int fd = socket(AF_UNIX, type, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", rte_eal_get_runtime_dir(),
		 name);
	cr_assert_eq(connect(fd, &address, sizeof(address)), 0, "%s", strerror(errno));
	return fd;
}

static void
receive(void)
{
	char text[REPLY_SIZE];
	ssize_t length = read(telemetry, text, sizeof(text));
	json_error_t error;

	cr_assert_gt(length, 0);
	json_decref(envelope);
	envelope = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
	cr_assert_not_null(envelope, "%s: %.*s", error.text, (int)length, text);
}

/* The reply lasts until the next. */
static json_t *
ask_socket(const char *request)
{
	cr_assert_gt(write(telemetry, request, strlen(request)), 0);
	receive();
	return json_object_iter_value(json_object_iter(envelope));
}

static json_t *
ask_both(const char *request)
{
	json_t *sent = ask_socket(request), *built = answer_to(request);

	cr_assert(json_equal(sent, built), "%s: %.400s is not %.400s", request, json_dumps(sent, 0),
		  json_dumps(built, 0));
	json_decref(built);
	return sent;
}

static void
start(void)
{
	eal_start_telemetry();
	fake_xstats_add_longest(500);
	pair_connect();
	telemetry = connect_to(EAL_TELEMETRY_SOCKET, SOCK_SEQPACKET);
	receive();
}

static void
stop(void)
{
	close(telemetry);
	eal_stop_telemetry();
	endpoints_stop();
}

TestSuite(telemetry_socket, .init = start, .fini = stop, .timeout = 120);

/* Returns the sum of the pages' counts. */
static json_int_t
read_pages(const char *command, json_t *(*ask_page)(const char *request))
{
	json_int_t from = 0, count = 0;

	do {
		char request[128];
		json_t *page, *rows;

		snprintf(request, sizeof(request), "%s,prdma0,from=%lld", command, from);
		page = ask_page(request);
		rows = json_object_get(page, "rows");
		cr_assert(rows == NULL ||
			  number_in(page, "count") == (json_int_t)json_object_size(rows));
		count += number_in(page, "count");
		from = number_in(page, "next");
	} while (from != 0);
	return count;
}

static void
make_qps(const char *owner, unsigned int count)
{
	struct prdma_context *ctx = made(prdma_open_device(a->node->dev, owner));
	struct prdma_cq *cq = made(prdma_create_cq(ctx, &(struct prdma_cq_init_attr){.cqe = 1}));
	struct prdma_pd *pd = made(prdma_alloc_pd(ctx));

	while (count-- != 0)
		made(prdma_create_qp(pd, &(struct prdma_qp_init_attr){.qp_type = IBV_QPT_RC,
								      .send_cq = cq,
								      .recv_cq = cq,
								      .cap = {1, 1, 1, 1}}));
	must(prdma_close_device(a->node->ctx));
	a->node->ctx = ctx;
	a->node->pd = pd;
}

Test(telemetry_socket, every_query_arrives_as_it_was_built_and_has_its_help)
{
	uint32_t qpn, id = 0;

	endpoints_stop();
	pair_open_with("mad=1");
	endpoints_connect(a, b);
	qpn = prdma_qp_num(a->qp);
	must(prdma_bind_counter(a->node->dev, 1, qpn, &id));
	carry_out(request_at(IBV_WR_RDMA_WRITE, 8, 8, b->key), IBV_WC_REM_ACCESS_ERR);
	for (const struct command *command = telemetry_commands; command->name != NULL; command++) {
		char request[128];
		int used;

		snprintf(request, sizeof(request), "/help,%s", command->name);
		cr_assert_str_eq(
			json_string_value(json_object_get(ask_socket(request), command->name)),
			command->help);
		if (strstr(command->name, "/set/") != NULL)
			continue;
		used = snprintf(request, sizeof(request), "%s%s", command->name,
				command->takes != 0 ? ",prdma0" : "");
		if (command->needs == TAKES(LQPN))
			snprintf(request + used, sizeof(request) - used, ",lqpn=%u", qpn);
		else if (command->needs == TAKES(CNTN))
			snprintf(request + used, sizeof(request) - used, ",cntn=%u", id);
		cr_assert_null(json_object_get(ask_both(request), "error"), "%s", request);
	}
	cr_assert_eq(number_in(ask_both("/prdma/dev,\"\\\xff"), "errno"), ENODEV);
}

Test(telemetry_socket, no_page_is_cut_whatever_the_owners_name)
{
	static const char fillers[] = {'"', '\\', '\001', '\xff', 'a'};

	for (unsigned int i = 0; i < sizeof(fillers); i++) {
		char owner[PRDMA_NAME_SIZE] = "";

		make_qps(memset(owner, fillers[i], sizeof(owner) - 1), 150);
		for (unsigned int n = 1; n < 600; n++)
			made(prdma_alloc_pd(a->node->ctx));
		cr_assert_eq(read_pages("/prdma/res/qp", ask_both), 150);
		cr_assert_eq(read_pages("/prdma/activity", ask_both), 150);
		cr_assert_eq(read_pages("/prdma/res/pd", ask_both), 600);
	}
}

Test(telemetry_socket, nor_is_one_of_the_longest_xstats)
{
	cr_assert_eq(read_pages("/prdma/stats", ask_both),
		     prdma_query_port_stats(a->node->dev, 1, NULL, 0) - 7, "all but the optional");
}

static json_t *
ask_and_tick_off(const char *request)
{
	static uint8_t listed[1 << 24];
	json_t *page = ask_socket(request), *row;
	const char *key;

	json_object_foreach(json_object_get(page, "rows"), key, row)
		if (listed[number_in(row, "lqpn")]++ != 0)
			cr_assert_fail("qp %s is listed twice", key);
	return page;
}

Test(telemetry_socket, twenty_thousand_qps_are_listed_completely)
{
	make_qps(NULL, MANY_QPS);
	cr_assert_eq(read_pages("/prdma/res/qp", ask_and_tick_off), MANY_QPS);
	expect_members(ask_socket("/prdma/activity,prdma0,only=troubled"), "{'count':0}");
	cr_assert_neq(number_in(ask_socket("/prdma/activity,prdma0,only=troubled"), "next"), 0);
}

/* Returns once the capture's header has come, and so its tap is on. */
static int
open_capture(void)
{
	json_t *name = json_object_get(ask_socket("/prdma/set/capture,prdma0"), "socket");
	char byte;
	int fd;

	cr_assert_not_null(name, "%s", json_dumps(envelope, 0));
	fd = connect_to(json_string_value(name), SOCK_STREAM);
	cr_assert_eq(recv(fd, &byte, 1, MSG_PEEK), 1);
	return fd;
}

Test(telemetry_socket, a_capture_ends_with_its_client_or_its_device)
{
	int fds[PRDMA_MAX_TAPS];

	for (unsigned int i = 0; i < RTE_DIM(fds); i++)
		fds[i] = open_capture();
	expect_error("/prdma/set/capture,prdma0", EBUSY, "4 captures already");
	carry_out(request(a, b, IBV_WR_RDMA_WRITE, 3000), IBV_WC_SUCCESS);
	shutdown(fds[0], SHUT_WR);
	cr_assert_eq(read_capture(fds[0]).frames, 4);
	close(fds[1]);
	ask("/prdma/set/capture,prdma0"); /* which nobody connects to */

	must(prdma_net_destroy(a->node->dev));
	a->node->dev = NULL;
	cr_assert_eq(read_capture(fds[2]).frames, 4);
	cr_assert_eq(read_capture(fds[3]).frames, 4);
}
