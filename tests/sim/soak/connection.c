/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <fcntl.h>

#include "sim/soak/soak.h"
#include "transport/qp.h"

enum {
	PSN_RANGES = 32,
	RNR_FOREVER = 7,
	/* Of the eight that a request has, on a network that does nothing else wrong. */
	TIMEOUTS_TO_RIDE_OUT = 4,
};

static_assert(2 * SOAK_LIVES <= PSN_RANGES, "each side has a range of its own");

static void *
exists(void *object)
{
	SOAK_CHECK(object != NULL, "%s", prdma_last_error());
	return object;
}

static struct prdma_cq *
create_cq(const struct side *side)
{
	struct prdma_cq_init_attr attr = {
		.comp_mask = side->channel != NULL ? PRDMA_CQ_INIT_CHANNEL : 0,
		.cqe = MOST_RECEIVES,
		.channel = side->channel,
	};

	return exists(prdma_create_cq(side->end.node->ctx, &attr));
}

static void
create_srq(struct side *side, struct prdma_qp_init_attr *init)
{
	struct prdma_srq_init_attr attr = {.attr = {MOST_RECEIVES, MOST_PIECES}};
	struct ibv_xrcd_init_attr domain = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					    O_CREAT};

	init->comp_mask = PRDMA_QP_INIT_SRQ;
	if (init->qp_type == IBV_QPT_XRC_RECV) {
		side->xrcd = exists(prdma_open_xrcd(side->end.node->ctx, &domain));
		init->comp_mask = PRDMA_QP_INIT_XRCD;
		attr.comp_mask = PRDMA_SRQ_INIT_XRC;
		attr.xrcd = init->xrcd = side->xrcd;
		attr.cq = side->recv_cq;
	}
	side->end.srq = init->srq = exists(prdma_create_srq(side->end.node->pd, &attr));
	side->srq_num = prdma_srq_num(side->end.srq);
}

static void
create_queues(struct side *side, struct node *node, enum ibv_qp_type type)
{
	struct prdma_qp_init_attr init = {
		.qp_type = type,
		.cap = {side->connection->depth, MOST_RECEIVES, MOST_PIECES, MOST_PIECES,
			LONGEST_INLINE},
	};

	side->end = (struct endpoint){.node = node, .type = type};
	if (sim_chance(25))
		side->channel = exists(prdma_create_comp_channel(node->ctx));
	init.send_cq = side->end.cq = create_cq(side);
	init.recv_cq = side->recv_cq = create_cq(side);
	if (type == IBV_QPT_XRC_RECV || (type != IBV_QPT_XRC_SEND && sim_chance(25)))
		create_srq(side, &init);

	/* UC takes a message whatever its PSN, so it cannot tell one that was for a predecessor. */
	for (;;) {
		side->end.qp = exists(prdma_create_qp(node->pd, &init));
		side->qpn = prdma_qp_num(side->end.qp);
		if (type != IBV_QPT_UC || host_claim_uc_number(node, side->qpn))
			return;
		SOAK_MUST(prdma_destroy_qp(side->end.qp));
	}
}

static void
destroy_queues(struct side *side)
{
	if (side->end.qp != NULL)
		SOAK_MUST(prdma_destroy_qp(side->end.qp));
	if (side->end.srq != NULL)
		SOAK_MUST(prdma_destroy_srq(side->end.srq));
	if (side->xrcd != NULL)
		SOAK_MUST(prdma_close_xrcd(side->xrcd));
	if (side->end.cq != NULL) {
		SOAK_MUST(prdma_destroy_cq(side->end.cq));
		SOAK_MUST(prdma_destroy_cq(side->recv_cq));
	}
	if (side->channel != NULL)
		SOAK_MUST(prdma_destroy_comp_channel(side->channel));
}

static void
register_memory(struct side *side)
{
	static const unsigned int rights[AREAS] = {
		[AREA_LOCAL] = IBV_ACCESS_LOCAL_WRITE,
		[AREA_RECEIVES] = IBV_ACCESS_LOCAL_WRITE,
		[AREA_TARGET] = ACCESS_ALL,
		[AREA_WINDOW] = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND,
	};
	const struct connection *connection = side->connection;
	unsigned int index = 2 * (connection - soak.connections) + (side - connection->sides);

	for (unsigned int use = 0; use < AREAS; use++)
		area_open(&side->areas[use], index * AREAS + use, side->end.node->pd, rights[use]);
}

/* Frames outlive their QPs, and only the PSN tells a successor that they are not its own. */
static uint32_t
draw_psn(unsigned int range)
{
	/* An odd factor puts a predecessor's PSNs now behind and now ahead. */
	uint32_t place = (range - soak.wrapping_range) * 13 % PSN_RANGES;

	return (place * ((PSN_MASK + 1) / PSN_RANGES) - sim_random(60)) & PSN_MASK;
}

static void
choose_attributes(struct connection *connection)
{
	static const enum ibv_mtu mtus[] = {IBV_MTU_256, IBV_MTU_1024, IBV_MTU_1024, IBV_MTU_4096};
	struct ibv_qp_attr common = {
		.port_num = 1,
		.qkey = TEST_QKEY + soak.lives,
		.qp_access_flags = ACCESS_ALL,
		.ah_attr = {.is_global = 1, .port_num = 1},
		.timeout = SOAK_TIMEOUT,
		.retry_cnt = 7,
	};

	common.path_mtu = SOAK_PICK(mtus);
	common.ah_attr.grh.sgid_index = sim_random(2);
	common.max_rd_atomic = common.max_dest_rd_atomic = 1 + sim_random(6);
	common.min_rnr_timer = 1 + sim_random(6);
	common.rnr_retry = sim_chance(95) ? RNR_FOREVER : sim_random(2);
	if (common.rnr_retry != RNR_FOREVER)
		excuse(connection, STATUS(RNR_RETRY_EXC_ERR));

	connection->sides[0].end.attr = connection->sides[1].end.attr = common;
	FOREACH_SIDE(side, connection) {
		struct ibv_qp_attr *theirs = &side->peer->end.attr;

		side->end.attr.sq_psn = theirs->rq_psn =
			draw_psn(2 * soak.lives + (side - connection->sides));
		SOAK_MUST(prdma_query_gid(side->end.node->dev, 1, common.ah_attr.grh.sgid_index,
					  &theirs->ah_attr.grh.dgid));
	}
}

static void
begin_life(struct connection *connection)
{
	static const uint32_t longest[] = {64, 1500, 4096, LONGEST_MESSAGE};
	enum ibv_qp_type type = connection->sides->end.type;

	connection->longest = longest[sim_random(RTE_DIM(longest) - (type == IBV_QPT_UD))];
	connection->excused = STATUS(SUCCESS);
	connection->cut_off = 0;
	if (sim.faults.loss > 5)
		excuse(connection, 0);
	choose_attributes(connection);
	soak.lives++;

	FOREACH_SIDE(side, connection) {
		memset(side->areas, 0, sizeof(*side) - offsetof(struct side, areas));
		side->quota =
			side->end.type == IBV_QPT_XRC_RECV ? 0 : 1 + sim_random(MOST_REQUESTS);
		register_memory(side);
		endpoint_connect_to(&side->end, side->peer->end.node->index, side->peer->qpn);
		soak_tell(side, "%s to qp %u of host %u, from PSN %u, MTU %u",
			  prdma_qp_type_str(side->end.type), side->peer->qpn,
			  side->peer->end.node->index, side->end.attr.sq_psn,
			  128U << side->end.attr.path_mtu);
		if ((type == IBV_QPT_RC || type == IBV_QPT_UC) && sim_chance(60))
			side_bind_window(side);
	}
}

static void
end_life(struct connection *connection)
{
	excuse(connection, 0);
	FOREACH_SIDE(side, connection) {
		if (side->abandoned)
			continue;
		soak_tell(side, "is done");
		endpoint_set_state(&side->end, IBV_QPS_ERR);
		judge_flush(side);
	}
	FOREACH_SIDE(side, connection)
		judge_remains(side);
	FOREACH_SIDE(side, connection) {
		if (side->ah != NULL)
			SOAK_MUST(prdma_destroy_ah(side->ah));
		side->ah = NULL;
		if (side->window != NULL)
			SOAK_MUST(prdma_dealloc_mw(side->window));
		for (unsigned int use = 0; use < AREAS; use++)
			area_close(&side->areas[use]);
	}
}

void
connection_open(struct connection *connection)
{
	static const enum ibv_qp_type types[] = {IBV_QPT_RC,	   IBV_QPT_RC, IBV_QPT_RC,
						 IBV_QPT_XRC_SEND, IBV_QPT_UC, IBV_QPT_UD};
	enum ibv_qp_type type = SOAK_PICK(types);
	unsigned int one = sim_random(sim.node_count);
	unsigned int distance = sim_chance(10) ? 0 : 1 + sim_random(sim.node_count - 1);
	unsigned int other = (one + distance) % sim.node_count;
	struct side *sides = connection->sides;

	if (sim.nodes[one].dev == NULL || sim.nodes[other].dev == NULL)
		return;
	*connection = (struct connection){
		.open = true,
		.reliable = type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND,
		.depth = 1 + sim_random(16),
		.sides = {{connection, &sides[1]}, {connection, &sides[0]}},
	};
	create_queues(&sides[0], &sim.nodes[one], type);
	create_queues(&sides[1], &sim.nodes[other],
		      type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : type);
	begin_life(connection);
}

/* An SRQ would keep the receives of the last life. */
static bool
can_live_again(const struct side *side)
{
	return side->end.qp != NULL && side->end.srq == NULL && side->xrcd == NULL &&
	       side->end.type != IBV_QPT_UC;
}

static void
renew_or_close(struct connection *connection)
{
	end_life(connection);
	if (soak.lives < SOAK_LIVES && can_live_again(&connection->sides[0]) &&
	    can_live_again(&connection->sides[1]) && sim_chance(50)) {
		soak_count("connections reset and made again");
		FOREACH_SIDE(side, connection)
			endpoint_set_state(&side->end, IBV_QPS_RESET);
		begin_life(connection);
		return;
	}
	FOREACH_SIDE(side, connection)
		destroy_queues(side);
	connection->open = false;
}

/* A responder that waits for ARP is as silent as one behind a partition. */
static bool
lacks_next_hop(const struct side *side)
{
	const struct neighbour *hop =
		side->abandoned ? NULL : net_qp_of(side->end.qp)->path.next_hop;

	return hop != NULL && atomic_load(&hop->mac) == 0;
}

static void
resume(struct side *side)
{
	enum ibv_qp_state state = endpoint_state(&side->end);

	side->suspended = false;
	if (state != IBV_QPS_SQD && state != IBV_QPS_SQE)
		return;
	soak_tell(side, "returns to RTS");
	endpoint_set_state(&side->end, IBV_QPS_RTS);
}

void
connection_step(struct connection *connection, uint64_t elapsed, bool outage)
{
	bool lossy = sim.faults.loss + sim.faults.reordering + sim.faults.corruption != 0;
	bool done = true;

	if (outage || lacks_next_hop(&connection->sides[0]) ||
	    lacks_next_hop(&connection->sides[1]))
		connection->cut_off += elapsed;
	if (connection->cut_off >
	    (lossy ? 1 : TIMEOUTS_TO_RIDE_OUT) * prdma_timeout_ns(SOAK_TIMEOUT))
		excuse(connection, 0);

	judge_completions(connection);
	FOREACH_SIDE(side, connection) {
		if (side->abandoned)
			continue;
		if (side->suspended && sim_chance(10))
			resume(side);
		side_post(side);
		done &= side->completed == side->quota;
	}
	if (done)
		renew_or_close(connection);
}

void
side_revoke_all(struct side *side)
{
	for (unsigned int use = 0; use < AREAS; use++)
		area_revoke(&side->areas[use]);
}

void
side_abandon(struct side *side)
{
	judge_completions(side->connection);
	side_revoke_all(side);
	side->abandoned = true;
}

void
side_forget_objects(struct side *side)
{
	side_revoke_all(side);
	side->abandoned = true;
	side->end = (struct endpoint){.node = side->end.node, .type = side->end.type};
	side->recv_cq = NULL;
	side->channel = NULL;
	side->xrcd = NULL;
	side->ah = NULL;
	side->window = NULL;
	for (unsigned int use = 0; use < AREAS; use++)
		side->areas[use].mr = NULL;
}
