/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_TESTS_LEDGER_BOOK_H
#define PRDMA_TESTS_LEDGER_BOOK_H

/*
 * One end's record of one connection, and all the memory that its peer reaches. It is a shared
 * mapping of a file, so it says what had happened even if its process is killed.
 *
 * A stream repeats a WRITE, a READ of what that wrote, a fetch-and-add of 1 and a SEND, and each
 * such group is a turn. In a ping-pong a turn is one SEND.
 */

#include <err.h>
#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#define REQUIRE(condition, ...) ((condition) ? (void)0 : errx(1, __VA_ARGS__))

enum {
	WINDOW = 32, /* of requests, and of receives */
	SLOT_WORDS = 2560,
};

enum step {
	STEP_WRITE,
	STEP_READ,
	STEP_ADD,
	STEP_SEND,
	STEPS,
};

/* A queue completes in order, and no success follows a failure, so three numbers say it all. */
struct tally {
	_Atomic uint64_t succeeded;
	_Atomic uint64_t completed;
	_Atomic uint64_t posted;
};

struct book {
	struct tally requests; /* these three come first, where ledgers.py watches them */
	struct tally receives;
	_Atomic enum ibv_wc_status failure; /* the first that was no flush, if there is one */
	bool listens;
	bool streams;
	bool drained; /* its process saw both queues to their end */

	uint64_t counter;
	uint64_t written[WINDOW][SLOT_WORDS];
	uint64_t received[WINDOW][SLOT_WORDS];
	uint64_t local[WINDOW][SLOT_WORDS];
};

struct book *book_create(const char *path);
const struct book *book_read(const char *path);

static inline enum step
step_of(const struct book *book, uint64_t request)
{
	return book->streams ? request % STEPS : STEP_SEND;
}

static inline uint64_t
turn_of(const struct book *book, uint64_t request)
{
	return book->streams ? request / STEPS : request;
}

/* A payload differs with its sender, its step and its turn. */
uint32_t payload_length(uint64_t turn);
void payload_fill(uint64_t *words, bool of_listener, enum step step, uint64_t turn);
bool payload_is_in(const uint64_t *words, bool of_listener, enum step step, uint64_t turn);

/* Ends the program unless the peer's book bears out each success in ours. */
void book_audit(const struct book *ours, const struct book *peers);

#endif /* PRDMA_TESTS_LEDGER_BOOK_H */
