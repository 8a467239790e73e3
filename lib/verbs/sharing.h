/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_VERBS_SHARING_H
#define PRDMA_VERBS_SHARING_H

/*
 * For a device whose addresses other processes have too: what the core asks of the driver, so that
 * they act as one host. The driver may keep these structs in memory that the processes share.
 */

#include <errno.h>
#include <net/if.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include <rte_jhash.h>

#include "verbs/gid.h"

struct prdma_device;
struct prdma_qp;
struct prdma_stat;

enum prdma_claim_flag {
	PRDMA_CLAIM_IPV4 = 1 << 0,
	PRDMA_CLAIM_WILDCARD = 1 << 1,
	PRDMA_CLAIM_BOTH_FAMILIES = 1 << 2,
	PRDMA_CLAIM_REUSABLE = 1 << 3,
	PRDMA_CLAIM_LISTENING = 1 << 4,
};

/* The rules for a CM port are the same among one process's ids and among processes. */
struct prdma_port_claim {
	uint64_t service_id; /* the port space and the port */
	uint32_t address;    /* IPv4's, or a hash of IPv6's, so that a claim fits a word */
	unsigned int flags;
};

static inline struct prdma_port_claim
prdma_claim_on(uint64_t service_id, const union ibv_gid *gid)
{
	uint32_t words[4];
	bool ipv4 = gid_is_ipv4(gid);

	memcpy(words, gid->raw, sizeof(words));
	return (struct prdma_port_claim){
		.service_id = service_id,
		.address = ipv4 ? words[3] : rte_jhash_32b(words, 4, 0),
		.flags = (ipv4 ? PRDMA_CLAIM_IPV4 : 0) |
			 (gid_is_wildcard(gid) ? PRDMA_CLAIM_WILDCARD : 0),
	};
}

/* 0, or as in Linux a bare -EADDRINUSE for one address, and -EADDRNOTAVAIL for a wildcard. */
static inline int
prdma_claims_clash(const struct prdma_port_claim *one, const struct prdma_port_claim *other)
{
	bool same_family = ((one->flags ^ other->flags) & PRDMA_CLAIM_IPV4) == 0;
	unsigned int either = one->flags | other->flags;

	if (one->service_id != other->service_id ||
	    (one->flags & other->flags & PRDMA_CLAIM_REUSABLE) != 0 ||
	    (!same_family && (either & PRDMA_CLAIM_BOTH_FAMILIES) == 0))
		return 0;
	if ((either & PRDMA_CLAIM_WILDCARD) != 0)
		return -EADDRNOTAVAIL;
	return same_family && one->address == other->address ? -EADDRINUSE : 0;
}

/* "request" is prdma_claim_on() the address that it is sent to. */
static inline bool
prdma_claim_hears(const struct prdma_port_claim *claim, const struct prdma_port_claim *request)
{
	return (claim->flags & PRDMA_CLAIM_LISTENING) != 0 &&
	       prdma_claims_clash(claim, request) != 0;
}

/* The requests that a MAD agent takes. */
struct prdma_agent_claim {
	uint8_t mgmt_class;
	uint8_t class_version;
	uint32_t oui;
	uint64_t methods[2]; /* a bit for each */
};

enum prdma_teardown_kind {
	PRDMA_TEARDOWN_NONE,
	PRDMA_TEARDOWN_WITHDRAW_REQ,
	PRDMA_TEARDOWN_REJECT_REQ,
	PRDMA_TEARDOWN_WITHDRAW_REP,
	PRDMA_TEARDOWN_REJECT_REP,
	PRDMA_TEARDOWN_DREQ,
	PRDMA_TEARDOWN_DREP,
	PRDMA_TEARDOWN_REFUSE_SIDR,
	PRDMA_TEARDOWN_KINDS,
};

/*
 * What a connection's peer must be told if our process dies, as the kernel would tell it. The
 * driver keeps the record outside the process, and a process that lives on sends the message.
 */
struct prdma_teardown {
	union ibv_gid sgid;
	union ibv_gid dgid;
	__be64 tid;
	__be64 node_guid;
	uint32_t our_id;
	uint32_t peer_id;
	uint32_t peer_qpn;
	uint8_t traffic_class;
	uint8_t kind;
};

enum prdma_catch_up {
	PRDMA_CATCH_UP_ON_NEWS, /* at the cost of one system call, if there is none */
	PRDMA_CATCH_UP_AFRESH,	/* before a refusal: the kernel announces some addresses late */
};

/* In the number of an XRC domain that processes share. The other bits are the driver's for it. */
#define PRDMA_XRCD_SHARED (UINT64_C(1) << 63)

struct kept_fd;
struct umad_packet;

/* The driver embeds it in its own state. It has all of the operations. */
struct prdma_sharing {
	const struct prdma_sharing_ops *ops;
	atomic_bool is_at_rest; /* no timer runs that would show its counters to the others */
	/* In a row, of a thread that watches a socket for the doorbell, and has found that off. */
	atomic_uint needless_wakes;
	const struct kept_fd *wire; /* readable while frames from other hosts wait; or NULL */
	bool shares_xrcds;	    /* without it, a file's domain stays within the process */
};

struct prdma_sharing_ops {
	/* The GIDs follow the host's addresses. These two run on control threads. */
	void (*catch_up_addresses)(struct prdma_sharing *sharing, enum prdma_catch_up how);
	bool (*name_interface)(struct prdma_sharing *sharing, uint32_t interface,
			       char name[IF_NAMESIZE]);

	/*
	 * The next six run under the services' lock. The first takes a CM port from the others, or
	 * returns what prdma_claims_clash() says of theirs. Our own claims never clash.
	 */
	int (*claim_port)(struct prdma_sharing *sharing, const struct prdma_port_claim *claim);
	void (*release_port)(struct prdma_sharing *sharing, const struct prdma_port_claim *claim);
	/* Likewise for the methods of a program's MAD agent, but it refuses with a reason. */
	int (*claim_methods)(struct prdma_sharing *sharing, const struct prdma_agent_claim *claim);
	void (*release_methods)(struct prdma_sharing *sharing,
				const struct prdma_agent_claim *claim);
	/*
	 * Replaces the record that a handle names, or with 0 adds one. Returns the handle from now
	 * on, which is 0 if there was no room.
	 */
	uint64_t (*record_teardown)(struct prdma_sharing *sharing, uint64_t handle,
				    const struct prdma_teardown *teardown);
	void (*erase_teardown)(struct prdma_sharing *sharing, uint64_t handle);

	/*
	 * Returns the number of a file's XRC domain, a bare -EEXIST or -ENOENT as the flags of
	 * open() have it, or a refusal. In such a domain the driver's XRC_RECV QPs are handles:
	 * create_qp opens another process's if qp_num is set, and query_qp keeps qp->attr up to
	 * date.
	 */
	int (*open_xrcd)(struct prdma_sharing *sharing, const struct stat *file, int flags);
	int (*close_xrcd)(struct prdma_sharing *sharing, unsigned int domain);
	/* For a QP behind such handles, which is the driver's own and has no context. */
	void (*raise_shadow_event)(struct prdma_qp *shadow, enum ibv_event_type type);

	/* Adds what the others have counted to the counters of the device's one port. */
	void (*add_stats)(struct prdma_sharing *sharing, struct prdma_stat *stats,
			  unsigned int count);
	/*
	 * A progress thread calls these first and, unless the process ends, last. In between the
	 * device is polled whenever it asks, so the driver may do requests within their posts, and
	 * let others do its own work.
	 */
	void (*begin_attending)(struct prdma_sharing *sharing);
	void (*end_attending)(struct prdma_sharing *sharing);
	/* After a post that finds "is_at_rest" set, since that may have been done without a poll.
	 */
	void (*end_rest)(struct prdma_sharing *sharing);

	/* The word of base/doorbell.h that senders ring. */
	_Atomic uint32_t *(*doorbell)(struct prdma_sharing *sharing);
	/*
	 * From the first to the second, the device has no objects of a program's and is not polled,
	 * so others must not wait for it. It can still be queried.
	 */
	void (*suspend)(struct prdma_sharing *sharing);
	int (*resume)(struct prdma_sharing *sharing);
	/*
	 * Sends our own teardowns, if we have a wire. The process is about to die, so it waits for
	 * no answer, and the records stay. It takes no lock, and a signal handler may call it.
	 */
	void (*send_teardowns)(struct prdma_sharing *sharing);
	/* Stops the lanes, and gives up what would outlive the process. It may be called again. */
	void (*leave)(struct prdma_sharing *sharing);
};

/* Which of the devices that share an address a MAD is for. All 0 is for any. */
struct prdma_mad_addressee {
	struct prdma_port_claim request; /* whoever's claim hears this */
	struct prdma_agent_claim agents; /* whoever has any of these methods */
	uint8_t tag;
	bool everybody;
};

/* "to" is the destination of its packet. */
struct prdma_mad_addressee prdma_mad_addressee(const void *mad, uint32_t length,
					       const union ibv_gid *to);

/* One of those has gone, and so have its connections. The caller holds no lock. */
void prdma_peer_departed(struct prdma_device *dev, uint8_t tag);

/* Returns false if the record holds no teardown. A signal handler may call it. */
bool prdma_compose_teardown(struct umad_packet *mad, const struct prdma_teardown *record);

/*
 * For the teardowns that it left, with the services locked. Each is erased once its peer has been
 * told or cannot be, perhaps within the call.
 */
bool prdma_can_run_teardowns(struct prdma_device *dev, unsigned int count);
void prdma_run_teardown(struct prdma_device *dev, uint8_t port, const struct prdma_teardown *record,
			uint64_t handle);

#endif /* PRDMA_VERBS_SHARING_H */
