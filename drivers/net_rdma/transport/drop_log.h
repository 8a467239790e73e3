/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_DROP_LOG_H
#define NET_RDMA_TRANSPORT_DROP_LOG_H

/*
 * The last packet that a port lost for each reason, so that a diagnosis can name its sender and its
 * QP. Only what was meant for this port is logged: other hosts' traffic is no loss.
 */

#include <rte_ether.h>

#include <prdma_verbs.h>

#include "base/fair_lock.h"
#include "base/ip.h"
#include "lane/lane.h"

struct net_qp;
struct packet;

/* How long a loss counts as trouble. */
#define LOSS_REMEMBERED SECONDS(10)

/* The remedies that a QP's diagnosis shares with its port's. */
#define ADVICE_FOR_BAD_ICRC                                                                \
	"look for a bad link, or a NAT or other box that rewrites headers; if the sender " \
	"computes no ICRC, "                                                               \
	"give icrc=ignore, and if it appends none, icrc=absent"
#define ADVICE_FOR_GAP                                                                      \
	"UC never sends a packet again: look for drops at this port, the switches and the " \
	"sender, "                                                                          \
	"and poll more often or slow the sender"
#define ADVICE_FOR_BROKEN_MESSAGE                                                                  \
	"check that the sender sends all of each message, and that the network keeps its packets " \
	"in order"
#define ADVICE_FOR_RESTART                                                                    \
	"whenever the sender starts again, reset this QP and give it the sender's first PSN " \
	"as rq_psn; or use UC, which follows a restart"

struct drop_record {
	uint64_t at; /* 0 if there has been none */
	struct ip_address source;
	struct ip_address destination;
	uint32_t qpn;
	uint16_t vlan;
	uint16_t udp_port;
	uint16_t pkey;
	uint16_t ip_len; /* as its header gives it */
	struct rte_ether_addr mac;
	uint8_t opcode;
	bool has_bth;
	bool is_of_socket; /* and then it has only the peer, as its source, and this: */
	uint32_t detail;   /* an errno or an MTU, or 0 */
};

/* For a drop that leaves no record: its counter as a diagnosis last found it, and since when. */
struct drop_level {
	uint64_t count;
	uint64_t rose_at;
};

enum pmd_drop {
	PMD_DROP_MISSED,
	PMD_DROP_NO_MBUF,
	PMD_DROP_ERROR,
	PMD_DROPS,
};

struct drop_log {
	/* Taken after any other lock. A lane only tries it, and if it is taken logs nothing. */
	struct fair_lock lock;
	struct drop_record records[PORT_STAT_COUNT];
	struct drop_level levels[PORT_STAT_COUNT + PMD_DROPS];
	/* Why the last UC request was refused. */
	uint32_t refused_qpn;
	enum net_stat refused_as;
	char refusal[PRDMA_CAUSE_SIZE];
	atomic_uint forwarded; /* about how many packets for other addresses have come to our MAC */
};

/* Logs a dropped frame. Returns its counter: "verdict", or one that says more. */
enum net_stat drop_log_frame(struct lane *lane, const struct frame *frame, enum net_stat verdict);

/* Counts and logs what a socket has told of packets to or from a peer. */
void drop_log_socket(struct lane *lane, enum net_stat stat, uint32_t count,
		     const struct ip_address *peer, uint32_t detail);

/* Logs a loss that a connected QP has found in its peer's stream. */
void drop_log_qp(const struct net_qp *qp, enum net_stat stat);
void drop_log_refusal(const struct net_qp *qp, enum net_stat stat, const char *text);

/*
 * For RoCE that an embedded port leaves to its application: counts and logs it if it seems meant
 * for us. The caller holds no lock.
 */
void drop_log_passing(struct lane *lane, const struct frame *frame, const struct packet *pkt);

/* The same for a frame that is left to it because of "verdict". */
void drop_log_unparsed(struct lane *lane, const struct frame *frame, enum net_stat verdict);

/* What became of a received frame, as the counter to raise. */
static inline enum net_stat
drop_log_outcome(struct lane *lane, const struct frame *frame, enum net_stat outcome)
{
	return outcome >= FIRST_DROP_STAT ? drop_log_frame(lane, frame, outcome) : outcome;
}

#endif /* NET_RDMA_TRANSPORT_DROP_LOG_H */
