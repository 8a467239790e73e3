/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Creating and destroying a device, and its table of operations. */

#include <rte_cycles.h>

#include <prdma_net.h>

#include "attach.h"
#include "base/eal.h"
#include "counters.h"
#include "fabric/fabric.h"
#include "link/ethdev.h"
#include "query.h"
#include "transport/datagram.h"
#include "transport/qp.h"

void
net_pass_lanes(struct net_device *dev)
{
	for (unsigned int i = 0; i < dev->core.lanes; i++) {
		lane_lock(&dev->lanes[i]);
		lane_unlock(&dev->lanes[i]);
	}
}

void
net_lock_lanes(struct net_device *dev)
{
	for (unsigned int i = 0; i < dev->core.lanes; i++)
		lane_lock(&dev->lanes[i]);
}

void
net_unlock_lanes(struct net_device *dev)
{
	for (unsigned int i = 0; i < dev->core.lanes; i++)
		lane_unlock(&dev->lanes[i]);
}

int
net_poll(struct net_device *dev, unsigned int lane, uint64_t now)
{
	int moved;

	if (lane == 0 &&
	    unlikely(now >= atomic_load_explicit(&dev->link_check_at, memory_order_relaxed)))
		net_watch_link(dev, now);
	moved = lane_poll(&dev->lanes[lane], now);
	/* Again, to send what they have posted. */
	if (lane == 0 && unlikely(prdma_run_services(&dev->core, now)))
		moved += lane_poll(dev->lanes, now);
	return moved;
}

/* The one place that reads a clock. */
static inline uint64_t
read_clock(const struct net_device *dev)
{
	return (unsigned __int128)rte_rdtsc() * dev->ns_per_tick >> 32;
}

static int
poll_lane(struct prdma_device *core, unsigned int lane)
{
	return net_poll(net_device_of(core), lane, read_clock(net_device_of(core)));
}

static int
query_clock(struct prdma_device *core, uint64_t *ns)
{
	*ns = read_clock(net_device_of(core));
	return 0;
}

static int
add_tap(struct prdma_device *core, uint8_t port __rte_unused, prdma_tap_t show, void *arg)
{
	struct net_device *dev = net_device_of(core);
	bool added = true;

	net_lock_lanes(dev);
	for (unsigned int i = 0; i < core->lanes; i++)
		added &= tap_add(&dev->lanes[i].tap, (struct watcher){show, arg});
	net_unlock_lanes(dev);
	return added ? 0 :
		       REFUSE(ENOSPC, "%s: the port has %d taps already", core->name,
			      PRDMA_MAX_TAPS);
}

static int
remove_tap(struct prdma_device *core, uint8_t port __rte_unused, prdma_tap_t show, void *arg)
{
	struct net_device *dev = net_device_of(core);
	bool removed = true;

	net_lock_lanes(dev);
	for (unsigned int i = 0; i < core->lanes; i++)
		removed &= tap_remove(&dev->lanes[i].tap, (struct watcher){show, arg});
	net_unlock_lanes(dev);
	return removed ? 0 : REFUSE(ENOENT, "%s: the port has no such tap", core->name);
}

static void
release(struct prdma_device *core)
{
	struct net_device *dev = net_device_of(core);

	net_detach(dev);
	xstats_fini(&dev->xstats);
	prdma_mem_free(dev->stat_descs);
	dm_arena_fini(&dev->arena);
	group_table_fini(&dev->groups);
	id_table_fini(&dev->xrc_srqs);
	id_table_fini(&dev->keys);
	id_table_fini(&dev->qps);
	netif_fini(&dev->netif);
	prdma_mem_free(dev->lanes);
	pthread_rwlock_destroy(&dev->fabric_lock);
	pthread_mutex_destroy(&dev->port_lock);
}

static const struct prdma_driver_ops net_ops = {
	.object_size =
		{
			[PRDMA_RES_CTX] = sizeof(struct prdma_context),
			[PRDMA_RES_PD] = sizeof(struct prdma_pd),
			[PRDMA_RES_CQ] = PRDMA_CONTAINER_SIZE(struct net_cq, core),
			[PRDMA_RES_QP] = PRDMA_CONTAINER_SIZE(struct net_qp, core),
			[PRDMA_RES_MR] = PRDMA_CONTAINER_SIZE(struct net_mr, core),
			[PRDMA_RES_SRQ] = PRDMA_CONTAINER_SIZE(struct net_srq, core),
			[PRDMA_RES_AH] = PRDMA_CONTAINER_SIZE(struct net_ah, core),
			[PRDMA_RES_MW] = PRDMA_CONTAINER_SIZE(struct net_mw, core),
			[PRDMA_RES_XRCD] = sizeof(struct prdma_xrcd),
			[PRDMA_RES_DM] = PRDMA_CONTAINER_SIZE(struct net_dm, core),
			[PRDMA_RES_CHANNEL] = sizeof(struct prdma_channel),
			[PRDMA_RES_COUNTER] = PRDMA_CONTAINER_SIZE(struct net_counter, core),
		},
	.release = release,
	.poll_lane = poll_lane,
	.next_due = net_next_due,
	.query_device = net_query_device,
	.query_device_ex = net_query_device_ex,
	.query_clock = query_clock,
	.query_port = net_query_port,
	.query_gid = net_query_gid,
	.route = net_route,
	.active_mtu = net_active_mtu,
	.query_pkey = net_query_pkey,
	.query_link = net_query_link,
	.next_neighbour = net_next_neighbour,
	.query_lane = net_query_lane,
	.add_tap = add_tap,
	.remove_tap = remove_tap,
	.alloc_stats = net_alloc_stats,
	.read_stats = net_read_stats,
	.read_pmd_stats = net_read_pmd_stats,
	.counter_alloc_stats = net_counter_alloc_stats,
	.counter_bind_qp = net_counter_bind_qp,
	.counter_unbind_qp = net_counter_unbind_qp,
	.counter_read = net_counter_read,
	.reg_mr = net_reg_mr,
	.dereg_mr = net_dereg_mr,
	.rereg_mr = net_rereg_mr,
	.advise_mr = net_advise_mr,
	.alloc_mw = net_alloc_mw,
	.dealloc_mw = net_dealloc_mw,
	.alloc_dm = net_alloc_dm,
	.free_dm = net_free_dm,
	.create_cq = net_create_cq,
	.destroy_cq = net_destroy_cq,
	.poll_cq = net_poll_cq,
	.discard_completions = net_discard_completions,
	.resize_cq = net_resize_cq,
	.req_notify_cq = net_req_notify_cq,
	.create_qp = net_create_qp,
	.destroy_qp = net_destroy_qp,
	.modify_qp = net_modify_qp,
	.query_qp = net_query_qp,
	.qp_error_cause = net_qp_error_cause,
	.query_qp_stats = net_query_qp_stats,
	.query_qp_status = net_query_qp_status,
	.post_send = net_post_send,
	.post_send_bulk = net_post_send_bulk,
	.post_recv = net_post_recv,
	.create_srq = net_create_srq,
	.destroy_srq = net_destroy_srq,
	.modify_srq = net_modify_srq,
	.query_srq = net_query_srq,
	.post_srq_recv = net_post_srq_recv,
	.create_ah = net_create_ah,
	.destroy_ah = net_destroy_ah,
	.resolve_ah = net_resolve_ah,
	.attach_mcast = net_attach_mcast,
	.detach_mcast = net_detach_mcast,
};

static int
build(struct net_device *dev, uint16_t port_id)
{
	const struct net_config *config = &dev->config;
	int node = dev->core.numa_node;

	dev->core.lanes = config->lanes;
	dev->core.qp_types = 1U << IBV_QPT_RC | 1U << IBV_QPT_UC | 1U << IBV_QPT_UD |
			     1U << IBV_QPT_XRC_SEND | 1U << IBV_QPT_XRC_RECV;
	dev->core.mr_access |= IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND;
	dev->core.gid_count = NET_MAX_ADDRESSES;
	dev->core.mad = (struct prdma_mad_config){
		.enabled = config->mad,
		.send_queue = config->mad_send_queue,
		.recv_queue = config->mad_recv_queue,
		.pool = config->mad_pool,
		.jumbo_pool = config->mad_jumbo_pool,
		.max_cm_id = config->max_cm_id,
	};
	dev->ns_per_tick = (SECONDS(1) << 32) / eal_tsc_hz();
	pthread_mutex_init(&dev->port_lock, NULL);
	pthread_rwlock_init(&dev->fabric_lock, NULL);
	pthread_mutex_init(&dev->xstats.lock, NULL);
	netif_init(&dev->netif, config, node);
	group_table_init(&dev->groups);
	dm_arena_init(&dev->arena, config->max_dm);

	dev->lanes = prdma_mem_alloc("a device's lanes", config->lanes * sizeof(*dev->lanes), node);
	if (dev->lanes == NULL || id_table_init(&dev->qps, dev, IDS_IN_TURN) != 0 ||
	    id_table_init(&dev->xrc_srqs, dev, IDS_IN_TURN) != 0 ||
	    id_table_init(&dev->keys, dev, IDS_AT_RANDOM) != 0)
		return -ENOMEM;
	/* A peer's CM takes the QP numbers of the last process at this address for stale. */
	if (config->mad)
		id_table_start_anywhere(&dev->qps);

	for (unsigned int i = 0; i < config->lanes; i++) {
		struct lane *lane = &dev->lanes[i];

		lane_init(lane, dev, i);
		lane->tap.random = (uint64_t)config->seed << 32 | i;
		tap_set_loss(&lane->tap, config->drop_rx, config->drop_tx);
	}
	if (config->port[0] == '\0')
		dev->core.ops.read_pmd_stats = NULL;
	if (config->fabric[0] != '\0' || config->serve[0] != '\0')
		net_add_fabric_ops(&dev->core.ops);
	return net_attach(dev, port_id);
}

struct prdma_device *
prdma_net_create(const char *devargs)
{
	struct net_config config;
	struct prdma_device *core;
	int node = SOCKET_ID_ANY, ret;
	uint16_t port_id = 0;

	ret = net_config_parse(&config, devargs);
	if (ret == 0 && config.port[0] != '\0')
		ret = ethdev_find(config.port, &port_id, &node);
	if (ret != 0)
		return null_with_errno(ret);

	core = prdma_device_alloc(PRDMA_CONTAINER_SIZE(struct net_device, core), node, &net_ops);
	if (core == NULL)
		return NULL;
	net_device_of(core)->config = config;
	ret = build(net_device_of(core), port_id);
	if (ret == 0)
		ret = prdma_device_register(core, config.name);
	if (ret != 0) {
		prdma_put_device(core);
		return null_with_errno(ret);
	}
	return core;
}

static int
check_ours(const struct prdma_device *dev, unsigned int port)
{
	if (dev == NULL || dev->ops.release != release)
		return REFUSE(EINVAL, "%s is not a net_rdma device",
			      dev != NULL ? dev->name : "NULL");
	return prdma_check_port(dev, port);
}

int
prdma_net_destroy(struct prdma_device *core)
{
	int ret = check_ours(core, 1);

	if (ret == 0)
		ret = prdma_device_unregister(core);
	if (ret != 0)
		return ret;
	/* The port is the application's again from here, and not only at the last reference. */
	net_detach(net_device_of(core));
	prdma_raise_port_event(core, 0, IBV_EVENT_DEVICE_FATAL);
	qp_fail_all(net_device_of(core), "its device was destroyed");
	prdma_put_device(core);
	return 0;
}

int
prdma_net_set_neighbour(struct prdma_device *core, uint8_t port, const union ibv_gid *address,
			const uint8_t *mac)
{
	struct rte_ether_addr copy;
	struct ip_address ip;

	if (check_ours(core, port) != 0)
		return -EINVAL;
	if (address == NULL)
		return REFUSE(EINVAL, "%s: the neighbour's address is NULL", core->name);
	ip = ip_from_bytes(address->raw);
	return netif_fix_neighbour(&net_device_of(core)->netif, &ip,
				   mac != NULL ? memcpy(&copy, mac, sizeof(copy)) : NULL);
}

int
prdma_net_set_loss(struct prdma_device *core, uint8_t port, double rx_percent, double tx_percent)
{
	if (check_ours(core, port) != 0)
		return -EINVAL;
	if (!(rx_percent >= 0 && rx_percent <= 100 && tx_percent >= 0 && tx_percent <= 100))
		return REFUSE(EINVAL, "%s: a loss of %g%% in and %g%% out: each is from 0 to 100",
			      core->name, rx_percent, tx_percent);
	for (unsigned int i = 0; i < core->lanes; i++) {
		struct lane *lane = &net_device_of(core)->lanes[i];

		lane_lock(lane);
		tap_set_loss(&lane->tap, rx_percent, tx_percent);
		lane_unlock(lane);
	}
	return 0;
}
