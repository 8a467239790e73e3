/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Which changes of state a QP may make, with which attributes, of which values. */

#include <stdio.h>
#include <string.h>

#include "verbs/core.h"

/* Sets of QP types. */
enum {
	RC = 1 << IBV_QPT_RC,
	UC = 1 << IBV_QPT_UC,
	UD = 1 << IBV_QPT_UD,
	XRC_SEND = 1 << IBV_QPT_XRC_SEND,
	XRC_RECV = 1 << IBV_QPT_XRC_RECV,
	CONNECTED = RC | UC | XRC_SEND | XRC_RECV,
	ANY_TYPE = CONNECTED | UD,
};

/* Sets of states. */
enum {
	RESET = 1 << IBV_QPS_RESET,
	INIT = 1 << IBV_QPS_INIT,
	RTR = 1 << IBV_QPS_RTR,
	RTS = 1 << IBV_QPS_RTS,
	SQD = 1 << IBV_QPS_SQD,
	SQE = 1 << IBV_QPS_SQE,
	ERR = 1 << IBV_QPS_ERR,
	ANY_STATE = RESET | INIT | RTR | RTS | SQD | SQE | ERR,
};

enum {
	RETRY_ATTRS =
		IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	RESPONDER_ATTRS = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	PEER_ATTRS = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	MIGRATION_ATTRS = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
};

/* A change is allowed if some row matches it, and takes the attributes of all the rows that do. */
static const struct transition {
	unsigned int from;
	enum ibv_qp_state to;
	unsigned int types;
	int required;
	int optional;
} transitions[] = {
	{ANY_STATE, IBV_QPS_RESET, ANY_TYPE, 0, 0},
	{ANY_STATE & ~RESET, IBV_QPS_ERR, ANY_TYPE, 0, 0},

	{RESET, IBV_QPS_INIT, ANY_TYPE, IBV_QP_PKEY_INDEX | IBV_QP_PORT, 0},
	{RESET, IBV_QPS_INIT, CONNECTED, IBV_QP_ACCESS_FLAGS, 0},
	{RESET, IBV_QPS_INIT, UD, IBV_QP_QKEY, 0},

	{INIT, IBV_QPS_INIT, ANY_TYPE, 0, IBV_QP_PKEY_INDEX | IBV_QP_PORT},
	{INIT, IBV_QPS_INIT, CONNECTED, 0, IBV_QP_ACCESS_FLAGS},
	{INIT, IBV_QPS_INIT, UD, 0, IBV_QP_QKEY},

	{INIT, IBV_QPS_RTR, ANY_TYPE, 0, IBV_QP_PKEY_INDEX},
	{INIT, IBV_QPS_RTR, CONNECTED, PEER_ATTRS, IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH},
	{INIT, IBV_QPS_RTR, RC | XRC_RECV, RESPONDER_ATTRS, 0},
	{INIT, IBV_QPS_RTR, UD, 0, IBV_QP_QKEY},

	{RTR, IBV_QPS_RTS, ANY_TYPE, IBV_QP_SQ_PSN, 0},
	{RTR, IBV_QPS_RTS, RC | XRC_SEND, RETRY_ATTRS, 0},
	{RTR, IBV_QPS_RTS, XRC_RECV, IBV_QP_TIMEOUT, 0},
	{RTR | RTS | SQD, IBV_QPS_RTS, CONNECTED, 0,
	 IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | MIGRATION_ATTRS},
	{RTR | RTS | SQD, IBV_QPS_RTS, RC | XRC_RECV, 0, IBV_QP_MIN_RNR_TIMER},
	{RTR | RTS | SQD | SQE, IBV_QPS_RTS, UD, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
	{SQE, IBV_QPS_RTS, UC, 0, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS},

	{INIT, IBV_QPS_RTR, ANY_TYPE, 0, IBV_QP_RATE_LIMIT},
	{RTR | RTS | SQD, IBV_QPS_RTS, ANY_TYPE, 0, IBV_QP_RATE_LIMIT},

	{RTS, IBV_QPS_SQD, ANY_TYPE, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},

	{SQD, IBV_QPS_SQD, ANY_TYPE, 0, IBV_QP_PKEY_INDEX},
	{SQD, IBV_QPS_SQD, CONNECTED, 0, IBV_QP_AV | IBV_QP_ACCESS_FLAGS | MIGRATION_ATTRS},
	{SQD, IBV_QPS_SQD, RC | XRC_SEND, 0, IBV_QP_PORT | RETRY_ATTRS},
	{SQD, IBV_QPS_SQD, RC | XRC_RECV, 0, IBV_QP_PORT | IBV_QP_TIMEOUT | RESPONDER_ATTRS},
	{SQD, IBV_QPS_SQD, UD, 0, IBV_QP_QKEY},
};

#define ATTRIBUTE(bit, member, least, most)                                       \
	{                                                                         \
		bit, #bit, #member, offsetof(struct ibv_qp_attr, member),         \
			RTE_SIZEOF_FIELD(struct ibv_qp_attr, member), least, most \
	}
#define FREE_ATTRIBUTE(bit, member) ATTRIBUTE(bit, member, 0, UINT32_MAX)

static const struct attribute {
	int bit;
	const char *bit_name;
	const char *member;
	size_t offset;
	size_t size;
	uint32_t least;
	uint32_t most;
} attributes[] = {
	FREE_ATTRIBUTE(IBV_QP_CUR_STATE, cur_qp_state),
	FREE_ATTRIBUTE(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify),
	ATTRIBUTE(IBV_QP_ACCESS_FLAGS, qp_access_flags, 0, 2 * IBV_ACCESS_HUGETLB - 1),
	FREE_ATTRIBUTE(IBV_QP_PKEY_INDEX, pkey_index),
	FREE_ATTRIBUTE(IBV_QP_PORT, port_num),
	FREE_ATTRIBUTE(IBV_QP_QKEY, qkey),
	FREE_ATTRIBUTE(IBV_QP_AV, ah_attr),
	ATTRIBUTE(IBV_QP_PATH_MTU, path_mtu, IBV_MTU_256, IBV_MTU_4096),
	ATTRIBUTE(IBV_QP_TIMEOUT, timeout, 0, 31),
	ATTRIBUTE(IBV_QP_RETRY_CNT, retry_cnt, 0, 7),
	ATTRIBUTE(IBV_QP_RNR_RETRY, rnr_retry, 0, 7),
	FREE_ATTRIBUTE(IBV_QP_RQ_PSN, rq_psn),
	FREE_ATTRIBUTE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
	FREE_ATTRIBUTE(IBV_QP_ALT_PATH, alt_ah_attr),
	ATTRIBUTE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 0, 31),
	FREE_ATTRIBUTE(IBV_QP_SQ_PSN, sq_psn),
	FREE_ATTRIBUTE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
	FREE_ATTRIBUTE(IBV_QP_PATH_MIG_STATE, path_mig_state),
	FREE_ATTRIBUTE(IBV_QP_CAP, cap),
	ATTRIBUTE(IBV_QP_DEST_QPN, dest_qp_num, 0, PRDMA_QPN_MASK),
	FREE_ATTRIBUTE(IBV_QP_RATE_LIMIT, rate_limit),
};

#define REFUSE_QP(error, qp, format, ...) \
	REFUSE(error, "%s: qp %u: " format, (qp)->obj.dev->name, (qp)->ibv.qp_num, ##__VA_ARGS__)

/* Spells a mask, as in "IBV_QP_AV|IBV_QP_PORT". */
static void
name_bits(int mask, char *text, size_t size)
{
	size_t used = 0;

	for (unsigned int i = 0; i < RTE_DIM(attributes) && used < size; i++) {
		if ((mask & attributes[i].bit) == 0)
			continue;
		mask &= ~attributes[i].bit;
		used += snprintf(text + used, size - used, "%s%s", attributes[i].bit_name,
				 mask != 0 ? "|" : "");
	}
	if (mask != 0 && used < size)
		snprintf(text + used, size - used, "%#x", mask);
}

static int
check_transition(const struct prdma_qp *qp, enum ibv_qp_state from, enum ibv_qp_state to, int mask)
{
	const char *from_name = prdma_qp_state_str(from), *to_name = prdma_qp_state_str(to);
	int required = 0, allowed = 0;
	char names[200];

	for (unsigned int i = 0; i < RTE_DIM(transitions); i++) {
		const struct transition *row = &transitions[i];

		if (row->to == to && (row->from & (1U << from)) != 0 &&
		    (row->types & (1U << qp->ibv.qp_type)) != 0) {
			required |= row->required;
			allowed |= IBV_QP_STATE | row->required | row->optional;
		}
	}

	if (allowed == 0)
		return REFUSE_QP(EINVAL, qp, "cannot go from %s to %s", from_name, to_name);
	if ((required & ~mask) != 0) {
		name_bits(required & ~mask, names, sizeof(names));
		return REFUSE_QP(EINVAL, qp, "%s to %s needs %s", from_name, to_name, names);
	}
	if ((mask & ~allowed) != 0) {
		name_bits(mask & ~allowed, names, sizeof(names));
		return REFUSE_QP(EINVAL, qp, "%s to %s does not take %s", from_name, to_name,
				 names);
	}
	return 0;
}

static int
merge_attributes(const struct prdma_qp *qp, struct ibv_qp_attr *into,
		 const struct ibv_qp_attr *given, int mask)
{
	for (unsigned int i = 0; i < RTE_DIM(attributes); i++) {
		const struct attribute *row = &attributes[i];
		const void *member = RTE_PTR_ADD(given, row->offset);

		if ((mask & row->bit) == 0)
			continue;
		if (row->most != UINT32_MAX) {
			uint32_t value = row->size == 1 ? *(const uint8_t *)member :
							  *(const uint32_t *)member;

			if (value < row->least || value > row->most)
				return REFUSE_QP(EINVAL, qp, "%s is %u, outside %u to %u",
						 row->member, value, row->least, row->most);
		}
		memcpy(RTE_PTR_ADD(into, row->offset), member, row->size);
	}

	/* Programs commonly pass 32 random bits, and other devices take the low 24. */
	into->rq_psn &= PRDMA_PSN_MASK;
	into->sq_psn &= PRDMA_PSN_MASK;
	return 0;
}

static int
check_against_port(struct prdma_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct ibv_port_attr port;
	int ret;

	if ((mask & (IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_PATH_MTU | IBV_QP_AV)) == 0)
		return 0;
	ret = prdma_query_port(qp->obj.dev, attr->port_num, &port);
	if (ret != 0)
		return ret;

	if (qp->special_port != 0 && attr->port_num != qp->special_port)
		return REFUSE_QP(EINVAL, qp, "port_num is %u, but it is a special QP of port %u",
				 attr->port_num, qp->special_port);
	if (attr->pkey_index >= port.pkey_tbl_len)
		return REFUSE_QP(EINVAL, qp,
				 "pkey_index is %u, but the port's table has %u entries",
				 attr->pkey_index, port.pkey_tbl_len);
	if ((mask & IBV_QP_PATH_MTU) != 0 && attr->path_mtu > port.active_mtu)
		return REFUSE_QP(EINVAL, qp,
				 "path_mtu is %u, over the port's active_mtu of %u: lower it, or "
				 "raise the port's MTU",
				 prdma_mtu_bytes(attr->path_mtu), prdma_mtu_bytes(port.active_mtu));
	if ((mask & IBV_QP_AV) != 0 && attr->ah_attr.port_num != attr->port_num)
		return REFUSE_QP(EINVAL, qp, "ah_attr.port_num is %u, but the QP is on port %u",
				 attr->ah_attr.port_num, attr->port_num);
	return 0;
}

static int
check_against_device(const struct prdma_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	const struct prdma_device *dev = qp->obj.dev;

	if ((mask & IBV_QP_ALT_PATH) != 0 || attr->path_mig_state != IBV_MIG_MIGRATED)
		return REFUSE_QP(EOPNOTSUPP, qp, "alternate paths are not supported");
	if (check_limit(dev, "max_rd_atomic", attr->max_rd_atomic, "max_qp_init_rd_atom",
			dev->attr.max_qp_init_rd_atom) != 0)
		return -EINVAL;
	return check_limit(dev, "max_dest_rd_atomic", attr->max_dest_rd_atomic, "max_qp_rd_atom",
			   dev->attr.max_qp_rd_atom);
}

int
qp_plan_change(struct prdma_qp *qp, enum ibv_qp_state from, const struct ibv_qp_attr *attr,
	       int mask, struct prdma_qp_change *change)
{
	enum ibv_qp_state to = (mask & IBV_QP_STATE) != 0 ? attr->qp_state : from;
	int ret = check_transition(qp, from, to, mask);

	if (ret != 0)
		return ret;
	if ((mask & IBV_QP_CUR_STATE) != 0 && attr->cur_qp_state != from)
		return REFUSE_QP(EINVAL, qp, "cur_qp_state is %s, but the QP is in %s",
				 prdma_qp_state_str(attr->cur_qp_state), prdma_qp_state_str(from));

	*change = (struct prdma_qp_change){.from = from, .mask = mask, .attr = qp->attr};
	if (to == IBV_QPS_RESET)
		change->attr = (struct ibv_qp_attr){.cap = qp->attr.cap};
	change->attr.qp_state = to;
	ret = merge_attributes(qp, &change->attr, attr, mask);
	if (ret == 0)
		ret = check_against_device(qp, &change->attr, mask);
	if (ret == 0)
		ret = check_against_port(qp, &change->attr, mask);
	return ret;
}
