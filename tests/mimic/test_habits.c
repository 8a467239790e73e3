/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The port itself, without prdma: the other tests mean little unless it has these habits. */

#include "mimic/nodes.h"

enum {
	RING_SIZE = 64,
	SHORT = 100,
};

TestSuite(mimic_habits, .init = mimic_sim_start, .fini = mimic_sim_stop, .timeout = 60);

static void
start(uint64_t rx_offloads, uint64_t tx_offloads)
{
	const struct rte_eth_conf conf = {.rxmode.offloads = rx_offloads,
					  .txmode.offloads = tx_offloads};

	cr_assert_eq(rte_eth_dev_configure(nic->id, 1, 1, &conf), 0);
	cr_assert_eq(rte_eth_rx_queue_setup(nic->id, 0, RING_SIZE, 0, NULL, sim.pool), 0);
	cr_assert_eq(rte_eth_tx_queue_setup(nic->id, 0, RING_SIZE, 0, NULL), 0);
	cr_assert_eq(rte_eth_dev_start(nic->id), 0);
}

static struct raw_frame *
udp_frame(size_t len)
{
	static const uint8_t payload[1000];

	return ip_frame("192.0.2.2", "192.0.2.1", IPPROTO_UDP, payload, len - AT_UDP);
}

static struct rte_mbuf *
mbuf_of(const struct raw_frame *frame)
{
	return sim_frame(frame->bytes, frame->len);
}

static struct rte_mbuf *
receive(const struct raw_frame *frame)
{
	struct rte_mbuf *mbuf = NULL;

	if (frame != NULL)
		sim_deliver(sim.nodes, mbuf_of(frame));
	rte_eth_rx_burst(nic->id, 0, &mbuf, 1);
	return mbuf;
}

static unsigned int
send_some(unsigned int count)
{
	struct rte_mbuf *mbufs[RING_SIZE];
	unsigned int taken;

	for (unsigned int i = 0; i < count; i++)
		mbufs[i] = mbuf_of(udp_frame(SHORT));
	taken = rte_eth_tx_burst(nic->id, 0, mbufs, count);
	rte_pktmbuf_free_bulk(mbufs + taken, count - taken);
	return taken;
}

Test(mimic_habits, bursts_are_partial_and_freed_late)
{
	start(0, 0);
	for (unsigned int i = 0; i < 3; i++)
		cr_assert_eq(send_some(20), 11);
	cr_assert_eq(rte_ring_count(sim.nodes->tx[0]), 0);
	receive(NULL);
	cr_assert_eq(rte_ring_count(sim.nodes->tx[0]), 33);
	cr_assert_eq(send_some(0), 0);
	cr_assert_eq(mimic_held(nic), 33);
	cr_assert_eq(send_some(1), 1);
	cr_assert_eq(mimic_held(nic), 2);
	cr_assert_eq(rte_eth_dev_stop(nic->id), 0);
	cr_assert_eq(mimic_held(nic), 0);
}

Test(mimic_habits, a_frame_is_read_and_finished_only_as_it_leaves)
{
	struct raw_frame *frame = udp_frame(SHORT);
	struct rte_mbuf *head = sim_frame(frame->bytes, AT_BTH), *sent;
	struct rte_mbuf *tail = sim_frame(frame->bytes + AT_BTH, SHORT - AT_BTH);

	start(0, nic->habits.tx_capabilities);
	rte_pktmbuf_chain(head, tail);
	rte_pktmbuf_mtod_offset(head, struct rte_ipv4_hdr *, AT_IP)->hdr_checksum = 0;
	head->ol_flags = RTE_MBUF_F_TX_VLAN | RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM;
	head->vlan_tci = MIMIC_VLAN;
	head->l2_len = AT_IP;
	cr_assert_eq(rte_eth_tx_burst(nic->id, 0, &head, 1), 1);
	*rte_pktmbuf_mtod(tail, uint8_t *) = frame->bytes[AT_BTH] = 77;
	receive(NULL);
	cr_assert_eq(rte_ring_dequeue(sim.nodes->tx[0], (void **)&sent), 0);
	frame = with_tag(frame, MIMIC_VLAN);
	cr_assert_eq(sent->data_len, frame->len);
	cr_assert_arr_eq(rte_pktmbuf_mtod(sent, void *), frame->bytes, frame->len);
	rte_pktmbuf_free(sent);
	rte_eth_dev_stop(nic->id);
}

Test(mimic_habits, offloads_must_be_configured)
{
	const struct rte_eth_conf unknown = {.txmode.offloads = RTE_ETH_TX_OFFLOAD_UDP_TSO};
	struct rte_mbuf *mbuf = mbuf_of(udp_frame(SHORT));

	cr_assert_eq(rte_eth_dev_configure(nic->id, 1, 1, &unknown), -EINVAL);
	start(0, 0);
	mbuf->ol_flags = RTE_MBUF_F_TX_VLAN;
	rte_eth_tx_burst(nic->id, 0, &mbuf, 1);
	cr_assert_not_null(strstr(nic->misuse, "VLAN_INSERT"));
	nic->misuse[0] = '\0';
	rte_eth_dev_stop(nic->id);
	receive(NULL);
	cr_assert_not_null(strstr(nic->misuse, "stopped"));
	nic->misuse[0] = '\0';
}

Test(mimic_habits, frames_arrive_stripped_judged_and_if_long_in_external_buffers)
{
	const uint64_t stripped = RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
	struct raw_frame *damaged;
	struct rte_mbuf *mbuf;

	start(nic->habits.rx_capabilities, 0);
	mbuf = receive(with_tag(udp_frame(1000), MIMIC_VLAN));
	cr_assert_eq(mbuf->ol_flags, stripped | RTE_MBUF_F_EXTERNAL | RTE_MBUF_F_RX_IP_CKSUM_GOOD);
	cr_assert(mbuf->vlan_tci == MIMIC_VLAN && mbuf->pkt_len == 1000);
	rte_pktmbuf_free(mbuf);
	damaged = udp_frame(SHORT);
	damaged->bytes[AT_IP + 1]++;
	mbuf = receive(damaged);
	cr_assert_eq(mbuf->ol_flags, 0);
	rte_pktmbuf_free(mbuf);
	rte_eth_dev_stop(nic->id);
}

Test(mimic_habits, rules_steer_until_the_port_stops)
{
	struct rte_flow_item pattern[] = {
		{RTE_FLOW_ITEM_TYPE_ETH}, {RTE_FLOW_ITEM_TYPE_IPV4}, {RTE_FLOW_ITEM_TYPE_UDP},
		{MIMIC_ITEM_BTH},	  {RTE_FLOW_ITEM_TYPE_END},
	};
	const struct rte_flow_action actions[] = {
		{RTE_FLOW_ACTION_TYPE_QUEUE, &(struct rte_flow_action_queue){0}},
		{RTE_FLOW_ACTION_TYPE_END},
	};
	const struct rte_flow_attr root = {.ingress = 1}, further = {.group = 1, .ingress = 1};
	struct rte_mbuf *mbuf;

	cr_assert_eq(rte_flow_isolate(nic->id, 1, NULL), 0);
	start(0, 0);
	cr_assert_eq(rte_flow_isolate(nic->id, 0, NULL), -EBUSY);
	cr_assert_eq(rte_flow_validate(nic->id, &root, pattern, actions, NULL), -ENOTSUP);
	cr_assert_eq(rte_flow_validate(nic->id, &further, pattern, actions, NULL), 0);
	cr_assert_null(receive(udp_frame(SHORT)));

	pattern[3].type = RTE_FLOW_ITEM_TYPE_VOID;
	cr_assert_not_null(rte_flow_create(nic->id, &root, pattern, actions, NULL));
	mbuf = receive(udp_frame(SHORT));
	cr_assert_not_null(mbuf);
	rte_pktmbuf_free(mbuf);

	rte_eth_dev_stop(nic->id);
	cr_assert_eq(rte_eth_dev_start(nic->id), 0);
	cr_assert_null(receive(udp_frame(SHORT)));
	cr_assert_eq(nic->counts.to_kernel, 2);
	rte_eth_dev_stop(nic->id);
	cr_assert_eq(rte_flow_isolate(nic->id, 0, NULL), 0);
}
