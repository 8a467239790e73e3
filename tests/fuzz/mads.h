/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_FUZZ_MADS_H
#define TESTS_FUZZ_MADS_H

/* The peer's MADs, and its memory of those that the device has sent. */

#include "mad/builtin.h"
#include "mad/rmpp.h"
#include "steps.h"

/* In "which". */
enum mad_kind {
	OF_PLAIN,
	OF_SA,
	OF_DM,
	OF_VENDOR,
	OF_OWN_RMPP, /* whose agent takes segments as they come */
	OF_SMP,
	KINDS_OF_PROGRAM,
	OF_PERFORMANCE = KINDS_OF_PROGRAM,
	OF_ECHO,
	OF_CM,
	OF_NOBODY,
	MAD_KINDS,
};

extern const struct prdma_mad_agent_attr mad_kinds[MAD_KINDS];

struct any_mad {
	union {
		struct umad_hdr header;
		struct umad_packet packet;
		struct umad_rmpp_packet rmpp;
		uint8_t bytes[PRDMA_JUMBO_MAD_SIZE + 8];
	};
	uint32_t length;
};

/* Starts remembering. */
void mads_watch(void);
/* The latest with an age of 0, or NULL. */
const struct any_mad *mad_sent(unsigned int age);

/* A Get with the transaction id "value", for the attribute "offset"; "what" changes the method. */
void mad_compose(struct any_mad *mad, const struct fuzz_step *step);
void mad_deliver_from(unsigned int host, const struct any_mad *mad);

action_fn send_mad;

#endif /* TESTS_FUZZ_MADS_H */
