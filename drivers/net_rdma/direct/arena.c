/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An arena is System V shared memory, which needs no descriptor and no pid to reach, does not count
 * against /dev/shm, costs nothing until it is touched, and goes with its last user however that
 * ends.
 */

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <unistd.h>

#include <rte_bitops.h>

#include "base/seccomp.h"
#include "direct/direct.h"

enum {
	FIRST_TABLE_SIZE = 1024,
	PAGE = 4096,
	/* From here on, a free block gives its pages back. */
	LEAST_RETURNED = 4 * PAGE,
};

static uint8_t *
map_segment(int id, unsigned int segment)
{
	uint8_t *start = shmat(id, NULL, 0);

	if (start == MAP_FAILED)
		return NULL;
	madvise(start, direct_segment_size(segment), MADV_DONTFORK);
	return start;
}

/* As shmdt() would, which a seccomp filter may have forbidden since. */
static void
unmap_segment(uint8_t *start, unsigned int segment)
{
	munmap(start, direct_segment_size(segment));
}

static int
add_segment(struct direct_node *node, unsigned int segment, uint64_t life)
{
	uint8_t *start;
	int id, error;

	if (!seccomp_enter(CALLS_SYSV_SHM))
		return -EPERM;
	id = shmget(IPC_PRIVATE, direct_segment_size(segment), SHM_NORESERVE | SHM_R | SHM_W);
	start = id >= 0 ? map_segment(id, segment) : NULL;
	error = errno;
	/* Linux lets others attach it all the same. */
	if (id >= 0)
		shmctl(id, IPC_RMID, NULL);
	seccomp_leave();
	if (start == NULL)
		return -error;
	*(uint64_t *)start = life;
	node->self.segments[segment] = start;
	if (segment == 0)
		node->self.header = (struct direct_header *)start;
	node->self.header->segments[segment] = id;
	node->last_segment = segment;
	node->segment_used = segment == 0 ? sizeof(struct direct_header) : DIRECT_LINE;
	return 0;
}

int
arena_open(struct direct_node *node)
{
	uint64_t life;

	return getentropy(&life, sizeof(life)) == 0 ? add_segment(node, 0, life | 1) : -errno;
}

bool
arena_attach(struct direct_peer *peer, unsigned int segment, int id, uint64_t life)
{
	uint8_t *start = NULL;
	struct shmid_ds status;

	if (!seccomp_enter(CALLS_SYSV_SHM))
		return false;
	if (shmctl(id, IPC_STAT, &status) == 0 &&
	    status.shm_segsz == direct_segment_size(segment) && status.shm_perm.cuid == geteuid())
		start = map_segment(id, segment);
	seccomp_leave();
	if (start == NULL)
		return false;
	if (*(uint64_t *)start != life ||
	    !atomic_compare_exchange_strong(&peer->segments[segment], &(uint8_t *){NULL}, start))
		unmap_segment(start, segment);
	return peer->segments[segment] != NULL;
}

void
arena_detach(struct direct_peer *peer)
{
	for (unsigned int segment = 0; segment < DIRECT_SEGMENTS; segment++)
		if (peer->segments[segment] != NULL)
			unmap_segment(peer->segments[segment], segment);
}

void *
arena_at_slowly(struct direct_peer *peer, direct_ref ref, size_t size)
{
	size_t offset = (size_t)(ref & ((1U << DIRECT_SEGMENT_SHIFT) - 1)) * DIRECT_LINE;
	unsigned int segment = ref >> DIRECT_SEGMENT_SHIFT;

	if (ref == 0 || segment >= DIRECT_SEGMENTS || offset + size > direct_segment_size(segment))
		return NULL;
	if (peer->segments[segment] == NULL &&
	    !arena_attach(peer, segment, peer->header->segments[segment], peer->header->life))
		return NULL;
	return peer->segments[segment] + offset;
}

static unsigned int
class_of(size_t size)
{
	return rte_log2_u64(RTE_MAX(size, (size_t)DIRECT_LINE));
}

/* The last word of a free block leads to the next, so that a reader finds no id in the first. */
static direct_ref *
next_free(struct direct_node *node, direct_ref ref)
{
	return (direct_ref *)direct_at(&node->self, ref, DIRECT_LINE) + DIRECT_LINE / sizeof(ref) -
	       1;
}

static direct_ref
alloc_locked(struct direct_node *node, size_t wanted)
{
	unsigned int class = class_of(wanted);
	size_t size = (size_t)1 << class, alignment = RTE_MIN(size, (size_t)PAGE), offset;
	direct_ref ref = class < DIRECT_SIZE_CLASSES ? node->free_blocks[class] : 0;

	if (ref != 0) {
		node->free_blocks[class] = *next_free(node, ref);
		*next_free(node, ref) = 0;
		return ref;
	}
	while ((offset = RTE_ALIGN_CEIL(node->segment_used, alignment)) + size >
	       direct_segment_size(node->last_segment))
		if (class >= DIRECT_SIZE_CLASSES || node->last_segment + 1 == DIRECT_SEGMENTS ||
		    add_segment(node, node->last_segment + 1, node->self.header->life) != 0)
			return 0;
	node->segment_used = offset + size;
	return node->last_segment << DIRECT_SEGMENT_SHIFT | offset / DIRECT_LINE;
}

direct_ref
direct_alloc(struct direct_node *node, size_t size)
{
	direct_ref ref;

	pthread_mutex_lock(&node->lock);
	ref = alloc_locked(node, size);
	pthread_mutex_unlock(&node->lock);
	return ref;
}

/* Initiators may still be reading it, and will find out that they were too late. */
static void
clear(_Atomic uint64_t *words, size_t size)
{
	for (size_t i = 0; i * sizeof(*words) < size; i++)
		atomic_store_explicit(&words[i], 0, memory_order_relaxed);
}

void
direct_free(struct direct_node *node, direct_ref ref, size_t size)
{
	void *block = direct_at(&node->self, ref, size);

	if (size < LEAST_RETURNED || getpagesize() != PAGE ||
	    madvise(block, size, MADV_REMOVE) != 0)
		clear(block, size);
	pthread_mutex_lock(&node->lock);
	*next_free(node, ref) = node->free_blocks[class_of(size)];
	node->free_blocks[class_of(size)] = ref;
	pthread_mutex_unlock(&node->lock);
}

static _Atomic uint32_t *
id_of(struct direct_node *node, direct_ref ref)
{
	return direct_at(&node->self, ref, DIRECT_LINE);
}

static _Atomic direct_ref *
refs_of(struct direct_node *node, uint64_t word)
{
	return direct_at(&node->self, word, DIRECT_LINE);
}

/* The old array is left as it is: together they are never more than the newest. */
static bool
grow(struct direct_node *node, _Atomic uint64_t *table)
{
	uint64_t old = *table, count = old != 0 ? (old >> 32) + 1 : 0;
	uint64_t mask = (count != 0 ? 2 * count : FIRST_TABLE_SIZE) - 1;
	direct_ref bigger = alloc_locked(node, (mask + 1) * sizeof(bigger));

	if (bigger == 0)
		return false;
	for (uint64_t i = 0; i < count; i++) {
		direct_ref ref = refs_of(node, old)[i];
		uint32_t id = ref != 0 ? *id_of(node, ref) : 0;

		if (id != 0)
			refs_of(node, bigger)[id & mask] = ref;
	}
	*table = mask << 32 | bigger;
	return true;
}

/* Where that id belongs; or NULL if another has its place. A withdrawn block has lost its id. */
static _Atomic direct_ref *
free_place(struct direct_node *node, enum direct_table table, uint32_t id)
{
	uint64_t word = node->self.header->tables[table];
	_Atomic direct_ref *place = word != 0 ? &refs_of(node, word)[id & word >> 32] : NULL;

	return place != NULL && (*place == 0 || *id_of(node, *place) == 0) ? place : NULL;
}

/* Ids come from a table in which none shares its low bits, so this one grows no larger than that.
 */
bool
direct_publish(struct direct_node *node, enum direct_table table, direct_ref ref)
{
	_Atomic direct_ref *place;

	pthread_mutex_lock(&node->lock);
	do
		place = free_place(node, table, *id_of(node, ref));
	while (place == NULL && grow(node, &node->self.header->tables[table]));
	if (place != NULL)
		*place = ref;
	pthread_mutex_unlock(&node->lock);
	return place != NULL;
}

void
direct_withdraw(struct direct_node *node, direct_ref ref)
{
	*id_of(node, ref) = 0;
	node->self.header->revocations++;
}

void
direct_unlist(struct direct_node *node, enum direct_table table, uint32_t id, direct_ref ref)
{
	uint64_t word;

	pthread_mutex_lock(&node->lock);
	word = node->self.header->tables[table];
	if (word != 0)
		atomic_compare_exchange_strong(&refs_of(node, word)[id & word >> 32], &ref, 0);
	/* Lest whoever has just found it there take the block's next life for this one. */
	node->self.header->revocations++;
	pthread_mutex_unlock(&node->lock);
}
