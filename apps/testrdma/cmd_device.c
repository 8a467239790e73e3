/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <inttypes.h>
#include <stdio.h>

#include <arpa/inet.h>

#include "common/endpoint.h"
#include "common/failure.h"
#include "testrdma/command.h"
#include "testrdma/devices.h"
#include "testrdma/format.h"
#include "testrdma/lanes.h"
#include "testrdma/session.h"

static const char *
link_text(const struct ibv_port_attr *port)
{
	return port->state == IBV_PORT_ACTIVE ? "up" : "down";
}

static int
show_devices(const struct args *args __rte_unused)
{
	struct prdma_device *dev;

	printf("%-12s %-16s %-5s %8s %6s\n", "device", "address", "link", "path MTU", "lanes");
	for (unsigned int i = 0; (dev = device_at(i)) != NULL; i++) {
		char address[INET6_ADDRSTRLEN];
		struct ibv_port_attr port;
		union ibv_gid gid;

		if (prdma_query_port(dev, ENDPOINT_PORT, &port) < 0 ||
		    prdma_query_gid(dev, ENDPOINT_PORT, 0, &gid) < 0)
			return fail_as_prdma();
		printf("%-12s %-16s %-5s %8u %6u\n", prdma_device_name(dev),
		       format_gid(address, &gid), link_text(&port), mtu_in_bytes(port.active_mtu),
		       prdma_lane_count(dev));
	}
	return 0;
}

static void
show_figure(const char *name, int64_t value)
{
	printf("%-24s %" PRId64 "\n", name, value);
}

static int
show_device(const struct args *args)
{
	struct prdma_device *dev = arg(args, "DEVICE").dev;
	struct prdma_device_limits limits;
	struct ibv_device_attr attr;

	if (prdma_query_device(dev, &attr) < 0 ||
	    prdma_query_limits(dev, &limits, sizeof(limits)) < 0)
		return fail_as_prdma();
	show_figure("numa_node", prdma_device_numa_node(dev));
	show_figure("ports", attr.phys_port_cnt);
	show_figure("max_pd", attr.max_pd);
	show_figure("max_mr", attr.max_mr);
	show_figure("max_cq", attr.max_cq);
	show_figure("max_cqe", attr.max_cqe);
	show_figure("max_qp", attr.max_qp);
	show_figure("max_qp_wr", attr.max_qp_wr);
	show_figure("max_sge", attr.max_sge);
	show_figure("max_inline_data", limits.max_inline_data);
	show_figure("max_qp_rd_atom", attr.max_qp_rd_atom);
	show_figure("max_srq", attr.max_srq);
	show_figure("max_srq_wr", attr.max_srq_wr);
	show_figure("max_ah", attr.max_ah);
	show_figure("max_mw", attr.max_mw);
	show_figure("max_mcast_grp", attr.max_mcast_grp);
	show_figure("max_mcast_qp_attach", attr.max_mcast_qp_attach);
	for (unsigned int lane = 0; lane < prdma_lane_count(dev); lane++)
		printf("lane %-19u lcore %u\n", lane, lanes_lcore(dev, lane));
	return 0;
}

static int
show_port(const struct args *args)
{
	struct prdma_device *dev = arg(args, "DEVICE").dev;
	struct prdma_link_status link;
	char netdev[ESCAPED_SIZE(sizeof(link.netdev))], mac[MAC_TEXT_SIZE];
	struct ibv_port_attr port;

	if (prdma_query_port(dev, ENDPOINT_PORT, &port) < 0 ||
	    prdma_query_link(dev, ENDPOINT_PORT, &link, sizeof(link)) < 0)
		return fail_as_prdma();
	printf("%-24s %s\n", "link", link_text(&port));
	printf("%-24s %s\n", "netdev", escape(netdev, link.netdev));
	printf("%-24s %s\n", "pmd", link.pmd);
	printf("%-24s %s\n", "mac", format_mac(mac, link.mac));
	if (link.megabits != 0)
		show_figure("megabits", link.megabits);
	if (link.features[0] != '\0')
		printf("%-24s %s\n", "features", link.features);
	show_figure("link_mtu", link.mtu);
	show_figure("active_mtu", mtu_in_bytes(port.active_mtu));
	show_figure("max_mtu", mtu_in_bytes(port.max_mtu));
	show_figure("max_msg_sz", port.max_msg_sz);
	show_figure("gid_tbl_len", port.gid_tbl_len);
	return 0;
}

static int
show_gids(const struct args *args)
{
	struct prdma_device *dev = arg(args, "DEVICE").dev;
	struct ibv_port_attr port;

	if (prdma_query_port(dev, ENDPOINT_PORT, &port) < 0)
		return fail_as_prdma();
	for (int index = 0; index < port.gid_tbl_len; index++) {
		char text[INET6_ADDRSTRLEN];
		union ibv_gid gid;

		if (prdma_query_gid(dev, ENDPOINT_PORT, index, &gid) == 0)
			printf("%-3d %s\n", index, inet_ntop(AF_INET6, &gid, text, sizeof(text)));
	}
	return 0;
}

static void
show_resource(const struct prdma_res_info *info)
{
	char owner[ESCAPED_SIZE(sizeof(info->owner))];

	printf("%-10s %6u %6u %8d  %-16s", prdma_res_type_str(info->type),
	       info->type == PRDMA_RES_QP ? info->qp_num : info->id, info->users, info->pid,
	       escape(owner, info->owner));
	print_resource_details(info);
}

static int
show_resources(const struct args *args)
{
	struct prdma_device *dev = arg(args, "DEVICE").dev;

	printf("%-10s %6s %6s %8s  %s\n", "type", "id", "users", "pid", "owner");
	for (enum prdma_res_type type = 0; prdma_res_type_str(type) != NULL; type++) {
		struct prdma_res_info info;
		uint64_t cursor = 0;

		while (prdma_res_next(dev, type, &cursor, &info, sizeof(info)) == 0)
			show_resource(&info);
	}
	return 0;
}

static int
set_loss(const struct args *args)
{
	return check_prdma(prdma_net_set_loss(arg(args, "DEVICE").dev, ENDPOINT_PORT,
					      arg(args, "rx").real, arg(args, "tx").real));
}

static int
wait_link(const struct args *args)
{
	struct prdma_device *dev = arg(args, "DEVICE").dev;
	double deadline = session_clock() + arg(args, "seconds").real;
	struct ibv_port_attr port;

	do {
		if (prdma_query_port(dev, ENDPOINT_PORT, &port) < 0)
			return fail_as_prdma();
		if (port.state == IBV_PORT_ACTIVE)
			return 0;
	} while (session_wait_until(deadline));
	return fail("the link of %s is still down", prdma_device_name(dev));
}

/* clang-format off */
static const struct command commands[] = {
	{"show devices", show_devices, "List the devices"},
	{"show device", show_device, "Show a device's limits and who polls its lanes", {DEVICE}},
	{"show port", show_port, "Show a device's port and the link beneath it", {DEVICE}},
	{"show gids", show_gids, "Show the port's GID table", {DEVICE}},
	{"show resources", show_resources, "List a device's objects and their owners", {DEVICE}},
	{"set loss", set_loss, "Drop frames at random", {
		DEVICE,
		{"rx", &real_type, "percentage of received frames", "0", 0, 100},
		{"tx", &real_type, "percentage of sent frames", "0", 0, 100},
	}},
	{"wait link", wait_link, "Wait until the port's link is up", {
		DEVICE,
		PATIENCE,
	}},
	{NULL},
};
/* clang-format on */

const struct topic device_topic = {"Devices", commands};
