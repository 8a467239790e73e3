/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_MIMIC_MIMIC_H
#define TESTS_MIMIC_MIMIC_H

/*
 * A port with the habits of DPDK's mlx5 PMD and of the NIC beneath it. It is laid over a net_ring
 * port, whose rings become its cable: the linker diverts the ethdev and rte_flow calls, and
 * rte_eth_fp_ops the bursts. The NIC gets its work done whenever one of its Rx queues is polled.
 */

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include <rte_epoll.h>
#include <rte_ethdev.h>
#include <rte_flow.h>

#include "base/compat.h"

enum {
	MIMIC_QUEUES = 4,
	MIMIC_MAX_MTU = 4200,
	MIMIC_MAX_RULES = 64,
	/* Sent segments are freed so many at a time. */
	MIMIC_FREE_BATCH = 32,
	/* Longer frames arrive in external buffers. */
	MIMIC_LONGEST_COPIED = 128,
	MIMIC_MEGABITS = 100000,
};

/* Stands in for the BTH item in releases that lack it. Set steering_bth_item to it. */
#define MIMIC_ITEM_BTH                                                           \
	(COMPAT_FLOW_ITEM_BTH != RTE_FLOW_ITEM_TYPE_END ? COMPAT_FLOW_ITEM_BTH : \
							  (enum rte_flow_item_type)1000)

enum mimic_refusal {
	MIMIC_NO_BTH = 1 << 0,	  /* as a ConnectX-5 */
	MIMIC_NO_GROUPS = 1 << 1, /* as without CAP_SYS_RAWIO: such rules pass validation */
	MIMIC_NO_RSS_RULES = 1 << 2,
	MIMIC_NO_RULES = 1 << 3, /* as with dv_flow_en=2, where validation crashes */
	MIMIC_NO_ISOLATION = 1 << 4,
	MIMIC_NO_MTU_CHANGE = 1 << 5, /* as without CAP_NET_ADMIN */
};

/* A test changes these while no other thread uses the port. */
struct mimic_habits {
	unsigned int refusals;
	unsigned int rule_room;
	uint16_t longest_burst; /* that a Tx queue takes */
	uint16_t most_segments;
	uint64_t rx_capabilities;
	uint64_t tx_capabilities;
	bool is_paused;		    /* it takes frames, and sends none */
	bool keeps_queues_running;  /* as a PMD that cannot stop just one */
	bool condemns_checksums;    /* mlx5 never says BAD, but other PMDs do, even of IPv6 */
	bool has_own_roce;	    /* which keeps all RoCE from DPDK */
	bool kernel_has_addresses;  /* all, on an interface with this port's MAC address */
	const struct mimic *cabled; /* if set, what is sent while that port is stopped is lost */
};

struct mimic_counts {
	uint64_t sent;
	uint64_t sent_bytes;
	uint64_t arrived; /* for the kernel too */
	uint64_t received;
	uint64_t received_bytes;
	uint64_t out_of_buffer;
	uint64_t to_kernel;
	uint64_t roce_to_kernel;
	uint64_t to_queue[MIMIC_QUEUES];
	uint64_t gathered; /* frames of several segments */
	uint64_t summed;
	uint64_t tagged;
	uint64_t stripped;
	uint64_t external;
	uint64_t partial_bursts;
	uint64_t queue_stops;
};

struct mimic_descriptor {
	struct rte_mbuf *segment;
	const void *data;
	uint16_t len;
	bool ends_frame;
	uint16_t vlan_tci;
	uint64_t ol_flags;
};

/* In both, the indices run free and the last named is the furthest behind. */
struct mimic_tx_queue {
	struct mimic *nic;
	struct mimic_descriptor *ring;
	unsigned int size, posted, sent, freed;
	bool is_stopped;
};

/* Each is the state of an Rx queue's interrupt. */
enum mimic_interrupt_state {
	MIMIC_INTERRUPT_IDLE,
	MIMIC_INTERRUPT_ARMED,	/* for the next frame, whatever the ring holds already */
	MIMIC_INTERRUPT_RAISED, /* it cannot be armed until disabling has collected the event */
};

struct mimic_interrupt {
	enum mimic_interrupt_state state;
	bool is_added; /* to an epoll set, and only then has it a descriptor */
	struct rte_epoll_event event;
};

struct mimic_rx_queue {
	struct mimic *nic;
	struct rte_mempool *pool;
	struct rte_mbuf **ring;
	unsigned int size, filled, taken;
};

struct mimic {
	struct mimic_habits habits;
	struct mimic_counts counts;
	char misuse[128]; /* the first thing done to it that a real port would not bear */

	pthread_mutex_t lock;
	uint16_t id;
	struct rte_ether_addr mac;
	struct rte_ether_addr added_mac;
	uint16_t mtu;
	struct rte_eth_conf conf;
	uint16_t queue_count;
	bool is_isolated;
	atomic_bool is_started;
	atomic_bool has_link;
	atomic_bool is_removed;

	struct rte_eth_fp_ops cable;
	struct mimic_rx_queue rx[MIMIC_QUEUES];
	struct mimic_tx_queue tx[MIMIC_QUEUES];
	struct mimic_interrupt interrupts[MIMIC_QUEUES];
	void *rx_handles[MIMIC_QUEUES];
	void *tx_handles[MIMIC_QUEUES];
	struct rte_flow *rules[MIMIC_MAX_RULES];
	unsigned int rule_count;
};

/* Makes and frees what all such ports share. The second returns whether nothing has leaked. */
int mimic_begin(void);
bool mimic_end(void);

/* Takes over a stopped net_ring port. Its MAC address is 02:00:00:00:00:HOST. */
struct mimic *mimic_adopt(uint16_t port_id, uint8_t host);

/* NULL for any other port. */
struct mimic *mimic_of(uint16_t port_id);

/* Each is told on the EAL's interrupt thread, soon after, if the port is started and asked. */
void mimic_set_link(struct mimic *nic, bool up);
void mimic_unplug(struct mimic *nic);

/* Returns once that thread has done all that was due, and all that this made due at once. */
void mimic_await_interrupts(void);

/* Lets the NIC send and receive all that it can, with no queue being polled. */
void mimic_work(struct mimic *nic);

/* How many segments its Tx queues have not freed. */
unsigned int mimic_held(struct mimic *nic);

/* For support/fake_xstats.c, to which the linker diverts these two. */
int mimic_xstats_get(struct mimic *nic, struct rte_eth_xstat *values, unsigned int room);
int mimic_xstats_get_names(struct rte_eth_xstat_name *names, unsigned int room);

#endif /* TESTS_MIMIC_MIMIC_H */
