/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Creating and destroying a device, and its table of operations. */

#include <prdma_net.h>

#include "base/eal.h"
#include "counters.h"
#include "device.h"
#include "losses.h"
#include "query.h"
#include "unplug.h"

static int
poll_lane(struct prdma_device *core, unsigned int lane)
{
	return net_poll(net_device_of(core), lane, net_clock(net_device_of(core)));
}

static int
query_clock(struct prdma_device *core, uint64_t *ns)
{
	*ns = net_clock(net_device_of(core));
	return 0;
}

static void
release(struct prdma_device *core)
{
	struct net_device *dev = net_device_of(core);

	net_stop(dev);
	FOREACH_PORT(port, dev)
		port_fini(port);
	transport_fini(&dev->transport);
}

static const struct prdma_driver_ops net_ops = {
	.object_size[PRDMA_RES_COUNTER] = PRDMA_CONTAINER_SIZE(struct net_counter, core),
	.release = release,
	.poll_lane = poll_lane,
	.next_due = net_next_due,
	.query_device = net_query_device,
	.query_device_ex = net_query_device_ex,
	.query_clock = query_clock,
	.query_port = net_query_port,
	.query_gid = net_query_gid,
	.find_gid = net_find_gid,
	.route = net_route,
	.active_mtu = net_active_mtu,
	.query_pkey = net_query_pkey,
	.query_link = net_query_link,
	.next_loss = net_next_loss,
	.next_neighbour = net_next_neighbour,
	.query_lane = net_query_lane,
	.add_tap = port_add_tap,
	.remove_tap = port_remove_tap,
	.alloc_stats = net_alloc_stats,
	.read_stats = net_read_stats,
	.read_pmd_stats = net_read_pmd_stats,
	.counter_alloc_stats = net_counter_alloc_stats,
	.counter_bind_qp = net_counter_bind_qp,
	.counter_unbind_qp = net_counter_unbind_qp,
	.counter_read = net_counter_read,
	.query_qp_stats = net_query_qp_stats,
};

static int
build(struct net_device *dev)
{
	const struct net_config *config = &dev->config;
	const struct port_ops *kind = config->ports->kind;
	struct prdma_device *core = &dev->transport.core;
	int ret = transport_init(&dev->transport, &config->transport, config->lanes);

	prdma_device_add_ops(core, &transport_ops);
	if (kind->read_stats == NULL)
		core->ops.read_pmd_stats = NULL;
	core->gid_count = kind->gid_count;
	core->mad = config->mad;
	core->busy_poll.limit = MICROSECONDS(config->busy_poll);
	dev->ns_per_tick = (SECONDS(1) << 32) / eal_tsc_hz();
	/* A peer's CM takes the QP numbers of the last process at this address for stale. */
	if (config->mad.enabled)
		id_table_start_anywhere(&dev->transport.qps);
	for (unsigned int i = 0; i < config->port_count && ret == 0; i++)
		ret = port_open(&dev->ports[i], &dev->transport, &config->ports[i],
				&config->impairment);
	return ret;
}

struct prdma_device *
prdma_net_create(const char *devargs)
{
	struct net_config config;
	struct prdma_device *core;
	int node = SOCKET_ID_ANY, ret = net_config_parse(&config, devargs);

	if (ret == 0 && config.ports->kind->locate != NULL)
		ret = config.ports->kind->locate(config.ports, &node);
	if (ret != 0)
		return null_with_errno(ret);
	core = prdma_device_alloc(PRDMA_CONTAINER_SIZE(struct net_device, transport.core) +
					  config.port_count * sizeof(struct net_port),
				  node, &net_ops);
	if (core == NULL)
		return NULL;
	net_device_of(core)->config = config;
	ret = build(net_device_of(core));
	if (ret == 0)
		ret = prdma_device_register(core, config.name);
	if (ret != 0) {
		prdma_put_device(core);
		return null_with_errno(ret);
	}
	net_follow_ports(net_device_of(core));
	return core;
}

int
prdma_net_destroy(struct prdma_device *core)
{
	struct net_device *dev;
	int ret = net_check_device(core);

	if (ret != 0)
		return ret;
	dev = net_device_of(core);
	if (atomic_exchange(&dev->state, DEVICE_DESTROYED) != DEVICE_UNPLUGGED)
		ret = prdma_device_unregister(core);
	if (ret == -EDEADLK && atomic_load(&core->registered))
		atomic_store(&dev->state, DEVICE_LIVE);
	if (ret != 0)
		return ret;
	net_unfollow_ports(dev);
	/* The ports are the application's again from here, and not only at the last reference. */
	net_end(dev, "its device was destroyed");
	prdma_put_device(core);
	return 0;
}
