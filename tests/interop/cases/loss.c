/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Each RC operation with frames dropped in both directions. Atomics share one word, so one that
 * ran twice or not at all would show in every later result and in the memory.
 */

#include "control.h"
#include "play.h"

#define LOSS_PERCENT 3
#define MAX_ROUNDS 20

/*
 * 0.54 s. Some losses cost a whole timeout, so it cannot be as long as elsewhere; eight in a row
 * fail the QP, so the guest may still stall for four seconds.
 */
#define TIMEOUT 17

/* Whether this side's counters show all that it can see of loss and recovery. */
static bool
saw_recovery(const struct side *side, const struct test_case *test)
{
	bool atomic = test->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
		      test->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;

	/* "Exactly once" is put to the test only if the responder was asked twice. */
	if (atomic && !side->requester && backend_counter("duplicate_request") == 0)
		return false;
	if (side->self.stack != STACK_PRDMA)
		return true;
	/* A responder that met a gap can have finished only because the requester resent. */
	return backend_counter("drop_injected_rx") > 0 && backend_counter("drop_injected_tx") > 0 &&
	       backend_counter(side->requester ? "retransmitted_pkts" : "out_of_seq_request") > 0;
}

/* Loss is random and ACKs are few, so the script is played until enough has been lost. */
static void
play_with_loss(const struct side *side, const struct test_case *test)
{
	if (side->self.stack == STACK_PRDMA)
		backend_set_loss(LOSS_PERCENT, LOSS_PERCENT);
	for (int round = 0; round < MAX_ROUNDS; round++) {
		bool here, there;

		play(side, test);
		here = saw_recovery(side, test);
		control_exchange(&here, &there, sizeof(here));
		if (here && there)
			return;
	}
	fail("%d rounds did not show frames dropped both ways and resent", MAX_ROUNDS);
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
#define LOSSY(name, write, opcode, ...) \
	{name, play_with_loss, write, opcode, {.timeout = TIMEOUT, __VA_ARGS__}, CASE_NEEDS_PRDMA}
/* clang-format on */

static const struct test_case cases[] = {
	LOSSY("send", one_opcode, IBV_WR_SEND, .mtu = IBV_MTU_1024),
	LOSSY("send-imm", one_opcode, IBV_WR_SEND_WITH_IMM, .mtu = IBV_MTU_256),
	LOSSY("write", one_opcode, IBV_WR_RDMA_WRITE, .mtu = IBV_MTU_4096),
	LOSSY("write-imm", one_opcode, IBV_WR_RDMA_WRITE_WITH_IMM, .mtu = IBV_MTU_512),
	LOSSY("read", one_opcode, IBV_WR_RDMA_READ, .mtu = IBV_MTU_2048),
	LOSSY("read.depth2", one_opcode, IBV_WR_RDMA_READ, .read_depth = 2),
	LOSSY("fetch-add", one_opcode, IBV_WR_ATOMIC_FETCH_AND_ADD, .read_depth = 16),
	LOSSY("compare-swap", one_opcode, IBV_WR_ATOMIC_CMP_AND_SWP, .read_depth = 4),
	LOSSY("mixed.psn-wrap", mixed, 0, .psn = 0xffff00),
};

const struct suite loss_suite = {"loss", cases, COUNT_OF(cases)};
