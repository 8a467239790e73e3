/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_MIMIC_INSIDE_H
#define TESTS_MIMIC_INSIDE_H

/* What the parts of the port share. A function that takes a port is called under its lock. */

#include "mimic/mimic.h"

/* Declares both names that the linker's --wrap gives a function. */
#define WRAPPED(name) typeof(name) __real_##name, __wrap_##name

enum layer {
	LAYER_ETH,
	LAYER_VLAN,
	LAYER_IPV4,
	LAYER_IPV6,
	LAYER_UDP,
	LAYER_BTH,
	LAYER_COUNT,
};

/* Where a frame has each header, or NULL. */
struct headers {
	uint8_t *at[LAYER_COUNT];
};

enum {
	TO_KERNEL = -1
};

void mimic_note_misuse(struct mimic *nic, const char *what);

/* flow.c */

struct headers mimic_parse(const struct rte_mbuf *frame);
/* Returns a queue, or TO_KERNEL. */
int mimic_steer(const struct mimic *nic, const struct headers *headers);
void mimic_forget_rules(struct mimic *nic);

/* rx_interrupts.c */

void mimic_raise_rx_interrupt(struct mimic *nic, unsigned int queue);

/* queues.c */

int mimic_create_pools(void);
bool mimic_free_pools(void);
void mimic_divert_bursts(struct mimic *nic);
int mimic_start_queues(struct mimic *nic);
void mimic_stop_queues(struct mimic *nic);

#endif /* TESTS_MIMIC_INSIDE_H */
