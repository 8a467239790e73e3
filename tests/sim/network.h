/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_SIM_NETWORK_H
#define TESTS_SIM_NETWORK_H

/*
 * A simulated network: devices on net_ring ports, a switch between them that the test controls,
 * and a virtual clock. One thread runs it all, so a run depends on its seed alone.
 */

#include <stdbool.h>

#include <rte_mbuf.h>

#include <prdma.h>

#include "base/timer.h"

enum {
	SIM_NODES = 17,
	SIM_LANES = 4,
	SIM_IN_FLIGHT = 4096,
	SIM_FRAME_SIZE = 4400,
};

#define SIM_TICK MICROSECONDS(2)

/* Node n is 192.0.2.(n + 1), with the MAC address 02:00:00:00:00:(n + 1). */
struct node {
	struct prdma_device *dev;
	struct prdma_context *ctx;
	struct prdma_pd *pd;
	unsigned int index;
	unsigned int lanes; /* of its port; 0 for a member of a fabric */
	uint16_t port;
	struct rte_ring *rx[SIM_LANES];
	struct rte_ring *tx[SIM_LANES];
	struct rte_mempool *pool; /* the device's */
	unsigned int first_lane;  /* these two are for a device's further ports */
	uint8_t port_num;
	/* In place of a poll of the lane. Returns whether anything moved. */
	bool (*run)(struct node *node, unsigned int lane);
	bool stopped;	 /* it is not polled */
	bool tx_blocked; /* the switch takes nothing from it */
};

/* Each but the last is a percentage of the frames. */
struct faults {
	double loss;
	double duplication;
	double reordering;
	double corruption;
	uint64_t delay; /* of every frame, in ns */
};

struct flight {
	struct rte_mbuf *mbuf;
	struct node *to;
	uint64_t arrives;
};

struct network {
	struct node nodes[SIM_NODES];
	unsigned int node_count;
	unsigned int ring_size; /* of ports added from now on */
	uint64_t now;
	uint64_t random;
	struct faults faults;
	/* Sees each frame as it is sent, and may change it. Returns false to lose it. */
	bool (*filter)(struct node *from, struct rte_mbuf *frame);

	struct rte_mempool *pool; /* for frames that no device made */
	struct flight flights[SIM_IN_FLIGHT];
	unsigned int flight_count;
	unsigned int overflows; /* frames lost to a full queue */
};

/* Each test is a process of its own. */
extern struct network sim;

void sim_start(uint64_t seed);

/* Closes everything, and asserts that no mbuf or block has leaked. */
void sim_stop(void);

/* A port without a device; then the two together. "devargs" may be empty, or replace the addr.
 * A node has no MAD layer unless they say mad=1, and no port if they name a fabric. */
struct node *sim_add_port(unsigned int lanes);
struct node *sim_add_node(unsigned int lanes, const char *devargs);

/* Gives a port a device, from devargs that are taken as they are. */
void sim_make_device(struct node *node, const char *devargs);

/* Two nodes, one after the other, that are the ports of one device. Returns the first. */
struct node *sim_add_two_port_node(unsigned int lanes, const char *devargs);

/* Makes prdma_poll_lane(), and what is built on it, run on the virtual clock. */
void sim_use_virtual_clock(struct prdma_device *dev);

/* Polls every lane once, moves the frames, and lets a tick pass. Returns whether anything moved. */
bool sim_step(void);

/* Steps until nothing moves, with no more time passing than that takes. */
void sim_settle(void);

/* Lets time pass, in long strides while nothing moves. */
void sim_run_for(uint64_t ns);

struct rte_mbuf *sim_frame(const void *bytes, uint32_t len);

/* Puts a frame on one of a node's queues. */
void sim_deliver(struct node *to, struct rte_mbuf *frame);

uint32_t sim_random(uint32_t below);
bool sim_chance(double percent);

uint64_t node_stat(const struct node *node, const char *name);

/* The sum of the counters whose names start with "drop_". */
uint64_t node_drops(const struct node *node);

#endif /* TESTS_SIM_NETWORK_H */
