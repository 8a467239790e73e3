/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The program is about to install a seccomp filter, which may forbid the kernel's copies. */

#include <unistd.h>

#include "base/seccomp.h"
#include "direct/direct.h"

static void
await_own_slot(const struct direct_slot *slot)
{
	uint32_t serial = slot->serial;

	for (unsigned int naps = 0;
	     naps < SECCOMP_MOST_NAPS && slot->marks != 0 && slot->serial == serial; naps++)
		usleep(SECCOMP_NAP_US);
}

/* A thread that has already chosen to copy either fails direct_enter(), or is waited for. */
static void
stop_copying(struct direct_peer *peer)
{
	struct direct_header *header = peer->header;
	unsigned int member = peer->node->self.member;

	if (!direct_give_up_copies(peer))
		return;
	header->revocations++;
	for (unsigned int lane = 0; lane < DIRECT_LANES; lane++)
		if ((header->slots_used[lane][member / 64] & direct_mark(member)) != 0)
			await_own_slot(&header->slots[lane][member]);
}

void
sandbox_obey(void *arg, unsigned int forbidden)
{
	struct direct_node *node = arg;

	if ((forbidden & CALLS_PROCESS_VM) == 0)
		return;
	pthread_mutex_lock(&node->lock);
	node->may_copy = false;
	for (unsigned int member = 0; member < DIRECT_MEMBERS; member++)
		if (node->peers[member] != NULL)
			stop_copying(node->peers[member]);
	pthread_mutex_unlock(&node->lock);
}
