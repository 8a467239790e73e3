/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* An application's own traffic, on its way through prdma_net_input(). */

#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include <prdma_embed.h>

#include "common/failure.h"
#include "common/ring_pair.h"
#include "meter.h"

enum {
	BURST = 32,
	BURSTS = 128,
	FRAME_SIZE = 80,
	MBUFS = 255,
};

/* Takes in turn TCP and UDP, over IPv4 and IPv6, all to the port's own Ethernet address. */
static void
write_frame(struct rte_mbuf *mbuf, uint16_t port, unsigned int kind)
{
	struct rte_ether_hdr *eth = memset(rte_pktmbuf_append(mbuf, FRAME_SIZE), 0, FRAME_SIZE);
	const uint8_t protocol = (kind & 1) != 0 ? IPPROTO_UDP : IPPROTO_TCP;
	const uint16_t len = FRAME_SIZE - sizeof(*eth);
	struct rte_ipv4_hdr *ip4 = (void *)(eth + 1);
	struct rte_ipv6_hdr *ip6 = (void *)(eth + 1);
	struct rte_udp_hdr *ports;

	rte_eth_macaddr_get(port, &eth->dst_addr);
	if ((kind & 2) == 0) {
		eth->ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV4);
		ip4->version_ihl = RTE_IPV4_VHL_DEF;
		ip4->total_length = rte_cpu_to_be_16(len);
		ip4->next_proto_id = protocol;
		ports = (void *)(ip4 + 1);
	} else {
		eth->ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV6);
		ip6->vtc_flow = RTE_BE32(6 << 28);
		ip6->payload_len = rte_cpu_to_be_16(len - sizeof(*ip6));
		ip6->proto = protocol;
		ports = (void *)(ip6 + 1);
	}
	ports->dst_port = RTE_BE16(443);
}

static int
start_port(uint16_t port, struct rte_mempool *pool)
{
	if (rte_eth_dev_configure(port, 1, 1, &(struct rte_eth_conf){0}) < 0 ||
	    rte_eth_rx_queue_setup(port, 0, 0, SOCKET_ID_ANY, NULL, pool) < 0 ||
	    rte_eth_tx_queue_setup(port, 0, 0, SOCKET_ID_ANY, NULL) < 0 ||
	    rte_eth_dev_start(port) < 0)
		return fail("cannot start port %u", port);
	return 0;
}

static int
pass_bursts(struct prdma_device *dev, struct rte_mbuf **burst, bool counted)
{
	unsigned int left = 0;

	meter_toggle(counted);
	for (unsigned int i = 0; i < BURSTS; i++)
		left += prdma_net_input(dev, 0, burst, BURST);
	meter_toggle(counted);
	return left == BURSTS * BURST ? 0 : fail("foreign: prdma took the application's frames");
}

int
count_passing(const char *prefix)
{
	struct rte_mbuf *burst[BURST];
	struct rte_mempool *pool;
	struct ring_pair rings;

	if (!meter_wants("foreign", prefix))
		return 0;
	pool = rte_pktmbuf_pool_create("foreign", MBUFS, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
				       SOCKET_ID_ANY);
	if (pool == NULL || rte_pktmbuf_alloc_bulk(pool, burst, BURST) < 0)
		return fail("cannot make mbufs: %s", rte_strerror(rte_errno));
	if (ring_pair_create(&rings, "foreign", 1) < 0 || start_port(rings.ports[0], pool) < 0 ||
	    start_port(rings.ports[1], pool) < 0)
		return -1;
	rings.devices[0] = prdma_net_create(
		"port=net_ring_foreign0,embed=1,addr=192.0.2.1/24,addr=2001:db8::1/64");
	if (rings.devices[0] == NULL)
		return fail_as_prdma();

	for (unsigned int i = 0; i < BURST; i++)
		write_frame(burst[i], rings.ports[0], i);
	CALLGRIND_START_INSTRUMENTATION;
	if (pass_bursts(rings.devices[0], burst, false) < 0 ||
	    pass_bursts(rings.devices[0], burst, true) < 0)
		return -1;
	meter_report("foreign", "input", BURSTS * BURST);
	CALLGRIND_STOP_INSTRUMENTATION;

	rte_eth_dev_stop(rings.ports[0]);
	ring_pair_destroy(&rings);
	rte_mempool_free(pool);
	return 0;
}
