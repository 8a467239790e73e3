/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_DEVICE_MEMORY_H
#define NET_RDMA_TRANSPORT_DEVICE_MEMORY_H

/* Device memory: a bounded arena on the port's NUMA node, given out first fit. */

#include "direct/layout.h"

struct net_dm {
	struct prdma_dm core;
	TAILQ_ENTRY(net_dm) link;
	size_t offset;
};

struct dm_arena {
	pthread_mutex_t lock;
	TAILQ_HEAD(, net_dm) blocks; /* by offset */
	uint8_t *memory;	     /* NULL while there is no block */
	direct_ref shared;	     /* 0 unless that is in the direct path's arena */
	size_t size;
};

void dm_arena_init(struct dm_arena *arena, size_t size);
void dm_arena_fini(struct dm_arena *arena);

int net_alloc_dm(struct prdma_dm *core, size_t alignment);
int net_free_dm(struct prdma_dm *core);

#endif /* NET_RDMA_TRANSPORT_DEVICE_MEMORY_H */
