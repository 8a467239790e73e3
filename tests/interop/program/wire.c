/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <endian.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>

#include <infiniband/opcode.h>

#include "backend.h"
#include "control.h"
#include "wire.h"

#define ROCE_PORT 4791
#define PSN_MASK 0xffffffU
#define RESERVED_BESIDE_PSN 0x7f000000U /* KEEP is one of these. */
#define OFFER_ADDRESS UINT64_C(0x7072646d61000001)

struct headers {
	struct ether_header ethernet;
	struct iphdr ip;
	struct udphdr udp;
	uint8_t opcode;
	uint8_t flags_to_qp[7];
	uint32_t psn;
	uint64_t address; /* If there is a RETH. */
} __attribute__((packed));

/* How far ahead @p psn is, or 0 if it is behind. */
static uint32_t
lead(uint32_t psn, uint32_t other)
{
	uint32_t distance = (psn - other) & PSN_MASK;

	return distance <= PSN_MASK / 2 ? distance : 0;
}

static void
note_request(struct wire *wire, uint32_t psn)
{
	if (!wire->has_sent)
		wire->unanswered = psn;
	wire->has_sent = true;
	if (lead(psn + 1, wire->unanswered) > wire->most_in_flight)
		wire->most_in_flight = lead(psn + 1, wire->unanswered);
}

static void
on_frame(void *arg, bool sent, const uint8_t *frame, uint32_t length)
{
	struct headers headers = {0};
	struct wire *wire = arg;
	uint32_t psn;

	memcpy(&headers, frame, length < sizeof(headers) ? length : sizeof(headers));
	if (be16toh(headers.ethernet.ether_type) != ETHERTYPE_IP ||
	    headers.ip.protocol != IPPROTO_UDP || be16toh(headers.udp.dest) != ROCE_PORT)
		return;
	psn = be32toh(headers.psn);
	if (!sent) {
		wire->unanswered += lead(psn + 1, wire->unanswered);
		return;
	}
	CHECK(headers.opcode <= IBV_OPCODE_RC_FETCH_ADD, "prdma sent rxe the opcode %#x",
	      headers.opcode);
	CHECK((psn & RESERVED_BESIDE_PSN) == 0, "prdma sent rxe the reserved bits %#x of a BTH",
	      (psn & RESERVED_BESIDE_PSN) >> 24);
	wire->offers += headers.opcode == IBV_OPCODE_RC_RDMA_WRITE_ONLY &&
			be64toh(headers.address) == OFFER_ADDRESS;
	note_request(wire, psn);
}

void
wire_watch(struct wire *wire)
{
	wire->has_sent = false;
	backend_watch(on_frame, wire);
}
