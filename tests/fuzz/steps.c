/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <assert.h>
#include <string.h>

#include "base/random.h"
#include "peer.h"
#include "stage.h"
#include "steps.h"

enum {
	MOST_STEPS = 64,
	MOST_TAKEN = 128,
	LONGEST_WAIT_BITS = 38,
};

static_assert(sizeof(struct setting) == sizeof(struct fuzz_step), "inputs are cut in equal pieces");

unsigned int steps_taken;
static const struct play *playing;
static struct fuzz_step previous;
static bool holding;

static void take(const struct fuzz_step *step);

/* 2 to the power of "what" nanoseconds pass, up to 16 times by "how". */
static void
let_time_pass(const struct fuzz_step *step)
{
	for (unsigned int i = 0; i <= step->how % 16; i++)
		stage_wait(UINT64_C(1) << step->what % LONGEST_WAIT_BITS);
}

/* Until the next of these nothing is polled, so frames come in a burst and completions pile up. */
static void
hold(const struct fuzz_step *step __rte_unused)
{
	holding = !holding;
}

/* Until the next of these, the port takes no frame. */
static void
block(const struct fuzz_step *step __rte_unused)
{
	stage.node->tx_blocked = !stage.node->tx_blocked;
}

/* The step before, "what" times more. */
static void
repeat(const struct fuzz_step *step)
{
	for (unsigned int i = 0; i < step->what; i++)
		take(&previous);
}

static action_fn *
function_of(const struct play *play, uint8_t action)
{
	static action_fn *const common[ACTIONS] = {
		[PAUSE] = let_time_pass, [HOLD] = hold,	       [BLOCK] = block,
		[REPEAT] = repeat,	 [PATCH] = peer_patch, [RESIZE] = peer_resize,
		[AGAIN] = peer_again,
	};

	if (action >= ACTIONS)
		return NULL;
	return common[action] != NULL ? common[action] : play->actions[action];
}

static void
take(const struct fuzz_step *step)
{
	action_fn *act = function_of(playing, step->action);

	if (act == NULL || steps_taken == MOST_TAKEN)
		return;
	steps_taken++;
	act(step);
	if (holding)
		return;
	sim_settle();
	if (playing->react != NULL)
		playing->react();
}

void
steps_play(const struct play *play, const uint8_t *data, size_t size)
{
	size_t count = RTE_MIN(size / sizeof(struct fuzz_step), 1U + MOST_STEPS);
	struct setting setting;

	if (count == 0)
		return;
	playing = play;
	previous = (struct fuzz_step){PAUSE};
	holding = false;
	steps_taken = 0;
	peer_reset();
	memcpy(&setting, data, sizeof(setting));
	play->open(&setting);
	for (size_t i = 1; i < count; i++) {
		struct fuzz_step step;

		memcpy(&step, data + i * sizeof(step), sizeof(step));
		take(&step);
		if (step.action != REPEAT)
			previous = step;
	}
	stage.node->tx_blocked = false;
	sim_settle();
	play->close();
}

void
add_seed_of_steps(struct setting setting, const struct fuzz_step *steps, size_t size)
{
	uint8_t data[(1 + MOST_STEPS) * sizeof(*steps)];

	memcpy(mempcpy(data, &setting, sizeof(setting)), steps, size);
	add_seed(data, sizeof(setting) + size);
}

/* Small numbers of either sign are the ones that mean something. */
static uint8_t
draw_operand(uint64_t *random)
{
	uint32_t number = random_draw(random);

	return (uint8_t)((int8_t)(number >> 8) >> number % 8);
}

static void
invent(const struct play *play, uint8_t *step, uint64_t *random)
{
	memset(step, 0, sizeof(struct fuzz_step));
	do
		step[0] = random_draw(random) % ACTIONS;
	while (function_of(play, step[0]) == NULL);
	step[offsetof(struct fuzz_step, what)] = random_draw(random) % 32;
	for (unsigned int i = random_draw(random) % 4; i != 0; i--)
		step[1 + random_draw(random) % (sizeof(struct fuzz_step) - 1)] =
			draw_operand(random);
}

/* A patch of a few bytes, mostly among the innermost headers. */
static void
invent_patch(uint8_t *bytes, uint64_t *random)
{
	struct fuzz_step step = {PATCH, .length = random_draw(random) % 4};

	step.offset = (int16_t)(random_draw(random) % (16 << random_draw(random) % 5));
	if (random_draw(random) % 4 == 0)
		step.offset = -(step.offset % 72);
	step.value = random_draw(random) % 2 ? random_draw(random) : draw_operand(random);
	memcpy(bytes, &step, sizeof(step));
}

/* Mostly by whole words, since RoCE takes no other length. */
static void
invent_resize(uint8_t *bytes, uint64_t *random)
{
	struct fuzz_step step = {RESIZE, .offset = (int8_t)draw_operand(random)};

	if (random_draw(random) % 4 != 0)
		step.offset *= sizeof(uint32_t);
	memcpy(bytes, &step, sizeof(step));
}

/* libFuzzer's own changes of size would shift every later step out of its frame. */
size_t
steps_mutate(const struct play *play, uint8_t *data, size_t size, size_t room, unsigned int seed)
{
	enum {
		INVENT,
		INVENT_PATCH,
		INVENT_RESIZE,
		DOUBLE,
		DELETE,
		NUDGE,
		MUTATE,
		CHANGES
	} change;
	const size_t unit = sizeof(struct fuzz_step);
	uint64_t random = seed;
	uint8_t *step, *next;
	size_t rest;

	if (size < unit) {
		memset(data, 0, unit);
		return unit;
	}
	size -= size % unit;
	room = RTE_MIN(room, (1 + MOST_STEPS) * unit);
	change = random_draw(&random) % CHANGES;
	step = data + random_draw(&random) % (size / unit) * unit;
	next = step + unit;
	rest = data + size - next;

	if (change <= DOUBLE && size + unit <= room) {
		memmove(next, step, unit + rest);
		if (change == INVENT)
			invent(play, next, &random);
		else if (change == INVENT_PATCH)
			invent_patch(next, &random);
		else if (change == INVENT_RESIZE)
			invent_resize(next, &random);
		return size + unit;
	}
	if (change == DELETE && step != data) {
		memmove(step, next, rest);
		return size - unit;
	}
	if (change == NUDGE)
		step[random_draw(&random) % unit] += draw_operand(&random);
	else
		LLVMFuzzerMutate(step, unit, unit);
	return size;
}
