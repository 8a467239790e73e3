/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_TRAIN_H
#define NET_RDMA_TRANSPORT_TRAIN_H

/*
 * A train: short messages that follow each other on one QP, and whose headers differ only from the
 * PSN on. Its first packet takes the ordinary path, and is the model for the rest, which skip all
 * that it has settled. On the wire there is no difference.
 */

#include "transport/qp.h"

/* A short request that could follow "model". */
static inline bool
train_couples(const struct send_wqe *model, const struct send_wqe *wqe)
{
	const struct send_wqe compared = {
		.opcode = UINT8_MAX, .flags = (uint8_t)~IBV_SEND_SIGNALED, .holds = UINT8_MAX};

	return wqe->length == model->length &&
	       ((wqe->manner ^ model->manner) & compared.manner) == 0;
}

/*
 * Just after the whole of "model" has first been sent, in the lane's newest frame. Sends at most
 * *budget more, and lowers that.
 */
enum step train_send(struct lane *lane, struct net_qp *qp, const struct send_wqe *model,
		     unsigned int *budget);

/*
 * Just after the responder has had "model". Executes as many of the frames as
 * follow it, and returns how many it has dealt with.
 */
unsigned int train_receive(struct lane *lane, struct net_qp *qp, const struct packet *model,
			   const struct likeness *like, struct frame *frames, unsigned int count);

/* Whether that may follow a packet with these flags. */
static inline bool
train_can_follow(uint16_t flags)
{
	return (flags & (POSITION_ONLY | GETS_REPLY | IS_RESPONSE | HAS_DETH | HAS_XRCETH |
			 HAS_IETH)) == POSITION_ONLY &&
	       (flags & IS_REQUEST) != 0;
}

/* responder.c, for frames that are known to be sound and in sequence. */
unsigned int responder_take_train(struct lane *lane, struct net_qp *qp, const struct packet *model,
				  struct frame *frames, unsigned int count);

#endif /* NET_RDMA_TRANSPORT_TRAIN_H */
