/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_NET_HOST_H
#define NET_RDMA_NET_HOST_H

/*
 * The protocols that make a port reachable. A receive function returns the counter that says what
 * became of the frame, or STAT_NONE; one that sends returns false in a shortage of buffers.
 */

#include "lane/lane.h"
#include "net/netif.h"

/* Takes a frame that is not RoCE. */
enum net_stat host_receive(struct lane *lane, struct frame *frame, const struct packet *pkt);

/* Asks whoever the port asks for a neighbour's Ethernet address. */
void host_ask(struct lane *lane, const struct neighbour *neighbour);

/* Notes a neighbour's Ethernet address. Returns false if nobody had asked about that neighbour. */
bool host_learn(struct lane *lane, const struct packet *pkt, const struct ip_address *ip,
		const struct rte_ether_addr *mac);

/* Makes the envelope of an answer as long as the packet, if that was sent to us by one host. */
enum net_stat host_reply_envelope(struct lane *lane, const struct packet *pkt,
				  struct envelope *envelope);

enum net_stat arp_receive(struct lane *lane, const struct packet *pkt);
enum net_stat icmp_receive(struct lane *lane, const struct packet *pkt);
enum net_stat icmp6_receive(struct lane *lane, const struct packet *pkt);
enum net_stat igmp_receive(struct lane *lane, const struct packet *pkt);

void arp_ask(struct lane *lane, const struct neighbour *neighbour);
void nd_ask(struct lane *lane, const struct neighbour *neighbour);

/* Report that we are a member of a group, or no longer are. */
bool igmp_announce(struct lane *lane, const struct local_address *from,
		   const struct ip_address *group, bool member);
bool mld_announce(struct lane *lane, const struct local_address *from,
		  const struct ip_address *group, bool member);

#endif /* NET_RDMA_NET_HOST_H */
