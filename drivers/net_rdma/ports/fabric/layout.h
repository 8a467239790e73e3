/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_FABRIC_LAYOUT_H
#define NET_RDMA_PORTS_FABRIC_LAYOUT_H

/*
 * The file that the processes of a local fabric share. Any change here, or to the list of
 * counters, needs a new FABRIC_LAYOUT.
 *
 * It holds a directory, and then slots: one for several of a sender's home rings, one for a small
 * ring, a run of them for a big ring, and one for each journal of teardowns. The lowest free slots
 * are taken, so the file is no longer than it has had to be, and a free one has no memory.
 *
 * The kernel's locks on the file's first bytes stand for what a dying process cannot be trusted to
 * say. Byte 0 is the directory's lock, and a member holds the byte of its tag for as long as it
 * lives. All that have the file open share the byte after those.
 */

#include <stdalign.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "base/busy_poll.h"
#include "base/doorbell.h"
#include "direct/layout.h"
#include "ports/config.h"
#include "ports/fabric/xrc_layout.h"
#include "verbs/driver.h"
#include "wire/stats.h"

#define FABRIC_MAGIC "prdma fabric"

enum {
	FABRIC_LAYOUT = 12,
	FABRIC_TAGS = DIRECT_MEMBERS, /* a member is known by its tag, and 0 is nobody's */
	FABRIC_LINE = 64,
	FABRIC_PAGE = 4096,

	FABRIC_SLOT = 12 * 1024,
	FABRIC_SLOTS = 60 * 1024,
	/* Each ordered pair of members that talk has one, so 127 members have 16 MiB of them. */
	FABRIC_HOME_RING = 1024,
	FABRIC_HOMES_PER_SLOT = FABRIC_SLOT / FABRIC_HOME_RING,
	FABRIC_SMALL_RING = FABRIC_SLOT,
	FABRIC_BIG_RING = 256 * 1024,
	FABRIC_BACKLOG_RINGS = 1024, /* that one sender may fill before its reader comes to them */
	FABRIC_JOURNALS = 1024,
	FABRIC_RECORDS_PER_JOURNAL = FABRIC_SLOT / sizeof(struct prdma_teardown),
	/* Small and big rings stay below this, so that the rest always find slots. */
	FABRIC_RING_SLOTS = FABRIC_SLOTS - FABRIC_TAGS * (FABRIC_TAGS / FABRIC_HOMES_PER_SLOT + 1) -
			    FABRIC_JOURNALS - XRC_QPS * XRC_SLOTS_PER_QP,

	FABRIC_MTU = 4200,
	FABRIC_MAX_FRAME = FABRIC_MTU + 18,

	FABRIC_QPN_BLOCK = 1024,
	FABRIC_QPN_BLOCKS = (PRDMA_QPN_MASK + 1) / FABRIC_QPN_BLOCK,
	FABRIC_CLAIMS = UINT16_MAX + 1,
	FABRIC_PORT_CLASSES = 2048,
	FABRIC_AGENTS = 1024,
};

enum member_state {
	MEMBER_FREE,
	MEMBER_LIVE,
	MEMBER_GONE, /* until the others have read what it sent, and closed their rings with it */
};

struct fabric_member {
	alignas(FABRIC_LINE) _Atomic uint32_t doorbell;
	alignas(FABRIC_LINE) _Atomic uint64_t stats[PORT_STAT_COUNT];
	pid_t pid;
	atomic_bool lacks_memory;	/* for a frame, which may be an answer that is owed */
	_Atomic uint64_t seen_alive_at; /* by any member */
	_Atomic uint64_t beacon;	/* the number in that socket's name, or 0 if it has none */
	atomic_bool beacon_is_full;
	atomic_bool is_at_rest; /* it publishes no counters until whoever clears this alerts it */
	/* 0 unless it has a UDP socket; else 1 more than where it believes that is in their group.
	 */
	_Atomic uint8_t udp_place;
	_Atomic uint16_t listening_port; /* the last that it began to listen on */
	/* Tags whose death concerns it, though it may have no ring with them. */
	_Atomic uint64_t acquaintances[FABRIC_TAGS / 64];
};

enum {
	JOURNAL_FREE = 0,
	JOURNAL_ORPHANED = FABRIC_TAGS, /* by one who has gone, for the server */
	JOURNAL_ORPHANED_UDP,		/* by one who had a UDP socket, for another who has */
};

/* A slot of teardowns. Its owner changes under the lock, and only its owner writes the rest. */
struct fabric_journal {
	_Atomic uint8_t owner; /* a tag, or one of the above */
	atomic_bool is_opened; /* a server has begun to execute its teardowns */
	uint16_t slot;
	_Atomic uint16_t count; /* never less than it has, even if its owner is killed */
};

struct fabric_agent {
	_Atomic uint64_t key; /* its member's tag, its class, version and OUI; or 0 if it is free */
	_Atomic uint64_t methods[2];
};

/* What the last port to be served has. It is all zeros until there has been one. */
struct served_port {
	struct rte_ether_addr mac;
	uint16_t mtu;
	uint32_t count;
	struct local_address list[NET_MAX_ADDRESSES];
	uint32_t gateway_count;
	struct ip_address gateways[NET_MAX_ADDRESSES];
};

struct fabric_addresses {
	struct served_port served;
	uint32_t count;
	struct local_address list[NET_MAX_GIDS]; /* by GID index, and zeros where it is empty */
};

/* What is atomic may be read without the lock, and leases and slots may be taken without it. */
struct fabric_directory {
	char magic[16]; /* this and the next keep their place in every layout */
	uint32_t layout;
	struct rte_ether_addr mac;

	alignas(FABRIC_LINE) _Atomic uint32_t
		generation;	  /* rises with each change under the lock */
	_Atomic uint32_t changes; /* with those that are more than a new ring */
	_Atomic uint8_t server;	  /* the tag of who serves a port, or 0 */
	alignas(FABRIC_LINE) _Atomic uint8_t states[FABRIC_TAGS];
	_Atomic uint8_t has_groups[FABRIC_TAGS];

	alignas(FABRIC_LINE) uint8_t next_tag;
	_Atomic uint32_t next_block;
	_Atomic uint64_t past_stats[PORT_STAT_COUNT]; /* of those that have gone */
	_Atomic uint16_t slot_users[FABRIC_SLOTS];    /* 0, or one of the numbers below */
	_Atomic uint32_t frees;			      /* of slots; it runs free */
	_Atomic uint16_t slot_end;		      /* none from here on has ever been used */

	struct fabric_journal journals[FABRIC_JOURNALS];
	uint64_t deserted_at; /* when it was first found with teardowns and no process, or 0 */

	char udp_scope[NET_PORT_NAME_SIZE]; /* this and the next are set by the first with a socket
					     */
	uint64_t udp_secret;
	struct fabric_member members[FABRIC_TAGS];
	struct direct_card cards[FABRIC_TAGS];
	struct cpu_turns turns[POLL_CPUS];
	/* By receiver, then sender: 1 more than the slot of their home ring, or 0 if it is closed.
	 */
	_Atomic uint16_t open[FABRIC_TAGS][FABRIC_TAGS];
	alignas(FABRIC_LINE) _Atomic uint8_t block_owners[FABRIC_QPN_BLOCKS];

	/* The version says which copy holds. The other is written, so a writer may die at any time.
	 */
	alignas(FABRIC_LINE) _Atomic uint32_t address_version;
	bool logged_table_full;
	_Atomic uint64_t readings; /* of the host's addresses, that have been begun */
	uint64_t newest_reading;   /* that the table has heard of */
	struct fabric_addresses addresses[2];

	_Atomic uint16_t agent_end; /* none from here on has ever been used */
	struct fabric_agent agents[FABRIC_AGENTS];

	/* By a port's low bits: how far along its slots in "claims" there has ever been one. */
	_Atomic uint16_t last_probes[FABRIC_PORT_CLASSES];
	_Atomic uint64_t claims[FABRIC_CLAIMS];

	struct xrc_directory xrc;
};

/*
 * One sender's frames to one receiver. The two offsets are equal when it is empty. Each record
 * starts on a line, with a 16-bit header, and the frame follows.
 *
 * A pair starts in its home ring. The writer may leave any ring for another, which starts empty.
 * The reader follows once it has read the first, and frees that unless it is the home.
 */
struct fabric_ring {
	alignas(FABRIC_LINE) _Atomic uint32_t head;
	_Atomic uint32_t next_size; /* these two count once the head has RING_LEFT */
	_Atomic uint32_t next_slot;
	alignas(FABRIC_LINE) _Atomic uint32_t tail;
	_Atomic uint32_t rings_read; /* these two run free, and only a home ring has them */
	_Atomic uint32_t marks_read;
	alignas(FABRIC_LINE) uint8_t records[];
};

enum {
	RING_LEFT = 1
};

/* A record's header is its frame's length, perhaps with the first of these; or it is another. */
enum {
	RECORD_DISCARDED = 0x8000,
	RECORD_MARK = 0xfffe, /* a line that the reader only counts */
	RECORD_WRAP = 0xffff,
};

/* The user of a pair's small and big rings. */
static inline unsigned int
fabric_pair_number(unsigned int from, unsigned int to)
{
	return to * FABRIC_TAGS + from;
}

static inline unsigned int
fabric_homes_number(unsigned int from)
{
	return fabric_pair_number(from, 0);
}

static inline unsigned int
fabric_journal_number(unsigned int journal)
{
	return FABRIC_TAGS * FABRIC_TAGS + journal;
}

#define FABRIC_DIRECTORY_SIZE RTE_ALIGN_CEIL(sizeof(struct fabric_directory), FABRIC_PAGE)

static inline off_t
fabric_slot_offset(unsigned int slot)
{
	return (off_t)FABRIC_DIRECTORY_SIZE + (off_t)slot * FABRIC_SLOT;
}

#endif /* NET_RDMA_PORTS_FABRIC_LAYOUT_H */
