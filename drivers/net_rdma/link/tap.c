/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <rte_ether.h>

#include "base/random.h"
#include "link/tap.h"
#include "link/wrapper.h"
#include "wire/stats.h"

bool
tap_is_active(const struct tap *tap)
{
	return tap->watcher_count != 0 || tap->drop_below[PRDMA_RX] != 0 ||
	       tap->drop_below[PRDMA_TX] != 0;
}

void
tap_set_loss(struct tap *tap, double rx_percent, double tx_percent)
{
	tap->drop_below[PRDMA_RX] = random_share(rx_percent);
	tap->drop_below[PRDMA_TX] = random_share(tx_percent);
}

bool
tap_add(struct tap *tap, struct watcher watcher)
{
	if (tap->watcher_count == PRDMA_MAX_TAPS)
		return false;
	tap->watchers[tap->watcher_count++] = watcher;
	return true;
}

bool
tap_remove(struct tap *tap, struct watcher watcher)
{
	for (unsigned int i = 0; i < tap->watcher_count; i++) {
		if (tap->watchers[i].show == watcher.show && tap->watchers[i].arg == watcher.arg) {
			tap->watchers[i] = tap->watchers[--tap->watcher_count];
			return true;
		}
	}
	return false;
}

static void
show(const struct tap *tap, enum prdma_direction direction, const uint8_t *data, uint32_t length)
{
	struct prdma_frame seen = {
		.data = data,
		.length = length,
		.direction = direction,
		.ns = *tap->link.now,
		.lane = tap->lane,
		.port = tap->port,
	};

	for (unsigned int i = 0; i < tap->watcher_count; i++)
		tap->watchers[i].show(tap->watchers[i].arg, &seen);
}

/* A tap sees what was on the wire, so a tag that the NIC took out is put back. */
static __rte_noinline void
show_with_tag(const struct tap *tap, const struct frame *frame)
{
	const size_t macs = offsetof(struct rte_ether_hdr, ether_type);
	const rte_be16_t tag[] = {RTE_BE16(RTE_ETHER_TYPE_VLAN), rte_cpu_to_be_16(frame->vlan_tci)};
	uint8_t whole[LINK_MAX_MTU + LINK_L2_OVERHEAD];

	if (frame->len < macs || frame->len + sizeof(tag) > sizeof(whole)) {
		show(tap, PRDMA_RX, frame->data, frame->len);
		return;
	}
	memcpy(mempcpy(mempcpy(whole, frame->data, macs), tag, sizeof(tag)), frame->data + macs,
	       frame->len - macs);
	show(tap, PRDMA_RX, whole, frame->len + sizeof(tag));
}

static bool
loses(struct tap *tap, enum prdma_direction direction)
{
	return random_draw(&tap->random) < tap->drop_below[direction];
}

/* A lost frame is lent on, since some links take a burst back only as a whole. */
static unsigned int
receive(struct link *link, struct frame *frames)
{
	struct tap *tap = container_of(link, struct tap, link);
	unsigned int count = link->inner->ops->receive(link->inner, frames);

	for (struct frame *frame = frames; frame < frames + count; frame++) {
		if (frame->flags & FRAME_HANDED_OVER)
			continue;
		if (loses(tap, PRDMA_RX)) {
			frame->flags |= FRAME_LOST;
			frame->len = 0;
		} else if (frame->flags & FRAME_VLAN_STRIPPED) {
			show_with_tag(tap, frame);
		} else {
			show(tap, PRDMA_RX, frame->data, frame->len);
		}
	}
	return count;
}

static void
transmit(struct link *link, struct frame *frames, unsigned int count)
{
	struct tap *tap = container_of(link, struct tap, link);

	for (struct frame *frame = frames; frame < frames + count; frame++) {
		if (frame->len == 0)
			continue;
		if (loses(tap, PRDMA_TX)) {
			link->stats[STAT_DROP_INJECTED_TX]++;
			frame->len = 0;
		} else {
			show(tap, PRDMA_TX, frame->data, frame->len);
		}
	}
	wrapper_transmit(link, frames, count);
}

static const struct link_ops tap_ops = {
	.receive = receive,
	.hand_over = wrapper_hand_over,
	.release = wrapper_release,
	.reserve = wrapper_reserve,
	.transmit = transmit,
	.due = wrapper_due,
};

void
tap_wrap(struct tap *tap, struct link *inner)
{
	tap->link = link_wrapping(inner, &tap_ops);
	tap->link.lends_mbufs = inner->lends_mbufs;
}
