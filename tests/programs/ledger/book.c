/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "book.h"

static struct book *
map(const char *path, int fd, int protection)
{
	struct book *book = mmap(NULL, sizeof(*book), protection, MAP_SHARED, fd, 0);

	if (book == MAP_FAILED)
		err(1, "cannot map %s", path);
	close(fd);
	return book;
}

struct book *
book_create(const char *path)
{
	int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);

	if (fd < 0 || ftruncate(fd, sizeof(struct book)) != 0)
		err(1, "cannot create %s", path);
	return map(path, fd, PROT_READ | PROT_WRITE);
}

const struct book *
book_read(const char *path)
{
	return map(path, open(path, O_RDONLY), PROT_READ);
}

uint32_t
payload_length(uint64_t turn)
{
	static const uint32_t lengths[] = {8, 64, 9000, 16, 1000, 4096, 8 * SLOT_WORDS};

	return lengths[turn % (sizeof(lengths) / sizeof(*lengths))];
}

static uint64_t
payload_word(bool of_listener, enum step step, uint64_t turn, uint32_t index)
{
	return (turn + 1) << 16 | index << 3 | step << 1 | of_listener;
}

void
payload_fill(uint64_t *words, bool of_listener, enum step step, uint64_t turn)
{
	for (uint32_t i = 0, count = payload_length(turn) / 8; i < count; i++)
		words[i] = payload_word(of_listener, step, turn, i);
}

bool
payload_is_in(const uint64_t *words, bool of_listener, enum step step, uint64_t turn)
{
	for (uint32_t i = 0, count = payload_length(turn) / 8; i < count; i++)
		if (words[i] != payload_word(of_listener, step, turn, i))
			return false;
	return true;
}

/* How many of the first so many requests are of one step. */
static uint64_t
count_steps(const struct book *book, enum step step, uint64_t requests)
{
	if (book->streams)
		return (requests + STEPS - 1 - step) / STEPS;
	return step == STEP_SEND ? requests : 0;
}

/* Each earlier WRITE was read back by a request that succeeded. */
static void
audit_writes(const struct book *ours, const struct book *peers)
{
	uint64_t end = count_steps(ours, STEP_WRITE, ours->requests.succeeded);

	for (uint64_t turn = end > WINDOW / 2 ? end - WINDOW / 2 : 0; turn < end; turn++)
		REQUIRE(payload_is_in(peers->written[turn % WINDOW], ours->listens, STEP_WRITE,
				      turn),
			"WRITE %" PRIu64 " succeeded, but its data did not arrive", turn);
}

static void
audit_adds(const struct book *ours, const struct book *peers)
{
	uint64_t least = count_steps(ours, STEP_ADD, ours->requests.succeeded);
	uint64_t most = count_steps(ours, STEP_ADD, ours->requests.posted);

	REQUIRE(least <= peers->counter && peers->counter <= most,
		"%" PRIu64 " of %" PRIu64 " additions succeeded, but %" PRIu64 " were made", least,
		most, peers->counter);
}

/* The peer checked those that it took, and had not yet posted the others' buffers again. */
static void
audit_sends(const struct book *ours, const struct book *peers)
{
	uint64_t end = count_steps(ours, STEP_SEND, ours->requests.succeeded);
	uint64_t taken = peers->receives.succeeded;

	REQUIRE(taken <= count_steps(ours, STEP_SEND, ours->requests.posted),
		"more SENDs were received than posted");
	REQUIRE(taken >= end || !peers->drained,
		"SEND %" PRIu64 " succeeded, but its receive did not", taken);
	for (uint64_t turn = taken; turn < end; turn++)
		REQUIRE(payload_is_in(peers->received[turn % WINDOW], ours->listens, STEP_SEND,
				      turn),
			"SEND %" PRIu64 " succeeded, but its data did not arrive", turn);
}

void
book_audit(const struct book *ours, const struct book *peers)
{
	audit_writes(ours, peers);
	audit_adds(ours, peers);
	audit_sends(ours, peers);
}
