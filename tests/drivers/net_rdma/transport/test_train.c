/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Whatever a train does, its packets do the same one at a time. */

#include <string.h>

#include <rte_mbuf.h>

#include "drivers/net_rdma/frames.h"
#include "wire/build.h"

enum {
	PACKETS = 40, /* more than a burst */
	AREA = 16384,
	SEEDS = 400,
};

TestSuite(train, .fini = endpoints_stop, .timeout = 120);

#define ONE_OF(type, ...) \
	((const type[]){__VA_ARGS__})[sim_random(sizeof((type[]){__VA_ARGS__}) / sizeof(type))]

static void
reconnect(struct endpoint *end, unsigned int peer_node, uint32_t peer_qpn, uint32_t psn)
{
	endpoint_set_state(end, IBV_QPS_RESET);
	end->attr.sq_psn = end->attr.rq_psn = psn;
	endpoint_connect_to(end, peer_node, peer_qpn);
}

static const char *const compared_stats[] = {
	"rcvd_pkts",  "rcvd_bytes",	   "rx_write_requests",	 "rdma_recvs",
	"rdma_sends", "duplicate_request", "out_of_seq_request", "send_rnr_err",
};

struct outcome {
	uint8_t memory[AREA];
	struct ibv_wc completions[2 * PACKETS];
	uint64_t stats[RTE_DIM(compared_stats)];
	uint64_t drops;
	enum ibv_qp_state state;
	uint32_t expected_psn;
};

static void
count_stats(struct outcome *outcome, const struct endpoint *end, int sign)
{
	for (unsigned int i = 0; i < RTE_DIM(compared_stats); i++)
		outcome->stats[i] += sign * node_stat(end->node, compared_stats[i]);
	outcome->drops += sign * node_drops(end->node);
}

static void
begin_outcome(struct outcome *outcome, struct endpoint *end, unsigned int receives)
{
	memset(outcome, 0, sizeof(*outcome));
	memset(end->memory, UNTOUCHED, AREA);
	for (unsigned int i = 0; i < receives; i++)
		post_receive(end, AREA / 2 + i * 128, 256);
	count_stats(outcome, end, -1);
}

static void
end_outcome(struct outcome *outcome, struct endpoint *end)
{
	struct ibv_qp_attr attr;

	memcpy(outcome->memory, end->memory, AREA);
	cr_assert_geq(prdma_poll_cq(end->cq, 2 * PACKETS, outcome->completions), 0);
	count_stats(outcome, end, 1);
	cr_assert_eq(prdma_query_qp(end->qp, &attr), 0);
	outcome->state = attr.qp_state;
	outcome->expected_psn = attr.rq_psn;
}

/* Receiving. */

static void
spoil(struct script_packet *packet)
{
	switch (sim_random(8)) {
	case 0:
		packet->psn += ONE_OF(int, -1, 1, 1 << 23);
		break;
	case 1:
		packet->rkey ^= ONE_OF(uint32_t, 1, 0x100);
		break;
	case 2:
		packet->addr = (uintptr_t)a->memory + ONE_OF(int, -1, BUFFER_SIZE - 1);
		break;
	case 3:
		packet->length += ONE_OF(int, -1, 1);
		break;
	case 4:
		packet->length = ++packet->payload_len;
		break;
	case 5:
		packet->opcode ^= 1;
		break;
	default:
		break;
	}
}

static void
draw_frames(struct raw_frame *frames, uint8_t service, uint32_t psn)
{
	uint8_t operation = ONE_OF(uint8_t, OP_WRITE_ONLY, OP_WRITE_ONLY, OP_WRITE_ONLY_IMM,
				   OP_SEND_ONLY, OP_SEND_ONLY_IMM);
	uint32_t length = ONE_OF(uint32_t, 0, 1, 6, 8, 17, 200, 300);

	for (unsigned int i = 0; i < PACKETS; i++) {
		struct script_packet packet = {
			service | operation,
			psn + i,
			length,
			(uintptr_t)a->memory + sim_random(AREA / 4),
			a->key,
			length,
			.last_word = i,
		};
		bool is_flawed = sim_chance(3);

		if (is_flawed)
			spoil(&packet);
		packet.psn &= PSN_MASK;
		frames[i] = *script_build(&packet);
		if (packet.payload_len != 0) {
			frames[i]
				.bytes[frames[i].len - ICRC_LEN - pad_for(packet.payload_len) - 1] =
				i;
			frame_mend_icrc(&frames[i]);
		}
		if (is_flawed && sim_chance(30))
			frames[i].bytes[sim_random(frames[i].len)] ^= 1 << sim_random(8);
	}
}

/* Returns the last answer's PSN and syndrome, which cover all before. */
static uint64_t
receive_all(const struct raw_frame *frames, uint32_t psn, unsigned int receives, bool together,
	    struct outcome *outcome)
{
	uint64_t answer = 0;

	reconnect(a, 1, SCRIPT_QPN, psn);
	begin_outcome(outcome, a, receives);
	record_start();
	for (unsigned int i = 0; i < PACKETS; i++) {
		sim_deliver(a->node, sim_frame(frames[i].bytes, frames[i].len));
		if (!together)
			sim_settle();
	}
	sim_settle();
	end_outcome(outcome, a);
	while (record_count() != 0)
		memcpy(&answer, record_take()->bytes + AT_EXTENSION - 4, sizeof(answer));
	return answer;
}

static void
compare_receiving(enum ibv_qp_type type, uint8_t service)
{
	static struct outcome alone, together;
	static struct raw_frame frames[PACKETS];

	sim_start(1);
	a = open_typed(sim_add_node(1, ""), type);
	script_connect();
	for (unsigned int seed = 0; seed < SEEDS; seed++) {
		uint32_t psn = ONE_OF(uint32_t, FIRST_PSN, PSN_MASK - 9);
		unsigned int receives = ONE_OF(unsigned int, PACKETS, PACKETS, 11);
		uint64_t one, other;

		draw_frames(frames, service, psn);
		one = receive_all(frames, psn, receives, false, &alone);
		other = receive_all(frames, psn, receives, true, &together);
		cr_assert_arr_eq(&alone, &together, sizeof(alone), "round %u", seed);
		/* In one burst, a NAK hides the ACK of a duplicate behind it. */
		cr_assert(one == other || alone.stats[5] != 0, "round %u: %lx, %lx", seed, one,
			  other);
	}
}

Test(train, is_received_as_its_packets_are_on_rc)
{
	compare_receiving(IBV_QPT_RC, SERVICE_RC);
}

Test(train, is_received_as_its_packets_are_on_uc)
{
	compare_receiving(IBV_QPT_UC, SERVICE_UC);
}

/* Sending. */

static struct sent {
	unsigned int count;
	uint8_t frames[PACKETS][512];
} * sent;

static bool
keep_frame(struct node *from, struct rte_mbuf *frame)
{
	if (from == a->node && frame->pkt_len <= sizeof(*sent->frames) && sent->count < PACKETS)
		memcpy(sent->frames[sent->count++], rte_pktmbuf_mtod(frame, void *),
		       frame->pkt_len);
	return true;
}

static void
draw_requests(struct ibv_send_wr *wrs, struct ibv_sge *lists)
{
	enum ibv_wr_opcode opcode = IBV_WR_SEND;
	uint32_t length = 0, flags = 0;

	for (unsigned int i = 0; i < PACKETS; i++) {
		if (i == 0 || sim_chance(3))
			opcode = ONE_OF(enum ibv_wr_opcode, IBV_WR_SEND, IBV_WR_SEND_WITH_IMM,
					IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM);
		if (i == 0 || sim_chance(3))
			length = ONE_OF(uint32_t, 0, 1, 6, 8, 17, 255, 256);
		if (i == 0 || sim_chance(3))
			flags = sim_random(16) &
				(IBV_SEND_SOLICITED | IBV_SEND_INLINE | IBV_SEND_SIGNALED);
		lists[i] = sge_at(a, sim_random(AREA), length);
		lists[i].lkey ^= sim_chance(1);
		wrs[i] = (struct ibv_send_wr){
			i,
			NULL,
			&lists[i],
			1,
			opcode,
			flags | (sim_chance(5) ? IBV_SEND_SIGNALED : 0),
			.imm_data = i,
			.wr.rdma = {(uintptr_t)b->memory + sim_random(AREA / 4), b->key},
		};
	}
}

static void
send_all(struct ibv_send_wr *wrs, uint32_t psn, bool together, struct outcome *outcome,
	 struct ibv_wc *completions)
{
	reconnect(a, 1, prdma_qp_num(b->qp), psn);
	reconnect(b, 0, prdma_qp_num(a->qp), psn);
	begin_outcome(outcome, b, PACKETS);
	memset(sent, 0, sizeof(*sent));
	for (unsigned int i = 0; i < PACKETS; i++)
		wrs[i].next = together && i + 1 < PACKETS ? &wrs[i + 1] : NULL;
	for (unsigned int i = 0; i < (together ? 1 : PACKETS); i++) {
		post(a, &wrs[i]);
		sim_settle();
	}
	end_outcome(outcome, b);
	memset(completions, 0, PACKETS * sizeof(*completions));
	cr_assert_geq(prdma_poll_cq(a->cq, PACKETS, completions), 0);
}

static void
compare_sending(enum ibv_qp_type type, const char *ours, const char *theirs, const char *vlan)
{
	static struct ibv_wc completions[2][PACKETS];
	static struct outcome outcomes[2];
	static struct sent frames[2];
	struct ibv_send_wr wrs[PACKETS];
	struct ibv_sge lists[PACKETS];
	char devargs[64];

	sim_start(2);
	snprintf(devargs, sizeof(devargs), "addr=%s%s", ours, vlan);
	a = open_typed(sim_add_node(1, devargs), type);
	snprintf(devargs, sizeof(devargs), "addr=%s%s", theirs, vlan);
	b = open_typed(sim_add_node(1, devargs), type);
	a->attr.ah_attr.grh.dgid = gid_of(theirs);
	b->attr.ah_attr.grh.dgid = gid_of(ours);
	endpoints_connect(a, b);
	post(a, request(a, b, IBV_WR_RDMA_WRITE, 8));
	expect_completion(a, IBV_WC_SUCCESS);
	sim_settle();
	fill(a->memory, BUFFER_SIZE, 1);
	sim.filter = keep_frame;
	for (unsigned int seed = 0; seed < SEEDS / 4; seed++) {
		uint32_t psn = ONE_OF(uint32_t, FIRST_PSN, PSN_MASK - 9);

		draw_requests(wrs, lists);
		for (unsigned int together = 0; together < 2; together++) {
			sent = &frames[together];
			send_all(wrs, psn, together, &outcomes[together], completions[together]);
		}
		cr_assert_arr_eq(&frames[0], &frames[1], sizeof(*frames), "round %u", seed);
		cr_assert_arr_eq(&outcomes[0], &outcomes[1], sizeof(*outcomes), "round %u", seed);
		cr_assert_arr_eq(completions[0], completions[1], sizeof(*completions), "round %u",
				 seed);
	}
}

Test(train, is_sent_as_its_requests_are_on_rc)
{
	compare_sending(IBV_QPT_RC, "192.0.2.1", "192.0.2.2", "/24");
}

Test(train, is_sent_as_its_requests_are_on_uc_with_a_tag)
{
	compare_sending(IBV_QPT_UC, "192.0.2.1", "192.0.2.2", "/24@100");
}

Test(train, is_sent_as_its_requests_are_over_ipv6)
{
	compare_sending(IBV_QPT_RC, "2001:db8::1", "2001:db8::2", "/64");
}

Test(train, is_sent_as_its_requests_are_over_ipv6_with_a_tag)
{
	compare_sending(IBV_QPT_RC, "2001:db8::1", "2001:db8::2", "/64@100");
}
