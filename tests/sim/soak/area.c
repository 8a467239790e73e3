/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <sys/mman.h>
#include <unistd.h>

#include "base/random.h"
#include "sim/soak/soak.h"

enum {
	AREA_SIZE = 320 * 1024,
	ARENA_SIZE = SOAK_CONNECTIONS * 2 * AREAS * AREA_SIZE,
	WIDEST_GAP = 32,
	MARGIN = 4096,
	DATA_CHOICES = 1 << 15,
};

static_assert(MOST_RECEIVES * (GRH_LEN + LONGEST_MESSAGE + 2 * WIDEST_GAP) + MARGIN <= AREA_SIZE,
	      "an area holds all of a life's buffers");

static uint8_t *lent, *seen;
static uint8_t data[DATA_CHOICES + LONGEST_MESSAGE];

void
areas_map(void)
{
	int fd = memfd_create("soak", MFD_CLOEXEC);
	uint64_t state = 0;

	cr_assert(fd >= 0 && ftruncate(fd, ARENA_SIZE) == 0);
	lent = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	seen = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	cr_assert(lent != MAP_FAILED && seen != MAP_FAILED);
	close(fd);
	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = 1 + random_draw(&state) % 255;
}

bool
areas_contain(const void *address)
{
	return (uintptr_t)address - (uintptr_t)lent < ARENA_SIZE;
}

const uint8_t *
draw_data(void)
{
	return data + sim_random(DATA_CHOICES);
}

bool
is_wiped(const uint8_t *bytes, size_t length)
{
	return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

void
area_open(struct area *area, unsigned int index, struct prdma_pd *pd, unsigned int access)
{
	*area = (struct area){lent + index * AREA_SIZE, seen + index * AREA_SIZE};
	area->mr = prdma_reg_mr(pd, area->lent, AREA_SIZE, access);
	SOAK_CHECK(area->mr != NULL, "%s", prdma_last_error());
	area->key = prdma_mr_lkey(area->mr);
}

uint8_t *
area_take(struct area *area, uint32_t length, bool aligned)
{
	uint32_t start = area->used + 1 + sim_random(WIDEST_GAP);

	if (aligned)
		start = RTE_ALIGN_CEIL(start, sizeof(uint64_t));
	area->used = start + length;
	return area->seen + start;
}

uint64_t
area_address(const struct area *area, const uint8_t *bytes)
{
	return (uintptr_t)area->lent + (bytes - area->seen);
}

void
area_revoke(struct area *area)
{
	if (!area->revoked)
		SOAK_CHECK(mprotect(area->lent, AREA_SIZE, PROT_NONE) == 0, "mprotect failed");
	area->revoked = true;
}

void
area_close(struct area *area)
{
	if (area->mr != NULL)
		SOAK_MUST(prdma_dereg_mr(area->mr));
	SOAK_CHECK(is_wiped(area->seen, area->used + MARGIN),
		   "memory was written outside any request, or after its completion");
	if (area->revoked)
		SOAK_CHECK(mprotect(area->lent, AREA_SIZE, PROT_READ | PROT_WRITE) == 0,
			   "mprotect failed");
}
