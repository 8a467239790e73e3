/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdbool.h>

#include <rte_mbuf.h>

#include "common/endpoint.h"
#include "common/failure.h"

#define HOP_LIMIT 64
#define REMOTE_ACCESS (ENDPOINT_ACCESS & ~IBV_ACCESS_LOCAL_WRITE)

#define INIT_MASK (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define PEER_MASK (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RESPONDER_MASK (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define RETRY_MASK (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)

/* What each type needs on its way into INIT, RTR and RTS. */
static const int masks[][IBV_QPS_RTS + 1] = {
	[IBV_QPT_RC] = {0, INIT_MASK | IBV_QP_ACCESS_FLAGS, PEER_MASK | RESPONDER_MASK,
			IBV_QP_SQ_PSN | RETRY_MASK},
	[IBV_QPT_UC] = {0, INIT_MASK | IBV_QP_ACCESS_FLAGS, PEER_MASK, IBV_QP_SQ_PSN},
	[IBV_QPT_UD] = {0, INIT_MASK | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN},
};

int
endpoint_open(struct endpoint *ep, struct prdma_device *dev, int lane, const char *owner)
{
	const struct prdma_qp_init_attr wish = {
		.comp_mask = lane < 0 ? 0 : PRDMA_QP_INIT_LANE,
		.qp_type = IBV_QPT_RC,
		.lane = lane < 0 ? 0 : lane,
	};

	return endpoint_open_as(ep, dev, &wish, owner);
}

int
endpoint_open_as(struct endpoint *ep, struct prdma_device *dev,
		 const struct prdma_qp_init_attr *wish, const char *owner)
{
	uint32_t receives =
		wish->cap.max_recv_wr != 0 ? wish->cap.max_recv_wr : ENDPOINT_RECV_DEPTH;
	const struct prdma_cq_init_attr cq_attr = {.cqe = ENDPOINT_SEND_DEPTH + receives};
	struct prdma_qp_init_attr attr = *wish;

	attr.cap = (struct ibv_qp_cap){
		.max_send_wr = ENDPOINT_SEND_DEPTH,
		.max_recv_wr = receives,
		.max_send_sge = 1,
		.max_recv_sge =
			(wish->comp_mask & PRDMA_QP_INIT_MBUFS) != 0 ? ENDPOINT_MBUF_SEGMENTS : 1,
		.max_inline_data = ENDPOINT_INLINE_SIZE,
	};
	*ep = (struct endpoint){
		.dev = dev, .type = wish->qp_type, .ctx = prdma_open_device(dev, owner)};
	if (ep->ctx != NULL)
		ep->pd = prdma_alloc_pd(ep->ctx);
	if (ep->pd != NULL)
		ep->cq = prdma_create_cq(ep->ctx, &cq_attr);
	attr.send_cq = attr.recv_cq = ep->cq;
	if (ep->cq != NULL)
		ep->qp = prdma_create_qp(ep->pd, &attr);
	if (ep->qp == NULL) {
		fail_as_prdma();
		endpoint_close(ep);
		return -1;
	}
	ep->lane = prdma_qp_lane(ep->qp);
	return 0;
}

static void
forget_datagram_peer(struct endpoint *ep)
{
	if (ep->ah != NULL)
		prdma_destroy_ah(ep->ah);
	ep->ah = NULL;
}

void
endpoint_close(struct endpoint *ep)
{
	forget_datagram_peer(ep);
	if (ep->qp != NULL)
		prdma_destroy_qp(ep->qp);
	if (ep->cq != NULL)
		prdma_destroy_cq(ep->cq);
	if (ep->pd != NULL)
		prdma_dealloc_pd(ep->pd);
	if (ep->ctx != NULL)
		prdma_close_device(ep->ctx);
	*ep = (struct endpoint){0};
}

enum ibv_qp_state
endpoint_state(const struct endpoint *ep)
{
	struct ibv_qp_attr attr;

	return prdma_query_qp(ep->qp, &attr) == 0 ? attr.qp_state : IBV_QPS_UNKNOWN;
}

int
endpoint_set_state(struct endpoint *ep, enum ibv_qp_state state)
{
	const struct ibv_qp_attr attr = {.qp_state = state};

	return check_prdma(prdma_modify_qp(ep->qp, &attr, IBV_QP_STATE));
}

int
endpoint_prepare(struct endpoint *ep)
{
	const struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = ENDPOINT_PORT,
		.qp_access_flags = REMOTE_ACCESS,
		.qkey = ep->qkey,
	};

	return check_prdma(
		prdma_modify_qp(ep->qp, &attr, IBV_QP_STATE | masks[ep->type][IBV_QPS_INIT]));
}

static int
bring_up(struct endpoint *ep, struct ibv_qp_attr *attr)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		attr->qp_state = state;
		if (check_prdma(prdma_modify_qp(ep->qp, attr,
						IBV_QP_STATE | masks[ep->type][state])) == 0)
			continue;
		if (state != IBV_QPS_INIT)
			endpoint_set_state(ep, IBV_QPS_RESET);
		return -1;
	}
	return 0;
}

int
endpoint_connect(struct endpoint *ep, uint32_t psn, const struct endpoint_address *peer,
		 const struct connection_options *options)
{
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	struct ibv_qp_attr attr;

	if (prdma_query_device(ep->dev, &device) < 0 ||
	    prdma_query_port(ep->dev, ENDPOINT_PORT, &port) < 0)
		return fail_as_prdma();

	attr = (struct ibv_qp_attr){
		.port_num = ENDPOINT_PORT,
		.qp_access_flags = REMOTE_ACCESS,
		.qkey = ep->qkey,
		.ah_attr.is_global = 1,
		.ah_attr.port_num = ENDPOINT_PORT,
		.ah_attr.grh.dgid = peer->gid,
		.ah_attr.grh.sgid_index = options->sgid_index,
		.ah_attr.grh.hop_limit = HOP_LIMIT,
		.path_mtu = options->path_mtu != 0 ? options->path_mtu : port.active_mtu,
		.dest_qp_num = peer->qp_num,
		.rq_psn = peer->psn,
		.sq_psn = psn,
		.max_dest_rd_atomic = RTE_MIN(device.max_qp_rd_atom, UINT8_MAX),
		.max_rd_atomic = RTE_MIN(device.max_qp_init_rd_atom, UINT8_MAX),
		.min_rnr_timer = ENDPOINT_RNR_TIMER,
		.timeout = options->timeout,
		.retry_cnt = options->retry_cnt,
		.rnr_retry = options->rnr_retry,
	};
	if (options->rd_atomic != 0)
		attr.max_rd_atomic = attr.max_dest_rd_atomic = options->rd_atomic;
	ep->peer_qp_num = peer->qp_num;
	if (ep->type == IBV_QPT_UD) {
		forget_datagram_peer(ep);
		ep->ah = prdma_create_ah(ep->pd, &attr.ah_attr);
		if (ep->ah == NULL)
			return fail_as_prdma();
	}
	return bring_up(ep, &attr);
}

static int
connect_to_local(struct endpoint *ep, const struct endpoint *peer, uint32_t psn,
		 const struct connection_options *options)
{
	struct endpoint_address address = {.qp_num = prdma_qp_num(peer->qp), .psn = psn};

	if (prdma_query_gid(peer->dev, ENDPOINT_PORT, options->sgid_index, &address.gid) < 0)
		return fail_as_prdma();
	return endpoint_connect(ep, psn, &address, options);
}

int
endpoint_connect_pair(struct endpoint *a, struct endpoint *b, uint32_t psn,
		      const struct connection_options *options)
{
	struct connection_options agreed = *options;
	struct ibv_port_attr port_a, port_b;

	if (prdma_query_port(a->dev, ENDPOINT_PORT, &port_a) < 0 ||
	    prdma_query_port(b->dev, ENDPOINT_PORT, &port_b) < 0)
		return fail_as_prdma();
	if (agreed.path_mtu == 0)
		agreed.path_mtu = RTE_MIN(port_a.active_mtu, port_b.active_mtu);

	if (connect_to_local(a, b, psn, &agreed) < 0)
		return -1;
	if (connect_to_local(b, a, psn, &agreed) < 0) {
		endpoint_set_state(a, IBV_QPS_RESET);
		return -1;
	}
	return 0;
}

/* Only a reset empties a receive queue. The peer does not notice, as the PSNs carry on. */
int
endpoint_cancel_receives(struct endpoint *ep)
{
	struct ibv_qp_attr attr;

	if (prdma_query_qp(ep->qp, &attr) < 0)
		return fail_as_prdma();
	if (endpoint_set_state(ep, IBV_QPS_RESET) < 0)
		return -1;
	return bring_up(ep, &attr);
}

void
endpoint_discard_completions(struct endpoint *ep)
{
	struct ibv_wc wc;

	while (prdma_poll_cq(ep->cq, 1, &wc) > 0)
		rte_pktmbuf_free(prdma_wc_mbuf(&wc));
}

int
endpoint_fail(struct endpoint *ep, enum ibv_wc_status status)
{
	char cause[PRDMA_CAUSE_SIZE];
	bool known = prdma_qp_error_cause(ep->qp, cause, sizeof(cause)) > 0;

	return fail("QP %u of %s: %s%s%s", prdma_qp_num(ep->qp), prdma_device_name(ep->dev),
		    prdma_wc_status_str(status), known ? ": " : "", known ? cause : "");
}
