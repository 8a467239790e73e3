/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Taking a QP to RTS in one call, for a peer whose settings are known beforehand. */

#include "verbs/core.h"
#include "verbs/gid.h"

enum {
	TIMEOUT_67_MS = 14,
	RNR_TIMER_640_US = 12,
	MOST_RETRIES = 7, /* after an RNR NAK, that is without end */
	RD_ATOMIC = 16,

	TO_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	TO_RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RC_RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	RC_REQUESTER =
		IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
};

/* What each type needs on its way into INIT, RTR and RTS. */
static const int masks[][IBV_QPS_RTS + 1] = {
	[IBV_QPT_RC] = {0, TO_INIT | IBV_QP_ACCESS_FLAGS, TO_RTR | RC_RESPONDER,
			IBV_QP_SQ_PSN | RC_REQUESTER},
	[IBV_QPT_UC] = {0, TO_INIT | IBV_QP_ACCESS_FLAGS, TO_RTR, IBV_QP_SQ_PSN},
	[IBV_QPT_UD] = {0, TO_INIT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN},
};

static int
set_port(const struct prdma_qp *qp, uint8_t port, struct ibv_qp_attr *attr)
{
	struct prdma_device *dev = qp->obj.dev;
	struct prdma_lane_status lane = {.port = 1};

	if (port == 0 && dev->ops.query_lane != NULL)
		dev->ops.query_lane(dev, qp->lane, &lane);
	attr->port_num = attr->ah_attr.port_num = port != 0 ? port : lane.port;
	return prdma_check_port(dev, attr->port_num);
}

static int
set_peer(struct prdma_device *dev, const char *peer, struct ibv_ah_attr *path)
{
	union ibv_gid *gid = &path->grh.dgid;
	struct in_addr ipv4;
	uint64_t merit;
	int source;

	if (peer == NULL)
		return REFUSE(EINVAL, "%s: peer is NULL, but a connected QP needs one", dev->name);
	if (inet_pton(AF_INET, peer, &ipv4) == 1)
		*gid = gid_from_ipv4(ipv4.s_addr);
	else if (inet_pton(AF_INET6, peer, gid) != 1)
		return REFUSE(EINVAL, "%s: peer is \"%.64s\", which is no IP address", dev->name,
			      peer);
	source = dev->ops.route != NULL ? dev->ops.route(dev, path->port_num, gid, &merit) : 0;
	if (source < 0)
		return REFUSE(ENETUNREACH, "%s: port %u has no route to %s: give it a gateway",
			      dev->name, path->port_num, peer);
	path->is_global = 1;
	path->grh.sgid_index = source;
	return 0;
}

static int
set_path_mtu(struct prdma_device *dev, uint32_t bytes, struct ibv_qp_attr *attr)
{
	struct ibv_port_attr port;
	int ret;

	for (attr->path_mtu = IBV_MTU_256; attr->path_mtu <= IBV_MTU_4096; attr->path_mtu++)
		if (bytes == prdma_mtu_bytes(attr->path_mtu))
			return 0;
	if (bytes != 0)
		return REFUSE(EINVAL, "%s: path_mtu is %u, not 256, 512, 1024, 2048 or 4096 bytes",
			      dev->name, bytes);
	ret = prdma_query_port(dev, attr->port_num, &port);
	if (ret == 0)
		attr->path_mtu = port.active_mtu;
	return ret;
}

static int
fill_attr(const struct prdma_qp *qp, const struct prdma_connect_attr *given,
	  struct ibv_qp_attr *attr)
{
	struct prdma_device *dev = qp->obj.dev;
	int ret;

	*attr = (struct ibv_qp_attr){
		.qp_access_flags = given->access,
		.qkey = given->qkey,
		.dest_qp_num = given->dest_qp_num,
		.rq_psn = given->rq_psn,
		.sq_psn = given->sq_psn,
		.max_dest_rd_atomic = RTE_MIN(dev->attr.max_qp_rd_atom, (int)RD_ATOMIC),
		.max_rd_atomic = RTE_MIN(dev->attr.max_qp_init_rd_atom, (int)RD_ATOMIC),
		.min_rnr_timer = RNR_TIMER_640_US,
		.timeout = TIMEOUT_67_MS,
		.retry_cnt = MOST_RETRIES,
		.rnr_retry = MOST_RETRIES,
	};
	ret = set_port(qp, given->port_num, attr);
	if (ret != 0)
		return ret;
	if (qp->ibv.qp_type == IBV_QPT_UD)
		return given->peer == NULL ? 0 :
					     REFUSE(EINVAL, "%s: a UD QP has no peer", dev->name);
	ret = set_peer(dev, given->peer, &attr->ah_attr);
	return ret != 0 ? ret : set_path_mtu(dev, given->path_mtu, attr);
}

static int
check_qp(struct prdma_qp *qp)
{
	const char *name = qp->obj.dev->name;
	struct ibv_qp_attr now;
	int ret = prdma_query_qp(qp, &now);

	if (ret != 0)
		return ret;
	if ((unsigned int)qp->ibv.qp_type >= RTE_DIM(masks))
		return REFUSE(EOPNOTSUPP, "%s: a QP of type %s needs prdma_modify_qp()", name,
			      prdma_qp_type_str(qp->ibv.qp_type));
	if (now.qp_state != IBV_QPS_RESET)
		return REFUSE(EINVAL, "%s: qp %u is in %s: reset it first", name, qp->ibv.qp_num,
			      prdma_qp_state_str(now.qp_state));
	return 0;
}

int
prdma_connect_qp(struct prdma_qp *qp, const struct prdma_connect_attr *attr)
{
	struct ibv_qp_attr all;
	int ret;

	if (qp == NULL || attr == NULL)
		return REFUSE_MISSING("qp or attr");
	if (attr->comp_mask != 0)
		return REFUSE(EOPNOTSUPP, "%s: a connection's comp_mask has the unknown bits %#x",
			      qp->obj.dev->name, attr->comp_mask);
	ret = check_qp(qp);
	if (ret == 0)
		ret = fill_attr(qp, attr, &all);
	if (ret != 0)
		return ret;
	for (all.qp_state = IBV_QPS_INIT; all.qp_state <= IBV_QPS_RTS && ret == 0; all.qp_state++)
		ret = prdma_modify_qp(qp, &all,
				      IBV_QP_STATE | masks[qp->ibv.qp_type][all.qp_state]);
	if (ret != 0)
		prdma_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE);
	return ret;
}
