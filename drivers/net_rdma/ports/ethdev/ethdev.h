/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_ETHDEV_ETHDEV_H
#define NET_RDMA_PORTS_ETHDEV_ETHDEV_H

/*
 * A DPDK port as links, one for each lane. If the port is ours, a link has a pair of its queues.
 * If it is embedded, the application brings a link its frames and collects its backlog.
 */

#include <rte_ethdev.h>

#include "link/link.h"
#include "ports/ethdev/mailbox.h"
#include "ports/ethdev/sleep.h"
#include "ports/ethdev/steering.h"
#include "ports/ethdev/xstats.h"
#include "ports/port.h"

enum {
	ETHDEV_BACKLOG = 2 * LINK_BURST,
	ETHDEV_URGENT_ROOM = 8,
	ETHDEV_LOOKAHEAD = 6,
	ETHDEV_INBOX = 512,
	ETHDEV_ARRIVALS = 512,
};

struct ethdev_port;

struct ethdev_link {
	struct link link;
	struct ethdev_port *port;
	struct rte_mempool *pool;
	uint64_t rx_verdicts; /* the ol_flags to heed */
	uint64_t tx_offloads; /* those to ask for in each frame */
	uint32_t data_offset; /* from an mbuf of the pool to its frame */
	uint16_t port_id;
	uint16_t queue;
	bool has_queues; /* the port is ours, and started */
	bool inbox_first;
	bool attached_last; /* the last long frame left its body empty, as the next likely will */

	unsigned int reserved;
	unsigned int backlog_count;
	unsigned int spare_count;
	uint64_t handover_lanes; /* a bit for each lane named in handover_to */
	struct rte_mbuf *backlog[ETHDEV_BACKLOG];
	struct rte_mbuf *spares[LINK_BURST + ETHDEV_LOOKAHEAD];

	/* Its count is 1, and one for each loan that is not freed, and the spare ones. */
	struct rte_mbuf_ext_shared_info loans;
	unsigned int spare_references;
	bool iova_is_va;

	unsigned int handover_count;
	struct rte_mbuf *handover[LINK_BURST];
	uint8_t handover_to[LINK_BURST];

	struct mailbox inbox;	 /* from other lanes, and from this port to itself */
	struct mailbox arrivals; /* from the application, if the port is embedded */
	struct link_sleep sleep;
} __rte_cache_aligned;

/* It only ever moves down this list. */
enum ethdev_presence {
	ETHDEV_PRESENT,
	ETHDEV_LOST,	 /* unplugged, or as good as */
	ETHDEV_RELEASED, /* and closed by its PMD, so that its id may be another port's */
};

struct ethdev_port {
	struct net_port *owner;
	const struct port_config *config;
	char name[RTE_ETH_NAME_MAX_LEN];
	char pmd[PRDMA_NAME_SIZE];
	uint16_t id;
	int numa_node;
	struct rte_ether_addr mac;
	uint32_t mtu;

	struct rte_eth_conf conf;
	uint16_t rxd;
	uint16_t txd;
	uint16_t most_segments;
	struct rte_mempool *pool;
	struct rte_mempool *pieces; /* the further segments of frames sent without a copy */
	struct steering steering;
	struct xstats xstats;
	struct kernel_neighbours *kernel_neighbours; /* if it is isolated */
	pthread_mutex_t hooks_lock;
	LIST_HEAD(, lane_hook) hooks;

	/* What we have done to the port, and undo. */
	bool claimed;
	bool started;
	bool added_mac;
	bool made_promiscuous;
	bool opened_multicast;

	_Atomic enum ethdev_presence presence;
	port_listener *listener;

	unsigned int link_count;
	struct ethdev_link links[];
};

static inline struct ethdev_link *
ethdev_link_of(struct link *link)
{
	return container_of(link, struct ethdev_link, link);
}

/* port.c. The operations are named, for a kind that has an ethdev beneath it. */

extern const struct port_ops ethdev_port_ops;

int ethdev_port_check(struct port_config *port, const struct transport_config *transport);
int ethdev_port_locate(const struct port_config *config, int *numa_node);
int ethdev_port_open(struct net_port *port);
bool ethdev_port_link_state(struct net_port *port, uint32_t *megabits);
void ethdev_port_describe(struct net_port *owner, struct prdma_link_status *status);
void ethdev_port_watch(struct net_port *port, uint64_t now);
int ethdev_port_set_running(struct net_port *port, bool running);
void ethdev_port_listen(struct net_port *port, port_listener *listener);
void ethdev_port_describe_stats(struct net_port *port, struct prdma_stat_desc *descs);
int ethdev_port_read_stats(struct net_port *port, uint64_t *readings);
void ethdev_port_close(struct net_port *port);
void ethdev_port_release(struct net_port *port);

/* hooks.c: the Rx callbacks and services through which DPDK drives a port's lanes. */

void hooks_remove_all(struct ethdev_port *port);

/* claim.c */

/* Finds a port by name or id. */
int ethdev_find(const char *name, uint16_t *id, int *numa_node);
int ethdev_claim(struct ethdev_port *port);
void ethdev_unclaim(struct ethdev_port *port);
/* As if it had reported its removal. */
void ethdev_lose(struct ethdev_port *port);
/* With NULL, it returns once the last listener is no longer being told anything. */
void ethdev_listen(struct ethdev_port *port, port_listener *listener);

/* control.c */

/* Unless it is embedded, configures and starts a port. Its links are yet to get their queues. */
struct ethdev_port *ethdev_open(struct net_port *owner);
/* No link has its queues during these three. */
int ethdev_start(struct ethdev_port *port);
void ethdev_stop(struct ethdev_port *port);
/* Gives the port back, once its links are closed. They stay in memory until ethdev_free(). */
void ethdev_close(struct ethdev_port *port);
void ethdev_free(struct ethdev_port *port);

/* setup.c */

/* Decides the MTU and the configuration, or checks the application's, and finds the pools. */
int ethdev_plan(struct ethdev_port *port, const struct rte_eth_dev_info *info);
int ethdev_configure(struct ethdev_port *port);
int ethdev_refuse(const struct ethdev_port *port, int ret, const char *step, const char *remedy);

/* io.c. All but the first are called under the lane's lock. */

int ethdev_link_init(struct ethdev_link *eth, struct ethdev_port *port);
/* Offers the backlog to a Tx queue. */
void ethdev_link_send(struct ethdev_link *eth, uint16_t queue);
void ethdev_link_forget_sent(struct ethdev_link *eth, unsigned int sent);
/* Frees the mbufs that it holds. It moves no frame from now on. */
void ethdev_link_close(struct ethdev_link *eth);

/* borrow.c */

/* Once the link has its least_attached. */
void ethdev_offer_loans(struct ethdev_link *eth);
uint8_t *ethdev_borrow(struct link *link, struct frame *frame, const uint8_t *at, uint8_t *data,
		       uint32_t len);
void ethdev_recall(struct link *link, uint64_t loan);

/* offload.c */

/* Tells the links what the port's configuration lets them ask of it. */
void ethdev_share_offloads(struct ethdev_port *port);
void ethdev_ask_for_offloads(const struct ethdev_link *eth, struct rte_mbuf **mbufs,
			     unsigned int count);
bool ethdev_ip_sum_is_bad(const struct rte_mbuf *mbuf);
uint8_t *ethdev_attach(struct link *link, struct frame *frame, const uint8_t *at,
		       struct rte_mbuf *chain, uint32_t offset, uint32_t len);

#endif /* NET_RDMA_PORTS_ETHDEV_ETHDEV_H */
