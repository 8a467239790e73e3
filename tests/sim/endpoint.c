/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdlib.h>

#include <rte_errno.h>

#include "sim/endpoint.h"
#include "wire/address.h"

enum {
	MAX_ENDPOINTS = 64
};

struct endpoint *a, *b;
static struct endpoint endpoints[MAX_ENDPOINTS];
static unsigned int endpoint_count;

static const struct ibv_qp_attr default_attr = {
	.port_num = 1,
	.qkey = TEST_QKEY,
	.qp_access_flags = ACCESS_ALL,
	.path_mtu = IBV_MTU_1024,
	.rq_psn = FIRST_PSN,
	.sq_psn = FIRST_PSN,
	.ah_attr = {.is_global = 1, .port_num = 1},
	.max_rd_atomic = 4,
	.max_dest_rd_atomic = 4,
	.min_rnr_timer = 12,
	.timeout = 8,
	.retry_cnt = 7,
	.rnr_retry = 7,
};

struct endpoint *
endpoint_open(struct node *node, const struct prdma_qp_init_attr *init)
{
	struct prdma_qp_init_attr attr = init != NULL ? *init : (struct prdma_qp_init_attr){0};
	struct endpoint *end = &endpoints[endpoint_count++];

	cr_assert_leq(endpoint_count, MAX_ENDPOINTS);
	*end = (struct endpoint){.node = node, .attr = default_attr, .cq = attr.send_cq};
	end->attr.port_num = end->attr.ah_attr.port_num = RTE_MAX(node->port_num, 1);
	if (end->cq == NULL)
		end->cq = prdma_create_cq(node->ctx, &(struct prdma_cq_init_attr){.cqe = 1024});
	attr.send_cq = end->cq;
	if (attr.recv_cq == NULL)
		attr.recv_cq = end->cq;
	if (attr.qp_type == 0)
		attr.qp_type = IBV_QPT_RC;
	if (attr.cap.max_send_wr == 0)
		attr.cap = (struct ibv_qp_cap){QUEUE_DEPTH, QUEUE_DEPTH, 4, 4, 512};
	end->type = attr.qp_type;
	end->srq = attr.srq;
	end->qp = prdma_create_qp(node->pd, &attr);
	cr_assert_not_null(end->qp, "%s", prdma_last_error());

	end->memory = memset(aligned_alloc(4096, BUFFER_SIZE), UNTOUCHED, BUFFER_SIZE);
	end->mr = prdma_reg_mr(node->pd, end->memory, BUFFER_SIZE, ACCESS_ALL);
	cr_assert_not_null(end->mr, "%s", prdma_last_error());
	end->key = prdma_mr_lkey(end->mr);
	return end;
}

void
endpoints_stop(void)
{
	sim_stop();
	while (endpoint_count != 0)
		free(endpoints[--endpoint_count].memory);
}

union ibv_gid
gid_of(const char *address)
{
	struct ip_address ip;
	union ibv_gid gid;

	cr_assert(ip_parse(&ip, address));
	memcpy(gid.raw, &ip, sizeof(gid));
	return gid;
}

static int
modify(struct endpoint *end, enum ibv_qp_state state, int mask)
{
	end->attr.qp_state = state;
	return prdma_modify_qp(end->qp, &end->attr, IBV_QP_STATE | mask);
}

enum {
	PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
};

/* What each step needs, beyond what it needs of all types. */
static const struct {
	int init, rtr, rts;
} masks[] = {
	[IBV_QPT_RC] = {IBV_QP_ACCESS_FLAGS, PEER | RESPONDER, REQUESTER},
	[IBV_QPT_UC] = {IBV_QP_ACCESS_FLAGS, PEER},
	[IBV_QPT_UD] = {IBV_QP_QKEY},
	[IBV_QPT_XRC_SEND] = {IBV_QP_ACCESS_FLAGS, PEER, REQUESTER},
	[IBV_QPT_XRC_RECV] = {IBV_QP_ACCESS_FLAGS, PEER | RESPONDER, IBV_QP_TIMEOUT},
};

int
endpoint_try_rtr(struct endpoint *end, unsigned int node_index, uint32_t qpn)
{
	union ibv_gid *dgid = &end->attr.ah_attr.grh.dgid;

	if (dgid->global.interface_id == 0) {
		*dgid = gid_of("192.0.2.0");
		dgid->raw[15] = node_index + 1;
	}
	end->attr.dest_qp_num = qpn;
	cr_assert_eq(
		modify(end, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | masks[end->type].init),
		0, "%s", prdma_last_error());
	return modify(end, IBV_QPS_RTR, masks[end->type].rtr);
}

void
endpoint_connect_to(struct endpoint *end, unsigned int node_index, uint32_t qpn)
{
	int ret = endpoint_try_rtr(end, node_index, qpn);

	if (ret == 0)
		ret = modify(end, IBV_QPS_RTS, IBV_QP_SQ_PSN | masks[end->type].rts);
	cr_assert_eq(ret, 0, "%s", prdma_last_error());
}

struct prdma_ah *
endpoint_ah(struct endpoint *end)
{
	struct prdma_ah *ah = prdma_create_ah(end->node->pd, &end->attr.ah_attr);

	cr_assert_not_null(ah, "%s", prdma_last_error());
	return ah;
}

void
endpoints_connect(struct endpoint *one, struct endpoint *other)
{
	endpoint_connect_to(one, other->node->index, prdma_qp_num(other->qp));
	endpoint_connect_to(other, one->node->index, prdma_qp_num(one->qp));
	sim_settle();
}

void
endpoint_set_state(struct endpoint *end, enum ibv_qp_state state)
{
	cr_assert_eq(modify(end, state, 0), 0, "%s", prdma_last_error());
}

enum ibv_qp_state
endpoint_state(const struct endpoint *end)
{
	struct ibv_qp_attr attr;

	cr_assert_eq(prdma_query_qp(end->qp, &attr), 0);
	return attr.qp_state;
}

void
pair_open_with(const char *devargs)
{
	sim_start(1);
	a = endpoint_open(sim_add_node(1, devargs), NULL);
	b = endpoint_open(sim_add_node(1, devargs), NULL);
}

void
pair_open(void)
{
	pair_open_with("");
}

void
pair_connect(void)
{
	pair_open();
	endpoints_connect(a, b);
}

struct ibv_sge
sge_at(const struct endpoint *end, size_t offset, uint32_t length)
{
	return (struct ibv_sge){(uintptr_t)end->memory + offset, length, end->key};
}

struct ibv_send_wr *
request(const struct endpoint *from, const struct endpoint *to, enum ibv_wr_opcode opcode,
	uint32_t length)
{
	static struct ibv_send_wr wr;
	static struct ibv_sge sge;

	sge = sge_at(from, 0, length);
	wr = (struct ibv_send_wr){
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = RTE_BE32(TEST_IMM),
	};
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		wr.wr.atomic.remote_addr = (uintptr_t)to->memory;
		wr.wr.atomic.rkey = to->key;
		wr.wr.atomic.compare_add = 1;
	} else {
		wr.wr.rdma.remote_addr = (uintptr_t)to->memory;
		wr.wr.rdma.rkey = to->key;
	}
	return &wr;
}

struct ibv_send_wr *
datagram(const struct endpoint *from, struct prdma_ah *ah, uint32_t qpn, uint32_t length)
{
	struct ibv_send_wr *wr = request(from, from, IBV_WR_SEND, length);

	wr->wr.ud.ah = prdma_ah_for_wr(ah);
	wr->wr.ud.remote_qpn = qpn;
	wr->wr.ud.remote_qkey = TEST_QKEY;
	return wr;
}

int
endpoint_post_recv(struct endpoint *end, struct ibv_recv_wr *wr)
{
	return end->srq != NULL ? prdma_post_srq_recv(end->srq, wr, NULL) :
				  prdma_post_recv(end->qp, wr, NULL);
}

void
post(struct endpoint *end, struct ibv_send_wr *wr)
{
	if (prdma_post_send(end->qp, wr, NULL) != 0)
		cr_assert_fail("%s", prdma_last_error());
}

void
post_receive(struct endpoint *end, size_t offset, uint32_t length)
{
	struct ibv_sge sge = sge_at(end, offset, length);
	struct ibv_recv_wr wr = {.wr_id = offset, .sg_list = &sge, .num_sge = 1};

	if (endpoint_post_recv(end, &wr) != 0)
		cr_assert_fail("%s", prdma_last_error());
}

struct ibv_wc
expect_completion(struct endpoint *end, enum ibv_wc_status status)
{
	uint64_t start = sim.now;
	char cause[PRDMA_CAUSE_SIZE] = "";
	struct ibv_wc wc;

	while (prdma_poll_cq(end->cq, 1, &wc) != 1) {
		if (sim.now > start + SECONDS(10))
			cr_assert_fail("no completion, where %s is due",
				       prdma_wc_status_str(status));
		if (!sim_step())
			sim.now += (sim.now - start) / 1000;
	}
	if (wc.status != status) {
		prdma_qp_error_cause(end->qp, cause, sizeof(cause));
		cr_assert_fail("%s, where %s is due; %s", prdma_wc_status_str(wc.status),
			       prdma_wc_status_str(status), cause);
	}
	return wc;
}

uint64_t
endpoint_stat(const struct endpoint *end, const char *name)
{
	struct prdma_stat stats[32];
	int left = prdma_query_qp_stats(end->qp, stats, RTE_DIM(stats));

	while (left-- > 0)
		if (strcmp(stats[left].name, name) == 0)
			return stats[left].value;
	cr_assert_fail("a QP has no counter named %s", name);
	return 0;
}

void
expect_no_completion(struct endpoint *end)
{
	struct ibv_wc wc;

	sim_settle();
	cr_assert_eq(prdma_poll_cq(end->cq, 1, &wc), 0, "a completion with %s",
		     prdma_wc_status_str(wc.status));
}

void
expect_cause(struct endpoint *end, const char *words)
{
	char cause[PRDMA_CAUSE_SIZE];

	cr_assert_geq(endpoint_state(end), IBV_QPS_SQE);
	cr_assert_lt(prdma_qp_error_cause(end->qp, cause, sizeof(cause)), PRDMA_CAUSE_SIZE - 1,
		     "cut short: %s", cause);
	cr_assert_not_null(strstr(cause, words), "\"%s\" lacks \"%s\"", cause, words);
}

void
expect_refusal(int result, int error, const char *words)
{
	cr_assert_eq(result, -error, "%d, not %d, for \"%s\": %s", result, -error, words,
		     prdma_last_error());
	cr_assert_not_null(strstr(prdma_last_error(), words), "\"%s\" lacks \"%s\"",
			   prdma_last_error(), words);
}

void
expect_null(const void *result, int error, const char *words)
{
	expect_refusal(result == NULL ? -rte_errno : 0, error, words);
}

void
fill(uint8_t *bytes, size_t length, unsigned int salt)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = (i + salt) % 251;
}

bool
is_untouched(const uint8_t *bytes, size_t length)
{
	return length == 0 || (bytes[0] == UNTOUCHED && memcmp(bytes, bytes + 1, length - 1) == 0);
}
