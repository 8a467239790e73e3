/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The bursts, and what the NIC does between them and the cable. */

#include <stdlib.h>

#include <rte_ip.h>

#include "mimic/inside.h"

enum {
	LONGEST_FRAME = MIMIC_MAX_MTU + RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN,
	SHORTEST_FRAME = RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN,
	FRAMES_ON_CABLES = 1023,
	STRIDES = 255,
	CABLE_BURST = 32,
};

struct stride {
	struct rte_mbuf_ext_shared_info shared;
	uint8_t frame[LONGEST_FRAME];
};

static struct rte_mempool *cable_pool, *stride_pool;

int
mimic_create_pools(void)
{
	cable_pool = rte_pktmbuf_pool_create("mimic_cable", FRAMES_ON_CABLES, 0, 0,
					     RTE_PKTMBUF_HEADROOM + LONGEST_FRAME, SOCKET_ID_ANY);
	stride_pool = rte_mempool_create("mimic_strides", STRIDES, sizeof(struct stride), 0, 0,
					 NULL, NULL, NULL, NULL, SOCKET_ID_ANY, 0);
	return cable_pool != NULL && stride_pool != NULL ? 0 : -ENOMEM;
}

bool
mimic_free_pools(void)
{
	bool whole = rte_mempool_full(cable_pool) && rte_mempool_full(stride_pool);

	rte_mempool_free(cable_pool);
	rte_mempool_free(stride_pool);
	return whole;
}

static struct mimic_descriptor *
descriptor_at(const struct mimic_tx_queue *txq, unsigned int index)
{
	return &txq->ring[index % txq->size];
}

static bool
is_mapped(const void *address)
{
	const struct rte_memseg_list *list = rte_mem_virt2memseg_list(address);

	return list != NULL && !list->external;
}

static const char *
flaw_of(const struct mimic *nic, const struct rte_mbuf *mbuf)
{
	uint64_t configured = nic->conf.txmode.offloads;
	const char *reason;

	if (rte_mbuf_check(mbuf, true, &reason) != 0)
		return reason;
	if (mbuf->nb_segs > 1 && !(configured & RTE_ETH_TX_OFFLOAD_MULTI_SEGS))
		return "a chain was sent without MULTI_SEGS";
	if (mbuf->nb_segs > nic->habits.most_segments)
		return "a frame had too many segments";
	if (mbuf->pkt_len > nic->mtu + (uint32_t)RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN)
		return "a frame was over the MTU";
	if ((mbuf->ol_flags & RTE_MBUF_F_TX_VLAN) && !(configured & RTE_ETH_TX_OFFLOAD_VLAN_INSERT))
		return "a tag was asked for without VLAN_INSERT";
	if ((mbuf->ol_flags & RTE_MBUF_F_TX_IP_CKSUM) &&
	    !(configured & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM))
		return "a checksum was asked for without IPV4_CKSUM";
	if ((mbuf->ol_flags & RTE_MBUF_F_TX_IP_CKSUM) &&
	    (!(mbuf->ol_flags & RTE_MBUF_F_TX_IPV4) ||
	     mimic_parse(mbuf).at[LAYER_IPV4] !=
		     rte_pktmbuf_mtod_offset(mbuf, uint8_t *, mbuf->l2_len)))
		return "a checksum was asked for with no IPv4 header at l2_len";
	for (; mbuf != NULL; mbuf = mbuf->next)
		if (!is_mapped(mbuf->buf_addr))
			return "a segment was in memory that the NIC cannot read";
	return NULL;
}

/* Returns false if there is no room. As mlx5 does, it consumes a frame that it cannot send. */
static bool
post_frame(struct mimic_tx_queue *txq, struct rte_mbuf *mbuf)
{
	const char *flaw = flaw_of(txq->nic, mbuf);

	if (flaw != NULL) {
		mimic_note_misuse(txq->nic, flaw);
		rte_pktmbuf_free(mbuf);
		return true;
	}
	if (txq->posted - txq->freed + mbuf->nb_segs > txq->size)
		return false;
	txq->nic->counts.gathered += mbuf->nb_segs > 1;
	for (struct rte_mbuf *segment = mbuf; segment != NULL; segment = segment->next)
		*descriptor_at(txq, txq->posted++) = (struct mimic_descriptor){
			.segment = segment,
			.data = rte_pktmbuf_mtod(segment, void *),
			.len = segment->data_len,
			.ends_frame = segment->next == NULL,
			.vlan_tci = mbuf->vlan_tci,
			.ol_flags = mbuf->ol_flags,
		};
	return true;
}

static void
free_until(struct mimic_tx_queue *txq, unsigned int end)
{
	while (txq->freed != end)
		rte_pktmbuf_free_seg(descriptor_at(txq, txq->freed++)->segment);
}

static bool
may_burst(struct mimic *nic)
{
	if (!nic->is_started)
		mimic_note_misuse(nic, "a burst was made while it was stopped");
	return nic->is_started;
}

static uint16_t
tx_burst(void *queue, struct rte_mbuf **mbufs, uint16_t count)
{
	struct mimic_tx_queue *txq = queue;
	struct mimic *nic = txq->nic;
	uint16_t taken = 0;

	pthread_mutex_lock(&nic->lock);
	if (may_burst(nic) && count != 0 && !txq->is_stopped) {
		free_until(txq, RTE_ALIGN_FLOOR(txq->sent, MIMIC_FREE_BATCH));
		while (taken < RTE_MIN(count, nic->habits.longest_burst) &&
		       post_frame(txq, mbufs[taken]))
			taken++;
		nic->counts.partial_bursts += taken != count;
	}
	pthread_mutex_unlock(&nic->lock);
	return taken;
}

static uint16_t
tx_prepare(void *queue, struct rte_mbuf **mbufs __rte_unused, uint16_t count)
{
	struct mimic *nic = ((struct mimic_tx_queue *)queue)->nic;

	pthread_mutex_lock(&nic->lock);
	may_burst(nic);
	pthread_mutex_unlock(&nic->lock);
	return count;
}

/* Reads the next frame's segments, only now. Returns the index of the descriptor after them. */
static unsigned int
gather(const struct mimic_tx_queue *txq, struct rte_mbuf *frame)
{
	const struct mimic_descriptor *descriptor;
	unsigned int next = txq->sent;

	do {
		descriptor = descriptor_at(txq, next++);
		memcpy(rte_pktmbuf_append(frame, descriptor->len), descriptor->data,
		       descriptor->len);
	} while (!descriptor->ends_frame);
	return next;
}

static void
finish_frame(struct rte_mbuf *frame, const struct mimic_descriptor *asked)
{
	if (asked->ol_flags & RTE_MBUF_F_TX_IP_CKSUM) {
		struct rte_ipv4_hdr *ip = (void *)mimic_parse(frame).at[LAYER_IPV4];

		ip->hdr_checksum = 0;
		ip->hdr_checksum = rte_ipv4_cksum(ip);
	}
	if (asked->ol_flags & RTE_MBUF_F_TX_VLAN) {
		frame->vlan_tci = asked->vlan_tci;
		rte_vlan_insert(&frame);
	}
	while (frame->pkt_len < SHORTEST_FRAME)
		*rte_pktmbuf_append(frame, 1) = 0;
}

/* Returns false, having done nothing, while the cable is busy. */
static bool
send_frame(struct mimic *nic, unsigned int queue)
{
	struct mimic_tx_queue *txq = &nic->tx[queue];
	const struct mimic_descriptor *first = descriptor_at(txq, txq->sent);
	const struct mimic *peer = nic->habits.cabled;
	struct rte_mbuf *frame = rte_pktmbuf_alloc(cable_pool);
	unsigned int next, len;

	if (frame == NULL)
		return false;
	next = gather(txq, frame);
	finish_frame(frame, first);
	len = frame->pkt_len;
	if (!nic->has_link || (peer != NULL && !peer->is_started)) {
		rte_pktmbuf_free(frame);
	} else if (nic->cable.tx_pkt_burst(nic->cable.txq.data[queue], &frame, 1) == 0) {
		rte_pktmbuf_free(frame);
		return false;
	}
	txq->sent = next;
	nic->counts.sent++;
	nic->counts.sent_bytes += len;
	nic->counts.summed += (first->ol_flags & RTE_MBUF_F_TX_IP_CKSUM) != 0;
	nic->counts.tagged += (first->ol_flags & RTE_MBUF_F_TX_VLAN) != 0;
	return true;
}

static uint64_t
checksum_verdict(const struct mimic *nic, const struct rte_ipv4_hdr *ip)
{
	if (!(nic->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM))
		return RTE_MBUF_F_RX_IP_CKSUM_UNKNOWN;
	if (ip != NULL && rte_raw_cksum(ip, rte_ipv4_hdr_len(ip)) == UINT16_MAX)
		return RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	return nic->habits.condemns_checksums ? RTE_MBUF_F_RX_IP_CKSUM_BAD :
						RTE_MBUF_F_RX_IP_CKSUM_UNKNOWN;
}

static void
free_stride(void *frame __rte_unused, void *stride)
{
	rte_mempool_put(stride_pool, stride);
}

/* A stride has no headroom. When they run out, frames are copied, as mlx5's are. */
static bool
attach_stride(struct rte_mbuf *mbuf)
{
	struct stride *stride;

	if (rte_mempool_get(stride_pool, (void **)&stride) != 0)
		return false;
	stride->shared = (struct rte_mbuf_ext_shared_info){free_stride, stride, .refcnt = 1};
	rte_pktmbuf_attach_extbuf(mbuf, stride->frame, RTE_BAD_IOVA, sizeof(stride->frame),
				  &stride->shared);
	return true;
}

static void
take_frame(struct mimic *nic, struct rte_mbuf *frame)
{
	struct headers headers = mimic_parse(frame);
	int queue = mimic_steer(nic, &headers);
	struct mimic_rx_queue *rxq;
	struct rte_mbuf *mbuf;

	nic->counts.arrived++;
	if (queue == TO_KERNEL) {
		nic->counts.to_kernel++;
		nic->counts.roce_to_kernel += headers.at[LAYER_BTH] != NULL;
		return;
	}
	rxq = &nic->rx[queue];
	if (rxq->filled - rxq->taken == rxq->size) {
		nic->counts.out_of_buffer++;
		return;
	}
	mbuf = rxq->ring[rxq->filled++ % rxq->size];
	mbuf->port = nic->id;
	mbuf->ol_flags = checksum_verdict(nic, (const void *)headers.at[LAYER_IPV4]);
	if ((nic->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_STRIP) &&
	    rte_vlan_strip(frame) == 0) {
		mbuf->ol_flags |= RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
		mbuf->vlan_tci = frame->vlan_tci;
		nic->counts.stripped++;
	}
	if (frame->data_len > MIMIC_LONGEST_COPIED)
		nic->counts.external += attach_stride(mbuf);
	memcpy(rte_pktmbuf_append(mbuf, frame->data_len), rte_pktmbuf_mtod(frame, void *),
	       frame->data_len);
	mimic_raise_rx_interrupt(nic, queue);
	nic->counts.to_queue[queue]++;
	nic->counts.received++;
	nic->counts.received_bytes += frame->data_len;
}

/* Returns how many frames there were. */
static unsigned int
listen_to_cable(struct mimic *nic, unsigned int ring)
{
	const uint32_t longest = nic->mtu + RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN;
	struct rte_mbuf *frames[CABLE_BURST];
	uint16_t count = nic->cable.rx_pkt_burst(nic->cable.rxq.data[ring], frames, CABLE_BURST);

	for (unsigned int i = 0; i < count; i++)
		if (nic->is_started && nic->has_link && frames[i]->pkt_len <= longest)
			take_frame(nic, frames[i]);
	rte_pktmbuf_free_bulk(frames, count);
	return count;
}

static void
work(struct mimic *nic)
{
	for (unsigned int i = 0; i < nic->queue_count; i++) {
		while (!nic->habits.is_paused && nic->tx[i].sent != nic->tx[i].posted)
			if (!send_frame(nic, i))
				break;
		listen_to_cable(nic, i);
	}
}

void
mimic_work(struct mimic *nic)
{
	pthread_mutex_lock(&nic->lock);
	work(nic);
	for (unsigned int i = 0; i < nic->queue_count; i++)
		while (listen_to_cable(nic, i) != 0)
			continue;
	pthread_mutex_unlock(&nic->lock);
}

static uint16_t
rx_burst(void *queue, struct rte_mbuf **mbufs, uint16_t room)
{
	struct mimic_rx_queue *rxq = queue;
	struct mimic *nic = rxq->nic;
	uint16_t count = 0;

	pthread_mutex_lock(&nic->lock);
	if (may_burst(nic) && !nic->is_removed)
		work(nic);
	while (count < room && rxq->taken != rxq->filled) {
		struct rte_mbuf *fresh = rte_pktmbuf_alloc(rxq->pool);
		struct rte_mbuf **slot = &rxq->ring[rxq->taken % rxq->size];

		if (fresh == NULL)
			break;
		mbufs[count++] = *slot;
		*slot = fresh;
		rxq->taken++;
	}
	pthread_mutex_unlock(&nic->lock);
	return count;
}

void
mimic_divert_bursts(struct mimic *nic)
{
	struct rte_eth_fp_ops *ops = &rte_eth_fp_ops[nic->id];

	for (unsigned int i = 0; i < MIMIC_QUEUES; i++) {
		nic->rx_handles[i] = &nic->rx[i];
		nic->tx_handles[i] = &nic->tx[i];
	}
	ops->rx_pkt_burst = rx_burst;
	ops->tx_pkt_burst = tx_burst;
	ops->tx_pkt_prepare = tx_prepare;
	ops->rxq.data = nic->rx_handles;
	ops->txq.data = nic->tx_handles;
}

static void
empty_queues(struct mimic *nic)
{
	for (unsigned int i = 0; i < nic->queue_count; i++) {
		struct mimic_rx_queue *rxq = &nic->rx[i];
		struct mimic_tx_queue *txq = &nic->tx[i];

		if (rxq->ring != NULL)
			rte_pktmbuf_free_bulk(rxq->ring, rxq->size);
		free_until(txq, txq->posted);
		free(rxq->ring);
		free(txq->ring);
		*rxq = (struct mimic_rx_queue){nic, rxq->pool, .size = rxq->size};
		*txq = (struct mimic_tx_queue){nic, .size = txq->size};
	}
}

/* Each Rx descriptor holds an mbuf from the start. */
int
mimic_start_queues(struct mimic *nic)
{
	for (unsigned int i = 0; i < nic->queue_count; i++) {
		struct mimic_rx_queue *rxq = &nic->rx[i];
		struct mimic_tx_queue *txq = &nic->tx[i];

		rxq->ring = calloc(rxq->size, sizeof(struct rte_mbuf *));
		txq->ring = calloc(txq->size, sizeof(*txq->ring));
		if (rxq->ring == NULL || txq->ring == NULL ||
		    rte_pktmbuf_alloc_bulk(rxq->pool, rxq->ring, rxq->size) != 0) {
			empty_queues(nic);
			return -ENOMEM;
		}
	}
	return 0;
}

void
mimic_stop_queues(struct mimic *nic)
{
	empty_queues(nic);
	for (unsigned int i = 0; i < nic->queue_count; i++)
		while (listen_to_cable(nic, i) != 0)
			continue;
}

int __real_rte_eth_dev_tx_queue_stop(uint16_t id, uint16_t queue);
int __real_rte_eth_dev_tx_queue_start(uint16_t id, uint16_t queue);
int __wrap_rte_eth_dev_tx_queue_stop(uint16_t id, uint16_t queue);
int __wrap_rte_eth_dev_tx_queue_start(uint16_t id, uint16_t queue);

/* As mlx5 does, it frees all that the queue holds, sent or not. */
int
__wrap_rte_eth_dev_tx_queue_stop(uint16_t id, uint16_t queue)
{
	struct mimic *nic = mimic_of(id);

	if (nic == NULL)
		return __real_rte_eth_dev_tx_queue_stop(id, queue);
	if (nic->habits.keeps_queues_running)
		return -ENOTSUP;
	pthread_mutex_lock(&nic->lock);
	nic->tx[queue].sent = nic->tx[queue].posted;
	free_until(&nic->tx[queue], nic->tx[queue].posted);
	nic->tx[queue].is_stopped = true;
	nic->counts.queue_stops++;
	pthread_mutex_unlock(&nic->lock);
	return 0;
}

int
__wrap_rte_eth_dev_tx_queue_start(uint16_t id, uint16_t queue)
{
	struct mimic *nic = mimic_of(id);

	if (nic == NULL)
		return __real_rte_eth_dev_tx_queue_start(id, queue);
	pthread_mutex_lock(&nic->lock);
	nic->tx[queue].is_stopped = false;
	nic->tx[queue].posted = nic->tx[queue].sent = nic->tx[queue].freed = 0;
	pthread_mutex_unlock(&nic->lock);
	return 0;
}

unsigned int
mimic_held(struct mimic *nic)
{
	unsigned int held = 0;

	pthread_mutex_lock(&nic->lock);
	for (unsigned int i = 0; i < nic->queue_count; i++)
		held += nic->tx[i].posted - nic->tx[i].freed;
	pthread_mutex_unlock(&nic->lock);
	return held;
}
