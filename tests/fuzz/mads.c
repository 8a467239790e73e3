/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <infiniband/umad_sm.h>

#include "mads.h"
#include "peer.h"
#include "stage.h"

enum {
	REMEMBERED = 8,
	MAD_AT = sizeof(struct bth) + sizeof(struct deth),
	SOME_OUI = 0x123456,
};

#define KIND(class, version, ...)                                              \
	{                                                                      \
		.mgmt_class = (class), .class_version = (version), __VA_ARGS__ \
	}

const struct prdma_mad_agent_attr mad_kinds[MAD_KINDS] = {
	[OF_PLAIN] = KIND(UMAD_CLASS_VENDOR_RANGE1_START, 1),
	[OF_SA] = KIND(UMAD_CLASS_SUBN_ADM, 2, .comp_mask = PRDMA_MAD_AGENT_RMPP),
	[OF_DM] = KIND(UMAD_CLASS_DEVICE_MGMT, 1, .comp_mask = PRDMA_MAD_AGENT_RMPP),
	[OF_VENDOR] = KIND(0x31, 1, .oui = SOME_OUI, .comp_mask = PRDMA_MAD_AGENT_RMPP),
	[OF_OWN_RMPP] = KIND(0x32, 1, .oui = SOME_OUI),
	[OF_SMP] = KIND(UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1),
	[OF_PERFORMANCE] = KIND(UMAD_CLASS_PERF_MGMT, PMA_VERSION),
	[OF_ECHO] = KIND(ECHO_CLASS, ECHO_VERSION, .oui = ECHO_OUI),
	[OF_CM] = KIND(UMAD_CLASS_CM, 2),
	[OF_NOBODY] = KIND(0x33, 1, .oui = SOME_OUI),
};

static struct any_mad sent[REMEMBERED];
static unsigned int sent_count;

static void
remember(const struct packet *pkt)
{
	struct any_mad *mad = &sent[sent_count % REMEMBERED];

	if ((pkt->flags & HAS_DETH) == 0)
		return;
	require(pkt->payload_len <= PRDMA_JUMBO_MAD_SIZE, "a MAD of %u bytes", pkt->payload_len);
	*mad = (struct any_mad){.length = pkt->payload_len};
	memcpy(mad->bytes, pkt->payload, mad->length);
	sent_count++;
}

void
mads_watch(void)
{
	sent_count = 0;
	stage.watch = remember;
}

const struct any_mad *
mad_sent(unsigned int age)
{
	age %= REMEMBERED;
	return age < sent_count ? &sent[(sent_count - 1 - age) % REMEMBERED] : NULL;
}

void
mad_compose(struct any_mad *mad, const struct fuzz_step *step)
{
	const struct prdma_mad_agent_attr *kind = &mad_kinds[step->which % MAD_KINDS];

	*mad = (struct any_mad){.length = PRDMA_MAD_SIZE};
	mad->header = (struct umad_hdr){
		.base_version = UMAD_BASE_VERSION,
		.mgmt_class = kind->mgmt_class,
		.class_version = kind->class_version,
		.method = UMAD_METHOD_GET + step->what,
		.tid = htobe64(step->value),
		.attr_id = htobe16(step->offset),
	};
	field_put(mad->bytes, VENDOR_OUI, kind->oui);
}

void
mad_deliver_from(unsigned int host, const struct any_mad *mad)
{
	static uint8_t packet[MAD_AT + sizeof(mad->bytes)];
	uint8_t *at = put_field(packet, (SERVICE_UD | OP_SEND_ONLY) << 24 | DEFAULT_PKEY, 4);

	at = put_field(put_field(at, 1, 4), 0, 4);
	at = put_field(put_field(at, UMAD_QKEY, 4), 1, 4);
	memcpy(at, mad->bytes, mad->length);
	peer_send(roce_frame(host, US, packet, MAD_AT + mad->length), offset_of_bth() + MAD_AT);
}

/* With a "length", it is a jumbo MAD. */
void
send_mad(const struct fuzz_step *step)
{
	struct any_mad mad;

	mad_compose(&mad, step);
	if (step->length != 0) {
		mad.header.base_version = PRDMA_JUMBO_BASE_VERSION;
		mad.length = step->length % sizeof(mad.bytes);
	}
	mad_deliver_from(step->host, &mad);
}
