/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* ARP, neighbour discovery, ICMP, IGMP and MLD, at a port whose UD QP needs next hops and groups.
 */

#include <stdio.h>

#include "host_frames.h"
#include "peer.h"
#include "queue_pair.h"
#include "stage.h"

static void
open_host(const struct setting *setting)
{
	static const char *const policies[] = {"arp=on", "arp=watch", "arp=off", "ping=0"};
	char devargs[64];

	snprintf(devargs, sizeof(devargs), "mad=0,max_neighbours=3,%s",
		 policies[setting->kind % RTE_DIM(policies)]);
	stage_open(setting->stage, devargs);
	queue_pair_open(setting, IBV_QPT_UD);
}

static void
make_seeds(void)
{
	static const uint8_t stages[] = {0, ON_IPV6, EMBEDDED | ON_VLAN | TWO_LANES,
					 EMBEDDED | ON_IPV6 | TWO_LANES};

	for (unsigned int i = 0; i < RTE_DIM(stages); i++) {
		struct setting setting = {stages[i] | PEER_UNRESOLVED};

		SEED(setting, {POST, .what = IBV_WR_SEND}, {RESOLVE, .what = TELLING},
		     {RESOLVE, .what = ASKING, .value = 1}, {POST, DISTANT, IBV_WR_SEND},
		     {PAUSE, .what = 29, .how = 7}, {RESOLVE, GATEWAY, TELLING},
		     {RESOLVE, NOBODY, ASKING});
		SEED(setting, {PING, .length = 56}, {RESIZE, .offset = -3, .length = 40}, {AGAIN},
		     {PATCH, .how = UNMENDED, .offset = 8, .value = 1}, {AGAIN}, {JOIN}, {QUERY},
		     {PAUSE, .what = 33}, {QUERY, .which = 1}, {JOIN, .what = 1});
	}
}

const struct target host_target = {
	"host",
	&(const struct play){open_host,
			     queue_pair_reap,
			     queue_pair_close,
			     {[RESOLVE] = send_resolution,
			      [PING] = send_ping,
			      [QUERY] = send_query,
			      [POST] = post_request,
			      [JOIN] = join_group,
			      [PACKET] = send_packet}},
	.make_seeds = make_seeds,
	MILESTONES("neighbour_requests_sent", "neighbour_replies_sent", "neighbour_updates",
		   "drop_no_neighbour", "ping_replies_sent", "group_reports_sent",
		   "drop_bad_checksum"),
};
