/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Preloaded, it answers for the kernel's devlink as mlx5 does, with the value of $ENABLE_ROCE.
 * Nothing that is sent through it reaches the kernel.
 */

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <libmnl/libmnl.h>
#include <linux/devlink.h>
#include <linux/genetlink.h>

#define FAMILY 23
#define TYPE_FLAG 6

static uint16_t asked_family;
static bool well_asked;

static bool
has_text(const struct nlmsghdr *request, uint16_t type, const char *text)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, request, sizeof(struct genlmsghdr))
		if (mnl_attr_get_type(attribute) == type)
			return strcmp(mnl_attr_get_str(attribute), text) == 0;
	return false;
}

ssize_t
mnl_socket_sendto(const struct mnl_socket *nl, const void *req, size_t siz)
{
	const struct nlmsghdr *request = req;
	const struct genlmsghdr *header = mnl_nlmsg_get_payload(request);

	(void)nl;
	asked_family = request->nlmsg_type;
	if (asked_family == GENL_ID_CTRL)
		well_asked = has_text(request, CTRL_ATTR_FAMILY_NAME, "devlink");
	else
		well_asked = asked_family == FAMILY && header->cmd == DEVLINK_CMD_PARAM_GET &&
			     has_text(request, DEVLINK_ATTR_BUS_NAME, "pci") &&
			     has_text(request, DEVLINK_ATTR_DEV_NAME, "0000:03:00.0") &&
			     has_text(request, DEVLINK_ATTR_PARAM_NAME, "enable_roce");
	return (ssize_t)siz;
}

static void
put_parameter(struct nlmsghdr *reply, bool on)
{
	struct nlattr *parameter, *values, *value;

	mnl_attr_put_strz(reply, DEVLINK_ATTR_BUS_NAME, "pci");
	parameter = mnl_attr_nest_start(reply, DEVLINK_ATTR_PARAM);
	mnl_attr_put_strz(reply, DEVLINK_ATTR_PARAM_NAME, "enable_roce");
	mnl_attr_put_u8(reply, DEVLINK_ATTR_PARAM_TYPE, TYPE_FLAG);
	values = mnl_attr_nest_start(reply, DEVLINK_ATTR_PARAM_VALUES_LIST);
	value = mnl_attr_nest_start(reply, DEVLINK_ATTR_PARAM_VALUE);
	mnl_attr_put_u8(reply, DEVLINK_ATTR_PARAM_VALUE_CMODE, DEVLINK_PARAM_CMODE_DRIVERINIT);
	if (on)
		mnl_attr_put(reply, DEVLINK_ATTR_PARAM_VALUE_DATA, 0, "");
	mnl_attr_nest_end(reply, value);
	mnl_attr_nest_end(reply, values);
	mnl_attr_nest_end(reply, parameter);
}

ssize_t
mnl_socket_recvfrom(const struct mnl_socket *nl, void *buf, size_t siz)
{
	struct nlmsghdr *reply = mnl_nlmsg_put_header(buf);
	const char *value = getenv("ENABLE_ROCE");

	(void)nl;
	(void)siz;
	if (!well_asked || (asked_family == FAMILY && value == NULL)) {
		struct nlmsgerr *error = mnl_nlmsg_put_extra_header(reply, sizeof(*error));

		reply->nlmsg_type = NLMSG_ERROR;
		error->error = -EINVAL;
		return reply->nlmsg_len;
	}
	reply->nlmsg_type = asked_family;
	mnl_nlmsg_put_extra_header(reply, sizeof(struct genlmsghdr));
	if (asked_family == GENL_ID_CTRL)
		mnl_attr_put_u16(reply, CTRL_ATTR_FAMILY_ID, FAMILY);
	else
		put_parameter(reply, value != NULL && strcmp(value, "true") == 0);
	return reply->nlmsg_len;
}
