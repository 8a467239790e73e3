/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_MIMIC_NODES_H
#define TESTS_MIMIC_NODES_H

/* These ports in the simulator. Node 0 has one, and its peer, node 1, is on a plain net_ring. */

#include "drivers/net_rdma/frames.h"
#include "mimic/mimic.h"
#include "support/log.h"

enum {
	MIMIC_VLAN = 100,
	/* Each node's GIDs. */
	GID_IPV4 = 0,
	GID_IPV6,
	GID_VLAN,
};

#define ALL_OFFLOADS "rx-checksum,tx-checksum,vlan-strip,vlan-insert,zero-copy"

/* Node 0's port. */
extern struct mimic *nic;

/* As fixtures. The first makes no device, so that a test may change the port's habits. */
void mimic_sim_start(void);
void mimic_sim_stop(void);

/* Each node has three addresses, and the other's as fixed neighbours unless "devargs" has arp=on.
 */
const char *mimic_devargs(unsigned int lanes, const char *devargs);
void mimic_make_devices(unsigned int lanes, const char *devargs);

/* The same, on a port that the test owns. Each lane is given its own queue's bursts. */
void mimic_embed_devices(unsigned int lanes);

/* Sets "a" and "b" to new endpoints, which are connected. */
void mimic_connect(unsigned int lane, unsigned int gid);

/* expect_traffic() both ways, on each lane and each address, without a drop. */
void expect_all_traffic(void);
void expect_no_drops(void);

void expect_features(const char *features);
void expect_logged(const char *words);

#endif /* TESTS_MIMIC_NODES_H */
