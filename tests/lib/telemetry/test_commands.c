/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What the commands answer. */

#include <inttypes.h>
#include <unistd.h>

#include "client.h"
#include "drivers/net_rdma/shortcuts.h"
#include "telemetry/reply.h"

TestSuite(telemetry, .init = pair_connect, .fini = endpoints_stop, .timeout = 60);

Test(telemetry, every_command_fits_dpdks_limits_and_is_in_the_manual)
{
	static char manual[16384];
	FILE *file = fopen(TEST_DATA_DIR "/../../doc/reference/telemetry.md", "r");

	cr_assert(file != NULL && fread(manual, 1, sizeof(manual) - 1, file) != 0);
	fclose(file);
	for (const struct command *command = telemetry_commands; command->name != NULL; command++) {
		bool is_listing = command->answer == answer_res;
		char quoted[64];

		cr_expect(strlen(command->name) <= 55 && strlen(command->help) <= 127, "%s",
			  command->name);
		cr_expect_not_null(strstr(command->help, "arameters"), "%s", command->name);
		snprintf(quoted, sizeof(quoted), "`%s`",
			 command->name + (is_listing ? strlen("/prdma/res/") : 0));
		cr_expect_not_null(strstr(manual, quoted), "%s", quoted);
	}
	for (unsigned int type = 0; type < PRDMA_RES_TYPES; type++) {
		char name[64];

		snprintf(name, sizeof(name), "/prdma/res/%s", prdma_res_type_str(type));
		cr_assert(telemetry_find(name) != NULL && telemetry_find(name)->type == type);
	}
}

Test(telemetry, the_process_and_its_devices_are_described)
{
	expect_members(ask("/prdma/info"), "{'pid':%d,'devices':['prdma0','prdma1']}", getpid());
	expect_members(ask("/prdma/dev,prdma1"), "{'ifname':'prdma1','ports':1,'lanes':1}");
	expect_members(ask("/prdma/port,dev=prdma1,port=1"),
		       "{'state':'ACTIVE','physical_state':'LINK_UP','active_mtu':4096,"
		       "'pmd':'net_ring','mac':'02:00:00:00:00:02','link_mtu':4200}");
	expect_members(ask("/prdma/gids,prdma0"),
		       "{'count':1,'rows':{'0':{'address':'192.0.2.1',"
		       "'gid':'0000:0000:0000:0000:0000:ffff:c000:0201'}}}");
	expect_members(json_object_iter_value(json_object_iter(
			       json_object_get(ask("/prdma/neighbours,prdma0"), "rows"))),
		       "{'address':'192.0.2.2','mac':'02:00:00:00:00:02','state':'REACHABLE'}");
	expect_members(ask("/prdma/lanes,prdma0"), "{'count':1,'rows':{'0':{'rx_burst_32':0}}}");
	expect_members(ask("/prdma/res,prdma0"), "{'ctx':1,'pd':1,'qp':1,'cq':1,'mr':1,'srq':0}");
}

Test(telemetry, known_traffic_shows_in_the_qp_the_port_and_a_counter)
{
	uint32_t qpn = prdma_qp_num(a->qp);
	int id = (int)number_in(ask("/prdma/set/bind,prdma0,lqpn=%u", qpn), "cntn");

	expect_members(ask("/prdma/activity,prdma0,only=active"), "{'count':0}");
	ask("/prdma/set/lifespan,prdma0,ms=0");
	ask("/prdma/set/optional,prdma0,on=rdma_tx_packets+rdma_rx_packets");
	expect_members(ask("/prdma/stats/optional,prdma0"),
		       "{'rdma_tx_packets':1,'rdma_tx_bytes':0}");
	carry_out(request(a, b, IBV_WR_RDMA_WRITE, 3072), IBV_WC_SUCCESS);

	expect_members(ask("/prdma/qp,prdma0,lqpn=%u", qpn),
		       "{'state':'RTS','condition':'moving','peer':'192.0.2.2','acked_psn':259,"
		       "'cntn':%d,'counters':{'sent_pkts':3,'sent_bytes':3262}}",
		       id);
	expect_members(ask("/prdma/activity,prdma0,only=active"), "{'rows':{'%u':{'sent_pkts':3}}}",
		       qpn);
	expect_members(ask("/prdma/activity,prdma0,only=troubled"), "{'count':0}");
	expect_members(ask("/prdma/stats,prdma0"),
		       "{'lifespan_ms':0,'counters':{'sent_bytes':3262,'rdma_tx_packets':3}}");
	expect_members(ask("/prdma/stats,prdma0,port=0"), "{'count':2}");
	expect_members(ask("/prdma/counter,prdma0,cntn=%d", id),
		       "{'mode':'manual','users':1,'counters':{'rdma_rx_packets':1}}");
	ask("/prdma/set/unbind,prdma0,lqpn=%u,cntn=%d", qpn, id);
	ask("/prdma/set/counter_mode,prdma0,by_pid=1,optional=1");
	expect_members(ask("/prdma/counter_mode,prdma0"),
		       "{'mode':'auto','by_type':0,'by_pid':1,'optional':1}");
}

Test(telemetry, each_malformed_request_is_told_why)
{
	static const struct {
		const char *request;
		int error;
		const char *words;
	} cases[] = {
		{"/prdma/dev", EINVAL, "several devices"},
		{"/prdma/dev,nope", ENODEV, "no device named \"nope\""},
		{"/prdma/dev,\033[2J\xff", ENODEV, "no device named"},
		{"/prdma/info,prdma0", EINVAL, "no parameter \"dev\""},
		{"/prdma/dev,prdma0,port=1", EINVAL, "no parameter \"port\""},
		{"/prdma/dev,prdma0,dev=prdma0", EINVAL, "twice"},
		{"/prdma/dev,prdma0,", EINVAL, "key=value"},
		{"/prdma/dev,=", EINVAL, "no parameter"},
		{"/prdma/port,prdma0,port=", EINVAL, "not a number"},
		{"/prdma/port,prdma0,port=-1", EINVAL, "not a number"},
		{"/prdma/port,prdma0,port=257", EINVAL, "from 0 to 255"},
		{"/prdma/port,prdma0,port=2", EINVAL, "no port 2"},
		{"/prdma/gids,prdma0,port=0", EINVAL, "no port 0"},
		{"/prdma/neighbours,prdma0,port=2", EINVAL, "no port 2"},
		{"/prdma/stats,prdma0,port=2", EINVAL, "no port 2"},
		{"/prdma/res/qp,prdma0,from=99999999999999999999999", EINVAL, "not a number"},
		{"/prdma/qp,prdma0", EINVAL, "needs lqpn="},
		{"/prdma/qp,prdma0,lqpn=0x11", EINVAL, "not a number"},
		{"/prdma/qp,prdma0,lqpn=9999", ENOENT, "9999"},
		{"/prdma/activity,prdma0,only=some", EINVAL, "not active or troubled"},
		{"/prdma/counter,prdma0,cntn=7", ENOENT, "no counter 7"},
		{"/prdma/set/lifespan,prdma0,ms=10001", EINVAL, "from 0 to 10000"},
		{"/prdma/set/optional,prdma0,on=rdma_tx_bytes+", ENOENT, "no counter named"},
		{"/prdma/set/counter_mode,prdma0,optional=1", EINVAL, "by type"},
		{"/prdma/set/bind,prdma0,lqpn=2,cntn=0", ENOENT, "no counter 0"},
		{"/prdma/set/capture,prdma0,port=9", EINVAL, "no port 9"},
	};
	char endless[2 * REQUEST_SIZE];

	for (unsigned int i = 0; i < RTE_DIM(cases); i++)
		expect_error(cases[i].request, cases[i].error, cases[i].words);
	snprintf(endless, sizeof(endless), "/prdma/dev,%0*d", REQUEST_SIZE, 0);
	expect_error(endless, EINVAL, "longer than");
	for (const struct command *command = telemetry_commands; command->name != NULL; command++)
		if ((command->takes & TAKES(FROM)) != 0)
			expect_members(ask("%s,prdma0,from=%" PRId64, command->name, INT64_MAX),
				       "{'count':0}");
}

/* Its leading digits, so that a number near it is found too. */
static void
expect_hidden(const char *text, uint64_t secret, size_t digits)
{
	char hexadecimal[24], decimal[24];

	snprintf(hexadecimal, digits + 1, "%" PRIx64, secret);
	snprintf(decimal, digits + 1, "%" PRIu64, secret);
	cr_assert(strstr(text, hexadecimal) == NULL && strstr(text, decimal) == NULL, "%s", text);
}

static void
expect_no_secrets(const struct endpoint *end)
{
	for (const struct command *command = telemetry_commands; command->name != NULL; command++) {
		const char *name = prdma_device_name(end->node->dev);
		char *text;

		if (command->answer == answer_qp)
			text = json_dumps(ask("/prdma/qp,%s,lqpn=%u", name, prdma_qp_num(end->qp)),
					  0);
		else if (command->answer == answer_res || command->answer == answer_activity)
			text = json_dumps(ask("%s,%s", command->name, name), 0);
		else
			continue;
		expect_hidden(text, end->key, 10);
		expect_hidden(text, b->key, 10);
		expect_hidden(text, (uintptr_t)end->memory, 8);
		expect_hidden(text, (uintptr_t)b->memory, 8);
		free(text);
	}
}

Test(telemetry, keys_and_addresses_never_appear)
{
	const uint64_t addresses[] = {8, (uintptr_t)b->memory + BUFFER_SIZE - 4};
	struct ibv_send_wr *wr;

	for (unsigned int i = 0; i < RTE_DIM(addresses); i++) {
		carry_out(request_at(IBV_WR_RDMA_WRITE, 8, addresses[i], b->key),
			  IBV_WC_REM_ACCESS_ERR);
		expect_no_secrets(a);
		expect_no_secrets(b);
		pair_renew();
	}
	wr = request(a, b, IBV_WR_RDMA_WRITE, 8);
	wr->sg_list->addr = 8;
	carry_out(wr, IBV_WC_LOC_PROT_ERR);
	expect_no_secrets(a);
}

Test(telemetry, a_cause_hides_hexadecimal_wherever_it_stands_and_keeps_the_rest)
{
	json_t *reply = json_object();
	char text[300];

	put_prose(reply, "short", "key 0x12ab: (0xff) at=0x1..0x2f, 10 bytes");
	snprintf(text, sizeof(text), "%0100d %026d %02d", 1, 2, 3);
	put_prose(reply, "long", text);
	expect_members(reply,
		       "{'short':['key <hidden>: (<hidden>) at=<hidden>..<hidden>, 10 bytes'],"
		       "'long':['%.127s','03']}",
		       text);
	json_decref(reply);
}

static unsigned int allocations_left;

static void *
fail_one(size_t size)
{
	return --allocations_left == 0 ? NULL : malloc(size);
}

Test(telemetry, a_reply_is_whole_or_an_error_whichever_allocation_fails)
{
	static const char *const requests[] = {"/prdma/res/qp,prdma0", "/prdma/dev,prdma0",
					       "/prdma/activity,prdma0",
					       "/prdma/stats,prdma0,port=0"};

	for (unsigned int i = 0; i < RTE_DIM(requests); i++) {
		json_t *whole = ask("%s", requests[i]);
		bool failed = true;

		for (unsigned int n = 1; failed; n++) {
			json_t *reply;

			allocations_left = n;
			json_set_alloc_funcs(fail_one, free);
			reply = answer_to(requests[i]);
			json_set_alloc_funcs(malloc, free);
			failed = (int)allocations_left <= 0;
			cr_assert(reply == NULL || number_in(reply, "errno") == ENOMEM ||
					  json_equal(reply, whole),
				  "allocation %u: %s", n, json_dumps(reply, 0));
			json_decref(reply);
		}
	}
}
