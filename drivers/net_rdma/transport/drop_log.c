/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <rte_string_fns.h>

#include "transport/drop_log.h"
#include "transport/qp.h"

enum {
	/* A router forwards such packets all day, so only one in so many costs it a lock. */
	FORWARDED_PER_LOOK = 61,
};

/* The headers may be those of a frame that was cut short, so this trusts no length in them. */
static bool
read_headers(struct drop_record *record, struct packet *pkt, const struct frame *frame)
{
	const struct rte_udp_hdr *udp;
	uint32_t ip_len;

	if (parse_ethernet(pkt, frame) != STAT_NONE)
		return false;
	ip_len = packet_is_ipv6(pkt) ? sizeof(struct ipv6_header) : sizeof(struct rte_ipv4_hdr);
	if (pkt->network_len < ip_len + sizeof(*udp))
		return false;
	*record = (struct drop_record){.vlan = pkt->vlan, .mac = pkt->eth->dst_addr};
	if (packet_is_ipv6(pkt)) {
		const struct ipv6_header *ip = (const void *)pkt->network;

		if (ip->next_header != IPPROTO_UDP)
			return false;
		record->ip_len = ip_len + rte_be_to_cpu_16(ip->payload_len);
	} else {
		const struct rte_ipv4_hdr *ip = (const void *)pkt->network;

		if (pkt->ether_type != RTE_ETHER_TYPE_IPV4 || ip->next_proto_id != IPPROTO_UDP ||
		    ip->version_ihl != RTE_IPV4_VHL_DEF ||
		    (ip->fragment_offset & RTE_BE16(RTE_IPV4_HDR_OFFSET_MASK)) != 0)
			return false;
		record->ip_len = rte_be_to_cpu_16(ip->total_length);
	}
	udp = (const void *)(pkt->network + ip_len);
	record->source = packet_source(pkt);
	record->destination = packet_destination(pkt);
	record->udp_port = rte_be_to_cpu_16(udp->dst_port);
	record->has_bth = pkt->network_len >= ip_len + sizeof(*udp) + sizeof(struct bth);
	if (record->has_bth) {
		pkt->bth = (const void *)(udp + 1);
		record->qpn = packet_qpn(pkt);
		record->pkey = rte_be_to_cpu_16(pkt->bth->pkey);
		record->opcode = pkt->bth->opcode;
	}
	return ip_is_ipv4(&record->destination) != packet_is_ipv6(pkt);
}

static void
keep(struct lane *lane, enum net_stat stat, const struct drop_record *record)
{
	struct drop_log *log = &lane_port(lane)->drops;

	if (!fair_trylock(&log->lock))
		return;
	log->records[stat] = *record;
	log->records[stat].at = RTE_MAX(lane->now, UINT64_C(1));
	fair_unlock(&log->lock);
}

void
drop_log_socket(struct lane *lane, enum net_stat stat, uint32_t count,
		const struct ip_address *peer, uint32_t detail)
{
	lane->stats[stat] += count;
	keep(lane, stat,
	     &(struct drop_record){.source = *peer, .is_of_socket = true, .detail = detail});
}

/* A known opcode, our partition and one of our 24-bit numbers do not meet by chance. */
static bool
names_our_qp(struct lane *lane, const struct drop_record *record)
{
	return record->has_bth && opcode_table[record->opcode].flags != 0 &&
	       (record->pkey | PKEY_FULL_MEMBER) == DEFAULT_PKEY &&
	       id_table_find(&lane_transport(lane)->qps, record->qpn) != NULL;
}

/*
 * RoCE for our IP address that has one thing wrong beneath it. With two, it may well be for a host
 * that has the same address on another VLAN.
 */
static enum net_stat
misdirection(const struct netif *netif, const struct packet *pkt)
{
	struct ip_address to = packet_destination(pkt);

	if (!netif_takes_frame(netif, pkt))
		return netif_recipient(netif, pkt) != NULL ? STAT_DROP_WRONG_MAC :
							     STAT_DROP_NOT_OURS;
	return address_table_find_on(&netif->addresses, &to, 0) != NULL ? STAT_DROP_WRONG_VLAN :
									  STAT_DROP_NOT_OURS;
}

static bool
is_to_our_mac(const struct netif *netif, const struct packet *pkt)
{
	return rte_is_same_ether_addr(&pkt->eth->dst_addr, &netif->mac);
}

enum net_stat
drop_log_frame(struct lane *lane, const struct frame *frame, enum net_stat verdict)
{
	const struct netif *netif = lane->netif;
	struct drop_record record;
	struct packet pkt;
	bool is_loss;

	if (!read_headers(&record, &pkt, frame))
		return verdict;
	is_loss = netif_takes_frame(netif, &pkt) && netif_recipient(netif, &pkt) != NULL;
	if (record.udp_port != ROCE_UDP_PORT) {
		is_loss = is_loss && verdict == STAT_DROP_OTHER_PROTOCOL &&
			  names_our_qp(lane, &record);
		if (is_loss)
			verdict = STAT_DROP_WRONG_UDP_PORT;
	} else if (verdict == STAT_DROP_NOT_OURS) {
		verdict = misdirection(netif, &pkt);
		/* Whether that last kind is a loss depends on the QP, which the diagnosis asks. */
		is_loss = verdict != STAT_DROP_NOT_OURS ||
			  (is_to_our_mac(netif, &pkt) && names_our_qp(lane, &record));
	} else if (!is_loss && ip_is_multicast(&record.destination)) {
		is_loss = group_find(&lane->netif->groups, &record.destination) != NULL;
	}
	if (is_loss)
		keep(lane, verdict, &record);
	return verdict;
}

void
drop_log_passing(struct lane *lane, const struct frame *frame, const struct packet *pkt)
{
	atomic_uint *forwarded = &lane_port(lane)->drops.forwarded;
	enum net_stat verdict;

	if (misdirection(lane->netif, pkt) == STAT_DROP_NOT_OURS) {
		unsigned int count;

		if (!is_to_our_mac(lane->netif, pkt))
			return;
		/* Lanes may lose each other's additions, which only moves the next look. */
		count = atomic_load_explicit(forwarded, memory_order_relaxed);
		atomic_store_explicit(forwarded, count + 1, memory_order_relaxed);
		if (count % FORWARDED_PER_LOOK != 0)
			return;
	}
	lane_lock(lane);
	verdict = drop_log_frame(lane, frame, STAT_DROP_NOT_OURS);
	if (verdict != STAT_DROP_NOT_OURS)
		lane_count(lane, verdict);
	lane_unlock(lane);
}

void
drop_log_unparsed(struct lane *lane, const struct frame *frame, enum net_stat verdict)
{
	struct drop_record record;
	struct packet pkt;

	if (!read_headers(&record, &pkt, frame) || record.udp_port != ROCE_UDP_PORT ||
	    netif_recipient(lane->netif, &pkt) == NULL)
		return;
	lane_lock(lane);
	lane_count(lane, verdict);
	keep(lane, verdict, &record);
	lane_unlock(lane);
}

void
drop_log_qp(const struct net_qp *qp, enum net_stat stat)
{
	keep(qp->lane, stat,
	     &(struct drop_record){
		     .source = template_destination(&qp->path.header),
		     .destination = template_source(&qp->path.header),
		     .qpn = qp->entry.id,
		     .has_bth = true,
	     });
}

void
drop_log_refusal(const struct net_qp *qp, enum net_stat stat, const char *text)
{
	struct drop_log *log = &lane_port(qp->lane)->drops;

	if (!fair_trylock(&log->lock))
		return;
	log->refused_qpn = qp->entry.id;
	log->refused_as = stat;
	rte_strscpy(log->refusal, text, sizeof(log->refusal));
	fair_unlock(&log->lock);
}
