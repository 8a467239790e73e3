/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_FABRIC_XRC_H
#define NET_RDMA_PORTS_FABRIC_XRC_H

/*
 * XRC domains that a fabric's members share, and their XRC_RECV QPs.
 *
 * Such a QP lives in the file, as an entry in the directory and a record. A program's QP is only a
 * handle on it. Each member that has a handle, or an SRQ that the QP is asked for, keeps a shadow
 * (transport/shadow.h), which follows the record's attributes.
 *
 * All of its frames go to one member, its home, so they stay in order. One member at a time has the
 * turn to run the responder, and at rest that is the home. A frame that the home cannot execute at
 * once goes into the record's inbox. Whoever has the turn works through that, and on meeting a
 * frame for another's SRQ sends what it owes and passes the turn on. The responder's sequence is
 * saved after each frame, so any member may die at any time.
 *
 *   xrc_directory.c  who has which domains and QPs, under the directory's lock
 *   xrc_shadow.c     making shadows, and keeping them up to date
 *   xrc_verbs.c      the calls on domains and handles
 *   xrc_turn.c       the frames, under the lane's lock
 */

#include "ports/fabric/fabric.h"
#include "transport/shadow.h"

enum {
	XRC_INBOX = 32 * 1024,
	XRC_BACKLOG = 4 << 20, /* bytes of one QP's frames that the home keeps for the inbox */
	XRC_EVENT_TYPES = 6,
	/* An entry's bit of news is its index modulo this. The last bit is for one not yet used. */
	XRC_NEWS_CLASSES = 63,
};

union xrc_status {
	uint64_t word;
	struct {
		uint32_t version; /* of the attributes */
		uint16_t life;	  /* how often it was reset */
		uint8_t state;	  /* enum ibv_qp_state */
		bool has_failed;  /* by itself, for the record's cause */
	};
};

struct xrc_inbox_frame {
	uint16_t len;
	uint16_t life;
	uint8_t data[];
};

/*
 * Any change needs a new FABRIC_LAYOUT. Of each pair, a count says which holds and the other is
 * written, so a writer may die at any time.
 */
struct xrc_record {
	_Atomic uint64_t
		status; /* a modify changes it under the directory's lock, a failure without */
	struct ibv_qp_attr attrs[2];
	enum ibv_wc_status failure;
	char cause[PRDMA_CAUSE_SIZE];
	_Atomic uint32_t events[XRC_EVENT_TYPES]; /* how many there have been */

	/* The home's. The inbox's offsets run free. */
	alignas(FABRIC_LINE) _Atomic uint32_t head;
	atomic_bool wants_room;

	/* These go with the turn. */
	alignas(FABRIC_LINE) _Atomic uint32_t tail;
	_Atomic uint64_t saves;
	struct xrc_saved {
		struct responder_sequence sequence;
		uint16_t life;
	} saved[2];
	struct reply history[SHADOW_REPLIES];

	/* A frame that starts near the end runs on past it. */
	alignas(FABRIC_LINE)
		uint8_t inbox[XRC_INBOX + sizeof(struct xrc_inbox_frame) + FABRIC_MAX_FRAME];
};

static_assert(sizeof(struct xrc_record) <= (size_t)XRC_SLOTS_PER_QP * FABRIC_SLOT,
	      "a record fits its slots");
static_assert((int)XRC_TAGS == (int)FABRIC_TAGS, "each member has its place");

/* A frame that waits in the home's own memory for room in the inbox. */
struct xrc_waiting_frame {
	STAILQ_ENTRY(xrc_waiting_frame) link;
	uint16_t len;
	uint16_t life;
	uint8_t data[];
};

/* A member's part of one QP. It is under the lane's lock, but where it says otherwise. */
struct xrc_qp {
	struct net_qp shadow;
	struct prdma_xrcd xrcd; /* the shadow's, which is no object */
	struct fabric *fabric;
	struct xrc_entry *entry;
	struct xrc_record *record;

	/* These change under the lock of struct fabric_xrc too, so either is enough to read them.
	 */
	struct net_qp *handle;	   /* NULL while the program has none */
	union xrc_status followed; /* what the shadow agrees with */
	bool is_changing;	   /* the shadow is being modified, and takes no frames */

	LIST_ENTRY(xrc_qp) link; /* this and the next are under that lock alone */
	uint32_t queried_version;
	atomic_bool has_traffic; /* since we last looked at who has its turn */

	uint8_t raised; /* events that the others have yet to be told of, a bit for each type */
	uint32_t events_delivered[XRC_EVENT_TYPES];
	char cause[PRDMA_CAUSE_SIZE];

	struct task task;
	uint64_t saves;		/* the record's, when the shadow last had its sequence */
	uint64_t known_replies; /* of its history */
	STAILQ_HEAD(, xrc_waiting_frame) backlog;
	uint32_t backlog_bytes;

	/* Replies that we have sent must be read before the next to have the turn sends any. */
	bool has_replied;
	struct ring_position replies_end; /* in our ring to the peer */
	uint64_t waiting_since;		  /* for that, or 0 */
	struct timer timer;
};

struct fabric_xrc {
	pthread_mutex_t lock; /* after an object's, and before the directory's and the lane's */
	uint32_t openings[XRC_DOMAINS];
	LIST_HEAD(, xrc_qp) list;
	_Atomic uint64_t watch_at;
	atomic_bool lacks_shadow; /* we may have been given the turn of a QP that we do not know */
	struct xrc_qp *qps[XRC_QPS]; /* by entry; it changes under the lane's lock too */
};

static inline struct lane *
xrc_lane(const struct fabric *fabric)
{
	return fabric->netif->lane;
}

static inline bool
xrc_tags_have(const struct xrc_tags *tags, unsigned int tag)
{
	return tag < XRC_TAGS && (atomic_load(&tags->words[tag / 64]) >> tag % 64 & 1) != 0;
}

static inline struct tags
xrc_tags_read(const struct xrc_tags *tags)
{
	struct tags copy;

	for (unsigned int i = 0; i < RTE_DIM(copy.words); i++)
		copy.words[i] = atomic_load(&tags->words[i]);
	return copy;
}

/* The least, or 0. */
static inline unsigned int
xrc_tags_first(const struct xrc_tags *tags)
{
	struct tags copy = xrc_tags_read(tags);

	return tags_take(&copy);
}

static inline unsigned int
xrc_index(const struct fabric *fabric, const struct xrc_entry *entry)
{
	return entry - fabric->directory->xrc.qps;
}

static inline bool
xrc_is_in_domain(const struct fabric *fabric, const struct xrc_entry *entry, unsigned int tag)
{
	return xrc_tags_have(&fabric->directory->xrc.domains[entry->domain].members, tag);
}

/* Pairs with the exchange that publishes a modify's attributes, or a failure's cause. */
static inline union xrc_status
xrc_status_of(const struct xrc_qp *qp)
{
	return (union xrc_status){atomic_load(&qp->record->status)};
}

/* xrc_directory.c. These two need no lock. */
void xrc_notify(struct fabric *fabric, const struct xrc_entry *entry, unsigned int tag);
void xrc_notify_users(struct fabric *fabric, const struct xrc_entry *entry);
/* Returns its index, a refusal, or as struct prdma_sharing_ops says. */
int xrc_join_domain(struct fabric *fabric, const struct stat *file, int flags);
void xrc_leave_domain(struct fabric *fabric, unsigned int domain, unsigned int tag);
/* A new QP, whose user, holder and home we are; or NULL, with the reason recorded. */
struct xrc_entry *xrc_add_entry(struct fabric *fabric, unsigned int domain);
void xrc_tags_change(struct xrc_tags *tags, unsigned int tag, bool is_in);
void xrc_drop_holder(struct fabric *fabric, struct xrc_entry *entry, unsigned int tag);
void xrc_drop_user(struct fabric *fabric, struct xrc_entry *entry, unsigned int tag);
/* Reaps holders until one is alive, or the QP has gone. */
void xrc_check_holders(struct fabric *fabric, struct xrc_entry *entry);
/* Gives a QP's home and turn to members of its domain, if those who had them have left. */
void xrc_reassign(struct fabric *fabric, struct xrc_entry *entry);

/* xrc_shadow.c. These are under the lock of struct fabric_xrc, the first two the directory's too.
 */
struct xrc_qp *xrc_attach(struct fabric *fabric, struct xrc_entry *entry);
void xrc_detach(struct xrc_qp *qp);
void xrc_follow(struct xrc_qp *qp);
/* A change of the shadow lies between these. The second is given what it now agrees with. */
void xrc_begin_change(struct xrc_qp *qp);
void xrc_end_change(struct xrc_qp *qp, union xrc_status status);
/* Under the lane's lock: tells all users of the shadow's events and failure, and our handle too. */
void xrc_share_events(struct xrc_qp *qp);
/* Has fabric_xrc_watch() run by then. It needs no lock. */
void xrc_watch_by(struct fabric *fabric, uint64_t time);

/* xrc_turn.c */
void xrc_turn_init(struct xrc_qp *qp);
void xrc_turn_fini(struct xrc_qp *qp);
enum net_stat xrc_receive(struct lane *lane, struct frame *frame, const struct packet *pkt);

#endif /* NET_RDMA_PORTS_FABRIC_XRC_H */
