/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <fcntl.h>
#include <stdio.h>

#include "peer.h"
#include "queue_pair.h"
#include "stage.h"
#include "transport/qp.h"

enum {
	DEPTH = 16,
	MOST_SGES = 3,
	MOST_WORK = 128,
	MAX_INLINE = 300,
	LONGEST_REQUEST = 20000,
};

struct work {
	struct piece pieces[MOST_SGES];
	uint32_t length;
	bool is_receive;
	bool pending;
};

struct subject subject;

static struct program {
	struct prdma_mr *pool;
	struct prdma_mw *window;
	struct work work[MOST_WORK]; /* by wr_id */
	unsigned int posted;
	bool overran;
	bool fills_itself;
} program;

const char *
queue_pair_devargs(const struct setting *setting, const char *more)
{
	static char text[256];
	char window[16] = "";

	if ((setting->flags & FREE_WINDOW) == 0)
		snprintf(window, sizeof(window), ",window=%u",
			 setting->window != 0 ? 1 + setting->window : 128);
	snprintf(text, sizeof(text), "%s%s%s%s", more, window,
		 (setting->flags & NO_HOLD) ? ",hold=0" : "",
		 (setting->flags & SPRAYING) ? ",spray=3" : "");
	return text;
}

static void
register_areas(bool chooses_keys)
{
	static const struct {
		unsigned int access;
		bool writable;
	} rights[AREAS] = {
		[OPEN] = {ACCESS_ALL, true},
		[WINDOW] = {IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND, true},
		[READ_ONLY] = {IBV_ACCESS_REMOTE_READ},
		[NOT_REMOTE] = {IBV_ACCESS_LOCAL_WRITE},
		[OTHER_PD] = {ACCESS_ALL},
	};
	struct prdma_pd *pd = stage.node->pd, *other = made(prdma_alloc_pd(stage.node->ctx));

	for (enum area_name name = 0; name < AREAS; name++) {
		struct prdma_pd *owner = name == OTHER_PD ? other : pd;
		struct area *area = &subject.areas[name];

		guarded_lend(&area->piece, AREA_SIZE, rights[name].writable);
		area->iova = guarded_iova(&area->piece);
		if (chooses_keys)
			area->mr = made(prdma_reg_mr_key(owner, area->piece.bytes, AREA_SIZE,
							 area->iova, rights[name].access,
							 0x10 * (AREAS - name)));
		else
			area->mr = guarded_register(owner, &area->piece, rights[name].access);
		area->rkey = prdma_mr_rkey(area->mr);
		if (name >= NOT_REMOTE)
			guarded_take_back(&area->piece);
	}
	program.pool = guarded_register(pd, NULL, IBV_ACCESS_LOCAL_WRITE);
	program.window = made(prdma_alloc_mw(pd, IBV_MW_TYPE_2));
	subject.areas[WINDOW].rkey = prdma_mw_rkey(program.window);
}

static struct ibv_qp_attr
attributes_of(const struct setting *setting)
{
	enum ibv_mtu largest = (stage.flags & SMALL_MTU) ? IBV_MTU_1024 : IBV_MTU_4096;
	/* Near enough to the end that PSNs soon wrap. */
	uint32_t psn = (setting->psn - 3) & PSN_MASK;

	return (struct ibv_qp_attr){
		.port_num = 1,
		.qkey = TEST_QKEY,
		.qp_access_flags = ACCESS_ALL & ~setting->denied,
		.path_mtu = IBV_MTU_256 + setting->mtu % largest,
		.rq_psn = psn,
		.sq_psn = psn,
		.ah_attr = {.grh = {gid_of_host(PEER), .sgid_index = our_gid_index()},
			    .is_global = 1,
			    .port_num = 1},
		.max_rd_atomic = (2 + setting->rd_atomic) % 6,
		.max_dest_rd_atomic = (2 + setting->rd_atomic / 6) % 6,
		.min_rnr_timer = 1,
		.timeout = (14 + setting->timeout) % 32,
		.retry_cnt = (7 - setting->retries) & 7,
		.rnr_retry = (7 - setting->retries / 8) & 7,
		.rate_limit = setting->rate * 100,
	};
}

static void
connect_to_peer(void)
{
	struct endpoint *end = &subject.end;

	endpoint_connect_to(end, 1, SCRIPT_QPN);
	if (end->attr.rate_limit != 0)
		must(prdma_modify_qp(end->qp, &end->attr, IBV_QP_RATE_LIMIT));
}

void
queue_pair_open(const struct setting *setting, enum ibv_qp_type type)
{
	struct node *node = stage.node;
	struct prdma_cq_init_attr cq = {.cqe = (setting->flags & TINY_CQ) ? 2 : 4 * DEPTH};
	struct prdma_srq_init_attr srq = {.attr = {DEPTH, MOST_SGES}};
	struct prdma_qp_init_attr init = {
		.comp_mask = PRDMA_QP_INIT_LANE,
		.qp_type = type,
		.cap = {DEPTH, DEPTH, MOST_SGES, MOST_SGES, MAX_INLINE},
		.sq_sig_all = 1,
		.lane = (stage.flags & TWO_LANES) != 0,
	};
	struct endpoint *end = &subject.end;
	bool owns_port = node->dev->sharing == NULL; /* a fabric refuses chosen keys and mbufs */

	program = (struct program){0};
	*end = (struct endpoint){node, .type = type, .attr = attributes_of(setting)};
	register_areas((setting->flags & CHOSEN_KEYS) && owns_port);
	init.send_cq = init.recv_cq = end->cq = made(prdma_create_cq(node->ctx, &cq));
	if (type == IBV_QPT_XRC_RECV) {
		struct ibv_xrcd_init_attr domain = {
			IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};

		init.comp_mask |= PRDMA_QP_INIT_XRCD;
		srq.comp_mask = PRDMA_SRQ_INIT_XRC;
		srq.xrcd = init.xrcd = made(prdma_open_xrcd(node->ctx, &domain));
		srq.cq = end->cq;
		end->srq = made(prdma_create_srq(node->pd, &srq));
	} else if (type != IBV_QPT_XRC_SEND && (setting->flags & WITH_SRQ)) {
		init.comp_mask |= PRDMA_QP_INIT_SRQ;
		init.srq = end->srq = made(prdma_create_srq(node->pd, &srq));
	} else if (type != IBV_QPT_XRC_SEND && (setting->flags & WITH_MBUFS) && owns_port) {
		init.comp_mask |= PRDMA_QP_INIT_MBUFS;
	} else if (type != IBV_QPT_XRC_SEND && type != IBV_QPT_UD && (setting->flags & REFILLING)) {
		init.comp_mask |= PRDMA_QP_INIT_REFILL;
	}
	program.fills_itself = (init.comp_mask & (PRDMA_QP_INIT_MBUFS | PRDMA_QP_INIT_REFILL)) != 0;
	end->qp = made(prdma_create_qp(node->pd, &init));
	connect_to_peer();
}

static void
end_work(struct work *work)
{
	for (unsigned int i = 0; i < MOST_SGES; i++)
		guarded_take_back(&work->pieces[i]);
	work->pending = false;
}

/* Returns how many entries of the list it has filled, or 0. */
static int
begin_work(const struct fuzz_step *step, bool writable, struct ibv_sge *list)
{
	struct work *work = &program.work[program.posted];
	uint32_t left = step->length % LONGEST_REQUEST;
	int count = (step->how & SCATTERED) ? MOST_SGES : 1;

	if (program.posted == MOST_WORK)
		return 0;
	*work = (struct work){.length = left, .pending = true};
	for (int i = 0; i < count; i++) {
		struct piece *piece = &work->pieces[i];
		uint32_t length = i == count - 1 ? left : RTE_MIN(left, step->code * (i + 1U));

		if (!guarded_lend(piece, length, writable)) {
			end_work(work);
			return 0;
		}
		list[i] =
			(struct ibv_sge){guarded_iova(piece), length, prdma_mr_lkey(program.pool)};
		left -= length;
	}
	list[count - 1].lkey += (step->how & BAD_LKEY) != 0;
	return count;
}

static void
note_post(int ret)
{
	if (ret == 0)
		program.posted++;
	else
		end_work(&program.work[program.posted]);
}

static void
aim_request(const struct fuzz_step *step, struct ibv_send_wr *wr)
{
	const struct area *window = &subject.areas[WINDOW];

	wr->qp_type.xrc.remote_srqn = 1;
	wr->invalidate_rkey = window->rkey;
	if (wr->opcode == IBV_WR_BIND_MW) {
		wr->bind_mw.mw = prdma_mw_for_wr(program.window);
		wr->bind_mw.rkey = window->rkey;
		wr->bind_mw.bind_info = (struct ibv_mw_bind_info){
			prdma_mr_for_wr(window->mr), window->iova, AREA_SIZE + step->shift,
			ACCESS_ALL & ~step->code};
	} else {
		wr->wr.atomic.remote_addr = step->value;
	}
}

/* A request of the opcode "what" and of "length" bytes, cut up by "code". */
void
post_request(const struct fuzz_step *step)
{
	struct ibv_sge list[MOST_SGES];
	struct ibv_send_wr wr = {program.posted, .sg_list = list, .opcode = step->what % VERBS};
	bool carries = verb_table[wr.opcode].carries;
	struct prdma_ah *ah = NULL;

	if (subject.end.type == IBV_QPT_UD) {
		struct ibv_ah_attr to = subject.end.attr.ah_attr;

		to.grh.dgid = gid_of_host(step->host);
		ah = prdma_create_ah(stage.node->pd, &to);
		if (ah == NULL)
			return;
		wr.wr.ud.ah = prdma_ah_for_wr(ah);
		wr.wr.ud.remote_qpn = step->host % HOSTS == GROUP ? PRDMA_MULTICAST_QPN :
								    prdma_qp_num(subject.end.qp);
		wr.wr.ud.remote_qkey = TEST_QKEY;
	} else {
		aim_request(step, &wr);
	}
	wr.num_sge = begin_work(step, !carries, list);
	wr.send_flags = (step->how & FENCED) ? IBV_SEND_FENCE : 0;
	for (int i = 0; i < wr.num_sge && carries && (step->how & INLINED); i++) {
		wr.send_flags |= IBV_SEND_INLINE;
		list[i].addr = (uintptr_t)program.work[program.posted].pieces[i].bytes;
	}
	if (wr.num_sge != 0)
		note_post(prdma_post_send(subject.end.qp, &wr, NULL));
	if (ah != NULL)
		must(prdma_destroy_ah(ah));
}

/* Up to four by "what", each as post_request() makes a buffer. */
void
post_receives(const struct fuzz_step *step)
{
	for (unsigned int i = 0; i <= step->what % 4; i++) {
		struct ibv_sge list[MOST_SGES];
		struct ibv_recv_wr wr = {program.posted, NULL, list, begin_work(step, true, list)};

		if (wr.num_sge == 0)
			return;
		program.work[program.posted].is_receive = true;
		note_post(endpoint_post_recv(&subject.end, &wr));
	}
}

/* The stage checks at its end that no mbuf has leaked. */
static void
check_refill(const struct ibv_wc *wc)
{
	struct rte_mbuf *mbuf = prdma_wc_mbuf(wc);
	const char *flaw = NULL;

	if (mbuf == NULL) {
		require(wc->wr_id == 0, "a refill has the wr_id %" PRIu64, wc->wr_id);
		require(wc->opcode != IBV_WC_RECV || wc->byte_len == 0, "%u bytes went nowhere",
			wc->byte_len);
		return;
	}
	require(rte_mbuf_check(mbuf, 1, &flaw) == 0, "a received mbuf: %s", flaw);
	require(wc->status == IBV_WC_SUCCESS && wc->byte_len == mbuf->pkt_len &&
			mbuf->nb_segs <= MOST_SGES,
		"an mbuf of %u bytes in %u segments, for %u", mbuf->pkt_len, mbuf->nb_segs,
		wc->byte_len);
	reach(mbuf->nb_segs > 1 ? "mbuf_chain" : "mbuf");
	rte_pktmbuf_free(mbuf);
}

static void
check_completion(const struct ibv_wc *wc)
{
	struct work *work;

	if (program.fills_itself && (wc->opcode & IBV_WC_RECV) != 0) {
		check_refill(wc);
		return;
	}
	require(wc->wr_id < program.posted, "%" PRIu64 " was never posted", wc->wr_id);
	work = &program.work[wc->wr_id];
	require(work->pending, "request %" PRIu64 " has completed twice", wc->wr_id);
	for (const struct work *older = program.work; older < work && !program.overran; older++)
		require(!older->pending || older->is_receive != work->is_receive,
			"request %" PRIu64 " has overtaken another", wc->wr_id);
	if (wc->status == IBV_WC_SUCCESS && wc->opcode == IBV_WC_RECV)
		require(wc->byte_len <= work->length, "%u bytes in a receive of %u", wc->byte_len,
			work->length);
	reach(prdma_wc_status_str(wc->status));
	if (wc->status == IBV_WC_SUCCESS && wc->opcode == IBV_WC_RDMA_READ)
		reach("read_completed");
	end_work(work);
}

void
queue_pair_reap(void)
{
	struct ibv_wc wc;
	int ret;

	while ((ret = prdma_poll_cq(subject.end.cq, 1, &wc)) == 1)
		check_completion(&wc);
	program.overran |= ret == -EOVERFLOW;
}

/* Receives that are still in an SRQ stay there. */
static void
flush(void)
{
	struct prdma_qp_status status;

	must(prdma_query_qp_status(subject.end.qp, &status, sizeof(status)));
	endpoint_set_state(&subject.end, IBV_QPS_ERR);
	queue_pair_reap();
	for (unsigned int i = 0; i < program.posted && !program.overran; i++)
		require(!program.work[i].pending ||
				(program.work[i].is_receive && subject.end.srq != NULL),
			"request %u never completes", i);
}

/* To SQD or to RTS, by "what". */
void
move_state(const struct fuzz_step *step)
{
	struct ibv_qp_attr attr = {step->what % 2 == 0 ? IBV_QPS_SQD : IBV_QPS_RTS,
				   .en_sqd_async_notify = 1};

	prdma_modify_qp(subject.end.qp, &attr,
			IBV_QP_STATE | (step->what % 2 == 0 ? IBV_QP_EN_SQD_ASYNC_NOTIFY : 0));
}

/* One bad packet ends a connection, so an input that has more to try starts another. */
void
renew(const struct fuzz_step *step __rte_unused)
{
	flush();
	if (program.overran)
		return;
	endpoint_set_state(&subject.end, IBV_QPS_RESET);
	connect_to_peer();
}

/* The open area, which may be in the middle of a transfer. */
void
deregister(const struct fuzz_step *step __rte_unused)
{
	struct area *area = &subject.areas[OPEN];

	if (area->piece.bytes != NULL)
		must(prdma_dereg_mr(area->mr));
	guarded_take_back(&area->piece);
}

/* Or with "what", leaves it. */
void
join_group(const struct fuzz_step *step)
{
	union ibv_gid group = gid_of_host(GROUP);

	(step->what % 2 == 0 ? prdma_attach_mcast : prdma_detach_mcast)(subject.end.qp, &group);
}

void
queue_pair_close(void)
{
	flush();
	stage_close();
	for (unsigned int i = 0; i < program.posted; i++)
		end_work(&program.work[i]);
	for (enum area_name name = 0; name < AREAS; name++)
		guarded_take_back(&subject.areas[name].piece);
	guarded_check();
}
