/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <sys/syscall.h>
#include <unistd.h>

#include "direct/direct.h"
#include "direct/restartable.h"

static void
free_peer(struct direct_peer *peer)
{
	alias_forget_peer(peer);
	arena_detach(peer);
	prdma_mem_free(peer);
}

bool
direct_give_up_copies(struct direct_peer *peer)
{
	unsigned int member = peer->node->self.member;

	peer->header->refused[member / 64] |= direct_mark(member);
	return !atomic_exchange(&peer->refuses_copies, true);
}

static struct direct_peer *
open_peer(struct direct_node *node, unsigned int member, uint64_t life)
{
	struct direct_peer *peer = prdma_mem_alloc("a peer", sizeof(*peer), PRDMA_OUTSIDE_EAL_HEAP);
	uint64_t pid_namespace = node->self.header->pid_namespace;

	if (peer == NULL || !arena_attach(peer, 0, node->host->cards[member].segment, life)) {
		prdma_mem_free(peer);
		return NULL;
	}
	peer->header = (struct direct_header *)peer->segments[0];
	peer->node = node;
	peer->member = member;
	peer->users = 1;
	peer->shares_pids = pid_namespace != 0 && pid_namespace == peer->header->pid_namespace;
	/* A copy of nothing, to learn at once whether the kernel allows any. */
	if (!node->may_copy || !peer->shares_pids || peer->header->guard == 0)
		direct_give_up_copies(peer);
	else
		direct_copy(peer,
			    &(struct direct_copy){.reads = true, .guard = peer->header->guard});
	return peer;
}

/* The table is a user too. */
static void
put_locked(struct direct_peer *peer)
{
	if (peer != NULL && --peer->users == 0)
		free_peer(peer);
}

struct direct_peer *
direct_peer_get(struct direct_node *node, uint32_t qpn)
{
	unsigned int member = node->host->owner_of(node->host, qpn);
	uint64_t life = node->host->cards[member].life;
	struct direct_peer *peer;

	if (member == 0 || life == 0)
		return NULL;
	if (member == node->self.member)
		return &node->self;
	node->host->meet(node->host, member);
	pthread_mutex_lock(&node->lock);
	peer = node->peers[member];
	if (peer == NULL || peer->header->life != life) {
		put_locked(peer);
		peer = node->peers[member] = open_peer(node, member, life);
	}
	if (peer != NULL)
		peer->users++;
	pthread_mutex_unlock(&node->lock);
	return peer;
}

void
direct_peer_put(struct direct_peer *peer)
{
	struct direct_node *node = peer->node;

	if (direct_peer_is_self(peer))
		return;
	pthread_mutex_lock(&node->lock);
	put_locked(peer);
	pthread_mutex_unlock(&node->lock);
}

/* One that has closed its device may be back already, under another number. */
static bool
has_gone(const struct direct_peer *peer)
{
	return direct_peer_thread(peer) == 0 ||
	       peer->node->host->cards[peer->member].life != peer->header->life;
}

void
direct_peers_prune(struct direct_node *node, bool all)
{
	pthread_mutex_lock(&node->lock);
	for (struct direct_peer **at = node->peers; at < node->peers + DIRECT_MEMBERS; at++) {
		if (*at != NULL && (all || has_gone(*at))) {
			put_locked(*at);
			*at = NULL;
		}
	}
	pthread_mutex_unlock(&node->lock);
}

static uint64_t
sum_our_counts(const struct direct_peer *peer)
{
	const struct direct_header *header = peer->header;
	unsigned int us = peer->node->self.member;
	uint64_t sum = 0;

	for (uint64_t lanes = header->lanes_used; lanes != 0; lanes &= lanes - 1) {
		unsigned int lane = __builtin_ctzll(lanes);

		if (lane >= DIRECT_LANES ||
		    (header->slots_used[lane][us / 64] & direct_mark(us)) == 0)
			continue;
		for (unsigned int i = 0; i < DIRECT_COUNTS; i++)
			sum += header->slots[lane][us].counts[i];
	}
	return sum;
}

void
direct_peers_note_counts(struct direct_node *node)
{
	pthread_mutex_lock(&node->lock);
	for (unsigned int member = 0; member < DIRECT_MEMBERS; member++) {
		struct direct_peer *peer = node->peers[member];
		uint64_t sum = peer != NULL ? sum_our_counts(peer) : 0;

		if (peer != NULL && sum != peer->counts_noted) {
			peer->counts_noted = sum;
			node->host->note_counts(node->host, member);
		}
	}
	pthread_mutex_unlock(&node->lock);
}

void
direct_alert(struct direct_peer *peer)
{
	peer->header->is_alerted = true;
	peer->node->host->alert(peer->node->host, peer->member);
}

struct direct_slot *
direct_take_slot(struct direct_peer *peer, unsigned int lane)
{
	struct direct_header *header = peer->header;
	unsigned int member = peer->node->self.member;
	struct direct_slot *slot = &header->slots[lane][member];

	header->slots_used[lane][member / 64] |= direct_mark(member);
	header->lanes_used |= direct_mark(lane);
	/* The last member with our number died at work here, and the peer has yet to notice. */
	if (atomic_exchange(&slot->marks, 0) != 0)
		direct_alert(peer);
	return slot;
}

/* A forked child makes a node of its own, perhaps at the same address, and so asks again. */
pid_t
direct_thread_id(const struct direct_node *node)
{
	static _Thread_local struct {
		uint64_t life;
		pid_t id;
	} known __attribute__((tls_model("initial-exec")));

	if (unlikely(known.life != node->self.header->life)) {
		known.id = gettid();
		known.life = node->self.header->life;
	}
	return known.id;
}

static void
store_word(void *to, const void *word, unsigned int size)
{
	/* Each releases the bytes before it to a program that spins on this one. */
	if (size == sizeof(uint64_t))
		__atomic_store_n((uint64_t *)to, *(const uint64_t *)word, __ATOMIC_RELEASE);
	else if (size == sizeof(uint32_t))
		__atomic_store_n((uint32_t *)to, *(const uint32_t *)word, __ATOMIC_RELEASE);
	else if (size == sizeof(uint16_t))
		__atomic_store_n((uint16_t *)to, *(const uint16_t *)word, __ATOMIC_RELEASE);
	else
		__atomic_store_n((uint8_t *)to, *(const uint8_t *)word, __ATOMIC_RELEASE);
}

/* A copy that this thread makes itself: within the process, or through an alias. */
struct own_copy {
	const struct direct_copy *copy;
	struct proviso proviso;
	bool *is_whole;
};

static inline bool
move(const struct own_copy *own, void *to, const void *from, size_t length)
{
	if (own->copy->alias != NULL)
		return restartable_copy(own->proviso, to, from, length);
	memmove(to, from, length);
	return true;
}

static void
copy_ourselves(const void *arg)
{
	const struct own_copy *own = arg;
	const struct direct_copy *copy = own->copy;
	uintptr_t shift = copy->alias != NULL ? copy->alias->shift : 0;
	const struct iovec *local = copy->local + 1;
	uint8_t *remote = NULL;
	size_t local_used = 0;
	uint64_t word = 0;

	for (unsigned int i = 1; i <= copy->remote_count; i++) {
		bool is_tail = copy->tail != 0 && i == copy->remote_count;

		remote = (uint8_t *)((uintptr_t)copy->remote[i].iov_base + shift);
		for (size_t done = 0, piece; done != copy->remote[i].iov_len; done += piece) {
			uint8_t *ours = (uint8_t *)local->iov_base + local_used;

			piece = RTE_MIN(copy->remote[i].iov_len - done,
					local->iov_len - local_used);
			if (is_tail)
				memcpy((uint8_t *)&word + done, ours, piece);
			else if (!move(own, copy->reads ? ours : remote + done,
				       copy->reads ? remote + done : ours, piece))
				return;
			local_used += piece;
			if (local_used == local->iov_len) {
				local++;
				local_used = 0;
			}
		}
	}
	if (copy->tail != 0 && copy->alias == NULL)
		store_word(remote, &word, copy->tail);
	*own->is_whole = copy->tail == 0 || copy->alias == NULL ||
			 restartable_store(own->proviso, remote, word, copy->tail);
}

static enum copy_result
copy_without_kernel(const struct direct_peer *peer, const struct direct_copy *copy)
{
	bool is_whole = false;
	const struct own_copy own = {copy, {&peer->header->guard, copy->guard}, &is_whole};

	if (!fault_guard_is_on())
		copy_ourselves(&own);
	else if (!fault_guard_run(copy_ourselves, &own))
		return COPY_FAILED;
	return is_whole ? COPY_DONE : COPY_GUARD_REPLACED;
}

/* The kernel copies piece after piece, so the word that is to come last is made a piece. */
static void
split_off_tail(struct direct_copy *copy)
{
	struct iovec *last = &copy->remote[copy->remote_count];

	if (copy->tail == 0 || last->iov_len == copy->tail)
		return;
	last->iov_len -= copy->tail;
	last[1] = (struct iovec){RTE_PTR_ADD(last->iov_base, last->iov_len), copy->tail};
	copy->remote_count++;
}

enum copy_result
direct_copy(struct direct_peer *peer, struct direct_copy *copy)
{
	int saved_errno = errno, error;
	uint8_t byte = 0;
	long copied;

	split_off_tail(copy);
	if (direct_peer_is_self(peer) || copy->alias != NULL)
		return copy_without_kernel(peer, copy);
	copy->local[0] = (struct iovec){&byte, 1};
	copy->remote[0] = (struct iovec){(void *)copy->guard, 1};
	copied = syscall(copy->reads ? SYS_process_vm_readv : SYS_process_vm_writev,
			 direct_peer_thread(peer), copy->local, 1UL + copy->local_count,
			 copy->remote, 1UL + copy->remote_count, 0UL);
	if (likely(copied == 1L + copy->length))
		return COPY_DONE;
	error = copied < 0 ? errno : 0;
	errno = saved_errno;
	if (error == EFAULT && copy->guard != 0)
		return COPY_GUARD_REPLACED;
	/* Yama, seccomp and user namespaces all say so with one of these. */
	if (error == EPERM || error == EACCES || error == ENOSYS || copy->guard == 0)
		direct_give_up_copies(peer);
	return COPY_FAILED;
}
