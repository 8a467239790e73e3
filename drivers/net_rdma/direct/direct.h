/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_DIRECT_DIRECT_H
#define NET_RDMA_DIRECT_DIRECT_H

/*
 * Reaching into the other processes of a host, and being reached into. This layer knows memory and
 * threads; transport/direct_*.c know what a request means.
 *
 *   arena.c   the shared memory, and the tables in it
 *   node.c    our side: coming and going, and waiting for initiators to let go
 *   peer.c    another's side: mapping its arena, and copying to and from its memory
 *   alias.c   mapping those parts of its memory that are shared already
 *   copier.c  the target's thread that shares long copies
 *   sandbox.c doing without the copies once a seccomp filter forbids them
 */

#include <linux/futex.h>
#include <sys/uio.h>

#include "direct/layout.h"

enum {
	DIRECT_SIZE_CLASSES = 32,
	DIRECT_MAX_PIECES = 32,
	ALIAS_PLACES = 256,
};

/* What the port knows of the host's members. Any thread may call these. */
struct direct_host {
	struct direct_card *cards;
	unsigned int (*owner_of)(struct direct_host *host, uint32_t qpn); /* 0 for nobody */
	bool (*is_alive)(struct direct_host *host, unsigned int member);
	void (*alert)(struct direct_host *host, unsigned int member); /* to call direct_watch() */
	/* From now on, each of the two calls direct_watch() when the other dies. */
	void (*meet)(struct direct_host *host, unsigned int member);
	/* Its counters have changed, which it may not know. */
	void (*note_counts)(struct direct_host *host, unsigned int member);
};

/* Our own mapping of some of a peer's memory. It holds while the caller has a lane's lock. */
struct alias {
	uint64_t serial;
	uintptr_t shift; /* from the peer's addresses to ours */
	struct iovec mapped;
	struct direct_peer *peer;
	unsigned int place;
	const _Atomic uint64_t *published_serial;
	LIST_ENTRY(alias) link;
};

LIST_HEAD(alias_list, alias);

struct alias_place {
	struct alias *_Atomic alias;
	/* What has been spent on copying for the last extent that came here. */
	_Atomic uint32_t candidate;
	_Atomic uint32_t spent;
};

/* A member's arena as we have mapped it, which may be our own. */
struct direct_peer {
	struct direct_header *header;
	_Atomic(uint8_t *) segments[DIRECT_SEGMENTS];
	struct direct_node *node;
	unsigned int member;
	unsigned int users;    /* under the node's lock */
	uint64_t counts_noted; /* likewise: the sum of our slots' counts at the last watch */
	bool shares_pids;
	atomic_bool refuses_copies;
	/* How often its copier has been of no help to us. */
	atomic_int copier_misses;
	atomic_int copier_pause;
	atomic_int copies_to_pass;
	struct alias_place aliases[ALIAS_PLACES];
};

/* The first of each list is kept for the guard. */
struct direct_copy {
	bool reads;
	uint8_t tail; /* if not 0, so many bytes at the end are one word, to be stored last */
	uint32_t length;
	uintptr_t guard;	   /* as it was before direct_enter() */
	const struct alias *alias; /* that holds all of "remote", or NULL */
	unsigned int local_count;
	unsigned int remote_count;
	struct iovec local[1 + DIRECT_MAX_PIECES];
	struct iovec remote[1 + DIRECT_MAX_PIECES + 1];
};

enum copy_result {
	COPY_DONE,
	COPY_GUARD_REPLACED, /* another try may succeed */
	COPY_FAILED,
};

enum copier_state {
	COPIER_FORBIDDEN,
	COPIER_ALLOWED, /* until an initiator wants it */
	COPIER_RUNNING,
};

struct direct_node {
	struct direct_peer self;
	struct direct_host *host;
	bool may_copy; /* by the kernel */
	bool may_alias;
	struct kept_fd event_sender;

	pthread_mutex_t lock; /* for the rest, and for changing the tables */
	struct direct_peer *peers[DIRECT_MEMBERS];
	unsigned int last_segment;
	size_t segment_used;
	direct_ref free_blocks[DIRECT_SIZE_CLASSES];
	struct alias_list aliases;
	unsigned int alias_count;

	_Atomic uint64_t last_serial;
	atomic_bool spares_files;

	_Atomic enum copier_state copier_state;
	pthread_t copier;
};

/* arena.c */

int arena_open(struct direct_node *node);

/* Returns false if the segment has gone, or is no longer that arena's. */
bool arena_attach(struct direct_peer *peer, unsigned int segment, int id, uint64_t life);
void arena_detach(struct direct_peer *peer);

void *arena_at_slowly(struct direct_peer *peer, direct_ref ref, size_t size);

/* NULL unless so many bytes are there. It may have to map them. */
static inline void *
direct_at(struct direct_peer *peer, direct_ref ref, size_t size)
{
	size_t offset = (size_t)ref * DIRECT_LINE;

	if (likely(ref != 0 && offset + size <= DIRECT_FIRST_SEGMENT))
		return (uint8_t *)peer->header + offset;
	return arena_at_slowly(peer, ref, size);
}

/* Zeroed; or 0, and then the object does without. */
direct_ref direct_alloc(struct direct_node *node, size_t size);
void direct_free(struct direct_node *node, direct_ref ref, size_t size);

/* A block of a table starts with its id, as a uint32_t. */
bool direct_publish(struct direct_node *node, enum direct_table table, direct_ref ref);

/* The first takes no lock and no memory, and direct_quiesce() follows it. The block is freed last.
 */
void direct_withdraw(struct direct_node *node, direct_ref ref);
void direct_unlist(struct direct_node *node, enum direct_table table, uint32_t id, direct_ref ref);

/* The block that may have that id, or 0. */
static inline direct_ref
direct_find(struct direct_peer *peer, enum direct_table table, uint32_t id)
{
	/* Both pair with direct_publish(): the array and the block are filled in. */
	uint64_t word = atomic_load_explicit(&peer->header->tables[table], memory_order_acquire);
	uint32_t mask = word >> 32;
	_Atomic direct_ref *refs = direct_at(peer, word, ((size_t)mask + 1) * sizeof(*refs));

	return refs != NULL ? atomic_load_explicit(&refs[id & mask], memory_order_acquire) : 0;
}

/* node.c */

/* NULL, with the reason recorded, if the system has no shared memory or robust mutexes for it. */
struct direct_node *direct_node_create(struct direct_host *host, bool may_copy);
void direct_node_destroy(struct direct_node *node);

/*
 * Others reach into the process from the first until the calling thread ends or makes the second,
 * which on any other thread only stops the copier.
 */
void direct_node_arrive(struct direct_node *node, unsigned int member);
void direct_node_depart(struct direct_node *node);

/*
 * Returns when no initiator can any longer touch the program's memory by what has been withdrawn
 * with those marks. It takes no lock and no memory. With false, one that is stopped may yet write
 * to the withdrawn blocks themselves, which must then never be used again.
 */
bool direct_quiesce(struct direct_node *node, uint64_t marks);

/* Returns when whoever is at work in that one slot can no longer touch the program's memory. */
void direct_expel(struct direct_node *node, unsigned int lane, unsigned int member);

/* Now and then: lets go of the dead. Returns whether some CQ may be owed an event. */
bool direct_watch(struct direct_node *node);

bool direct_member_is_busy(const struct direct_node *node, unsigned int member);
void direct_sum_counts(const struct direct_node *node, uint64_t counts[DIRECT_COUNTS]);

/* peer.c */

/* The member that has a QP number, or NULL if it publishes nothing. */
struct direct_peer *direct_peer_get(struct direct_node *node, uint32_t qpn);
void direct_peer_put(struct direct_peer *peer);

/* Unmaps those that have gone and that nobody uses; or with "all", every one. */
void direct_peers_prune(struct direct_node *node, bool all);

struct direct_slot *direct_take_slot(struct direct_peer *peer, unsigned int lane);

/* Tells those whose counters our requests have changed since the last call. */
void direct_peers_note_counts(struct direct_node *node);

/* Tells the member that one of its CQs is owed an event. */
void direct_alert(struct direct_peer *peer);

pid_t direct_thread_id(const struct direct_node *node);

/* The id of a thread of its own, or 0 once it has ended, left or run another program. */
static inline pid_t
direct_peer_thread(const struct direct_peer *peer)
{
	return __atomic_load_n(&peer->header->alive.__data.__lock, __ATOMIC_RELAXED) &
	       FUTEX_TID_MASK;
}

static inline bool
direct_peer_is_self(const struct direct_peer *peer)
{
	return peer == &peer->node->self;
}

static inline bool
direct_peer_takes_copies(const struct direct_peer *peer)
{
	return !atomic_load_explicit(&peer->refuses_copies, memory_order_relaxed);
}

/* Returns false if that had been done already. */
bool direct_give_up_copies(struct direct_peer *peer);

/* The other way round. It may not have tried yet, but a refusal is mostly mutual. */
static inline bool
direct_peer_makes_copies(const struct direct_peer *peer)
{
	return direct_peer_takes_copies(peer) &&
	       (atomic_load_explicit(&peer->node->self.header->refused[peer->member / 64],
				     memory_order_relaxed) &
		direct_mark(peer->member)) == 0;
}

/* Before anything is looked up. */
static inline uint64_t
direct_revocations(const struct direct_peer *peer)
{
	return atomic_load(&peer->header->revocations);
}

static inline void
direct_leave(struct direct_slot *slot)
{
	/* Pairs with direct_quiesce(): all that we did there is done. */
	atomic_store_explicit(&slot->marks, 0, memory_order_release);
}

/*
 * Returns whether all that was looked up since "revocations" was read still holds, and then it does
 * until direct_leave(). Nothing in between may wait for anything.
 */
static inline bool
direct_enter(struct direct_peer *peer, struct direct_slot *slot, uint64_t marks,
	     uint64_t revocations)
{
	atomic_store_explicit(&slot->thread, peer->shares_pids ? direct_thread_id(peer->node) : 0,
			      memory_order_relaxed);
	atomic_store_explicit(&slot->serial,
			      atomic_load_explicit(&slot->serial, memory_order_relaxed) + 1,
			      memory_order_release);
	/* Sequentially consistent: either we see a withdrawal, or direct_quiesce() sees us. */
	atomic_store(&slot->marks, marks);
	if (likely(direct_revocations(peer) == revocations))
		return true;
	direct_leave(slot);
	return false;
}

/* Between direct_enter() and direct_leave(). */
enum copy_result direct_copy(struct direct_peer *peer, struct direct_copy *copy);

/* alias.c */

/* Memory that a peer has published, and whose addresses keep their pages for as long as it is. */
struct extent {
	const _Atomic uint64_t *published_serial; /* 0 once it is withdrawn */
	uint64_t serial;			  /* that no other has had */
	uintptr_t start;
	size_t length;
};

static inline const struct alias *
alias_find(const struct direct_peer *peer, uint64_t serial)
{
	/* Pairs with alias_create(). */
	const struct alias *alias = atomic_load_explicit(
		&peer->aliases[serial % ALIAS_PLACES].alias, memory_order_acquire);

	return alias != NULL && alias->serial == serial ? alias : NULL;
}

/* Counts a copy that has had no alias. Returns true once, when one would have paid for itself. */
bool alias_is_due(struct direct_peer *peer, const struct extent *extent, uint32_t length);

/* It fails quietly, and always for private memory. */
bool alias_create(struct direct_peer *peer, const struct extent *extent);

/* After withdrawing an extent that may have aliases, which would keep its pages from being freed.
 */
void alias_alert_holders(struct direct_node *node);

/* Takes out those of withdrawn extents and dead peers. Lanes may have them in hand for a while. */
void alias_collect_stale(struct direct_node *node, struct alias_list *stale);
void alias_destroy_all(struct alias_list *list);

/* Under the node's lock, when no QP has the peer. */
void alias_forget_peer(struct direct_peer *peer);

/* copier.c */

void copier_allow(struct direct_node *node);
void copier_forbid(struct direct_node *node);
void copier_watch(struct direct_node *node);

/* direct_copy() with the target's help, if it can. "qpn" is ours, and the rest direct_enter()'s. */
enum copy_result copier_copy(struct direct_peer *peer, struct direct_copy *copy, uint32_t qpn,
			     uint64_t marks, uint64_t revocations);

/* sandbox.c */

/* The seccomp_listener of a node. */
void sandbox_obey(void *arg, unsigned int forbidden);

#endif /* NET_RDMA_DIRECT_DIRECT_H */
