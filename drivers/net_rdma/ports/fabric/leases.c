/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Who has which QP numbers. A lease is one atomic byte, which holds a tag. */

#include "ports/fabric/fabric.h"

static bool
take(const struct fabric *fabric, _Atomic uint8_t *owner)
{
	uint8_t found = atomic_load(owner);

	if (fabric_is_live(fabric, found))
		return found == fabric->tag;
	return atomic_compare_exchange_strong(owner, &found, fabric->tag);
}

static void
release_if_unused(struct fabric *fabric, uint32_t block)
{
	if (block != 0 && block != fabric->block && fabric->block_users[block] == 0)
		atomic_store(&fabric->directory->block_owners[block], 0);
}

/* Blocks go round the whole fabric, so a freed number rests as long as it can. */
int
fabric_lease_qpns(void *arg)
{
	struct fabric *fabric = arg;
	struct fabric_directory *directory = fabric->directory;
	/* The kernel steers an uplink's packets by a block's low bits, so those are tried first. */
	unsigned int steered = fabric->uplink != NULL ? FABRIC_QPN_BLOCKS / FABRIC_TAGS : 0;

	for (unsigned int i = 0; i < steered + FABRIC_QPN_BLOCKS; i++) {
		uint32_t next =
			atomic_fetch_add(&directory->next_block, i < steered ? FABRIC_TAGS : 1);
		uint32_t block =
			(i < steered ? RTE_ALIGN_FLOOR(next, FABRIC_TAGS) + fabric->tag : next) %
			FABRIC_QPN_BLOCKS;
		uint32_t previous = fabric->block;

		/* The first and the last hold the special numbers. */
		if (block == 0 || block == FABRIC_QPN_BLOCKS - 1 ||
		    xrc_is_shared_qpn(block * FABRIC_QPN_BLOCK) ||
		    !take(fabric, &directory->block_owners[block]))
			continue;
		fabric->block = block;
		release_if_unused(fabric, previous);
		return (int)(block * FABRIC_QPN_BLOCK);
	}
	return REFUSE(ENOSPC, "fabric %s: its other processes have all of the QP numbers",
		      fabric->name);
}

void
fabric_count_qpn(void *arg, uint32_t qpn, int change)
{
	struct fabric *fabric = arg;

	fabric->block_users[qpn / FABRIC_QPN_BLOCK] += change;
	release_if_unused(fabric, qpn / FABRIC_QPN_BLOCK);
}

void
fabric_end_leases(struct fabric *fabric, unsigned int tag)
{
	_Atomic uint8_t *owners = fabric->directory->block_owners;

	for (unsigned int i = 0; i < FABRIC_QPN_BLOCKS; i++)
		if (atomic_load_explicit(&owners[i], memory_order_relaxed) == tag)
			atomic_compare_exchange_strong(&owners[i], &(uint8_t){tag}, 0);
	fabric_release_ports_of(fabric, tag);
}
