/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Each role against a scripted peer that has only doc/internals/selective.md to go by. */

#include "../shortcuts.h"
#include "sim/script.h"
#include "support/alloc_faults.h"

TestSuite(selective_requester, .fini = endpoints_stop, .timeout = 60);
TestSuite(selective_responder, .fini = endpoints_stop, .timeout = 60);

enum {
	P = FIRST_PSN,
	Q = P + 4, /* the first PSN after agreeing */
	MTU = 1024,
	REPORT = 0xc0,
	QUERY = 0xc1,
	REPORT_LEN = 20,
	QUERY_LEN = 8,
	BLOCK_LEN = 8,
	GAP = 1,
	AT_KEEP = AT_BTH + 8,
	KEEP = 0x40,
};

#define OFFER .addr = UINT64_C(0x7072646d61000001)
#define HERE(offset) .addr = (uintptr_t)a->memory + (offset), .rkey = a->key
#define STAMP UINT64_C(0x0102030405060708)

/* A report or a query, with the block at "first" unless it has no bits. */
struct notice {
	uint8_t opcode;
	uint32_t psn;
	uint64_t stamp;
	uint8_t flags;
	uint32_t first;
	uint32_t bits;
	int padding;
};

static uint8_t *
put(uint8_t *at, uint64_t value, unsigned int bytes)
{
	while (bytes-- != 0)
		*at++ = value >> (8 * bytes);
	return at;
}

static uint64_t
get(const uint8_t *at, unsigned int bytes)
{
	uint64_t value = 0;

	while (bytes-- != 0)
		value = value << 8 | *at++;
	return value;
}

static void
inject_notice(const struct notice *notice)
{
	uint8_t body[256] = {0}, *at = put(body, notice->stamp, 8);
	struct raw_frame *frame;

	if (notice->opcode == REPORT)
		at = put(put(put(put(at, notice->psn, 4), 1000, 4), 0, 2), notice->flags << 8, 2);
	if (notice->bits != 0)
		at = put(put(at, notice->first, 4), notice->bits, 4);
	at += notice->padding;
	frame = script_build(&(struct script_packet){notice->opcode, notice->psn, at - body});
	memcpy(frame->bytes + AT_EXTENSION, body, at - body);
	frame_mend_icrc(frame);
	script_inject(frame);
}

#define send_notice(...) inject_notice(&(struct notice){__VA_ARGS__})

/* Returns what follows its BTH, which must have this length. */
static const uint8_t *
expect_notice(uint8_t opcode, uint32_t psn, unsigned int len)
{
	const uint8_t *body = expect_packet(opcode, psn).extension;

	cr_assert_eq(get(body - AT_EXTENSION + AT_UDP + 4, 2), AT_EXTENSION - AT_UDP + len + 4);
	return body;
}

/* The requester. */

static void
post_many(enum ibv_wr_opcode opcode, uint32_t length, unsigned int count)
{
	while (count-- != 0)
		post(a, request(a, a, opcode, length));
	sim_settle();
}

static void
expect_successes(unsigned int count)
{
	while (count-- != 0)
		expect_completion(a, IBV_WC_SUCCESS);
}

/* Gives it a reason to offer, and a request in flight at Q - 1. */
static void
lose_a_request(const char *devargs, uint8_t timeout)
{
	script_open_with(devargs);
	a->attr.timeout = timeout;
	script_connect();
	post_many(IBV_WR_RDMA_WRITE, 8, 3);
	script_send(OP_ACK, P, .syndrome = SYNDROME_NAK_SEQUENCE);
	script_send(OP_ACK, P + 2, .syndrome = SYNDROME_ACK);
	expect_successes(3);
	expect_stat(a->node, "selective_offers", 0);
	record_start();
	post_many(IBV_WR_RDMA_WRITE, 8, 1);
}

static void
accept_offer(uint8_t timeout)
{
	lose_a_request("", timeout);
	send_notice(REPORT, Q);
	expect_successes(1);
	record_start();
}

/* Takes all that was recorded. Returns a bit for each request from Q on, none of which is twice. */
static uint32_t
take_requests(uint64_t *last_stamp)
{
	uint32_t bits = 0;

	while (record_count() != 0) {
		const uint8_t *frame = record_take()->bytes;
		uint32_t index = get(frame + AT_BTH + 9, 3) - Q;

		if (frame[AT_BTH] == QUERY) {
			*last_stamp = get(frame + AT_EXTENSION, 8);
			continue;
		}
		cr_assert(index < 32 && (bits >> index & 1) == 0);
		bits |= 1U << index;
	}
	return bits;
}

Test(selective_requester, an_offer_is_an_empty_write_at_the_newest_acknowledged_psn)
{
	static const uint8_t reth[16] = {'p', 'r', 'd', 'm', 'a', 0, 0, 1};
	struct packet offer;

	lose_a_request("", 14);
	offer = expect_packet(OP_WRITE_ONLY, P + 2);
	cr_assert_arr_eq(offer.extension, reth, sizeof(reth));
	cr_assert_eq(offer.payload_len, 0);
}

Test(selective_requester, a_standard_peer_gets_six_offers_and_nothing_else_that_is_new)
{
	uint64_t offers = 1, last_at, least_gap = MICROSECONDS(200);

	lose_a_request("", 14);
	last_at = sim.now;
	script_send(OP_ACK, Q - 1, .syndrome = SYNDROME_ACK);
	expect_successes(1);
	for (uint32_t psn = Q; psn < Q + 1000; psn++) {
		post_many(IBV_WR_RDMA_READ, 8, 1);
		if (node_stat(a->node, "selective_offers") != offers) {
			cr_assert_geq(sim.now - last_at, least_gap);
			offers++;
			last_at = sim.now;
			least_gap *= 2;
		}
		if (psn % 100 == 0)
			script_send(OP_ACK, psn, .syndrome = SYNDROME_NAK_SEQUENCE);
		script_send(OP_READ_RESPONSE_ONLY, psn, 8);
		expect_successes(1);
		sim_run_for(MICROSECONDS(30));
		while (record_count() != 0) {
			const uint8_t *frame = record_take()->bytes;

			cr_assert(frame[AT_BTH] == OP_READ || frame[AT_BTH] == OP_WRITE_ONLY);
			cr_assert_eq(frame[AT_KEEP] & 0x7f, 0);
		}
	}
	cr_assert_eq(offers, 6);
}

Test(selective_requester, selective_0_makes_no_offer_and_takes_no_report)
{
	lose_a_request("selective=0", 14);
	expect_packet(OP_WRITE_ONLY, Q - 1);
	send_notice(REPORT, Q);
	expect_no_completion(a);
	expect_silence();
	expect_stat(a->node, "drop_stale_response", 1);
}

Test(selective_requester, only_the_missing_requests_are_sent_again)
{
	uint64_t stamp;

	accept_offer(14);
	post_many(IBV_WR_RDMA_WRITE, 8 * MTU, 1);
	cr_assert_eq(take_requests(&stamp), 0xff);
	send_notice(REPORT, Q, .flags = GAP, .first = P, .bits = 0xf6 << (Q - P));
	sim_run_for(MICROSECONDS(100));
	cr_assert_eq(take_requests(&stamp), 0x09);
	expect_stat(a->node, "selective_losses", 2);
	expect_no_completion(a);
	send_notice(REPORT, Q + 8);
	expect_successes(1);
}

Test(selective_requester, a_query_names_only_the_missing_response)
{
	static const uint8_t block[BLOCK_LEN] = {0, 0, P >> 8, 0, 0, 0, 0, 1 << (Q + 1 - P)};
	const uint8_t *query;

	accept_offer(14);
	post_many(IBV_WR_RDMA_READ, 3 * MTU, 1);
	cr_assert_eq(((const uint8_t *)expect_packet(OP_READ, Q).bth)[8], 0x80 | KEEP);
	script_send(OP_READ_RESPONSE_FIRST, Q, MTU);
	script_send(OP_READ_RESPONSE_LAST, Q + 2, MTU);
	cr_assert(is_untouched(a->memory + MTU, 2UL * MTU));
	while (record_count() == 0)
		sim_step();
	query = expect_notice(QUERY, Q + 1, QUERY_LEN + BLOCK_LEN);
	cr_assert_neq(get(query, 8), 0);
	cr_assert_arr_eq(query + QUERY_LEN, block, BLOCK_LEN);
	script_send(OP_READ_RESPONSE_MIDDLE, Q + 1, MTU);
	expect_successes(1);
	cr_assert_arr_eq(a->memory + 2UL * MTU, a->memory, MTU);
}

Test(selective_requester, what_the_peer_has_dropped_is_sent_again)
{
	uint64_t stamp = 0;

	accept_offer(14);
	post_many(IBV_WR_RDMA_WRITE, 8, 4);
	send_notice(REPORT, Q, .flags = GAP, .first = P, .bits = 0xe << (Q - P));
	sim_run_for(MICROSECONDS(100));
	script_send(OP_ACK, Q, .syndrome = SYNDROME_ACK);
	record_start();

	/* Neither of these answers a query that came after it told of them. */
	send_notice(REPORT, Q + 1, .flags = GAP);
	send_notice(REPORT, Q + 1, UINT64_MAX, GAP);
	sim_run_for(MILLISECONDS(5));
	cr_assert_eq(take_requests(&stamp), 0);
	send_notice(REPORT, Q + 1, stamp, GAP);
	cr_assert_eq(take_requests(&stamp), 0xe);
}

Test(selective_requester, a_bad_report_is_dropped_by_name)
{
	accept_offer(14);
	post_many(IBV_WR_RDMA_WRITE, 8, 2);
	send_notice(REPORT, Q + 2, .padding = -4);
	send_notice(REPORT, Q + 2, .padding = 4);
	send_notice(REPORT, Q + 2, .padding = 25 * BLOCK_LEN);
	expect_stat(a->node, "drop_bad_length", 3);
	send_notice(REPORT, Q + 3);
	send_notice(REPORT, Q - 70000);
	expect_stat(a->node, "drop_stale_response", 2);
	cr_assert_eq(node_drops(a->node), 5);

	/* One that has been overtaken, and blocks that name nothing in flight, do no harm. */
	send_notice(REPORT, Q - 1, .flags = GAP);
	send_notice(REPORT, Q, .first = P + 32, .bits = UINT32_MAX);
	send_notice(REPORT, Q, .first = UINT32_MAX, .bits = UINT32_MAX);
	expect_no_completion(a);
	expect_stat(a->node, "selective_losses", 0);
	send_notice(REPORT, Q + 2, .padding = 24 * BLOCK_LEN);
	expect_successes(2);
}

Test(selective_requester, a_report_cannot_complete_a_read)
{
	accept_offer(14);
	post_many(IBV_WR_RDMA_READ, 8, 1);
	send_notice(REPORT, Q + 1);
	expect_no_completion(a);
}

Test(selective_requester, a_silent_peer_uses_up_the_retries)
{
	uint64_t before;

	accept_offer(8);
	before = node_stat(a->node, "retransmitted_pkts");
	post_many(IBV_WR_RDMA_WRITE, 8 * MTU, 1);
	expect_completion(a, IBV_WC_RETRY_EXC_ERR);
	expect_cause(a, "no answer");
	expect_stat(a->node, "retransmitted_pkts", before + a->attr.retry_cnt);
}

Test(selective_requester, a_rate_limit_that_holds_a_retry_back_uses_up_no_more)
{
	accept_offer(8);
	a->attr.rate_limit = 100;
	must(prdma_modify_qp(a->qp, &a->attr, IBV_QP_RATE_LIMIT));
	post_many(IBV_WR_RDMA_WRITE, MTU, 1);
	record_start();
	while (record_count() == 0 && endpoint_state(a) == IBV_QPS_RTS)
		sim_step();
	expect_packet(OP_WRITE_ONLY, Q);
	expect_stat(a->node, "local_ack_timeout_err", 1);
}

Test(selective_requester, without_memory_for_a_scoreboard_it_goes_on_as_before)
{
	lose_a_request("", 14);
	script_send(OP_ACK, Q - 1, .syndrome = SYNDROME_ACK);
	expect_successes(1);
	alloc_fail_nth(1);
	send_notice(REPORT, Q);
	cr_assert(alloc_fault_fired());
	record_start();
	post_many(IBV_WR_RDMA_READ, 8, 1);
	cr_assert_eq(((const uint8_t *)expect_packet(OP_READ, Q).bth)[8] & KEEP, 0);
}

/* The responder. */

static void
send_write(uint32_t psn)
{
	script_send(OP_WRITE_ONLY, psn, 8, HERE(0), 8);
}

static void
begin_with(const char *devargs)
{
	script_open_with(devargs);
	script_connect();
	for (uint32_t psn = P; psn != Q; psn++)
		send_write(psn);
	record_start();
}

static void
make_offer(const char *devargs)
{
	begin_with(devargs);
	script_send(OP_WRITE_ONLY, Q - 1, OFFER);
	expect_notice(REPORT, Q, REPORT_LEN);
	expect_silence();
}

static void
inject_kept(const struct script_packet *packet)
{
	struct raw_frame *frame = script_build(packet);

	frame->bytes[AT_KEEP] |= KEEP;
	frame_mend_icrc(frame);
	script_inject(frame);
}

#define send_kept(...) inject_kept(&(struct script_packet){__VA_ARGS__})

Test(selective_responder, a_report_is_laid_out_as_specified)
{
	/* clang-format off */
	static const uint8_t expected[REPORT_LEN + 2 * BLOCK_LEN] = {
		1, 2, 3, 4, 5, 6, 7, 8,		/* echo */
		0, 0, 1, 4,			/* answered */
		0, 1, 0, 0,			/* room */
		0, 0, GAP, 0,
		0, 0, 1, 0x00, 0, 0, 0, 0x40,	/* P + 6 */
		0, 0, 1, 0x20, 0x80, 0, 0, 0,	/* P + 63 */
	};
	/* clang-format on */

	make_offer("");
	send_write(P + 6);
	cr_assert_eq(get(expect_notice(REPORT, Q, REPORT_LEN + BLOCK_LEN), 8), 0);
	send_write(P + 63);
	expect_notice(REPORT, Q, sizeof(expected));
	send_notice(QUERY, Q, STAMP);
	cr_assert_arr_eq(expect_notice(REPORT, Q, sizeof(expected)), expected, sizeof(expected));

	/* Each block is in three reports. */
	send_notice(QUERY, Q, STAMP);
	expect_notice(REPORT, Q, REPORT_LEN + BLOCK_LEN);
	send_notice(QUERY, Q, STAMP);
	expect_notice(REPORT, Q, REPORT_LEN);
	sim_run_for(MILLISECONDS(10));
	expect_silence();
}

Test(selective_responder, a_duplicate_is_reported_even_after_a_rest)
{
	make_offer("");
	sim_run_for(SECONDS(3));
	send_write(Q - 1);
	expect_ack(SYNDROME_ACK, Q - 1);
	cr_assert_eq(get(expect_notice(REPORT, Q, REPORT_LEN) + 16, 4), 1 << 16);
}

Test(selective_responder, selective_0_takes_an_offer_for_a_duplicate)
{
	begin_with("selective=0");
	script_send(OP_WRITE_ONLY, Q - 1, OFFER);
	expect_ack(SYNDROME_ACK, Q - 1);
	send_write(Q + 1);
	expect_ack(SYNDROME_NAK_SEQUENCE, Q);
}

Test(selective_responder, what_only_resembles_an_offer_changes_nothing)
{
	begin_with("");
	script_send(OP_WRITE_ONLY, Q - 1, OFFER + 1);
	script_send(OP_WRITE_ONLY, Q - 1, 8, OFFER, .length = 8);
	script_send(OP_WRITE_ONLY, Q - 200000, OFFER);
	script_send(OP_WRITE_ONLY, Q, OFFER);
	send_notice(QUERY, Q, STAMP);
	expect_stat(a->node, "drop_stale_request", 1);
	expect_stat(a->node, "selective_reports", 0);
}

Test(selective_responder, a_reset_ends_the_agreement)
{
	make_offer("");
	send_write(Q + 1);
	endpoint_set_state(a, IBV_QPS_RESET);
	script_connect();
	send_write(P);
	record_start();
	send_write(P + 2);
	expect_ack(SYNDROME_NAK_SEQUENCE, P + 1);
}

Test(selective_responder, a_response_is_sent_again_as_it_was_until_it_is_freed)
{
	uint8_t old[3 * MTU];

	make_offer("");
	fill(old, sizeof(old), 7);
	memcpy(a->memory, old, sizeof(old));
	send_kept(OP_READ, Q, HERE(0), sizeof(old));
	memset(a->memory, 0, sizeof(old));
	record_start();
	send_kept(OP_READ, Q, HERE(0), sizeof(old));
	expect_silence();

	send_notice(QUERY, Q + 1, STAMP, .first = P, .bits = 1 << (Q + 1 - P));
	cr_assert_arr_eq(expect_packet(OP_READ_RESPONSE_MIDDLE, Q + 1).payload, old + MTU, MTU);
	cr_assert_eq(get(expect_notice(REPORT, Q + 3, REPORT_LEN) + 8, 4), Q + 3);
	expect_stat(a->node, "kept_pkts", 3);

	/* One is freed, and the other was never asked for. */
	send_notice(QUERY, Q + 1, STAMP, .first = P, .bits = 0x9 << (Q - P));
	expect_notice(REPORT, Q + 3, REPORT_LEN);
	expect_stat(a->node, "drop_stale_request", 2);
}

Test(selective_responder, an_atomic_is_answered_again_and_not_executed_again)
{
	uint64_t *word;

	make_offer("");
	word = (uint64_t *)a->memory;
	*word = 100;
	for (uint32_t i = 0; i < 10; i++)
		send_kept(OP_FETCH_ADD, Q + i, HERE(0), .operand = 1);
	record_start();
	send_notice(QUERY, Q, STAMP, .first = P, .bits = 1 << (Q - P));
	cr_assert_eq(get((const uint8_t *)expect_packet(OP_ATOMIC_ACK, Q).extension + 4, 8), 100);
	cr_assert_eq(*word, 110);
}

Test(selective_responder, a_bad_query_is_dropped_by_name)
{
	make_offer("");
	send_kept(OP_READ, Q, HERE(0), 8);
	record_start();
	send_notice(QUERY, Q + 1, STAMP, .padding = -4);
	send_notice(QUERY, Q + 1, STAMP, .padding = 4);
	send_notice(QUERY, Q + 1, STAMP, .padding = 25 * BLOCK_LEN);
	expect_stat(a->node, "drop_bad_length", 3);
	send_notice(QUERY, Q + 2, STAMP);
	send_notice(QUERY, Q - 200000, STAMP);
	expect_stat(a->node, "drop_stale_request", 2);
	expect_silence();

	/* None of them has freed it. */
	send_notice(QUERY, Q, STAMP, .first = P, .bits = 1 << (Q - P));
	expect_packet(OP_READ_RESPONSE_ONLY, Q);
}

Test(selective_responder, an_unreliable_qp_takes_neither)
{
	script_open();
	a = endpoint_open(a->node, &(struct prdma_qp_init_attr){.qp_type = IBV_QPT_UC});
	script_connect();
	send_notice(REPORT, P);
	send_notice(QUERY, P, STAMP);
	expect_stat(a->node, "drop_wrong_service", 2);
	expect_silence();
}

Test(selective_responder, a_query_tries_a_refused_request_again)
{
	make_offer("");
	script_send(OP_SEND_ONLY, Q + 1, 8);
	send_write(Q);
	expect_stat(a->node, "send_rnr_err", 1);
	post_receive(a, 0, 8);
	send_notice(QUERY, Q + 1, STAMP);
	expect_successes(1);
}

Test(selective_responder, holdings_are_dropped_after_two_idle_seconds)
{
	make_offer("");
	send_write(Q + 1);
	sim_run_for(MILLISECONDS(2100));
	send_write(Q);
	record_start();
	send_notice(QUERY, Q + 1, STAMP);
	cr_assert_eq(expect_notice(REPORT, Q + 1, REPORT_LEN)[18], GAP);
}

Test(selective_responder, repairs_keep_to_the_rate_limit)
{
	uint64_t began;

	make_offer("");
	send_kept(OP_READ, Q, HERE(0), 11 * MTU);
	a->attr.rate_limit = 8 * MTU; /* about one in a millisecond */
	must(prdma_modify_qp(a->qp, &a->attr, IBV_QP_RATE_LIMIT));
	record_start();
	began = sim.now;
	send_notice(QUERY, Q, STAMP, .first = P, .bits = 0x7ff << (Q - P));
	while (record_count() < 11 + 1 && sim.now < began + MILLISECONDS(20))
		sim_step();
	cr_assert_eq(record_count(), 11 + 1);
	cr_assert_geq(sim.now - began, MILLISECONDS(10));
}

Test(selective_responder, a_read_beyond_its_depth_waits_and_is_not_called_missing)
{
	struct prdma_qp_status status;

	make_offer("");
	a->attr.rate_limit = 8 * MTU;
	must(prdma_modify_qp(a->qp, &a->attr, IBV_QP_RATE_LIMIT));
	for (uint32_t i = 0; i <= a->attr.max_dest_rd_atomic; i++)
		send_kept(OP_READ, Q + 40 * i, HERE(0), 40 * MTU);
	sim_run_for(MILLISECONDS(30));
	expect_stat(a->node, "rx_read_requests", a->attr.max_dest_rd_atomic);
	must(prdma_query_qp_status(a->qp, &status, sizeof(status)));
	cr_assert_str_eq(status.condition, "rate_limited", "%s", status.reason);
	sim_run_for(MILLISECONDS(30));
	expect_stat(a->node, "rx_read_requests", a->attr.max_dest_rd_atomic + 1);
}
