/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <rte_string_fns.h>

#include "common/failure.h"
#include "testrdma/named_qp.h"

/* Messages wait here while the prompt does. */
#define SELF_FILLING_DEPTH 4096

static TAILQ_HEAD(, named_qp) qps = TAILQ_HEAD_INITIALIZER(qps);

static int
check_name(const char *name)
{
	for (const char *c = name; *c != '\0'; c++)
		if (!isalnum((unsigned char)*c) && strchr("_-.", *c) == NULL)
			return fail(
				"a QP's name is made of letters, digits and \"_-.\", not \"%s\"",
				name);
	if (named_qp_find(name) != NULL)
		return fail("a QP is called \"%s\" already", name);
	return 0;
}

static int
open_endpoint(struct named_qp *qp, struct prdma_device *dev, const struct qp_wish *wish)
{
	static const uint32_t bits[] = {
		[RECEIVES_REFILLED] = PRDMA_QP_INIT_REFILL,
		[RECEIVES_MBUFS] = PRDMA_QP_INIT_MBUFS,
	};
	const struct prdma_qp_init_attr attr = {
		.comp_mask = bits[wish->receives] | (wish->has_lane ? PRDMA_QP_INIT_LANE : 0) |
			     (wish->has_qp_num ? PRDMA_QP_INIT_QP_NUM : 0),
		.qp_type = wish->type != 0 ? wish->type : IBV_QPT_RC,
		.cap.max_recv_wr = wish->receives != RECEIVES_POSTED ? SELF_FILLING_DEPTH : 0,
		.lane = wish->lane,
		.qp_num = wish->qp_num,
	};

	if (endpoint_open_as(&qp->ep, dev, &attr, wish->owner) < 0)
		return -1;
	qp->ep.qkey = wish->qkey;
	qp->receives = wish->receives;
	return 0;
}

static int
register_buffer(struct named_qp *qp, const struct qp_wish *wish)
{
	size_t size = sizeof(qp->buffer) + sizeof(qp->key_inbox);

	/* A peer that cannot be told the key cannot be told where the buffer is either. */
	qp->address = wish->has_address || wish->has_rkey ? wish->address : (uintptr_t)qp->buffer;
	if (wish->has_rkey)
		qp->mr = prdma_reg_mr_key(qp->ep.pd, qp->buffer, size, qp->address, ENDPOINT_ACCESS,
					  wish->rkey);
	else
		qp->mr = prdma_reg_mr_iova(qp->ep.pd, qp->buffer, size, qp->address,
					   ENDPOINT_ACCESS);
	return qp->mr != NULL ? 0 : fail_as_prdma();
}

struct named_qp *
named_qp_create(const char *name, struct prdma_device *dev, const struct qp_wish *wish)
{
	struct named_qp *qp;

	if (check_name(name) < 0)
		return NULL;
	qp = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*qp));
	if (qp == NULL) {
		fail("no memory for a QP");
		return NULL;
	}
	memset(qp, 0, sizeof(*qp));
	rte_strlcpy(qp->name, name, sizeof(qp->name));
	TAILQ_INSERT_TAIL(&qps, qp, link);

	if (open_endpoint(qp, dev, wish) == 0 && register_buffer(qp, wish) == 0)
		return qp;
	named_qp_destroy(qp);
	return NULL;
}

static void
forget_peer(struct named_qp *qp)
{
	if (qp->connection.id != NULL)
		prdma_cm_destroy_id(qp->connection.id);
	if (qp->connection.channel != NULL)
		prdma_cm_destroy_channel(qp->connection.channel);
	qp->connection = (struct connection){0};
	if (qp->local_peer != NULL)
		qp->local_peer->local_peer = NULL;
	qp->local_peer = NULL;
	qp->peer_key = (struct buffer_key){0};
}

void
named_qp_destroy(struct named_qp *qp)
{
	forget_peer(qp);
	if (qp->mr != NULL)
		prdma_dereg_mr(qp->mr);
	endpoint_close(&qp->ep);
	TAILQ_REMOVE(&qps, qp, link);
	free(qp);
}

struct named_qp *
named_qp_find(const char *name)
{
	struct named_qp *qp;

	TAILQ_FOREACH(qp, &qps, link)
		if (strcmp(qp->name, name) == 0)
			break;
	return qp;
}

struct named_qp *
named_qp_at(unsigned int index)
{
	struct named_qp *qp;

	TAILQ_FOREACH(qp, &qps, link)
		if (index-- == 0)
			break;
	return qp;
}

struct buffer_key
named_qp_key(const struct named_qp *qp)
{
	return (struct buffer_key){
		.addr = rte_cpu_to_be_64(qp->address),
		.rkey = rte_cpu_to_be_32(prdma_mr_rkey(qp->mr)),
		.size = rte_cpu_to_be_32(sizeof(qp->buffer)),
	};
}

uint32_t
named_qp_counter(const struct named_qp *qp)
{
	uint64_t cursor = prdma_qp_num(qp->ep.qp);
	struct prdma_res_info info = {0};

	prdma_res_next(qp->ep.dev, PRDMA_RES_QP, &cursor, &info, sizeof(info));
	return info.counter_id;
}

int
named_qp_reset(struct named_qp *qp)
{
	if (endpoint_set_state(&qp->ep, IBV_QPS_RESET) < 0)
		return -1;
	endpoint_discard_completions(&qp->ep);
	qp->outstanding = 0;
	forget_peer(qp);
	return 0;
}

int
named_qp_check_unconnected(const struct named_qp *qp)
{
	enum ibv_qp_state state = endpoint_state(&qp->ep);

	if (state != IBV_QPS_RESET)
		return fail("%s is in the state %s: \"modify qp %s reset\" first", qp->name,
			    prdma_qp_state_str(state), qp->name);
	return 0;
}

int
named_qp_check_idle(const struct named_qp *qp)
{
	enum ibv_qp_state state = endpoint_state(&qp->ep);

	if (qp->ep.type != IBV_QPT_RC || qp->receives != RECEIVES_POSTED)
		return fail("this needs an RC QP with posted receives, which %s is not", qp->name);
	if (qp->connection.state == CONNECTION_ENDED)
		return fail("%s: reset %s with \"disconnect\"", qp->connection.reason, qp->name);
	if (state == IBV_QPS_ERR)
		return fail("%s is in the error state: reset it with \"modify qp\"", qp->name);
	if (state != IBV_QPS_RTS)
		return fail("%s is not connected: see \"help connect\"", qp->name);
	if (qp->outstanding > 0)
		return fail("%s has requests outstanding: \"poll\" for them or reset it", qp->name);
	return 0;
}
