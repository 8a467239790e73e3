/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Frames for other hosts go to the sockets, and the rest on to the fabric. */

#include "link/wrapper.h"
#include "ports/udp/udp.h"

/* Where there is no sentry to say that a datagram has come. */
#define NAP MICROSECONDS(200)

static inline struct udp_port *
udp_of(struct link *link)
{
	return container_of(link, struct udp_port, link);
}

/* We have got there before the sentry, which the next datagram would wake in vain again. */
static void
stop_watching(struct udp_port *udp)
{
	struct fabric *fabric = udp->fabric;

	if (fabric->directory->members[fabric->tag].doorbell != DOORBELL_OFF)
		return;
	fabric_watch_uplink(fabric, false);
	fabric->sharing.needless_wakes++;
}

static unsigned int
receive_datagrams(struct udp_port *udp, struct frame *frames)
{
	unsigned int count = udp->is_open ? udp_receive(udp, frames) : 0;

	if (count != 0 && unlikely(udp->uplink.is_watched))
		stop_watching(udp);
	if (unlikely(udp->lane->now >= udp->ids.next_expiry))
		udp_expire_suspects(udp);
	return count;
}

/* The two take turns at being asked first, so that neither starves the other. */
static unsigned int
receive(struct link *link, struct frame *frames)
{
	struct udp_port *udp = udp_of(link);
	unsigned int count = 0;

	for (unsigned int turns = 0; count == 0 && turns < 2; turns++) {
		udp->lent_ours = !udp->lent_ours;
		count = udp->lent_ours ? receive_datagrams(udp, frames) :
					 link->inner->ops->receive(link->inner, frames);
	}
	return count;
}

static void
release(struct link *link, struct frame *frames, unsigned int count)
{
	if (!udp_of(link)->lent_ours)
		wrapper_release(link, frames, count);
}

static inline bool
is_for_group(const struct frame *frame)
{
	return frame->dest_qpn == RTE_BE32(PRDMA_MULTICAST_QPN);
}

static bool
reserve(struct link *link, struct frame *frame)
{
	if ((frame->flags & FRAME_BY_ROUTER) != 0)
		return udp_reserve(udp_of(link), frame);
	if (unlikely(is_for_group(frame)) && !udp_has_room_for_copies(&udp_of(link)->out))
		return false;
	return wrapper_reserve(link, frame);
}

static void
transmit(struct link *link, struct frame *frames, unsigned int count)
{
	struct udp_port *udp = udp_of(link);
	bool more_follow = count != 0 && (frames[count - 1].flags & FRAME_MORE_FOLLOW) != 0;
	struct frame local[LINK_BURST];
	unsigned int local_count = 0;

	for (unsigned int i = 0; i < count; i++) {
		if (frames[i].buffer == &udp->out) {
			udp_queue(udp, &frames[i]);
			continue;
		}
		if (unlikely(is_for_group(&frames[i])))
			udp_queue_copy(udp, &frames[i]);
		local[local_count++] = frames[i];
	}
	wrapper_transmit(link, local, local_count);
	if (more_follow && udp->out.count < LANE_LONG_BURST)
		link->has_backlog |= udp->out.count != 0;
	else
		link->has_backlog |= !udp_send(udp);
}

/* Whoever asks is about to sleep, or to leave the lane to one who does. */
static uint64_t
due(struct link *link)
{
	struct udp_port *udp = udp_of(link);
	uint64_t when = RTE_MIN(wrapper_due(link), udp->ids.next_expiry);

	if (udp_has_input(&udp->in))
		return 0;
	return !udp->is_open || fabric_watch_uplink(udp->fabric, true) ?
		       when :
		       RTE_MIN(when, udp->lane->now + NAP);
}

const struct link_ops udp_link_ops = {
	.receive = receive,
	.release = release,
	.reserve = reserve,
	.transmit = transmit,
	.due = due,
};
