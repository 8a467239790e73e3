/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The subnet management agent, which says what the port is to whoever asks on its own QP 0. */

#include <stdio.h>

#include <infiniband/umad_sm.h>

#include "mad/builtin.h"

enum {
	SMA_VERSION = 1,
	NODE_TYPE_CA = 1,

	NODE_BASE_VERSION = FIELD(0, 0, 8),
	NODE_CLASS_VERSION = FIELD(1, 0, 8),
	NODE_TYPE = FIELD(2, 0, 8),
	NODE_PORTS = FIELD(3, 0, 8),
	NODE_SYSTEM_GUID = FIELD(4, 0, 64),
	NODE_GUID = FIELD(12, 0, 64),
	NODE_PORT_GUID = FIELD(20, 0, 64),
	NODE_PARTITIONS = FIELD(28, 0, 16),
	NODE_DEVICE_ID = FIELD(30, 0, 16),
	NODE_REVISION = FIELD(32, 0, 32),
	NODE_LOCAL_PORT = FIELD(36, 0, 8),
	NODE_VENDOR = FIELD(37, 0, 24),

	PORT_CAPABILITIES = FIELD(20, 0, 32),
	PORT_LOCAL_PORT = FIELD(28, 0, 8),
	PORT_WIDTH_ENABLED = FIELD(29, 0, 8),
	PORT_WIDTH_SUPPORTED = FIELD(30, 0, 8),
	PORT_WIDTH_ACTIVE = FIELD(31, 0, 8),
	PORT_STATE = FIELD(32, 4, 4),
	PORT_PHYSICAL_STATE = FIELD(33, 0, 4),
	PORT_NEIGHBOUR_MTU = FIELD(36, 0, 4),
	PORT_VL_CAPABILITY = FIELD(37, 0, 4),
	PORT_MTU_CAPABILITY = FIELD(41, 4, 4),
	PORT_PKEY_VIOLATIONS = FIELD(46, 0, 16),
	PORT_QKEY_VIOLATIONS = FIELD(48, 0, 16),
	PORT_GUID_CAPABILITY = FIELD(50, 0, 8),
	PORT_RESPONSE_TIME = FIELD(52, 3, 5),
};

static void
put_node_info(const struct mad_port *port, uint8_t *info)
{
	const struct ibv_device_attr *attr = &port->dev->attr;

	field_put(info, NODE_BASE_VERSION,
		  mad_port_has_jumbo(port) ? PRDMA_JUMBO_BASE_VERSION : UMAD_BASE_VERSION);
	field_put(info, NODE_CLASS_VERSION, SMA_VERSION);
	field_put(info, NODE_TYPE, NODE_TYPE_CA);
	field_put(info, NODE_PORTS, attr->phys_port_cnt);
	field_put(info, NODE_SYSTEM_GUID, be64toh(attr->sys_image_guid));
	field_put(info, NODE_GUID, be64toh(attr->node_guid));
	field_put(info, NODE_PORT_GUID, be64toh(attr->node_guid));
	field_put(info, NODE_PARTITIONS, attr->max_pkeys);
	field_put(info, NODE_DEVICE_ID, attr->vendor_part_id);
	field_put(info, NODE_REVISION, attr->hw_ver);
	field_put(info, NODE_LOCAL_PORT, port->number);
	field_put(info, NODE_VENDOR, attr->vendor_id);
}

static uint16_t
put_port_info(const struct mad_port *port, uint32_t asked, uint8_t *info)
{
	struct ibv_port_attr attr;

	if (asked > port->dev->attr.phys_port_cnt ||
	    prdma_query_port(port->dev, asked != 0 ? asked : port->number, &attr) != 0)
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	field_put(info, PORT_CAPABILITIES, attr.port_cap_flags & ~IBV_PORT_IP_BASED_GIDS);
	field_put(info, PORT_LOCAL_PORT, port->number);
	field_put(info, PORT_WIDTH_ENABLED, attr.active_width);
	field_put(info, PORT_WIDTH_SUPPORTED, attr.active_width);
	field_put(info, PORT_WIDTH_ACTIVE, attr.active_width);
	field_put(info, PORT_STATE, attr.state);
	field_put(info, PORT_PHYSICAL_STATE, attr.phys_state);
	field_put(info, PORT_NEIGHBOUR_MTU, attr.active_mtu);
	field_put(info, PORT_VL_CAPABILITY, attr.max_vl_num);
	field_put(info, PORT_MTU_CAPABILITY, attr.max_mtu);
	field_put(info, PORT_PKEY_VIOLATIONS, RTE_MIN(attr.bad_pkey_cntr, (uint32_t)UINT16_MAX));
	field_put(info, PORT_QKEY_VIOLATIONS, RTE_MIN(attr.qkey_viol_cntr, (uint32_t)UINT16_MAX));
	field_put(info, PORT_GUID_CAPABILITY, 1);
	field_put(info, PORT_RESPONSE_TIME, BUILTIN_RESPONSE_TIME);
	return UMAD_STATUS_SUCCESS;
}

static void
receive(struct prdma_mad_agent *agent __rte_unused, void *arg, const struct prdma_mad *mad)
{
	uint16_t status = UMAD_STATUS_SUCCESS;
	struct mad_port *port = arg;
	struct umad_smp smp = {0};

	/* Sending it checked that it has this much. */
	memcpy(&smp, mad->data, offsetof(struct umad_smp, reserved));
	switch (be16toh(smp.attr_id)) {
	case UMAD_SM_ATTR_NODE_DESC:
		snprintf((char *)smp.data, sizeof(smp.data), "prdma %s", port->dev->name);
		break;
	case UMAD_SM_ATTR_NODE_INFO:
		put_node_info(port, smp.data);
		break;
	case UMAD_SM_ATTR_PORT_INFO:
		status = put_port_info(port, be32toh(smp.attr_mod), smp.data);
		break;
	default:
		status = UMAD_STATUS_ATTR_NOT_SUPPORTED;
	}
	mad_respond(port, mad, &smp, sizeof(smp), status);
}

int
sma_start(struct mad_port *port)
{
	struct prdma_mad_agent_attr attr = {
		.name = "subnet",
		.mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE,
		.class_version = SMA_VERSION,
		.methods = {MAD_METHOD(GET)},
		.receive = receive,
	};

	return mad_add_builtin(port, attr) != NULL ? 0 : -rte_errno;
}
