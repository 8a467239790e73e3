/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_FABRIC_FABRIC_H
#define NET_RDMA_PORTS_FABRIC_FABRIC_H

/*
 * The local fabric: one user's processes in one network namespace, as one RoCE host. Each runs its
 * own transport, and they exchange whole frames through shared memory.
 *
 *   file.c       opening the shared file, its locks, and mapping its parts
 *   members.c    joining, leaving, and clearing up after the dead
 *   beacon.c     the socket whose connections hang up when a member dies
 *   lifelines.c  connections to the beacons of those whose death concerns us
 *   sentry.c     the thread that waits for those and for netlink, so that no timer need look
 *   slots.c      the room in the file for rings and teardowns
 *   leases.c     QP numbers
 *   cm_ports.c   CM ports
 *   agents.c     the methods of MAD agents
 *   journal.c    what other hosts must be told of a member that dies
 *   netlink.c    the socket that hears of the host's addresses
 *   host_watch.c reading those
 *   addresses.c  the GID table: the host's addresses, and those that a port serves
 *   following.c  keeping that table, and a member's copy of it, up to date
 *   ring.h       one pair's frames
 *   pairs.c      the rings that a pair has: opening, growing, following, giving back, closing
 *   link.c       a member's rings as a link, and who each frame is for
 *   xrc.h        XRC domains, and the QPs that members share
 *   sharing.c    a device as a member
 *   port.c       the fabric as a kind of port
 */

#include "direct/direct.h"
#include "ports/fabric/host_watch.h"
#include "ports/fabric/ring.h"
#include "ports/port.h"

enum {
	FABRIC_STAGED = 2 * LINK_BURST
};

/* A set of tags. */
struct tags {
	uint64_t words[FABRIC_TAGS / 64];
};

/* A frame whose addressees are known only once it is built, and which is then copied to each. */
struct staged_frame {
	struct tags targets;
	uint32_t len;
	alignas(FABRIC_LINE) uint8_t data[RTE_ALIGN_CEIL(FABRIC_MAX_FRAME, LINK_BUFFER_UNIT)];
};

/* The journals that we keep. It is under the lock of the device's services. */
struct journals {
	struct prdma_teardown *mapped[FABRIC_JOURNALS]; /* NULL unless it is mapped */
	unsigned int count;
	uint32_t life; /* in each handle, so that those of an earlier tag name nothing */
	bool logged_full;
	atomic_bool has_adopted; /* journals that are yet to be opened; it needs no lock */
};

/* It is under the port's lock, but for "hung_up". */
struct lifelines {
	struct kept_fd sockets[FABRIC_TAGS];
	uint64_t beacons[FABRIC_TAGS]; /* that those lead to */
	unsigned int count;
	_Atomic uint64_t hung_up[FABRIC_TAGS / 64]; /* tags, from the sentry */
	struct tags missing; /* of those who should have one, and whose locks a timer looks at */
	uint64_t retry_at;
	uint64_t retry_gap;
};

/* A member's own way to other hosts. It is open while the member has a tag. */
struct uplink {
	int (*open)(struct uplink *uplink); /* these two under the port's lock, and no lane's */
	void (*close)(struct uplink *uplink);
	void (*note_listener)(struct uplink *uplink);
	/* Past all queues and counters, and so under no lock. A signal handler may call it. */
	void (*send_mad)(struct uplink *uplink, const struct envelope *envelope,
			 const struct umad_packet *mad);
	struct kept_fd socket;	/* that frames come by */
	atomic_bool is_watched; /* by the sentry, which reports the next and then stops */
	_Atomic uint32_t mtu;
};

/* It changes under the lock of the device's services. */
enum membership_state {
	FABRIC_JOINED,
	FABRIC_SUSPENDED, /* until it joins again; the directory may still be read and updated */
	FABRIC_LEFT,	  /* for good, and the file is not touched any more */
};

struct fabric {
	struct link link; /* it and the rings are under the lane's lock */
	struct fabric_directory *directory;
	uint8_t tag; /* 0 while it is suspended */
	_Atomic enum membership_state state;
	struct prdma_sharing sharing;
	struct direct_host direct_host;
	struct net_port *port;
	struct uplink *uplink; /* or NULL */
	uint32_t seen_generation;
	_Atomic uint64_t *watch_at; /* set to 0 when fabric_watch() has something to do */

	struct tags unpublished; /* whose rings hold frames that their receivers cannot see yet */
	unsigned int sender_count;
	unsigned int next_sender;
	uint8_t senders[FABRIC_TAGS];
	struct tags unreleased;
	struct tags on_loan; /* whose rings we give back as soon as they are idle */
	struct ring_writer out[FABRIC_TAGS];
	struct ring_reader in[FABRIC_TAGS];

	uint32_t staged_first; /* these run free */
	uint32_t staged_end;
	struct staged_frame *staged;
	uint8_t sink[RTE_ALIGN_CEIL(FABRIC_MAX_FRAME, LINK_BUFFER_UNIT)];
	bool logged_full;
	bool has_lacked_memory; /* since the last watch */

	/* Our copy of the directory's addresses, which changes under the lane's lock. */
	struct address_table *addresses;
	struct netif *netif; /* that has the copy; NULL in a server, whose port keeps its own */
	_Atomic uint32_t address_version;
	atomic_bool has_gid_change; /* that programs have yet to be told of */
	bool logged_crowded;
	struct host_watch host; /* its lock comes before the directory's */

	uint32_t seen_changes; /* this and the next five are under the port's lock */
	bool has_found_dead;   /* who are yet to be reaped */
	struct kept_fd beacon;
	struct lifelines lifelines;
	struct sentry *_Atomic sentry; /* NULL unless the device has a progress thread */
	uint64_t active_until;
	uint64_t watched_at; /* this and the next two are under the lane's */
	uint64_t stats_told[PORT_STAT_COUNT];
	uint64_t stats_of_past_tags[PORT_STAT_COUNT];

	uint32_t block; /* this and the next are under the lock of the table of QP numbers */
	uint16_t block_users[FABRIC_QPN_BLOCKS];

	struct journals journals;
	struct fabric_xrc *xrc; /* NULL in a server */

	pthread_mutex_t lock; /* the file's is one for all of our threads */
	struct kept_fd file;
	char name[NET_FABRIC_NAME_SIZE];
	char path[128];
};

static inline struct fabric *
fabric_of_sharing(struct prdma_sharing *sharing)
{
	return container_of(sharing, struct fabric, sharing);
}

static inline void
tags_add(struct tags *tags, unsigned int tag)
{
	tags->words[tag / 64] |= UINT64_C(1) << tag % 64;
}

static inline bool
tags_have(const struct tags *tags, unsigned int tag)
{
	return (tags->words[tag / 64] >> tag % 64 & 1) != 0;
}

/* Returns whether it was there. */
static inline bool
tags_remove(struct tags *tags, unsigned int tag)
{
	uint64_t bit = tags->words[tag / 64] & UINT64_C(1) << tag % 64;

	tags->words[tag / 64] ^= bit;
	return bit != 0;
}

static inline bool
tags_are_none(const struct tags *tags)
{
	uint64_t any = 0;

	for (unsigned int i = 0; i < RTE_DIM(tags->words); i++)
		any |= tags->words[i];
	return any == 0;
}

/* Takes out the least, or returns 0. */
static inline unsigned int
tags_take(struct tags *tags)
{
	for (unsigned int i = 0; i < RTE_DIM(tags->words); i++) {
		if (tags->words[i] != 0) {
			unsigned int bit = rte_bsf64(tags->words[i]);

			tags->words[i] &= tags->words[i] - 1;
			return i * 64 + bit;
		}
	}
	return 0;
}

static inline void
time_lower(_Atomic uint64_t *word, uint64_t time)
{
	uint64_t now = atomic_load(word);

	while (time < now && !atomic_compare_exchange_weak(word, &now, time))
		;
}

static inline bool
fabric_is_live(const struct fabric *fabric, unsigned int tag)
{
	return tag < FABRIC_TAGS && atomic_load_explicit(&fabric->directory->states[tag],
							 memory_order_relaxed) == MEMBER_LIVE;
}

static inline bool
fabric_talks_with(const struct fabric *fabric, unsigned int tag)
{
	return tag != fabric->tag && (atomic_load(&fabric->directory->open[tag][fabric->tag]) ||
				      atomic_load(&fabric->directory->open[fabric->tag][tag]));
}

/* file.c */
/* No fork comes between these, so none sees a descriptor that is not yet kept from children. */
void fabric_hold_off_forks(void);
void fabric_allow_forks(void);
/* Returns with the directory locked, and made afresh if no member is alive or has left teardowns.
 */
int fabric_open_file(struct fabric *fabric);
/* Gives up our tag and the directory's lock, and removes the file if we were the last. */
void fabric_release_file(struct fabric *fabric);
void fabric_close_file(struct fabric *fabric);
/* For control calls. It gives up after a few seconds, as on a holder that is stopped. */
int fabric_lock(struct fabric *fabric);
bool fabric_trylock(struct fabric *fabric);
void fabric_unlock(struct fabric *fabric);
bool fabric_hold_tag(struct fabric *fabric, unsigned int tag);
void fabric_release_tag(struct fabric *fabric);
/* Of a tag that is not ours. */
bool fabric_tag_is_held(struct fabric *fabric, unsigned int tag);
/* Gives a part of the file its memory, so that using it cannot fault. */
int fabric_allocate(struct fabric *fabric, off_t offset, size_t size);
void fabric_deallocate(struct fabric *fabric, off_t offset, size_t size);
void *fabric_map(struct fabric *fabric, off_t offset, size_t size);
uint64_t fabric_free_space(struct fabric *fabric);

/* members.c. "serving" is NULL, or what the member's port has. */
struct fabric *fabric_join(const char *name, const struct served_port *serving, int numa_node);
void fabric_leave(struct fabric *fabric);
/* The part of that which others see. The memory stays, for threads that outlive a call of exit().
 */
void fabric_abandon(struct fabric *fabric);
/* Leaves as a member, but keeps the directory to look at. No ring may be in use. */
void fabric_suspend(struct fabric *fabric);
/* Is a member again, under a new tag. */
int fabric_resume(struct fabric *fabric);
/* It may miss a death in the last 10 ms. */
bool fabric_seems_alive(struct fabric *fabric, unsigned int tag, uint64_t now);
/* Has a member watch its port at once. */
void fabric_alert(struct fabric *fabric, unsigned int tag);
/* From now on, each of the two notices the other's death. */
void fabric_meet(struct fabric *fabric, unsigned int tag);
/* These run under the lock. */
void fabric_notify_all(struct fabric *fabric);
bool fabric_reap_if_dead(struct fabric *fabric, unsigned int tag);
void fabric_reap_the_dead(struct fabric *fabric);
void fabric_free_tags(struct fabric *fabric);

/* beacon.c. Without a beacon, a member is only dearer to watch, so its opening does not fail. */
void fabric_open_beacon(struct fabric *fabric, unsigned int tag);
/* Makes room for more connections, if a member has found none. */
void fabric_tend_beacon(struct fabric *fabric);
/* Returns 0 or a bare negative errno, which is -EAGAIN if the beacon is full. It never waits. */
int fabric_connect_beacon(uint64_t beacon, struct kept_fd *kept);

/* lifelines.c. These are under the port's lock. */
/* Those whose death concerns us. They may have gone already. */
struct tags fabric_concerns(const struct fabric *fabric);
/* Returns whether any of those has died, and is yet to be reaped. */
bool fabric_tend_lifelines(struct fabric *fabric, uint64_t now);
void fabric_close_lifelines(struct fabric *fabric);

/* sentry.c. These are under the port's lock. Where there is no sentry, a timer does its work. */
void fabric_start_sentry(struct fabric *fabric);
void fabric_stop_sentry(struct fabric *fabric);
/* Stops one that has lost its descriptors. */
void fabric_check_sentry(struct fabric *fabric);

bool fabric_give_sentry_lifeline(struct fabric *fabric, unsigned int tag);

/* This is under the lane's lock. Returns false if there is no sentry to do it. */
bool fabric_watch_uplink(struct fabric *fabric, bool on);

/* slots.c. A user is one of the numbers in layout.h, or that of an XRC QP. */
/* Maps "size" bytes; or returns NULL, with the reason recorded. */
void *fabric_take_slots(struct fabric *fabric, unsigned int user, size_t size, uint16_t *first);
void fabric_free_run(struct fabric *fabric, unsigned int first, unsigned int count);
void fabric_free_slots(struct fabric *fabric, unsigned int user);

static inline unsigned int
fabric_slots_for(size_t size)
{
	return (size + FABRIC_SLOT - 1) / FABRIC_SLOT;
}

/* leases.c */
/* These two are a struct id_source, whose argument is the fabric. */
int fabric_lease_qpns(void *arg);
void fabric_count_qpn(void *arg, uint32_t qpn, int change);
void fabric_end_leases(struct fabric *fabric, unsigned int tag);

static inline unsigned int
fabric_qpn_owner(const struct fabric *fabric, uint32_t qpn)
{
	if (unlikely(xrc_is_shared_qpn(qpn)))
		return atomic_load(&fabric->directory->xrc.qps[qpn % XRC_QPS].home);
	return atomic_load_explicit(&fabric->directory->block_owners[qpn / FABRIC_QPN_BLOCK],
				    memory_order_relaxed);
}

/* cm_ports.c. The first two are operations of struct prdma_sharing. */
int fabric_claim_port(struct prdma_sharing *sharing, const struct prdma_port_claim *claim);
void fabric_release_port(struct prdma_sharing *sharing, const struct prdma_port_claim *claim);
/* The tag of who hears a request, or 0. */
unsigned int fabric_listener(const struct fabric *fabric, const struct prdma_port_claim *request);
void fabric_release_ports_of(struct fabric *fabric, unsigned int tag);

/* agents.c. The first two are operations of struct prdma_sharing. */
int fabric_claim_methods(struct prdma_sharing *sharing, const struct prdma_agent_claim *claim);
void fabric_release_methods(struct prdma_sharing *sharing, const struct prdma_agent_claim *claim);
/* The members that have any of those methods. */
struct tags fabric_agents_for(const struct fabric *fabric, const struct prdma_agent_claim *wanted);
void fabric_release_methods_of(struct fabric *fabric, unsigned int tag);

/* journal.c. These four are under the services' lock. */
uint64_t fabric_record_teardown(struct prdma_sharing *sharing, uint64_t bits,
				const struct prdma_teardown *teardown);
void fabric_erase_teardown(struct prdma_sharing *sharing, uint64_t bits);
void fabric_run_teardowns(struct fabric *fabric, struct prdma_device *core);
/* Before we give up our tag. The teardowns stay in the file. */
void fabric_close_journals(struct fabric *fabric);
/* Under no lock. */
void fabric_send_teardowns(struct prdma_sharing *sharing);
/* These two are under the directory's lock, and the second is for the server. */
void fabric_orphan_journals(struct fabric *fabric, unsigned int tag);
void fabric_adopt_journals(struct fabric *fabric);
struct tags fabric_journal_owners(const struct fabric *fabric);

/* addresses.c. Under the lock: enters the watch's reading, and a new port unless that is NULL. */
int fabric_update_addresses(struct fabric *fabric, const struct served_port *serving);

/* following.c */
/* Under the lock, on joining: opens the watch, and does that for the first time. */
int fabric_start_following(struct fabric *fabric, const struct served_port *serving);
/* For a lane: brings the directory up to date. Returns false if that has to wait for a lock. */
bool fabric_follow_host(struct fabric *fabric);
/* Under the lane's lock: brings our copy up to date with the directory. */
void fabric_adopt_addresses(struct fabric *fabric);
/* Does both, now. Any thread may call it that holds no lane's lock, and it opens no descriptor. */
void fabric_catch_up_addresses(struct prdma_sharing *sharing, enum prdma_catch_up how);
bool fabric_name_interface(struct prdma_sharing *sharing, uint32_t index, char name[IF_NAMESIZE]);

/* pairs.c. These are under the lane's lock. */
/* Returns false if the sender has no ring for us, or it cannot be mapped. */
bool fabric_open_reader(struct fabric *fabric, unsigned int from);
/*
 * Goes on from a ring that its writer has left, and that is all read, unless the next cannot be
 * mapped yet. Returns false if what the writer says is nonsense.
 */
bool fabric_follow_writer(struct fabric *fabric, unsigned int from);
/* After ring_place() has failed. With NULL, *loss is why the frame is lost, or STAT_NONE to wait.
 */
uint8_t *fabric_make_room(struct fabric *fabric, unsigned int to, uint32_t len,
			  enum net_stat *loss);
/* Gives back the loans that are idle. */
void fabric_watch_rings(struct fabric *fabric, uint64_t now);
void fabric_unmap_pairs_with(struct fabric *fabric, unsigned int tag);
/* This is under the directory's. */
void fabric_close_pair(struct fabric *fabric, unsigned int from, unsigned int to);

/* link.c */
extern const struct link_ops fabric_link_ops;
/* Who a RoCE packet to one of the fabric's addresses, or to a group, is for. It may be nobody. */
struct tags fabric_addressees(const struct fabric *fabric, const struct packet *pkt);
struct tags fabric_everybody_else(const struct fabric *fabric);
/* Copies a frame to members, and takes out those that have it or never will. Then publish. */
void fabric_copy_to(struct fabric *fabric, struct tags *targets, const void *data, uint32_t len);
void fabric_publish(struct fabric *fabric);
/* Under the lock: closes the rings with a member that has gone, unless frames are left to read. */
bool fabric_close_rings_with(struct fabric *fabric, unsigned int tag);
/* Also drops what waits to be sent. */
void fabric_unmap_rings(struct fabric *fabric);

/* xrc_*.c. The first three are operations of struct prdma_sharing. */
int fabric_open_xrcd(struct prdma_sharing *sharing, const struct stat *file, int flags);
int fabric_close_xrcd(struct prdma_sharing *sharing, unsigned int domain);
void fabric_xrc_raise_event(struct prdma_qp *shadow, enum ibv_event_type type);
int fabric_xrc_start(struct fabric *fabric);
void fabric_xrc_use_tag(struct fabric *fabric);
/* These two are for a caller that holds no lock. The second comes before the lane stops. */
void fabric_xrc_watch(struct fabric *fabric, uint64_t now);
void fabric_xrc_leave(struct fabric *fabric);
void fabric_xrc_free(struct fabric *fabric);
/* Under the directory's lock. */
void fabric_xrc_reap(struct fabric *fabric, unsigned int tag);
/* Under the lane's. */
void fabric_xrc_take_news(struct fabric *fabric);

static inline bool
fabric_xrc_has_news(const struct fabric *fabric)
{
	return atomic_load(&fabric->directory->xrc.news[fabric->tag].bits) != 0;
}

/* sharing.c */

/* Makes the device of a port that has one lane a member. Then comes the fabric's link or a bridge.
 */
struct fabric *fabric_join_port(struct net_port *port, const char *name,
				const struct served_port *serving);

/* Has the watch run by then, and tells the progress thread. Any thread of a member may call it. */
void fabric_watch_by(struct fabric *fabric, uint64_t time);

/* An operation of struct prdma_sharing. */
void fabric_end_rest(struct prdma_sharing *sharing);

/* The port's "watch": catches up with the directory, and tells the core what has changed. */
void fabric_watch(struct net_port *port, uint64_t now);

/* Part of its "release". */
void fabric_release_membership(struct net_port *port);

/* port.c */

extern const struct port_ops fabric_port_ops;

/* Its operations, for a kind that has a fabric beneath it. The second gives the lane no link. */
int fabric_port_check(struct port_config *config, const struct transport_config *transport);
struct fabric *fabric_port_join(struct net_port *port);
bool fabric_port_link_state(struct net_port *port, uint32_t *megabits);
void fabric_port_describe(struct net_port *port, struct prdma_link_status *status);

#endif /* NET_RDMA_PORTS_FABRIC_FABRIC_H */
