/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Frames into a live QP of each transport, among the program's requests and the passing of time. */

#include "host_frames.h"
#include "peer.h"
#include "queue_pair.h"
#include "stage.h"
#include "wire/selective.h"

enum {
	RC,
	XRC_SEND,
	XRC_RECV,
	UC = 0,
	UD,
	/* What makes the timeout of the usual attributes pass, in a PAUSE. */
	TIMEOUT = 27,
};

static void
open_qp(const struct setting *setting, enum ibv_qp_type type)
{
	stage_open(setting->stage, queue_pair_devargs(setting, "mad=0"));
	queue_pair_open(setting, type);
}

static void
open_reliable(const struct setting *setting)
{
	static const enum ibv_qp_type types[] = {
		[RC] = IBV_QPT_RC, [XRC_SEND] = IBV_QPT_XRC_SEND, [XRC_RECV] = IBV_QPT_XRC_RECV};

	open_qp(setting, types[setting->kind % RTE_DIM(types)]);
	watch_queries();
}

static void
open_unreliable(const struct setting *setting)
{
	open_qp(setting, setting->kind % 2 == UC ? IBV_QPT_UC : IBV_QPT_UD);
}

#define SENT(operation, ...)                                \
	{                                                   \
		PACKET, .what = OP_##operation, __VA_ARGS__ \
	}
#define POSTED(opcode, ...)                                \
	{                                                  \
		POST, .what = IBV_WR_##opcode, __VA_ARGS__ \
	}

static void
seed_streams(struct setting setting)
{
	SEED(setting, {RECEIVE, .what = 2, .how = SCATTERED, .length = 700, .code = 100},
	     SENT(SEND_FIRST), SENT(SEND_MIDDLE), SENT(SEND_LAST_IMM, .length = 188), {AGAIN},
	     SENT(SEND_ONLY, .how = CONGESTED, .length = 5), SENT(SEND_LAST, .offset = 2),
	     SENT(WRITE_ONLY_IMM, .length = 9), SENT(SEND_ONLY));
	SEED(setting, SENT(WRITE_FIRST, .length = 600), SENT(WRITE_MIDDLE), SENT(WRITE_LAST),
	     SENT(WRITE_ONLY, .length = 8, .which = READ_ONLY), {RENEW},
	     SENT(WRITE_FIRST, .length = 600), {DEREGISTER}, SENT(WRITE_MIDDLE));
}

static void
seed_responder(struct setting setting)
{
	seed_streams(setting);
	SEED(setting, SENT(READ, .length = 700), {AGAIN}, SENT(FETCH_ADD, .value = 1), {AGAIN},
	     SENT(COMPARE_SWAP, .how = FROM_START), SENT(ATOMIC_WRITE, .length = 8), {BLOCK},
	     SENT(READ, .length = AREA_SIZE), {REPEAT, .what = 4}, {BLOCK});
}

static void
seed_requester(struct setting setting)
{
	SEED(setting, POSTED(SEND, .length = 600), POSTED(RDMA_WRITE, .length = 8, .how = INLINED),
	     SENT(ACK, .code = SYNDROME_KIND_RNR | 1), {PAUSE, .what = 16},
	     SENT(ACK, .offset = 1, .code = SYNDROME_NAK_SEQUENCE), {PACKET, .what = OPCODE_CNP},
	     {PAUSE, .what = TIMEOUT}, SENT(ACK, .offset = 2), POSTED(SEND),
	     {PAUSE, .what = TIMEOUT, .how = 15});
	SEED(setting, POSTED(RDMA_READ, .length = 700, .how = SCATTERED, .code = 9),
	     POSTED(ATOMIC_FETCH_AND_ADD, .length = 8), POSTED(SEND, .how = FENCED), {MOVE},
	     SENT(READ_RESPONSE_FIRST), SENT(ACK, .offset = 1), SENT(READ_RESPONSE_MIDDLE),
	     SENT(READ_RESPONSE_LAST), SENT(ATOMIC_ACK), {MOVE, .what = 1},
	     SENT(ACK, .code = SYNDROME_NAK_ACCESS));
}

/* It holds requests and keeps responses, repairs some, and is left with both. */
static void
seed_selective_responder(struct setting setting)
{
	SEED(setting, SENT(WRITE_ONLY, .length = 8), {OFFER},
	     SENT(READ, .how = KEPT, .length = 700), SENT(FETCH_ADD, .how = KEPT),
	     SENT(WRITE_ONLY, .offset = 1, .length = 8), {AGAIN}, SENT(SEND_ONLY, .offset = 2),
	     SENT(READ, .how = KEPT, .offset = 3, .length = 8),
	     {QUERY, .offset = -4, .which = 1, .value = 0xa}, SENT(WRITE_ONLY, .length = 8),
	     {RECEIVE, .length = 8}, {QUERY}, SENT(SEND_ONLY, .offset = 1), {PAUSE, .what = 32});
	SEED(setting, SENT(WRITE_ONLY, .length = 8), {OFFER}, {HOLD},
	     SENT(READ, .how = KEPT, .length = AREA_SIZE),
	     SENT(READ, .how = KEPT, .offset = 32, .length = 8),
	     SENT(FETCH_ADD, .how = KEPT, .offset = 33), SENT(FETCH_ADD, .how = KEPT, .offset = 34),
	     {HOLD}, {QUERY, .offset = -20, .which = 2, .value = UINT32_MAX}, {QUERY});
}

/* After a loss it offers, and is selective with nothing in flight. */
#define AGREED                                                                 \
	POSTED(SEND, .length = 600), SENT(ACK, .code = SYNDROME_NAK_SEQUENCE), \
		SENT(ACK, .offset = 2), POSTED(SEND),                          \
	{                                                                      \
		REPORT, .offset = 1                                            \
	}

static void
seed_selective_requester(struct setting setting)
{
	SEED(setting, AGREED, POSTED(RDMA_WRITE, .length = 2000), POSTED(SEND, .how = FENCED),
	     {REPORT, .what = REPORT_GAP, .which = 1, .value = 0x76}, {PAUSE, .what = 17},
	     {REPORT, .offset = 1}, {PAUSE, .what = 21}, {REPORT, .what = REPORT_GAP, .code = 1},
	     SENT(ACK, .offset = 7, .code = SYNDROME_KIND_RNR | 1), {PAUSE, .what = TIMEOUT},
	     {REPORT, .what = 2, .offset = 1}, {PAUSE, .what = 31});
	SEED(setting, AGREED, POSTED(RDMA_READ, .length = 1024),
	     POSTED(ATOMIC_FETCH_AND_ADD, .length = 8), POSTED(SEND),
	     SENT(READ_RESPONSE_MIDDLE, .offset = 1), SENT(ATOMIC_ACK, .offset = 4),
	     {PAUSE, .what = 17}, {REPORT, .offset = 6, .code = 1}, SENT(READ_RESPONSE_FIRST),
	     SENT(READ_RESPONSE_MIDDLE), {MOVE}, SENT(READ_RESPONSE_LAST), {PAUSE, .what = 31});
}

static void
seed_reliable(void)
{
	seed_selective_responder(SETTING(.kind = RC));
	seed_selective_responder(SETTING(ON_IPV6 | TWO_LANES, XRC_RECV, NO_HOLD | SPRAYING));
	seed_selective_responder(SETTING(EMBEDDED, RC, WITH_MBUFS, .rate = 10000));
	seed_selective_requester(SETTING(0, RC, FREE_WINDOW | SPRAYING));
	seed_selective_requester(SETTING(ON_IPV6, XRC_SEND, NO_HOLD, .window = 9));
	seed_responder(SETTING(.kind = RC));
	seed_responder(SETTING(ON_IPV6 | ON_VLAN | TWO_LANES, RC, WITH_SRQ));
	seed_responder(SETTING(EMBEDDED, XRC_RECV));
	seed_streams(SETTING(TWO_LANES, RC, WITH_MBUFS));
	seed_streams(SETTING(EMBEDDED, RC, WITH_MBUFS | TINY_CQ));
	seed_responder(SETTING(0, RC, REFILLING | CHOSEN_KEYS));
	seed_requester(SETTING(.kind = RC));
	seed_requester(SETTING(ON_IPV6, XRC_SEND, .window = 5, .rate = 10000));
	SEED(SETTING(.kind = RC), POSTED(BIND_MW), SENT(WRITE_ONLY, .length = 8, .which = WINDOW),
	     {RECEIVE, .length = 8}, SENT(SEND_ONLY_INVALIDATE, .which = WINDOW),
	     POSTED(LOCAL_INV));
	SEED(SETTING(PEER_UNRESOLVED, RC, TINY_CQ), POSTED(SEND), {REPEAT, .what = 4}, {RESOLVE},
	     SENT(ACK, .offset = 4));
}

static void
seed_unreliable(void)
{
	seed_streams(SETTING(.kind = UC));
	seed_streams(SETTING(ON_IPV6 | TWO_LANES, UC, WITH_SRQ));
	seed_streams(SETTING(ON_VLAN, UC, WITH_MBUFS | CHOSEN_KEYS));
	SEED(SETTING(TWO_LANES, UD, WITH_MBUFS), {JOIN}, SENT(SEND_ONLY_IMM, .length = 100),
	     SENT(SEND_ONLY, .how = TO_GROUP, .length = 7));
	SEED(SETTING(.kind = UC), POSTED(SEND, .length = 600), POSTED(BIND_MW),
	     POSTED(RDMA_WRITE, .length = 1, .how = BAD_LKEY), {MOVE, .what = 1});
	for (unsigned int flags = 0; flags < EMBEDDED; flags += ON_IPV6 | TWO_LANES)
		SEED(SETTING(flags, UD), {RECEIVE, .what = 3, .length = 140}, {JOIN},
		     SENT(SEND_ONLY_IMM, .length = 100), SENT(SEND_ONLY, .code = 1),
		     SENT(SEND_ONLY, .how = TO_GROUP | CONGESTED), SENT(SEND_ONLY, .length = 101),
		     POSTED(SEND, .host = GROUP), POSTED(SEND, .host = STRANGER),
		     {PAUSE, .what = 29, .how = 7}, POSTED(SEND, .host = US));
}

const struct target reliable_target = {
	"reliable",
	&(const struct play){open_reliable,
			     queue_pair_reap,
			     queue_pair_close,
			     {QUEUE_PAIR_ACTIONS, [RESOLVE] = send_resolution, [OFFER] = send_offer,
			      [REPORT] = send_report, [QUERY] = send_selective_query}},
	.make_seeds = seed_reliable,
	MILESTONES("rdma_recvs", "rdma_sends", "rx_write_requests", "rx_read_requests",
		   "rx_atomic_requests", "duplicate_request", "out_of_seq_request", "send_rnr_err",
		   "rcvd_rnr_err", "rcvd_seq_err", "implied_nak_seq_err", "local_ack_timeout_err",
		   "np_cnp_sent", "rp_cnp_handled", "handed_over_pkts", "tx_shortages",
		   "read_completed", "RETRY_EXC_ERR", "REM_ACCESS_ERR", "mbuf", "mbuf_chain",
		   "held_pkts", "kept_pkts", "hold_shortages", "selective_offers",
		   "selective_reports", "selective_losses"),
};

const struct target unreliable_target = {
	"unreliable",
	&(const struct play){
		open_unreliable,
		queue_pair_reap,
		queue_pair_close,
		{QUEUE_PAIR_ACTIONS, [RESOLVE] = send_resolution, [JOIN] = join_group}},
	.make_seeds = seed_unreliable,
	MILESTONES("rdma_recvs", "rdma_sends", "rx_write_requests", "drop_broken_message",
		   "drop_access_denied", "drop_no_receive", "drop_bad_qkey", "drop_no_neighbour",
		   "handed_over_pkts", "LOC_PROT_ERR", "mbuf", "mbuf_chain"),
};
