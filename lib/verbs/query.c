/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The questions that a device answers about itself and its ports. */

#include "verbs/core.h"

int
prdma_query_device(struct prdma_device *dev, struct ibv_device_attr *attr)
{
	if (dev == NULL || attr == NULL)
		return REFUSE_MISSING("dev or attr");
	*attr = dev->attr;
	return 0;
}

int
prdma_query_device_ex(struct prdma_device *dev, struct ibv_device_attr_ex *attr, size_t size)
{
	struct ibv_device_attr_ex whole = {0};
	int ret = 0;

	if (dev == NULL || attr == NULL)
		return REFUSE_MISSING("dev or attr");
	if (prdma_check_process(dev) != 0)
		return -EINVAL;
	whole.orig_attr = dev->attr;
	whole.device_cap_flags_ex = dev->attr.device_cap_flags;
	whole.phys_port_cnt_ex = dev->attr.phys_port_cnt;
	if (dev->ops.query_device_ex != NULL)
		ret = dev->ops.query_device_ex(dev, &whole);
	if (ret == 0)
		copy_out(attr, size, &whole, sizeof(whole));
	return ret;
}

int
prdma_query_clock(struct prdma_device *dev, uint64_t *ns)
{
	if (dev == NULL || ns == NULL)
		return REFUSE_MISSING("dev or ns");
	if (prdma_check_process(dev) != 0)
		return -EINVAL;
	if (dev->ops.query_clock == NULL)
		return REFUSE_UNSUPPORTED(dev);
	return dev->ops.query_clock(dev, ns);
}

int
prdma_query_limits(struct prdma_device *dev, struct prdma_device_limits *limits, size_t size)
{
	if (dev == NULL || limits == NULL)
		return REFUSE_MISSING("dev or limits");
	copy_out(limits, size, &dev->limits, sizeof(dev->limits));
	return 0;
}

int
prdma_query_port_sized(struct prdma_device *dev, uint8_t port, struct ibv_port_attr *attr,
		       size_t size)
{
	struct ibv_port_attr whole = {0};
	int ret;

	if (dev == NULL || attr == NULL)
		return REFUSE_MISSING("dev or attr");
	if (prdma_check_port(dev, port) != 0)
		return -EINVAL;
	ret = dev->ops.query_port(dev, port, &whole);
	if (ret == 0)
		copy_out(attr, size, &whole, sizeof(whole));
	return ret;
}

int
prdma_query_gid(struct prdma_device *dev, uint8_t port, unsigned int index, union ibv_gid *gid)
{
	if (dev == NULL || gid == NULL)
		return REFUSE_MISSING("dev or gid");
	if (prdma_check_port(dev, port) != 0)
		return -EINVAL;
	if (dev->ops.query_gid == NULL)
		return REFUSE_UNSUPPORTED(dev);
	if (index >= dev->gid_count)
		return REFUSE(EINVAL, "%s: there is no GID %u: the table has %u entries", dev->name,
			      index, dev->gid_count);
	device_catch_up(dev, PRDMA_CATCH_UP_ON_NEWS);
	if (!port_gid(dev, port, index, gid))
		return REFUSE_QUIETLY(ENODATA, "%s: GID %u is empty", dev->name, index);
	return 0;
}

bool
port_gid(struct prdma_device *dev, uint8_t port, unsigned int index, union ibv_gid *gid)
{
	uint32_t interface;

	return index < dev->gid_count && dev->ops.query_gid(dev, port, index, gid, &interface);
}

bool
port_find_gid(struct prdma_device *dev, uint8_t port, const union ibv_gid *address,
	      uint32_t interface, struct prdma_gid_match *match)
{
	return dev->ops.find_gid != NULL && dev->ops.find_gid(dev, port, address, interface, match);
}

void
device_catch_up(struct prdma_device *dev, enum prdma_catch_up how)
{
	if (dev->sharing != NULL)
		dev->sharing->ops->catch_up_addresses(dev->sharing, how);
}

enum ibv_mtu
port_active_mtu(struct prdma_device *dev, uint8_t port, const union ibv_gid *to)
{
	struct ibv_port_attr attr;

	if (dev->ops.active_mtu != NULL)
		return dev->ops.active_mtu(dev, port, to);
	return prdma_query_port(dev, port, &attr) == 0 ? attr.active_mtu : IBV_MTU_256;
}

int
prdma_route(struct prdma_device *dev, uint8_t port, const union ibv_gid *destination)
{
	uint64_t merit;
	int index;

	if (dev == NULL || destination == NULL)
		return REFUSE_MISSING("dev or destination");
	if (prdma_check_port(dev, port) != 0)
		return -EINVAL;
	if (dev->ops.route == NULL)
		return REFUSE_UNSUPPORTED(dev);
	device_catch_up(dev, PRDMA_CATCH_UP_ON_NEWS);
	index = dev->ops.route(dev, port, destination, &merit);
	if (index < 0)
		return REFUSE(ENETUNREACH,
			      "%s: no route to %s: give port %u an address or a gateway for it",
			      dev->name, GID_TEXT(destination), port);
	return index;
}

int
prdma_query_pkey(struct prdma_device *dev, uint8_t port, unsigned int index, __be16 *pkey)
{
	if (dev == NULL || pkey == NULL)
		return REFUSE_MISSING("dev or pkey");
	if (prdma_check_port(dev, port) != 0)
		return -EINVAL;
	if (dev->ops.query_pkey == NULL)
		return REFUSE_UNSUPPORTED(dev);
	return dev->ops.query_pkey(dev, port, index, pkey);
}
