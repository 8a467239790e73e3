/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "link/tap.h"
#include "base/random.h"

static void
update_active(struct tap *tap)
{
	tap->active = tap->watcher_count != 0 || tap->drop_below[PRDMA_RX] != 0 ||
		      tap->drop_below[PRDMA_TX] != 0;
}

void
tap_set_loss(struct tap *tap, double rx_percent, double tx_percent)
{
	tap->drop_below[PRDMA_RX] = random_share(rx_percent);
	tap->drop_below[PRDMA_TX] = random_share(tx_percent);
	update_active(tap);
}

bool
tap_add(struct tap *tap, struct watcher watcher)
{
	if (tap->watcher_count == PRDMA_MAX_TAPS)
		return false;
	tap->watchers[tap->watcher_count++] = watcher;
	update_active(tap);
	return true;
}

bool
tap_remove(struct tap *tap, struct watcher watcher)
{
	for (unsigned int i = 0; i < tap->watcher_count; i++) {
		if (tap->watchers[i].show == watcher.show && tap->watchers[i].arg == watcher.arg) {
			tap->watchers[i] = tap->watchers[--tap->watcher_count];
			update_active(tap);
			return true;
		}
	}
	return false;
}

bool
tap_passes(struct tap *tap, const struct prdma_frame *frame)
{
	if (random_draw(&tap->random) < tap->drop_below[frame->direction])
		return false;
	for (unsigned int i = 0; i < tap->watcher_count; i++)
		tap->watchers[i].show(tap->watchers[i].arg, frame);
	return true;
}
