/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Queue pairs. verbs_wr.c has the calls that only extended ones have. */

#include <netinet/ip.h>
#include <stdlib.h>
#include <string.h>

#include <rte_bitops.h>

#include "base/capability.h"
#include "preload/engine/verbs.h"

enum {
	KNOWN_INIT_BITS = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
			  IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
	NEEDED_OPEN_BITS = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,

	UD_OPERATIONS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	UC_OPERATIONS = UD_OPERATIONS | IBV_QP_EX_WITH_RDMA_WRITE |
			IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_LOCAL_INV |
			IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_SEND_WITH_INV,
	RC_OPERATIONS = UC_OPERATIONS | IBV_QP_EX_WITH_RDMA_READ |
			IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |
			IBV_QP_EX_WITH_ATOMIC_WRITE,

	KNOWN_ATTRIBUTES = (2 * IBV_QP_DEST_QPN - 1) | IBV_QP_RATE_LIMIT,
	TIMER_MASK = 31,
	RETRY_MASK = 7,
};

static const uint64_t send_operations[] = {
	[IBV_QPT_RC] = RC_OPERATIONS,
	[IBV_QPT_UC] = UC_OPERATIONS,
	[IBV_QPT_UD] = UD_OPERATIONS,
	[IBV_QPT_XRC_SEND] = RC_OPERATIONS,
};

/* Linux lets either end of an XRC connection be set up with the masks of an RC QP. */
static const int ignored_attributes[] = {
	[IBV_QPT_XRC_SEND] = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	[IBV_QPT_XRC_RECV] = IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY,
};

static bool
is_extended(const struct ibv_qp_init_attr_ex *attr)
{
	return (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0 &&
	       attr->qp_type != IBV_QPT_XRC_RECV;
}

static bool
is_verbs_type(enum ibv_qp_type type)
{
	return (type >= IBV_QPT_RC && type <= IBV_QPT_UD) ||
	       (type >= IBV_QPT_RAW_PACKET && type <= IBV_QPT_XRC_RECV) || type == IBV_QPT_DRIVER;
}

static int
check_options(const struct ibv_qp_init_attr_ex *attr)
{
	uint64_t possible = 0;

	if (!is_verbs_type(attr->qp_type))
		return REFUSE(EINVAL, "there is no qp_type %d", attr->qp_type);
	if ((attr->comp_mask & ~KNOWN_INIT_BITS) != 0)
		return REFUSE(EOPNOTSUPP, "a QP's comp_mask has the unsupported bits %#x",
			      attr->comp_mask & ~KNOWN_INIT_BITS);
	if ((attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) != 0 && attr->create_flags != 0)
		return REFUSE(EOPNOTSUPP, "none of a QP's create_flags is supported");
	if ((unsigned int)attr->qp_type < RTE_DIM(send_operations))
		possible = send_operations[attr->qp_type];
	if (is_extended(attr) && (attr->send_ops_flags & ~possible) != 0)
		return REFUSE(EOPNOTSUPP, "send_ops_flags has operations that %s lacks",
			      prdma_qp_type_str(attr->qp_type));
	return 0;
}

static struct prdma_qp *
create_xrc_target(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr,
		  struct prdma_qp_init_attr *init)
{
	struct ibv_xrcd *xrcd = (attr->comp_mask & IBV_QP_INIT_ATTR_XRCD) != 0 ? attr->xrcd : NULL;

	init->comp_mask = PRDMA_QP_INIT_XRCD;
	init->xrcd = SIBLING_CORE(xrcd, xrcd, context);
	return init->xrcd != NULL ? prdma_create_qp(NULL, init) : NULL;
}

static struct prdma_qp *
create_sender(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr,
	      struct prdma_qp_init_attr *init)
{
	struct ibv_pd *pd = (attr->comp_mask & IBV_QP_INIT_ATTR_PD) != 0 ? attr->pd : NULL;
	bool receives = attr->qp_type != IBV_QPT_XRC_SEND;
	struct prdma_pd *core;

	if (!BELONGS(pd, context))
		return REFUSE_FOREIGN("pd");
	if ((init->send_cq = SIBLING_CORE(cq, attr->send_cq, context)) == NULL ||
	    (receives && (init->recv_cq = SIBLING_CORE(cq, attr->recv_cq, context)) == NULL))
		return NULL;
	if (receives && attr->srq != NULL) {
		init->comp_mask = PRDMA_QP_INIT_SRQ;
		init->srq = SIBLING_CORE(srq, attr->srq, context);
		if (init->srq == NULL)
			return NULL;
	}
	if (is_extended(attr)) {
		init->cap.max_send_sge = RTE_MAX(init->cap.max_send_sge, 1U);
		init->cap.max_inline_data =
			RTE_MAX(init->cap.max_inline_data, (uint32_t)sizeof(uint64_t));
	}
	core = pd_core(pd);
	return core != NULL ? prdma_create_qp(core, init) : NULL;
}

/* The reference lets the handle of an XRC QP outlive the context that made the QP. */
static struct ibv_qp *
hand_out(struct qp_handle *qp, struct ibv_context *context, void *qp_context)
{
	restrack_get(&qp->core->obj.res);
	HANDLE_ATTACH(qp, context);
	qp->ibv.qp_context = qp_context;
	qp->ibv.handle = qp->core->obj.res.id;
	qp->ibv.qp_num = prdma_qp_num(qp->core);
	qp->ibv.qp_type = qp->core->ibv.qp_type;
	pthread_mutex_init(&qp->ibv.mutex, NULL);
	pthread_cond_init(&qp->ibv.cond, NULL);
	return &qp->ibv;
}

static struct ibv_qp *
create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	HOLD_CANCELLATION();
	struct qp_handle *qp = check_options(attr) == 0 ? handle_alloc(sizeof(*qp)) : NULL;
	struct prdma_qp_init_attr init = {
		.qp_type = attr->qp_type,
		.cap = attr->cap,
		.sq_sig_all = attr->sq_sig_all,
		.qp_context = qp,
	};

	if (qp == NULL)
		return creation_failed(NULL);
	qp->core = attr->qp_type == IBV_QPT_XRC_RECV ? create_xrc_target(context, attr, &init) :
						       create_sender(context, attr, &init);
	if (qp->core == NULL)
		return creation_failed(qp);

	attr->cap = init.cap;
	if (is_extended(attr))
		wr_batch_init(qp, &init.cap);
	/* Even for an XRC target, which has no use for it: librdmacm takes its id's PD from here.
	 */
	qp->ibv.pd = (attr->comp_mask & IBV_QP_INIT_ATTR_PD) != 0 ? attr->pd : NULL;
	qp->ibv.send_cq = qp->core->send_cq != NULL ? attr->send_cq : NULL;
	qp->ibv.recv_cq = qp->core->recv_cq != NULL ? attr->recv_cq : NULL;
	qp->ibv.srq = qp->core->srq != NULL ? attr->srq : NULL;
	return hand_out(qp, context, attr->qp_context);
}

struct ibv_qp *
verbs_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex whole = {
		.qp_context = attr->qp_context,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.sq_sig_all = attr->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp = create_qp_ex(pd->context, &whole);

	attr->cap = whole.cap;
	return qp;
}

static struct prdma_qp *
open_core(struct ibv_context *context, const struct ibv_qp_open_attr *attr)
{
	struct prdma_xrcd *xrcd;

	if ((attr->comp_mask & ~IBV_QP_OPEN_ATTR_CONTEXT) != NEEDED_OPEN_BITS ||
	    attr->qp_type != IBV_QPT_XRC_RECV)
		return REFUSE_NULL(EINVAL, "a QP is opened by its number, xrcd and type, XRC_RECV");
	xrcd = SIBLING_CORE(xrcd, attr->xrcd, context);
	return xrcd != NULL ? prdma_open_qp(xrcd, attr->qp_num) : NULL;
}

static struct ibv_qp *
open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	HOLD_CANCELLATION();
	struct qp_handle *qp = handle_alloc(sizeof(*qp));
	const struct prdma_context *ctx = context_core(context);

	if (qp == NULL || (qp->core = open_core(context, attr)) == NULL)
		return creation_failed(qp);
	qp->ibv.state = IBV_QPS_UNKNOWN;
	hand_out(qp, context,
		 (attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) != 0 ? attr->qp_context : NULL);
	/* Events name one handle in each process. */
	pthread_mutex_lock(&handles_lock);
	if (qp->core->ibv.qp_context == NULL && qp->core->obj.ctx == ctx)
		qp->core->ibv.qp_context = qp;
	pthread_mutex_unlock(&handles_lock);
	return &qp->ibv;
}

struct ibv_qp_ex *
verbs_qp_to_qp_ex(struct ibv_qp *qp)
{
	return HANDLE(qp, qp)->extended ? &HANDLE(qp, qp)->ex : NULL;
}

/* Hardware's providers do this for a QP that is reset or destroyed, and programs count on it. */
static void
discard_completions(const struct prdma_qp *qp)
{
	const struct prdma_driver_ops *ops = &qp->obj.dev->ops;

	if (qp->send_cq != NULL)
		ops->discard_completions(qp->send_cq, qp->ibv.qp_num);
	if (qp->recv_cq != NULL && qp->recv_cq != qp->send_cq)
		ops->discard_completions(qp->recv_cq, qp->ibv.qp_num);
}

/* What Linux refuses before any driver sees it. */
static int
check_as_linux(const struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	bool to_rtr = (mask & IBV_QP_STATE) != 0 && attr->qp_state == IBV_QPS_RTR;

	if ((mask & ~KNOWN_ATTRIBUTES) != 0)
		return REFUSE(EOPNOTSUPP, "qp %u: the mask has the unknown bits %#x", qp->qp_num,
			      mask & ~KNOWN_ATTRIBUTES);
	if ((mask & IBV_QP_QKEY) != 0 && attr->qkey > INT32_MAX && !has_capability(CAP_NET_RAW))
		return REFUSE(EPERM, "qp %u: a qkey with its top bit set needs CAP_NET_RAW",
			      qp->qp_num);
	if ((mask & IBV_QP_ALT_PATH) != 0)
		return REFUSE(EINVAL, "qp %u: RoCE has no alternate paths", qp->qp_num);
	/* It takes a new path to imply IBV_QP_PORT, which UC does not take. */
	if ((mask & IBV_QP_AV) != 0 && !to_rtr && qp->qp_type == IBV_QPT_UC)
		return REFUSE(EINVAL, "qp %u: UC is given its path only on the way to RTR",
			      qp->qp_num);
	return 0;
}

static uint8_t
round_depth(uint8_t depth, int limit)
{
	return depth > limit ? depth : RTE_MIN(rte_align32pow2(depth), (uint32_t)limit);
}

/* A NIC keeps as many bits as it has room for, and the logarithm of a depth. */
static void
fit_to_hardware(const struct prdma_device *dev, struct ibv_qp_attr *attr, int mask)
{
	attr->qp_access_flags &= 2 * IBV_ACCESS_HUGETLB - 1;
	attr->dest_qp_num &= PRDMA_QPN_MASK;
	attr->timeout &= TIMER_MASK;
	attr->min_rnr_timer &= TIMER_MASK;
	attr->retry_cnt &= RETRY_MASK;
	attr->rnr_retry &= RETRY_MASK;
	/* What the mask omits may be uninitialised, and valgrind reports a branch on it. */
	if ((mask & IBV_QP_MAX_QP_RD_ATOMIC) != 0)
		attr->max_rd_atomic =
			round_depth(attr->max_rd_atomic, dev->attr.max_qp_init_rd_atom);
	if ((mask & IBV_QP_MAX_DEST_RD_ATOMIC) != 0)
		attr->max_dest_rd_atomic =
			round_depth(attr->max_dest_rd_atomic, dev->attr.max_qp_rd_atom);
	trim_flow_label(&attr->ah_attr);
	/* Linux puts the route's in place of the program's. */
	attr->ah_attr.grh.hop_limit = IPDEFTTL;
}

int
verbs_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	HOLD_CANCELLATION();
	struct prdma_qp *core = CORE(qp, qp);
	struct ibv_qp_attr wanted = {0};
	int ret;

	if (core == NULL || check_as_linux(qp, attr, mask) != 0)
		return as_errno(-rte_errno);
	/* A program built before rate_limit was added has a shorter struct. */
	memcpy(&wanted, attr, offsetof(struct ibv_qp_attr, rate_limit));
	if ((mask & IBV_QP_RATE_LIMIT) != 0)
		wanted.rate_limit = attr->rate_limit;
	if ((mask & IBV_QP_AV) != 0)
		route_lid_to_loopback(core->obj.dev, &wanted.ah_attr);
	fit_to_hardware(core->obj.dev, &wanted, mask);
	progress_send_due(core->obj.dev);
	ret = prdma_modify_qp(core, &wanted, mask & ~ignored_attributes[core->ibv.qp_type]);
	if (ret != 0)
		return as_errno((mask & IBV_QP_AV) != 0 ?
					path_refusal(core->obj.dev, &wanted.ah_attr, ret) :
					ret);
	if ((mask & IBV_QP_STATE) != 0)
		qp->state = attr->qp_state;
	if ((mask & IBV_QP_STATE) != 0 && attr->qp_state == IBV_QPS_RESET)
		discard_completions(core);
	progress_kick(core->obj.dev);
	return 0;
}

int
verbs_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	HOLD_CANCELLATION();
	struct prdma_qp *core = CORE(qp, qp);
	struct ibv_qp_attr now;
	int ret;

	if (core == NULL)
		return as_errno(-rte_errno);
	ret = prdma_query_qp(core, &now);
	if (ret != 0)
		return as_errno(ret);
	memcpy(attr, &now,
	       (mask & IBV_QP_RATE_LIMIT) != 0 ? sizeof(now) :
						 offsetof(struct ibv_qp_attr, rate_limit));
	if ((mask & IBV_QP_STATE) != 0)
		qp->state = now.qp_state;
	*init = (struct ibv_qp_init_attr){
		.qp_context = qp->qp_context,
		.send_cq = qp->send_cq,
		.recv_cq = qp->recv_cq,
		.srq = qp->srq,
		.cap = now.cap,
		.qp_type = qp->qp_type,
		.sq_sig_all = core->sq_sig_all,
	};
	return 0;
}

static int
release_core(struct qp_handle *qp)
{
	struct prdma_qp *core = qp->core;
	int ret;

	/* If it went with the context that made it, the device may be suspended by now. */
	if (!restrack_lock_live(&core->obj.res))
		return 0;
	restrack_unlock(&core->obj.res);
	progress_send_due(core->obj.dev);
	pthread_mutex_lock(&handles_lock);
	ret = prdma_destroy_qp(core);
	/* The lock keeps its CQs, which it no longer does itself. */
	if (ret == 0)
		discard_completions(core);
	if (ret == 0 && core->ibv.qp_context == qp)
		core->ibv.qp_context = NULL;
	pthread_mutex_unlock(&handles_lock);
	if (ret == 0)
		progress_kick(core->obj.dev);
	return ret == -ENOENT ? 0 : ret;
}

int
verbs_destroy_qp(struct ibv_qp *qp)
{
	HOLD_CANCELLATION();
	struct qp_handle *handle = HANDLE(qp, qp);

	if (!is_inherited(handle->generation)) {
		int ret = release_core(handle);

		if (ret != 0)
			return as_errno(ret);
		restrack_put(&handle->core->obj.res);
		await_acknowledgements(&qp->mutex, &qp->cond, &qp->events_completed,
				       handle->async_events);
		wr_batch_fini(handle);
	}
	return handle_destroyed(handle, qp->context, 0);
}

static int
post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	const struct qp_handle *handle = HANDLE(qp, qp);
	int ret;

	if (IS_STALE(handle))
		return REFUSE_POST(wr, bad_wr);
	ret = prdma_post_send(handle->core, wr, bad_wr);
	progress_posted(handle->core->obj.dev);
	return as_errno(ret);
}

/* A receive gives the lane nothing to do. */
static int
post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	const struct qp_handle *handle = HANDLE(qp, qp);

	if (IS_STALE(handle))
		return REFUSE_POST(wr, bad_wr);
	return as_errno(prdma_post_recv(handle->core, wr, bad_wr));
}

/* Frames are paced one by one, so there is no burst size to set. */
static int
modify_qp_rate_limit(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr)
{
	if (attr->comp_mask != 0)
		return as_errno(REFUSE(EINVAL, "a rate limit's comp_mask must be 0"));
	return verbs_modify_qp(qp, &(struct ibv_qp_attr){.rate_limit = attr->rate_limit},
			       IBV_QP_RATE_LIMIT);
}

void
add_qp_operations(struct verbs_context *verbs)
{
	verbs->context.ops.post_send = post_send;
	verbs->context.ops.post_recv = post_recv;
	verbs->create_qp_ex = create_qp_ex;
	verbs->open_qp = open_qp;
	verbs->modify_qp_rate_limit = modify_qp_rate_limit;
}
