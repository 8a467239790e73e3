/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Each RC operation on paths that lose frames, reorder them or are long. Atomics share one word, so
 * one that ran twice or not at all would show in every later result and in the memory.
 *
 * All of these make prdma offer selective recovery, which rxe must take for a duplicate.
 */

#include <stdio.h>

#include "control.h"
#include "play.h"
#include "wire.h"

#define LOSS_PERCENT 3
#define MAX_ROUNDS 20
#define FIRST_WINDOW 128

/*
 * 0.54 s. Some losses cost a whole timeout, so it cannot be as long as elsewhere; eight in a row
 * fail the QP, so the guest may still stall for four seconds.
 */
#define TIMEOUT 17

/* Names something that the path should have caused and this side has yet to see, or is NULL. */
typedef const char *(*lack_t)(const struct side *side, const struct test_case *test,
			      const struct wire *wire);

static const char *
if_zero(const char *counter)
{
	return backend_counter(counter) == 0 ? counter : NULL;
}

static const char *
lack_of_recovery(const struct side *side, const struct test_case *test, const struct wire *wire)
{
	bool atomic = test->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
		      test->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;

	/* "Exactly once" is put to the test only if the responder was asked twice. */
	if (atomic && !side->requester && backend_counter("duplicate_request") == 0)
		return "duplicate_request";
	if (side->self.stack != STACK_PRDMA)
		return NULL;
	/* A responder that met a gap can have finished only because the requester resent. */
	if (!side->requester)
		return if_zero("held_pkts");
	return wire->offers == 0 ? "offer" : if_zero("retransmitted_pkts");
}

static const char *
lack_of_loss(const struct side *side, const struct test_case *test, const struct wire *wire)
{
	const char *lack = lack_of_recovery(side, test, wire);

	if (lack != NULL || side->self.stack != STACK_PRDMA)
		return lack;
	lack = if_zero("drop_injected_rx");
	return lack != NULL ? lack : if_zero("drop_injected_tx");
}

static const char *
lack_of_reordering(const struct side *side, const struct test_case *test, const struct wire *wire)
{
	const char *lack = lack_of_recovery(side, test, wire);

	if (lack != NULL)
		return lack;
	if (!side->requester)
		return if_zero("out_of_seq_request");
	if (side->self.stack == STACK_PRDMA && test->opcode == IBV_WR_RDMA_READ)
		return if_zero("held_pkts");
	return NULL;
}

static const char *
lack_of_growth(const struct side *side, const struct test_case *test, const struct wire *wire)
{
	(void)test;
	if (!side->requester)
		return if_zero("duplicate_request");
	if (wire->most_in_flight <= FIRST_WINDOW)
		return "growth of the window";
	return wire->offers == 0 ? "offer" : NULL;
}

static const char *
lack_of_nothing(const struct side *side, const struct test_case *test, const struct wire *wire)
{
	(void)side, (void)test, (void)wire;
	return NULL;
}

/* What a path does is random, so the script is played until both sides have seen enough. */
static void
play_until(const struct side *side, const struct test_case *test, lack_t find_lack)
{
	bool watches = side->self.stack == STACK_PRDMA;
	struct wire wire = {0};

	for (int round = 1;; round++) {
		const char *lack;
		bool here, there;

		if (watches)
			wire_watch(&wire);
		play(side, test);
		lack = find_lack(side, test, &wire);
		CHECK(lack == NULL || round < MAX_ROUNDS, "%d rounds showed no %s", round, lack);
		here = lack == NULL;
		control_exchange(&here, &there, sizeof(here));
		if (here && there)
			break;
	}
	if (watches)
		backend_watch(NULL, NULL);
	if (watches && side->requester)
		printf("%u offers, and at most %u PSNs in flight\n", wire.offers,
		       wire.most_in_flight);
}

static void
play_with_loss(const struct side *side, const struct test_case *test)
{
	if (side->self.stack == STACK_PRDMA)
		backend_set_loss(LOSS_PERCENT, LOSS_PERCENT);
	play_until(side, test, lack_of_loss);
}

static void
play_reordered(const struct side *side, const struct test_case *test)
{
	play_until(side, test, lack_of_reordering);
}

static void
play_growing(const struct side *side, const struct test_case *test)
{
	play_until(side, test, lack_of_growth);
}

static void
play_once(const struct side *side, const struct test_case *test)
{
	play_until(side, test, lack_of_nothing);
}

/* Enough for the round trips in which a window is first measured, and then doubles. */
static void
many_windows(struct script *script, const struct test_case *test)
{
	script_add_run(script, test->opcode, 40, FIRST_WINDOW * script->mtu);
}

static void
one_opcode(struct script *script, const struct test_case *test)
{
	script_add_run(script, test->opcode, 40, script->mtu);
	script_add(script, test->opcode, 150 * script->mtu + 1);
	script_add_run(script, test->opcode, 40, 4 * script->mtu);
}

static void
mixed(struct script *script, const struct test_case *test)
{
	(void)test;
	script_add_mix(script, 200);
	/*
	 * The rxe of Linux 6.1 stops for good if it must resend a fenced request, because the fence
	 * then also waits for the READs and atomics that were sent after it. With --rxe-to-rxe, a
	 * fenced SEND that gets an RNR NAK and has a READ behind it hangs in the same way.
	 */
	if (script->requester == STACK_RXE) {
		for (unsigned int i = 0; i < script->count; i++)
			script->ops[i].send_flags &= ~IBV_SEND_FENCE;
	}
}

/* clang-format off */
#define ROW(name, run, write, opcode, ...) \
	{name, run, write, opcode, {.timeout = TIMEOUT, __VA_ARGS__}, CASE_NEEDS_PRDMA}

#define EACH_OPERATION(run) { \
	ROW("send", run, one_opcode, IBV_WR_SEND, .mtu = IBV_MTU_1024), \
	ROW("send-imm", run, one_opcode, IBV_WR_SEND_WITH_IMM, .mtu = IBV_MTU_256), \
	ROW("write", run, one_opcode, IBV_WR_RDMA_WRITE, .mtu = IBV_MTU_4096), \
	ROW("write-imm", run, one_opcode, IBV_WR_RDMA_WRITE_WITH_IMM, .mtu = IBV_MTU_512), \
	ROW("read", run, one_opcode, IBV_WR_RDMA_READ, .mtu = IBV_MTU_2048), \
	ROW("read.depth2", run, one_opcode, IBV_WR_RDMA_READ, .read_depth = 2), \
	ROW("fetch-add", run, one_opcode, IBV_WR_ATOMIC_FETCH_AND_ADD, .read_depth = 16), \
	ROW("compare-swap", run, one_opcode, IBV_WR_ATOMIC_CMP_AND_SWP, .read_depth = 4), \
	ROW("mixed.psn-wrap", run, mixed, 0, .psn = 0xffff00), \
}

#define GROWING(name, opcode) \
	{name, play_growing, many_windows, opcode, {.mtu = IBV_MTU_256, .timeout = TIMEOUT}, \
	 CASE_ONLY_PRDMA_REQUESTS}
/* clang-format on */

static const struct test_case loss_cases[] = EACH_OPERATION(play_with_loss);
static const struct test_case reorder_cases[] = EACH_OPERATION(play_reordered);

static const struct test_case long_cases[] = {
	GROWING("send", IBV_WR_SEND),
	GROWING("write", IBV_WR_RDMA_WRITE),
	GROWING("read", IBV_WR_RDMA_READ),
	ROW("mixed", play_once, mixed, 0, .mtu = IBV_MTU_1024),
};

const struct suite loss_suite = {"loss", loss_cases, COUNT_OF(loss_cases)};
const struct suite reorder_suite = {"reorder", reorder_cases, COUNT_OF(reorder_cases)};
const struct suite long_suite = {"long", long_cases, COUNT_OF(long_cases)};
