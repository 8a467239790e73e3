/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_CONTEXT_H
#define NET_RDMA_TRANSPORT_CONTEXT_H

/*
 * All that the transport knows of where it runs: its settings, its ports as IP hosts, and their
 * lanes. Whoever owns it gives each lane a link, polls the lanes, and says whether a port is up.
 */

#include "base/memory_watch.h"
#include "direct/layout.h"
#include "lane/hub.h"
#include "net/netif.h"
#include "transport/dcqcn.h"
#include "transport/device_memory.h"
#include "transport/drop_log.h"
#include "transport/id_table.h"
#include "verbs/driver.h"

struct direct_host;
struct net_cq;
struct net_qp;
struct packet;

enum {
	NET_MAX_PORTS = 8,
	NET_MAX_LANES = 64,
	NET_MAX_SGE = 32,
	NET_MAX_WINDOW = 1 << 16, /* PSNs */
	LANE_STAGED_COMPLETIONS = 64,
	LANE_POSTERS = 4,
};

#define LANE_LOSS_REMEMBERED SECONDS(10)

/* What to make of the ICRC of received packets. We always send a true one. */
enum icrc_policy {
	ICRC_CHECK,
	ICRC_IGNORE, /* its four bytes may hold anything */
	ICRC_ABSENT, /* packets end without them */
};

enum direct_use {
	DIRECT_ON,
	DIRECT_WITHOUT_COPIES, /* by the kernel, from one process's memory to another's */
	DIRECT_OFF,
};

/* doc/reference/devargs.md describes each. */
struct transport_config {
	uint32_t icrc;	 /* enum icrc_policy */
	uint32_t direct; /* enum direct_use */
	uint32_t late_ack;
	uint32_t window;
	uint32_t selective;
	uint32_t hold;
	uint32_t spray;
	uint32_t ecn;
	uint32_t cnp_dscp;
	uint32_t cnp_interval;
	struct dcqcn_config dcqcn;
	uint32_t max_sge;
	uint32_t max_dm_size;
	uint32_t max_mcast_qp_attach;
	struct netif_limits hosts;
};

/* The slots of a work queue that stay taken until a completion is polled. */
struct held_slots {
	atomic_uint *freed; /* the queue's count of those given back, or NULL if it has gone */
	uint32_t count;
};

/* A completion on its way to a CQ that has a channel, or that several lanes share. */
struct staged_completion {
	struct net_cq *cq;
	struct net_qp *qp;
	struct ibv_wc wc;
	struct held_slots slots;
	bool solicited;
};

/* A lane, with what the transport keeps under its lock. */
struct transport_lane {
	struct transport *transport;
	struct transport_port *port;
	enum icrc_policy icrc;
	struct memory_gate gate;
	uint64_t lossy_until;
	unsigned int last_poster;
	struct net_qp *posters[LANE_POSTERS]; /* the last QPs that were posted to, or NULL */
	bool acks_late;
	unsigned int cq_count; /* that have it as their side lane; under the first lane's lock */
	LIST_HEAD(, direct_cq) direct_cqs;
	struct lane lane;
	struct staged_completion staged[LANE_STAGED_COMPLETIONS];
	struct net_qp *shadow; /* during shadow_receive() */
	char refusal[128];     /* why the last access to memory was refused */
};

struct transport_port {
	struct transport *transport;
	struct transport_lane *lanes; /* a run of the transport's */
	unsigned int lane_count;
	uint8_t number;
	struct netif netif;
	_Atomic(struct net_qp *) special_qps[2];
	atomic_uint next_lane;

	/* Its owner keeps these. */
	atomic_bool link_up;
	atomic_bool gone; /* unplugged, or its device is destroyed */
	_Atomic uint32_t megabits;
	_Atomic uint32_t steering_mask; /* the low bits of a QP's number that choose its lane */
	/* Optional: takes a packet for a QP in no table, or returns STAT_DROP_NO_QP. See shadow.h.
	 */
	enum net_stat (*receive_shared)(struct lane *lane, struct frame *frame,
					const struct packet *pkt);
	struct drop_log drops;
};

struct transport {
	struct prdma_device core;
	struct transport_lane *lanes;
	struct id_table qps;
	struct id_table keys;
	struct id_table xrc_srqs;
	struct transport_config config;
	_Atomic uint64_t link_check_at; /* 0 asks the owner to look at the ports' links now */
	unsigned int port_count;
	struct transport_port *ports[NET_MAX_PORTS];
	struct dm_arena arena;
	atomic_size_t held_bytes; /* in all stores */

	/* These change under the first lane's lock. Side lanes are numbered after the others. */
	struct direct_node *_Atomic direct;
	enum link_mode link_mode;
	atomic_uint lane_count;
	struct transport_lane *side_lanes[HUB_LANES];
};

/* Those of objects and work requests. The owner adds the queries, the clock and the polling. */
extern const struct prdma_driver_ops transport_ops;

/* The ports then take their lanes in turn. transport_fini() follows even a failure. */
int transport_init(struct transport *transport, const struct transport_config *config,
		   unsigned int lanes);
void transport_add_port(struct transport *transport, struct transport_port *port,
			const struct netif_config *host, unsigned int lanes);
void transport_fini(struct transport *transport);

/* Adds the counters of the side lanes and the direct path. It may hold the first lane's lock. */
void transport_add_side_stats(struct transport *transport, uint64_t *totals);

/* For a transport of one lane: starts the direct path, unless it is off or cannot be had. */
void transport_open_direct(struct transport *transport, struct direct_host *host);

/* Now and then, and after an alert. The caller holds no lane's lock. */
void transport_watch_direct(struct transport *transport);

/* These three are under the first lane's lock. */
void transport_set_link_mode(struct transport *transport, enum link_mode mode);
void transport_stop_side_lanes(struct transport *transport);

/* The one with the fewest CQs, which now has one more; or NULL if there is no direct path. */
struct lane *transport_take_side_lane(struct transport *transport);

/* Returns when every poll that was running has ended. The caller holds no lane's lock. */
void transport_pass_lanes(struct transport *transport);

/* For changing what all lanes read. It stops the device, so the change must be short. */
void transport_lock_lanes(struct transport *transport);
void transport_unlock_lanes(struct transport *transport);

/* NOLINTBEGIN(bugprone-macro-parentheses): "name" is declared */
#define FOREACH_LANE(name, port)                                    \
	for (struct lane *name = &(port)->lanes->lane;              \
	     lane_state(name) < (port)->lanes + (port)->lane_count; \
	     name = RTE_PTR_ADD(name, sizeof(struct transport_lane)))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct transport *
transport_of(struct prdma_device *core)
{
	return container_of(core, struct transport, core);
}

/* For a number that the core has checked, as is the index of the next. */
static inline struct transport_port *
transport_port_of(struct prdma_device *core, uint8_t number)
{
	return transport_of(core)->ports[number - 1];
}

static inline struct lane *
transport_lane_of(struct prdma_device *core, unsigned int index)
{
	return &transport_of(core)->lanes[index].lane;
}

/* For an index below lane_count. */
static inline struct transport_lane *
transport_lane_at(const struct transport *transport, unsigned int index)
{
	return index < transport->core.lanes ? &transport->lanes[index] :
					       transport->side_lanes[index];
}

static inline struct transport_lane *
lane_state(const struct lane *lane)
{
	return RTE_PTR_SUB(lane, offsetof(struct transport_lane, lane));
}

static inline struct transport_port *
lane_port(const struct lane *lane)
{
	return lane_state(lane)->port;
}

static inline struct transport *
lane_transport(const struct lane *lane)
{
	return lane_state(lane)->transport;
}

static inline bool
lane_is_side(const struct lane *lane)
{
	return lane->index >= lane_transport(lane)->core.lanes;
}

/* For work outside a poll. */
static inline uint64_t
lane_read_clock(struct lane *lane)
{
	struct prdma_device *core = &lane_transport(lane)->core;
	uint64_t now;

	core->ops.query_clock(core, &now);
	return lane->now = RTE_MAX(lane->now, now);
}

void lane_publish_completions(struct lane *lane);

/* Which lanes use a CQ or an SRQ. It needs no lock of its own until a second one does. */
struct lane_users {
	_Atomic(struct lane *) first;
	atomic_bool many;
};

/* The caller holds no lane's lock. The second acts as though many used it. */
void lane_users_add(struct lane_users *users, struct lane *lane);
void lane_users_share(struct lane_users *users);

static inline bool
lane_users_are_many(const struct lane_users *users)
{
	return atomic_load_explicit(&users->many, memory_order_relaxed);
}

/* Keeps the reason why an access to memory is refused, and returns false. */
__rte_cold __rte_format_printf(2, 3) bool lane_refuse(struct lane *lane, const char *format, ...);

static inline void
lane_note_loss(struct lane *lane)
{
	lane_state(lane)->lossy_until = lane->now + LANE_LOSS_REMEMBERED;
}

static inline bool
lane_is_lossy(const struct lane *lane)
{
	return lane->now < lane_state(lane)->lossy_until;
}

#endif /* NET_RDMA_TRANSPORT_CONTEXT_H */
