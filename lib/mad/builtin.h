/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_MAD_BUILTIN_H
#define PRDMA_MAD_BUILTIN_H

/* The messages of the built-in agents, as they and their clients share them. */

#include "mad/field.h"
#include "mad/mad.h"

/* How long an agent of ours may take, as an exponent of 4.096 us. */
#define BUILTIN_RESPONSE_TIME 18

/* From the start of ClassPortInfo. */
enum {
	CLASS_BASE_VERSION = FIELD(0, 0, 8),
	CLASS_VERSION = FIELD(1, 0, 8),
	CLASS_CAPABILITIES = FIELD(2, 0, 16),
	CLASS_RESPONSE_TIME = FIELD(7, 3, 5),
};

static inline void
put_class_port_info(void *attribute, uint8_t version, uint16_t capabilities)
{
	field_put(attribute, CLASS_BASE_VERSION, UMAD_BASE_VERSION);
	field_put(attribute, CLASS_VERSION, version);
	field_put(attribute, CLASS_CAPABILITIES, capabilities);
	field_put(attribute, CLASS_RESPONSE_TIME, BUILTIN_RESPONSE_TIME);
}

/* Performance management. Its attributes start where struct umad_dm_packet's data does. */
enum {
	PMA_VERSION = 1,
	PMA_PORT_COUNTERS = 0x12,
	PMA_PORT_COUNTERS_EXTENDED = 0x1d,
	/* PortCountersExtended, without the counts by unicast and multicast. */
	PMA_CAN_EXTENDED = 1 << 10,

	PMA_PORT_SELECT = FIELD(1, 0, 8),
	PMA_COUNTER_SELECT = FIELD(2, 0, 16),
	PMA_LINK_DOWNED = FIELD(7, 0, 8),
	PMA_RCV_ERRORS = FIELD(8, 0, 16),
	PMA_XMIT_DISCARDS = FIELD(14, 0, 16),
	PMA_RCV_CONSTRAINT_ERRORS = FIELD(17, 0, 8),
	PMA_XMIT_DATA = FIELD(24, 0, 32),
	PMA_RCV_DATA = FIELD(28, 0, 32),
	PMA_XMIT_PKTS = FIELD(32, 0, 32),
	PMA_RCV_PKTS = FIELD(36, 0, 32),
	PMA_WIDE_XMIT_DATA = FIELD(8, 0, 64),
	PMA_WIDE_RCV_DATA = FIELD(16, 0, 64),
	PMA_WIDE_XMIT_PKTS = FIELD(24, 0, 64),
	PMA_WIDE_RCV_PKTS = FIELD(32, 0, 64),
};

/* Echo: a Get of ECHO_PAYLOAD comes back as it came, by a regular MAD, a jumbo one or RMPP. */
enum {
	ECHO_CLASS = 0x3e,
	ECHO_VERSION = 1,
	ECHO_OUI = PRDMA_OUI,
	ECHO_PAYLOAD = 0x10,
	ECHO_CAN_JUMBO = 1 << 8,
	VENDOR_OUI = FIELD(offsetof(struct umad_vendor_packet, oui), 0, 24),
};

#endif /* PRDMA_MAD_BUILTIN_H */
