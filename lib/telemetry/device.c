/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Queries about the process, its devices, and their ports and lanes. */

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "telemetry/reply.h"
#include "verbs/gid.h"

/* clang-format off */
#define CAPABILITY(name) {IBV_DEVICE_##name, #name}
#define LIMIT(name) {offsetof(struct ibv_device_attr, name), #name}

static const struct {
	unsigned int flag;
	const char *name;
} capabilities[] = {
	CAPABILITY(BAD_PKEY_CNTR), CAPABILITY(BAD_QKEY_CNTR), CAPABILITY(CURR_QP_STATE_MOD),
	CAPABILITY(PORT_ACTIVE_EVENT), CAPABILITY(SYS_IMAGE_GUID), CAPABILITY(RC_RNR_NAK_GEN),
	CAPABILITY(SRQ_RESIZE), CAPABILITY(MEM_WINDOW), CAPABILITY(XRC),
	CAPABILITY(MEM_MGT_EXTENSIONS), CAPABILITY(MEM_WINDOW_TYPE_2A),
	CAPABILITY(MEM_WINDOW_TYPE_2B),
};

static const struct {
	size_t offset; /* of an int */
	const char *name;
} limits[] = {
	LIMIT(max_qp), LIMIT(max_qp_wr), LIMIT(max_sge), LIMIT(max_cq), LIMIT(max_cqe),
	LIMIT(max_mr), LIMIT(max_pd), LIMIT(max_qp_rd_atom), LIMIT(max_mw), LIMIT(max_ah),
	LIMIT(max_srq), LIMIT(max_srq_wr), LIMIT(max_mcast_grp), LIMIT(max_mcast_qp_attach),
};

static const char *const port_states[] = {"NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER"};

static const char *const physical_states[] = {
	"NOP", "SLEEP", "POLLING", "DISABLED", "ARMED", "LINK_UP", "LINK_ERROR_RECOVER", "PHY_TEST",
};
/* clang-format on */

#define NAME_IN(names, value) ((size_t)(value) < RTE_DIM(names) ? (names)[value] : "UNKNOWN")

/* The process's name, which this thread's is not. */
static void
put_comm(json_t *reply)
{
	int fd = open("/proc/self/comm", O_RDONLY | O_CLOEXEC);
	char comm[PRDMA_NAME_SIZE];
	ssize_t length = fd >= 0 ? read(fd, comm, sizeof(comm)) : 0;

	if (length > 0)
		comm[length - 1] = '\0';
	put_text(reply, "comm", length > 0 ? comm : program_invocation_short_name);
	if (fd >= 0)
		close(fd);
}

int
answer_info(const struct request *request __rte_unused, json_t *reply)
{
	struct prdma_device *dev = NULL;
	json_t *names;

	put_text(reply, "version", prdma_version());
	put_number(reply, "pid", getpid());
	put_comm(reply);
	names = put_array(reply, "devices");
	while ((dev = prdma_next_device(dev)) != NULL)
		append_text(names, dev->name);
	return 0;
}

/* In groups of four digits, as GUIDs and GIDs are written. */
static void
put_groups(json_t *object, const char *key, const void *data, size_t length)
{
	char text[sizeof(union ibv_gid) / 2 * sizeof("0000")];
	const uint8_t *bytes = data;
	size_t used = 0;

	for (size_t i = 0; i < length; i += 2)
		used += snprintf(text + used, sizeof(text) - used, "%s%02x%02x", i != 0 ? ":" : "",
				 bytes[i], bytes[i + 1]);
	put_text(object, key, text);
}

int
answer_dev(const struct request *request, json_t *reply)
{
	const struct prdma_device *dev = request->dev;
	const struct ibv_device_attr *attr = &dev->attr;
	json_t *list;

	put_number(reply, "ifindex", dev->serial - 1);
	put_text(reply, "ifname", dev->name);
	put_text(reply, "node_type", "ca");
	put_text(reply, "fw", attr->fw_ver);
	put_groups(reply, "node_guid", &attr->node_guid, sizeof(attr->node_guid));
	put_groups(reply, "sys_image_guid", &attr->sys_image_guid, sizeof(attr->sys_image_guid));
	put_number(reply, "ports", attr->phys_port_cnt);
	put_number(reply, "lanes", dev->lanes);
	if (dev->numa_node >= 0)
		put_number(reply, "numa_node", dev->numa_node);

	list = put_array(reply, "caps");
	for (unsigned int i = 0; i < RTE_DIM(capabilities); i++)
		if ((attr->device_cap_flags & capabilities[i].flag) != 0)
			append_text(list, capabilities[i].name);
	list = put_object(reply, "limits");
	for (unsigned int i = 0; i < RTE_DIM(limits); i++)
		put_number(list, limits[i].name, *(const int *)RTE_PTR_ADD(attr, limits[i].offset));
	put_number(list, "max_inline_data", dev->limits.max_inline_data);
	return 0;
}

int
answer_port(const struct request *request, json_t *reply)
{
	struct prdma_link_status link;
	struct ibv_port_attr attr;
	int ret = prdma_query_port(request->dev, request->port, &attr);

	if (ret != 0)
		return ret;
	put_text(reply, "state", NAME_IN(port_states, attr.state));
	put_text(reply, "physical_state", NAME_IN(physical_states, attr.phys_state));
	put_number(reply, "active_mtu", prdma_mtu_bytes(attr.active_mtu));
	put_number(reply, "max_mtu", prdma_mtu_bytes(attr.max_mtu));
	if (request->dev->ops.query_link == NULL)
		return 0;

	ret = prdma_query_link(request->dev, request->port, &link, sizeof(link));
	if (ret != 0)
		return ret;
	put_text(reply, "netdev", link.netdev);
	put_text(reply, "pmd", link.pmd);
	put_mac(reply, "mac", link.mac);
	put_number(reply, "link_mtu", link.mtu);
	put_nonzero(reply, "megabits", link.megabits);
	if (link.features[0] != '\0')
		put_text(reply, "features", link.features);
	return 0;
}

static int
next_gid(const struct request *request, uint64_t *cursor, json_t *row)
{
	struct ibv_port_attr attr;
	union ibv_gid gid;
	int ret = prdma_query_port(request->dev, request->port, &attr);

	if (ret != 0)
		return ret;
	do {
		if (*cursor >= (uint64_t)attr.gid_tbl_len)
			return -ENOENT;
		ret = prdma_query_gid(request->dev, request->port, (*cursor)++, &gid);
	} while (ret == -ENODATA);
	if (ret != 0)
		return ret;
	put_number(row, "index", *cursor - 1);
	put_groups(row, "gid", &gid, sizeof(gid));
	put_address(row, "address", &gid);
	return 0;
}

int
answer_gids(const struct request *request, json_t *reply)
{
	return put_page(reply, request, next_gid);
}

static int
next_neighbour(const struct request *request, uint64_t *cursor, json_t *row)
{
	struct prdma_neighbour_status found;
	int ret = prdma_neighbour_next(request->dev, request->port, cursor, &found, sizeof(found));

	if (ret != 0)
		return ret;
	put_address(row, "address", &found.address);
	put_nonzero(row, "vlan", found.vlan);
	if (memcmp(found.mac, (uint8_t[sizeof(found.mac)]){0}, sizeof(found.mac)) != 0)
		put_mac(row, "mac", found.mac);
	put_text(row, "state", prdma_neighbour_state_str(found.state));
	put_number(row, "users", found.users);
	return 0;
}

int
answer_neighbours(const struct request *request, json_t *reply)
{
	return put_page(reply, request, next_neighbour);
}

static int
next_loss(const struct request *request, uint64_t *cursor, json_t *row)
{
	struct prdma_loss_status loss;
	int ret = prdma_loss_next(request->dev, request->port, cursor, &loss, sizeof(loss));

	if (ret != 0)
		return ret;
	put_text(row, "counter", loss.counter);
	put_number(row, "count", loss.count);
	put_number(row, "age_ms", loss.age_ns / MILLISECONDS(1));
	put_number(row, "troubled", loss.troubled);
	put_nonzero(row, "dest_qpn", loss.qp_num);
	if (!gid_is_zero(&loss.source))
		put_address(row, "source", &loss.source);
	put_prose(row, "reason", loss.reason);
	put_prose(row, "advice", loss.advice);
	return 0;
}

int
answer_losses(const struct request *request, json_t *reply)
{
	return put_page(reply, request, next_loss);
}

static void
put_bursts(json_t *row, const char *direction, const uint64_t *bursts)
{
	for (unsigned int i = 0; i < PRDMA_BURST_SIZES; i++) {
		char key[sizeof("rx_burst_1000")];

		snprintf(key, sizeof(key), "%s_burst_%u", direction, 1U << i);
		put_number(row, key, bursts[i]);
	}
}

static int
next_lane(const struct request *request, uint64_t *cursor, json_t *row)
{
	struct prdma_lane_status lane;
	int ret;

	if (*cursor >= request->dev->lanes)
		return -ENOENT;
	ret = prdma_query_lane(request->dev, *cursor, &lane, sizeof(lane));
	if (ret != 0)
		return ret;
	put_number(row, "lane", (*cursor)++);
	put_nonzero(row, "port", lane.port);
	put_number(row, "polls", lane.polls);
	put_number(row, "busy_polls", lane.busy_polls);
	put_number(row, "busy_ns", lane.busy_ns);
	put_number(row, "elapsed_ns", lane.elapsed_ns);
	if (lane.polls != 0)
		put_number(row, "last_poll_ms", lane.last_poll_ns / MILLISECONDS(1));
	put_bursts(row, "rx", lane.rx_bursts);
	put_bursts(row, "tx", lane.tx_bursts);
	return 0;
}

int
answer_lanes(const struct request *request, json_t *reply)
{
	return put_page(reply, request, next_lane);
}
