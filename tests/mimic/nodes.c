/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "mimic/nodes.h"
#include "ports/ethdev/steering.h"
#include "support/eal.h"

static const char *const subnets[][2] = {
	[GID_IPV4] = {"192.0.2.", "/24"},
	[GID_IPV6] = {"2001:db8::", "/64"},
	[GID_VLAN] = {"198.51.100.", "/24@100"},
};

struct mimic *nic;
static struct rte_mempool *own_pool; /* if the port is embedded */

void
mimic_sim_start(void)
{
	eal_start();
	cr_assert_eq(mimic_begin(), 0);
	sim_start(1);
	steering_bth_item = MIMIC_ITEM_BTH;
	nic = mimic_adopt(sim_add_port(MIMIC_QUEUES)->port, 1);
}

static void
expect_given_back(const struct mimic *port)
{
	cr_assert_str_empty(port->misuse, "%s", port->misuse);
	cr_assert(!port->is_started && !port->is_isolated);
	cr_assert(rte_is_zero_ether_addr(&port->added_mac));
	cr_assert_eq(rte_eth_allmulticast_get(port->id), 0);
	cr_assert_eq(rte_eth_promiscuous_get(port->id), 0);
}

/* The device goes first, since a port sends what it still has as it is drained. */
void
mimic_sim_stop(void)
{
	struct node *first = sim.nodes, *end = first + sim.node_count;
	struct prdma_device *dev = first->dev;

	if (own_pool != NULL)
		cr_assert_eq(rte_eth_dev_stop(nic->id), 0);
	if (first->ctx != NULL)
		cr_assert_eq(prdma_close_device(first->ctx), 0);
	if (dev != NULL)
		cr_assert_eq(prdma_net_destroy(dev), 0);
	mimic_await_interrupts();
	if (own_pool != NULL) {
		cr_assert(rte_mempool_full(own_pool));
		rte_mempool_free(own_pool);
	}
	for (struct node *node = first; node < end; node++) {
		if (mimic_of(node->port) == NULL)
			continue;
		expect_given_back(mimic_of(node->port));
		node->dev = NULL;
		node->ctx = NULL;
	}
	first->lanes = MIMIC_QUEUES;
	endpoints_stop();
	cr_assert(mimic_end(), "the port's own buffers have leaked");
}

static const char *
with_addresses(unsigned int host, const char *devargs)
{
	static char text[512];
	int used = 0;

	for (unsigned int i = 0; i < RTE_DIM(subnets); i++) {
		used += snprintf(text + used, sizeof(text) - used, "%saddr=%s%u%s", i ? "," : "",
				 subnets[i][0], host, subnets[i][1]);
		if (strstr(devargs, "arp=on") == NULL)
			used += snprintf(text + used, sizeof(text) - used,
					 ",neighbour=%s%u@02:00:00:00:00:%02x", subnets[i][0],
					 3 - host, 3 - host);
	}
	snprintf(text + used, sizeof(text) - used, "%s%s", devargs[0] != '\0' ? "," : "", devargs);
	return text;
}

const char *
mimic_devargs(unsigned int lanes, const char *devargs)
{
	static char text[768];

	snprintf(text, sizeof(text), "port=%u,lanes=%u,mtu=4200,rxd=128,mbufs=%u%s%s,%s", nic->id,
		 lanes, 1024 * lanes, strstr(devargs, "txd=") == NULL ? ",txd=128" : "",
		 strstr(devargs, "mad=") == NULL ? ",mad=0" : "", with_addresses(1, devargs));
	return text;
}

void
mimic_make_devices(unsigned int lanes, const char *devargs)
{
	/* The switch may use any of a node's rings, and the port listens to one for each queue. */
	sim.nodes->lanes = lanes;
	sim_make_device(sim.nodes, mimic_devargs(lanes, devargs));
	sim_add_node(1, with_addresses(2, strstr(devargs, "arp=on") != NULL ? "arp=on" : ""));
}

static bool
run_embedded(struct node *node, unsigned int lane)
{
	struct rte_mbuf *pkts[LINK_BURST];
	uint16_t received = rte_eth_rx_burst(node->port, lane, pkts, RTE_DIM(pkts)), count;

	rte_pktmbuf_free_bulk(pkts, prdma_net_input(node->dev, lane, pkts, received));
	count = prdma_net_output(node->dev, lane, pkts, nic->habits.longest_burst);
	cr_assert_eq(rte_eth_tx_burst(node->port, lane, pkts, count), count);
	return received + count != 0;
}

void
mimic_embed_devices(unsigned int lanes)
{
	const struct rte_eth_conf conf = {.rxmode.mtu = MIMIC_MAX_MTU};

	own_pool = rte_pktmbuf_pool_create("application", 1024 * lanes, 0, 0, 2 * MIMIC_MAX_MTU,
					   SOCKET_ID_ANY);
	cr_assert_eq(rte_eth_dev_configure(nic->id, lanes, lanes, &conf), 0);
	for (unsigned int i = 0; i < lanes; i++) {
		cr_assert_eq(rte_eth_rx_queue_setup(nic->id, i, 128, 0, NULL, own_pool), 0);
		cr_assert_eq(rte_eth_tx_queue_setup(nic->id, i, 128, 0, NULL), 0);
	}
	cr_assert_eq(rte_eth_dev_start(nic->id), 0);
	mimic_make_devices(lanes, "embed=1");
	sim.nodes->run = run_embedded;
}

void
mimic_connect(unsigned int lane, unsigned int gid)
{
	char address[2][INET6_ADDRSTRLEN];

	for (unsigned int i = 0; i < 2; i++)
		snprintf(address[i], sizeof(address[i]), "%s%u", subnets[gid][0], i + 1);
	a = endpoint_open(&sim.nodes[0],
			  &(struct prdma_qp_init_attr){PRDMA_QP_INIT_LANE, .lane = lane});
	b = endpoint_open(&sim.nodes[1], NULL);
	endpoints_connect(aim(a, address[1], gid), aim(b, address[0], gid));
}

void
expect_all_traffic(void)
{
	unsigned int lanes = prdma_lane_count(sim.nodes->dev);

	for (unsigned int i = 0; i < RTE_MAX(lanes, RTE_DIM(subnets)); i++) {
		mimic_connect(i % lanes, i % RTE_DIM(subnets));
		expect_traffic(a, b);
		expect_traffic(b, a);
	}
	expect_no_drops();
}

/* Each drops the other's MLD reports. */
void
expect_no_drops(void)
{
	for (const struct node *node = sim.nodes; node < sim.nodes + 2; node++)
		cr_assert_eq(node_drops(node), node_stat(node, "drop_not_ours") +
						       node_stat(node, "drop_other_protocol"));
}

void
expect_features(const char *features)
{
	struct prdma_link_status link;

	cr_assert_eq(prdma_query_link(sim.nodes->dev, 1, &link, sizeof(link)), 0);
	cr_assert_str_eq(link.features, features, "%s, not %s", link.features, features);
}

void
expect_logged(const char *words)
{
	cr_assert_not_null(strstr(log_text(), words), "\"%s\" is not in: %s", words, log_text());
}
