/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_FUZZ_PEER_H
#define TESTS_FUZZ_PEER_H

/* The other end of the wire. Its frames are built whole, damaged as steps ask, and then mended. */

#include "sim/script.h"
#include "steps.h"

enum host {
	PEER,
	STRANGER, /* in our subnet, and unresolved */
	US,
	DISTANT,
	GATEWAY,
	LINK_LOCAL,
	GROUP,
	NOBODY,
	HOSTS,
};

enum {
	MOST_PAYLOAD = 4200
};

/* In the IP version of the stage. Any number is some host. */
const char *address_of(unsigned int host);
union ibv_gid gid_of_host(unsigned int host);
/* Our GID of that version. */
uint8_t our_gid_index(void);

/* Stores a big-endian field, and returns its end. */
uint8_t *put_field(uint8_t *at, uint64_t value, unsigned int bytes);

/* A RoCE frame, from a BTH and all after it but the padding and the ICRC. */
struct raw_frame *roce_frame(unsigned int from, unsigned int to, const void *packet, size_t len);
size_t offset_of_bth(void);

/* The frame is untagged. Patches count from "focus", where its most telling headers start. */
void peer_send(const struct raw_frame *frame, size_t focus);
/* Where frames go in place of the port, or NULL. */
void peer_divert(void (*to)(const struct raw_frame *frame));
/* Whether a frame of this input has been damaged. */
bool peer_has_lied(void);
void peer_reset(void);

enum {
	UNMENDED = 1 /* in the "how" of the first two */
};

action_fn peer_patch, peer_resize, peer_again;

#endif /* TESTS_FUZZ_PEER_H */
