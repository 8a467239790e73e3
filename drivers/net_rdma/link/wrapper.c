/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "link/wrapper.h"

struct link
link_wrapping(struct link *inner, const struct link_ops *ops)
{
	struct link link = *inner;

	link.ops = ops;
	link.inner = inner;
	link.least_attached = link.least_lent = 0;
	link.lends_mbufs = false;
	return link;
}

void
wrapper_hand_over(struct link *link, struct frame *frame, unsigned int queue)
{
	link->inner->ops->hand_over(link->inner, frame, queue);
}

void
wrapper_release(struct link *link, struct frame *frames, unsigned int count)
{
	link->inner->ops->release(link->inner, frames, count);
}

bool
wrapper_reserve(struct link *link, struct frame *frame)
{
	return link->inner->ops->reserve(link->inner, frame);
}

void
wrapper_transmit(struct link *link, struct frame *frames, unsigned int count)
{
	link->inner->ops->transmit(link->inner, frames, count);
	link->has_backlog = link->inner->has_backlog;
}

uint64_t
wrapper_due(struct link *link)
{
	return link_due(link->inner);
}
