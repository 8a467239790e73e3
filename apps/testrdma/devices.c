/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "testrdma/devices.h"
#include "common/failure.h"
#include "common/ring_pair.h"

static struct prdma_device *devices[MAX_DEVICES];
static unsigned int device_count;
static struct ring_pair pair;

int
devices_add(const char *devargs)
{
	struct prdma_device *dev = prdma_net_create(devargs);
	struct ibv_device_attr attr;

	if (dev == NULL)
		return fail_as_prdma();
	devices[device_count++] = dev;
	if (prdma_query_device(dev, &attr) == 0 && attr.phys_port_cnt > 1)
		return fail("a device has one port here: give each port a --dev of its own");
	return 0;
}

int
devices_add_ring_pair(unsigned int lanes)
{
	if (ring_pair_create(&pair, "pair", lanes) < 0 || ring_pair_add_devices(&pair) < 0)
		return -1;
	devices[device_count++] = pair.devices[0];
	devices[device_count++] = pair.devices[1];
	return 0;
}

struct prdma_device *
device_at(unsigned int index)
{
	return index < device_count ? devices[index] : NULL;
}

void
devices_destroy(void)
{
	while (device_count > 0) {
		struct prdma_device *dev = devices[--device_count];

		if (dev != pair.devices[0] && dev != pair.devices[1])
			prdma_net_destroy(dev);
	}
	ring_pair_destroy(&pair);
}
