/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Looking inside a device, and at its frames. The driver has all the answers. */

#include "verbs/core.h"

const char *
prdma_neighbour_state_str(enum prdma_neighbour_state state)
{
	static const char *const names[] = {
		[PRDMA_NEIGHBOUR_INCOMPLETE] = "INCOMPLETE",
		[PRDMA_NEIGHBOUR_REACHABLE] = "REACHABLE",
		[PRDMA_NEIGHBOUR_FAILED] = "FAILED",
		[PRDMA_NEIGHBOUR_PERMANENT] = "PERMANENT",
	};

	return (unsigned int)state < RTE_DIM(names) ? names[state] : "unknown";
}

int
prdma_query_link(struct prdma_device *dev, uint8_t port, struct prdma_link_status *status,
		 size_t size)
{
	struct prdma_link_status whole = {0};
	int ret;

	if (dev == NULL || status == NULL)
		return REFUSE_MISSING("dev or status");
	if (prdma_check_port(dev, port) != 0)
		return -EINVAL;
	if (dev->ops.query_link == NULL)
		return REFUSE_UNSUPPORTED(dev);
	ret = dev->ops.query_link(dev, port, &whole);
	if (ret == 0)
		copy_out(status, size, &whole, sizeof(whole));
	return ret;
}

int
prdma_neighbour_next(struct prdma_device *dev, uint8_t port, uint64_t *cursor,
		     struct prdma_neighbour_status *status, size_t size)
{
	struct prdma_neighbour_status whole = {0};

	if (dev == NULL || cursor == NULL || status == NULL)
		return REFUSE_MISSING("dev, cursor or status");
	if (prdma_check_port(dev, port) != 0)
		return -EINVAL;
	if (dev->ops.next_neighbour == NULL || !dev->ops.next_neighbour(dev, port, cursor, &whole))
		return -ENOENT;
	copy_out(status, size, &whole, sizeof(whole));
	return 0;
}

int
prdma_loss_next(struct prdma_device *dev, uint8_t port, uint64_t *cursor,
		struct prdma_loss_status *status, size_t size)
{
	struct prdma_loss_status whole = {0};
	int ret;

	if (dev == NULL || cursor == NULL || status == NULL)
		return REFUSE_MISSING("dev, cursor or status");
	if (prdma_check_port(dev, port) != 0)
		return -EINVAL;
	if (dev->ops.next_loss == NULL)
		return -ENOENT;
	ret = dev->ops.next_loss(dev, port, cursor, &whole);
	if (ret == 0)
		copy_out(status, size, &whole, sizeof(whole));
	return ret;
}

int
prdma_query_lane(struct prdma_device *dev, unsigned int lane, struct prdma_lane_status *status,
		 size_t size)
{
	struct prdma_lane_status whole = {0};

	if (dev == NULL || status == NULL)
		return REFUSE_MISSING("dev or status");
	if (prdma_check_lane(dev, lane) != 0)
		return -EINVAL;
	if (dev->ops.query_lane == NULL)
		return REFUSE_UNSUPPORTED(dev);
	dev->ops.query_lane(dev, lane, &whole);
	copy_out(status, size, &whole, sizeof(whole));
	return 0;
}

int
prdma_query_qp_status(struct prdma_qp *qp, struct prdma_qp_status *status, size_t size)
{
	struct prdma_qp_status whole = {0};

	if (qp == NULL || status == NULL)
		return REFUSE_MISSING("qp or status");
	if (prdma_check_process(qp->obj.dev) != 0)
		return -EINVAL;
	if (qp->obj.dev->ops.query_qp_status == NULL)
		return REFUSE_UNSUPPORTED(qp->obj.dev);
	qp->obj.dev->ops.query_qp_status(qp, &whole);
	copy_out(status, size, &whole, sizeof(whole));
	return 0;
}

static int
check_tap(const struct prdma_device *dev, uint8_t port, prdma_tap_t tap)
{
	if (dev == NULL || tap == NULL)
		return REFUSE(EINVAL, "a tap's device or function is NULL");
	if (dev->ops.add_tap == NULL || dev->ops.remove_tap == NULL)
		return REFUSE(EOPNOTSUPP, "%s: its driver cannot show its frames", dev->name);
	return prdma_check_port(dev, port);
}

int
prdma_add_tap(struct prdma_device *dev, uint8_t port, prdma_tap_t tap, void *arg)
{
	int ret = check_tap(dev, port, tap);

	return ret != 0 ? ret : dev->ops.add_tap(dev, port, tap, arg);
}

int
prdma_remove_tap(struct prdma_device *dev, uint8_t port, prdma_tap_t tap, void *arg)
{
	int ret = check_tap(dev, port, tap);

	return ret != 0 ? ret : dev->ops.remove_tap(dev, port, tap, arg);
}
