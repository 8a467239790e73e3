/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_FUZZ_STEPS_H
#define TESTS_FUZZ_STEPS_H

/*
 * An input as a setting and a list of steps, by the peer, the program or the clock.
 *
 * A step whose operands are all 0 does what a proper peer or program would do next, with the PSN,
 * key or id that is due. So one changed byte is one departure from the protocol, and what no
 * operand covers is left to PATCH and RESIZE, which can make any frame of any other.
 */

#include "fuzz.h"

struct setting {
	uint8_t stage; /* enum stage_flag */
	uint8_t kind;  /* these two are the target's own */
	uint16_t flags;
	/* Of a QP, as departures from its usual attributes. */
	uint8_t mtu;
	uint8_t window;
	uint8_t timeout;
	uint8_t retries;
	uint8_t rd_atomic;
	uint8_t denied;
	uint16_t rate;
	uint32_t psn;
};

/* The function of each action says what it makes of the operands. */
struct fuzz_step {
	uint8_t action;
	uint8_t host; /* enum host: the other end */
	uint8_t what;
	uint8_t how;
	int16_t offset;
	uint16_t length;
	uint8_t which;
	uint8_t code;
	int16_t shift;
	uint32_t value;
};

enum action {
	PAUSE,
	HOLD,
	BLOCK,
	REPEAT,
	PATCH,
	RESIZE,
	AGAIN,
	/* Each target has some of the rest. */
	PACKET,
	POST,
	RECEIVE,
	MOVE,
	RENEW,
	DEREGISTER,
	JOIN,
	RESOLVE,
	PING,
	QUERY,
	MAD,
	ANSWER,
	SEGMENT,
	ACKNOWLEDGE,
	ASK,
	CANCEL,
	REREGISTER,
	PROBE,
	MESSAGE,
	CONNECT,
	CALL,
	REROUTE,
	FORGE,
	SCRIBBLE,
	DRAIN,
	DEPART,
	OFFER,
	REPORT,
	ACTIONS,
};

typedef void action_fn(const struct fuzz_step *step);

struct play {
	void (*open)(const struct setting *setting);
	/* Optional: the program's turn, after each step that is not held. */
	void (*react)(void);
	void (*close)(void);
	action_fn *actions[ACTIONS];
};

/* How many steps of this input have been taken, repeats included. */
extern unsigned int steps_taken;

void steps_play(const struct play *play, const uint8_t *data, size_t size);
size_t steps_mutate(const struct play *play, uint8_t *data, size_t size, size_t room,
		    unsigned int seed);

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

void add_seed_of_steps(struct setting setting, const struct fuzz_step *steps, size_t size);

#define SETTING(...) ((struct setting){__VA_ARGS__})
#define SEED(setting, ...)                                                  \
	add_seed_of_steps(setting, (const struct fuzz_step[]){__VA_ARGS__}, \
			  sizeof((const struct fuzz_step[]){__VA_ARGS__}))

#endif /* TESTS_FUZZ_STEPS_H */
