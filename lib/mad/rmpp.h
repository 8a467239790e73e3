/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_MAD_RMPP_H
#define PRDMA_MAD_RMPP_H

/*
 * The Reliable Multi-Packet Protocol. Each segment is a whole MAD that repeats the class's header.
 * Segments count from 1, and lengths count from the end of the RMPP header.
 */

#include "mad/mad.h"

enum {
	RMPP_WINDOW = 64,
	RMPP_MAX_SENDERS = 64,
	RMPP_MAX_RECEIVERS = 32,
	RMPP_MAX_RECEIVERS_OF_PEER = 8,
	RMPP_MAX_FINISHED = 256,
	RMPP_HEADER = offsetof(struct umad_rmpp_packet, data),
};

enum rmpp_type {
	RMPP_DATA = 1,
	RMPP_ACK,
	RMPP_STOP,
	RMPP_ABORT,
};

enum {
	RMPP_FIRST = 2,
	RMPP_LAST = 4,
	RMPP_NO_RESPONSE_TIME = 0x1f << 3,
};

enum rmpp_status {
	RMPP_FINE = 0,
	RMPP_NO_RESOURCES = 1,
	RMPP_TOOK_TOO_LONG = 118,
	RMPP_BAD_LENGTH = 119,
	RMPP_BAD_SEGMENT = 120,
	RMPP_BAD_TYPE = 121,
	RMPP_WINDOW_TOO_SMALL = 122,
	RMPP_SEGMENT_TOO_BIG = 123,
	RMPP_BAD_STATUS = 124,
	RMPP_BAD_VERSION = 125,
};

/* How much of each segment is headers; 0 for a class without RMPP. */
static inline uint32_t
rmpp_header_size(uint8_t mgmt_class)
{
	switch (mgmt_class) {
	case UMAD_CLASS_SUBN_ADM:
		return 56;
	case UMAD_CLASS_DEVICE_MGMT:
	case UMAD_CLASS_DEVICE_ADM:
	case UMAD_CLASS_BIS:
		return offsetof(struct umad_dm_packet, data);
	default:
		return mad_class_has_oui(mgmt_class) ? MAD_VENDOR_HEADER : 0;
	}
}

static inline bool
rmpp_is_active(const void *mad, uint32_t length)
{
	const struct umad_rmpp_packet *packet = mad;
	uint32_t header = rmpp_header_size(packet->mad_hdr.mgmt_class);

	return header != 0 && length >= header &&
	       (packet->rmpp_hdr.rmpp_rtime_flags & UMAD_RMPP_FLAG_ACTIVE) != 0;
}

static inline bool
rmpp_applies(const struct prdma_mad_agent *agent, const void *mad, uint32_t length)
{
	return (agent->attr.comp_mask & PRDMA_MAD_AGENT_RMPP) != 0 && rmpp_is_active(mad, length);
}

/* rmpp_send.c */
int rmpp_start_sender(struct mad_port *port, struct mad_buffer *buffer,
		      const struct prdma_mad_send_attr *attr);
void rmpp_free_sender(struct mad_port *port, struct mad_buffer *buffer);
/* Sends what the windows allow, while the send queue has room to spare. */
void rmpp_send_more(struct mad_port *port);
/* Whether a send is an RMPP transfer of which the peer has acknowledged nothing. */
bool rmpp_is_unheard(const struct mad_buffer *buffer);
void rmpp_go_back(struct mad_port *port, struct mad_buffer *buffer);
/* Returns false unless the MAD is an ACK, STOP or ABORT for one of our transfers. */
bool rmpp_sender_takes(struct mad_port *port, const struct prdma_mad *mad);
/* Sends an ACK, STOP or ABORT in answer to a MAD with this header. */
void rmpp_answer(struct mad_port *port, const struct prdma_mad_address *to, const void *header,
		 struct umad_rmpp_hdr answer);

/* rmpp_receive.c */
void rmpp_receive(struct mad_port *port, struct prdma_mad_agent *agent,
		  const struct prdma_mad *mad);
void rmpp_forget_agent(struct mad_port *port, const struct prdma_mad_agent *agent);

#endif /* PRDMA_MAD_RMPP_H */
