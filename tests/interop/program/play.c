/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control.h"
#include "model.h"
#include "play.h"
#include "window.h"

#define RNR_NAKS_AWAITED 3
#define LABEL_SIZE 80

/* What the responder tells the requester of its memory. */
struct target {
	uint64_t base;
	uint32_t rkeys[KEY_NONE + 1];
};

struct player {
	struct script *script;
	struct connection conn;
	struct model model;
	struct backend_mr arena;
	struct backend_mr narrow;
	struct backend_pd *other_pd;
	struct window window;
	struct target target;
};

/* A work request with all that it points to, apart from the arena. */
struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sges[MAX_SGE];
	uint8_t inline_data[MAX_INLINE];
};

static void
fill_sges(const struct player *player, const struct span_list *list, struct ibv_sge *sges)
{
	for (unsigned int i = 0; i < list->count; i++) {
		sges[i].addr = (uintptr_t)player->model.memory + list->spans[i].offset;
		sges[i].length = list->spans[i].length;
		sges[i].lkey = player->arena.lkey;
	}
}

/* Inline data needs no region, so it is sent from a copy outside the arena. */
static void
move_inline(struct request *request)
{
	uint8_t *to = request->inline_data;

	for (int i = 0; i < request->wr.num_sge; i++) {
		struct ibv_sge *sge = &request->sges[i];

		memcpy(to, (void *)(uintptr_t)sge->addr, sge->length);
		*sge = (struct ibv_sge){(uintptr_t)to, sge->length};
		to += sge->length;
	}
}

static uint64_t
remote_address(const struct player *player, const struct op *op)
{
	const struct window_plan *window = &player->script->window;
	uint32_t offset = op->remote.spans[0].offset;

	if (op->key == KEY_WINDOW && (window->access & IBV_ACCESS_ZERO_BASED))
		return offset - window->span.offset;
	return op->key == KEY_NONE ? 0 : player->target.base + offset;
}

static void
build_request(const struct player *player, unsigned int index, struct request *request)
{
	const struct op *op = &player->script->ops[index];
	uint64_t addr = remote_address(player, op);
	uint32_t rkey = player->target.rkeys[op->key];
	struct ibv_send_wr *wr = &request->wr;

	wr->wr_id = index;
	wr->opcode = op->opcode;
	wr->send_flags = op->send_flags;
	wr->sg_list = request->sges;
	wr->num_sge = op->local.count;
	fill_sges(player, &op->local, request->sges);
	if (op->send_flags & IBV_SEND_INLINE)
		move_inline(request);
	if (op_traits(op)->immediate)
		wr->imm_data = htonl(op->operand);
	if (op->opcode == IBV_WR_SEND_WITH_INV)
		wr->invalidate_rkey = player->target.rkeys[KEY_WINDOW];
	if (op_traits(op)->atomic) {
		bool adds = op->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

		wr->wr.atomic.remote_addr = addr;
		wr->wr.atomic.rkey = rkey;
		wr->wr.atomic.compare_add = adds ? op->operand : op->compare;
		wr->wr.atomic.swap = adds ? 0 : op->operand;
	} else {
		wr->wr.rdma.remote_addr = addr;
		wr->wr.rdma.rkey = rkey;
	}
}

static void
post_requests(const struct player *player, unsigned int first, unsigned int count)
{
	struct request *requests = calloc(count, sizeof(*requests));

	CHECK(requests != NULL, "out of memory");
	for (unsigned int i = 0; i < count; i++) {
		build_request(player, first + i, &requests[i]);
		requests[i].wr.next = i + 1 < count ? &requests[i + 1].wr : NULL;
	}
	backend_post_send(player->conn.qp, &requests[0].wr);
	/* A stack that reads inline data after the post now sends zeros. */
	explicit_bzero(requests, count * sizeof(*requests));
	free(requests);
}

static bool
has_receive(const struct script *script, const struct op *op)
{
	return op_traits(op)->recv_completion != 0 && script->receives != RECEIVES_NEVER;
}

static void
post_receives(const struct player *player)
{
	for (unsigned int i = 0; i < player->script->count; i++) {
		const struct op *op = &player->script->ops[i];
		struct ibv_sge sges[MAX_SGE];
		struct ibv_recv_wr wr = {.wr_id = i, .sg_list = sges};

		if (!has_receive(player->script, op))
			continue;
		if (op_traits(op)->recv_completion == IBV_WC_RECV) {
			wr.num_sge = op->remote.count;
			fill_sges(player, &op->remote, sges);
		}
		backend_post_recv(player->conn.qp, &wr);
	}
}

static void
check_spans(const struct player *player, const struct span_list *list, const char *label)
{
	for (unsigned int i = 0; i < list->count; i++)
		model_check(&player->model, list->spans[i], label);
}

/* Takes the next completion, and checks the members that are valid whatever its status. */
static struct ibv_wc
await_completion(const struct player *player, unsigned int index, enum ibv_wc_status status,
		 const char *label)
{
	struct ibv_wc wc = connection_await(player->conn.cq, status, label);

	CHECK(wc.wr_id == index, "%s: number %" PRIu64 " completed in its place", label, wc.wr_id);
	check_field(label, "qp_num", wc.qp_num, backend_qp_num(player->conn.qp));
	return wc;
}

static void
make_label(char label[LABEL_SIZE], const char *kind, unsigned int index, const struct op *op)
{
	snprintf(label, LABEL_SIZE, "%s %u (%s of %u bytes)", kind, index, op_traits(op)->name,
		 span_list_length(&op->local));
}

static void
await_request(const struct player *player, unsigned int index)
{
	const struct op *op = &player->script->ops[index];
	char label[LABEL_SIZE];
	struct ibv_wc wc;

	make_label(label, "request", index, op);
	wc = await_completion(player, index, op->status, label);
	if (wc.status != IBV_WC_SUCCESS)
		return;
	check_field(label, "opcode", wc.opcode, op_traits(op)->completion);
	if (op_traits(op)->fetches) {
		check_field(label, "byte_len", wc.byte_len, span_list_length(&op->local));
		check_spans(player, &op->local, label);
	}
}

/*
 * The rxe of Linux 6.1 hands out the kernel's own number for this flag, which libibverbs gives
 * another meaning. It does so with --rxe-to-rxe too.
 */
static unsigned int
with_inv_flag(void)
{
	return backend_stack == STACK_RXE ? IBV_WC_IP_CSUM_OK : IBV_WC_WITH_INV;
}

static void
await_receive(struct player *player, unsigned int index)
{
	const struct op *op = &player->script->ops[index];
	const struct op_traits *traits = op_traits(op);
	bool invalidates = op->opcode == IBV_WR_SEND_WITH_INV;
	char label[LABEL_SIZE];
	struct ibv_wc wc;

	make_label(label, "receive", index, op);
	wc = await_completion(player, index, op->recv_status, label);
	if (wc.status == IBV_WC_WR_FLUSH_ERR)
		return;
	if (wc.status != IBV_WC_SUCCESS) {
		/* A receive that failed may have been filled in part, but never beyond its end. */
		for (unsigned int i = 0; i < op->remote.count; i++)
			model_excuse(&player->model, op->remote.spans[i]);
		return;
	}
	check_field(label, "opcode", wc.opcode, traits->recv_completion);
	check_field(label, "byte_len", wc.byte_len, span_list_length(&op->local));
	check_field(label, "IBV_WC_WITH_IMM", !!(wc.wc_flags & IBV_WC_WITH_IMM), traits->immediate);
	if (traits->immediate)
		check_field(label, "imm_data", ntohl(wc.imm_data), op->operand);
	check_field(label, "IBV_WC_WITH_INV", !!(wc.wc_flags & with_inv_flag()), invalidates);
	if (invalidates)
		check_field(label, "invalidated_rkey", wc.invalidated_rkey, player->window.mw.rkey);
	check_spans(player, &op->remote, label);
}

static void
request(struct player *player)
{
	const struct script *script = player->script;
	unsigned int early = script->count - script->late;

	control_receive(&player->target, sizeof(player->target));
	post_requests(player, 0, early);
	if (script->requester == STACK_RXE)
		control_barrier();
	if (script->receives == RECEIVES_AFTER_RNR) {
		while (backend_counter("rcvd_rnr_err") < RNR_NAKS_AWAITED)
			control_wait("%d RNR NAKs", RNR_NAKS_AWAITED);
		control_barrier();
	}
	for (unsigned int i = 0; i < script->count; i++) {
		const struct op *op = &script->ops[i];

		if (i == early && script->window.revoked) {
			control_barrier(); /* The responder revokes between these two. */
			control_barrier();
		}
		if (i == early)
			post_requests(player, early, script->late);
		if ((op->send_flags & IBV_SEND_SIGNALED) || op->status != IBV_WC_SUCCESS)
			await_request(player, i);
	}
}

static void
register_narrow(struct player *player)
{
	const struct script *script = player->script;

	if (script->narrow.other_pd)
		player->other_pd = backend_alloc_pd();
	player->narrow =
		backend_reg_mr(script->narrow.other_pd ? player->other_pd : player->conn.pd,
			       player->model.memory + script->narrow.span.offset,
			       script->narrow.span.length, script->narrow.access);
}

static void
respond(struct player *player)
{
	const struct script *script = player->script;

	if (script->narrow.span.length > 0)
		register_narrow(player);
	if (script->window.type != 0)
		window_open(&player->window, &player->conn, &player->model, &script->window);
	player->target.base = (uintptr_t)player->model.memory;
	player->target.rkeys[KEY_ARENA] = player->arena.rkey;
	player->target.rkeys[KEY_NARROW] = player->narrow.rkey;
	player->target.rkeys[KEY_WINDOW] = player->window.mw.rkey;
	player->target.rkeys[KEY_WRONG] = player->arena.rkey ^ 1;

	if (script->receives == RECEIVES_FIRST)
		post_receives(player);
	control_send(&player->target, sizeof(player->target));
	/*
	 * In Linux 6.1, rxe sends from within ibv_post_send(), where an answer can interrupt it
	 * between finding that a fence must wait and noting that it waits. It then completes the
	 * READ but never sends the fenced request, so prdma answers only once the post has
	 * returned.
	 */
	if (script->requester == STACK_RXE)
		control_barrier_unpolled();
	if (script->receives == RECEIVES_AFTER_RNR) {
		control_barrier();
		post_receives(player);
	}
	for (unsigned int i = 0; i < script->count; i++) {
		if (i == script->count - script->late && script->window.revoked) {
			control_barrier();
			window_revoke(&player->window, &player->conn);
			control_barrier();
		}
		if (has_receive(script, &script->ops[i]))
			await_receive(player, i);
	}
}

static void
check_end(const struct player *player, bool requester)
{
	const struct script *script = player->script;
	bool fails = requester ? script->ops[script->count - 1].status != IBV_WC_SUCCESS :
				 script->responder_fails;
	struct ibv_wc wc;

	CHECK(!backend_poll_cq(player->conn.cq, &wc),
	      "number %" PRIu64 " completed once too often, with \"%s\"", wc.wr_id,
	      backend_status_str(wc.status));
	check_field("in the end", "the QP's state", backend_query_qp(player->conn.qp).qp_state,
		    fails ? IBV_QPS_ERR : IBV_QPS_RTS);
	model_check(&player->model, (struct span){0, player->model.size}, "in the end");
}

void
play(const struct side *side, const struct test_case *test)
{
	struct player player = {.script = script_create(side, &test->params)};

	test->write(player.script, test);
	model_build(&player.model, player.script, side->requester);
	connection_open(&player.conn, side, &test->params, player.script->count);
	player.arena =
		backend_reg_mr(player.conn.pd, player.model.memory, player.model.size, ALL_RIGHTS);

	if (side->requester)
		request(&player);
	else
		respond(&player);
	control_barrier();
	check_end(&player, side->requester);

	if (player.window.type != 0)
		window_close(&player.window);
	if (player.narrow.handle != NULL)
		backend_dereg_mr(player.narrow);
	if (player.other_pd != NULL)
		backend_dealloc_pd(player.other_pd);
	backend_dereg_mr(player.arena);
	connection_close(&player.conn);
	model_free(&player.model);
	free(player.script);
}
