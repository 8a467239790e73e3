/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_LIB_MAD_FIXTURE_H
#define TESTS_LIB_MAD_FIXTURE_H

/*
 * Two nodes with a MAD layer, and a third without one, in whose name a test may send anything.
 * "asker" is an agent on the near node, and "answerer" takes every request of its class on the far.
 */

#include "drivers/net_rdma/shortcuts.h"
#include "mad/builtin.h"
#include "mad/rmpp.h"
#include "sim/script.h"

enum {
	TEST_CLASS = 0x30,
	TEST_OUI = 0x020001,
	TEST_TIMEOUT_MS = 10,
	AT_MAD = AT_EXTENSION + 8,

	/* The last bytes of addresses. From SILENT_HOST on, nobody has them. */
	NEAR_HOST = 1,
	FAR_HOST = 2,
	STRANGER = 3,
	SILENT_HOST = 10,
};

/* An agent that remembers what it was told. */
struct witness {
	struct prdma_mad_agent *agent;
	unsigned int receives;
	unsigned int completions;
	char story[32]; /* an 'r' or a 'c' for each of the first of those */
	struct prdma_mad mad;
	struct prdma_mad_completion completion;
	void (*on_receive)(struct witness *self, const struct prdma_mad *mad);
	void (*on_complete)(struct witness *self);
	union {
		struct umad_hdr header;
		uint8_t bytes[PRDMA_RMPP_MAX_SIZE];
	};
};

extern struct node *near, *far, *stranger;
extern struct witness asker, answerer;

void mads_open_with(const char *near_devargs, const char *far_devargs);
void mads_open(void);
/* Also asserts that every buffer has gone back to its pool. */
void mads_close(void);

/* What "attr" leaves 0 gets a default. */
struct prdma_mad_agent *witness_register(struct witness *witness, struct node *node,
					 struct prdma_mad_agent_attr attr);
/* For on_receive: sends a request back as its response. */
void mirror(struct witness *self, const struct prdma_mad *mad);

struct prdma_mad_address host_address(uint8_t host);

/* A Get of the test class, whose payload depends on the tid. It lasts until the next. */
struct umad_vendor_packet *message(enum prdma_mad_carrier carrier, uint64_t tid, uint32_t length);
/* Likewise a Get of another class, with no payload. */
void *plain_get(uint8_t mgmt_class, uint16_t attribute);
void *smp_get(uint16_t attribute);
struct umad_vendor_packet *segment(uint64_t tid, uint32_t number, uint8_t flags, uint32_t payload);

/* The wr_id is the tid, and a send has two retries. */
int send_to(struct witness *from, uint8_t host, const void *mad, uint32_t length,
	    uint32_t timeout_ms);
/* Sends message() from the asker to the answerer, and waits for a response. */
int ask_far(enum prdma_mad_carrier carrier, uint64_t tid, uint32_t length);
void expect_payload(const struct witness *witness, uint64_t tid, uint32_t length);
/* Runs the network until the next completion. */
void expect_end(struct witness *witness, enum ibv_wc_status status);

/* Gives a node a datagram for its QP 1, whatever that holds. The second lets the network settle. */
void inject_only(struct node *to, uint8_t host, const void *mad, uint32_t length);
void inject(struct node *to, const void *mad, uint32_t length);

/* The length of the MAD in a frame, or 0 if there is none. */
uint32_t mad_length_in(const uint8_t *frame);
/* The next MAD recorded since record_start(), or NULL. "length" may be NULL. */
const void *take_mad(uint32_t *length);

/* Runs a probe from the near node to its end. */
int probe(struct prdma_probe_attr attr, uint8_t host, struct prdma_probe_result *result);
int await_probe(struct prdma_probe *started, struct prdma_probe_result *result);

bool is_zero(const void *bytes, size_t length);
uint64_t mad_stat(const struct node *node, const char *name);

/* Every buffer is in its own pool, once, unless it is a posted receive. */
void expect_full_pools(const struct node *node);

#define expect_mad_stat(node, name, value)                                                \
	cr_assert_eq(mad_stat(node, name), (uint64_t)(value), "%s is %lu, not %lu", name, \
		     mad_stat(node, name), (uint64_t)(value))

#endif /* TESTS_LIB_MAD_FIXTURE_H */
