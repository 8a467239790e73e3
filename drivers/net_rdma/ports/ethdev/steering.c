/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "base/compat.h"
#include "base/log.h"
#include "ports/ethdev/embed.h"
#include "ports/ethdev/kernel_interface.h"
#include "wire/packet.h"

enum {
	/* mlx5 matches a BTH only outside the root group. */
	ROOT_GROUP = 0,
	QP_GROUP = 1,
};

enum priority {
	PRIORITY_FIRST,
	PRIORITY_LANE,
	PRIORITY_REST,
};

struct match {
	struct ip_address ip; /* the destination, whose version always counts */
	unsigned int prefix_len;
	uint16_t vlan;
	uint32_t qpn;
	uint32_t qpn_mask;
	const struct ip_address *source; /* NULL for any */
};

union ip_item {
	struct rte_flow_item_ipv4 ipv4;
	struct rte_flow_item_ipv6 ipv6;
};

enum rte_flow_item_type steering_bth_item = COMPAT_FLOW_ITEM_BTH;

static const char *const spread_names[] = {
	[SPREAD_NOT_AT_ALL] = "to one queue",
	[SPREAD_BY_HASH] = "by RSS",
	[SPREAD_BY_QP] = "by QP",
};

static const struct local_address *
address_unknown_to_kernel(const struct ethdev_port *port)
{
	const struct port_config *config = port->config;

	for (unsigned int i = 0; i < config->host.address_count; i++)
		if (kernel_interface_with(&config->host.addresses[i].ip, &port->mac) == 0)
			return &config->host.addresses[i];
	return NULL;
}

/* There is no flow item for ARP, so an isolated port depends on the kernel to answer for it. */
int
steering_begin_isolation(struct ethdev_port *port, const struct rte_eth_dev_info *info)
{
	bool insisted = port->config->isolate == ISOLATE_ON;
	const struct local_address *unknown;
	struct rte_flow_error error = {0};
	int ret;

	if (!insisted && (port->config->isolate == ISOLATE_OFF || info->if_index == 0))
		return 0;
	unknown = address_unknown_to_kernel(port);
	/* Asking for none also shows whether the PMD is one that shares its NIC. */
	ret = rte_flow_isolate(port->id, insisted || unknown == NULL, &error);
	if (ret != 0 && insisted)
		return ethdev_refuse(port, ret, "isolate it",
				     ret == -EBUSY ? "stop the port first" : "leave out isolate");
	if (ret != 0)
		return 0;

	port->steering.isolated = insisted || unknown == NULL;
	if (unknown != NULL && insisted)
		PRDMA_LOG(WARNING, "port %s: its interface lacks %s, so nobody answers ARP for it",
			  port->name, IP_TEXT(&unknown->ip));
	else if (unknown != NULL)
		PRDMA_LOG(NOTICE,
			  "port %s: its unicast traffic now bypasses the kernel; to share it, "
			  "give %s to its interface, and leave out mac",
			  port->name, IP_TEXT(&unknown->ip));
	return 0;
}

int
steering_end_isolation(struct ethdev_port *port)
{
	struct rte_flow_error error;
	int ret = port->steering.isolated ? rte_flow_isolate(port->id, 0, &error) : 0;

	port->steering.isolated = false;
	if (ret != 0 && port->presence == ETHDEV_PRESENT)
		return ethdev_refuse(port, ret, "end its isolation", "give isolate=off");
	return 0;
}

static union ip_item
ip_item(const struct ip_address *source, const struct ip_address *destination, bool ipv4)
{
	union ip_item item;

	memset(&item, 0, sizeof(item));
	if (ipv4) {
		item.ipv4.hdr.src_addr = ip_to_ipv4(source);
		item.ipv4.hdr.dst_addr = ip_to_ipv4(destination);
	} else {
		memcpy(&item.ipv6.hdr.src_addr, source, sizeof(*source));
		memcpy(&item.ipv6.hdr.dst_addr, destination, sizeof(*destination));
	}
	return item;
}

static struct rte_flow_item_ib_bth
bth_item(uint32_t qpn)
{
	return (struct rte_flow_item_ib_bth){.hdr.dst_qp = {qpn >> 16, qpn >> 8, qpn}};
}

static struct ip_address
prefix_mask(unsigned int bits)
{
	struct ip_address mask = {0};

	for (unsigned int i = 0; i < bits; i++)
		mask.bytes[i / CHAR_BIT] |= 0x80 >> i % CHAR_BIT;
	return mask;
}

/* Creating a rule validates it. Under dv_flow_en=2, mlx5 of 22.11 crashes in rte_flow_validate().
 */
static struct rte_flow *
create_rule(const struct ethdev_port *port, const struct rte_flow_attr *attr,
	    const struct match *match, struct rte_flow_action action, struct rte_flow_error *error)
{
	const struct rte_flow_action actions[] = {action, {RTE_FLOW_ACTION_TYPE_END}};
	const struct ip_address prefix = prefix_mask(match->prefix_len);
	const bool ipv4 = ip_is_ipv4(&match->ip);
	const struct ip_address source_mask =
		prefix_mask(match->source != NULL ? IP_ADDRESS_BITS : 0);
	const union ip_item ip =
		ip_item(match->source != NULL ? match->source : &source_mask, &match->ip, ipv4);
	const union ip_item ip_mask = ip_item(&source_mask, &prefix, ipv4);
	const struct rte_flow_item_vlan vlan = {.hdr.vlan_tci = rte_cpu_to_be_16(match->vlan)},
					vlan_mask = {.hdr.vlan_tci = RTE_BE16(VLAN_ID_MASK)};
	const struct rte_flow_item_udp udp = {.hdr.dst_port = RTE_BE16(ROCE_UDP_PORT)},
				       udp_mask = {.hdr.dst_port = UINT16_MAX};
	const struct rte_flow_item_ib_bth bth = bth_item(match->qpn),
					  bth_mask = bth_item(match->qpn_mask);
	const struct rte_flow_item pattern[] = {
		{RTE_FLOW_ITEM_TYPE_ETH},
		{match->vlan != 0 ? RTE_FLOW_ITEM_TYPE_VLAN : RTE_FLOW_ITEM_TYPE_VOID, &vlan, NULL,
		 &vlan_mask},
		{ipv4 ? RTE_FLOW_ITEM_TYPE_IPV4 : RTE_FLOW_ITEM_TYPE_IPV6, &ip, NULL, &ip_mask},
		{RTE_FLOW_ITEM_TYPE_UDP, &udp, NULL, &udp_mask},
		{match->qpn_mask != 0 ? steering_bth_item : RTE_FLOW_ITEM_TYPE_VOID, &bth, NULL,
		 &bth_mask},
		{RTE_FLOW_ITEM_TYPE_END},
	};

	return rte_flow_create(port->id, attr, pattern, actions, error);
}

/* Returns false, with the PMD's reason in "error", if the rule is refused. */
static bool
add_rule(struct ethdev_port *port, uint32_t group, enum priority priority,
	 const struct match *match, struct rte_flow_action action, struct rte_flow_error *error)
{
	const struct rte_flow_attr attr = {.group = group, .priority = priority, .ingress = 1};
	struct rte_flow *rule = create_rule(port, &attr, match, action, error);

	if (rule != NULL)
		port->steering.rules[port->steering.count++] = rule;
	return rule != NULL;
}

static bool
send_to_queue(struct ethdev_port *port, uint32_t group, enum priority priority,
	      const struct match *match, uint16_t queue, struct rte_flow_error *error)
{
	const struct rte_flow_action_queue conf = {.index = queue};

	return add_rule(port, group, priority, match,
			(struct rte_flow_action){RTE_FLOW_ACTION_TYPE_QUEUE, &conf}, error);
}

static bool
has_version(const struct port_config *config, bool ipv4)
{
	for (unsigned int i = 0; i < config->host.address_count; i++)
		if (ip_is_ipv4(&config->host.addresses[i].ip) == ipv4)
			return true;
	return false;
}

static uint32_t
lane_bits(const struct ethdev_port *port)
{
	return rte_align32pow2(port->link_count) - 1;
}

static bool
steer_qps(struct ethdev_port *port, bool ipv4, struct rte_flow_error *error)
{
	static const struct ip_address any_ipv6;
	struct match match = {.ip = ipv4 ? ip_from_ipv4(0) : any_ipv6};
	bool taken = send_to_queue(port, QP_GROUP, PRIORITY_REST, &match, 0, error);

	match.qpn_mask = lane_bits(port);
	for (match.qpn = 0; match.qpn < port->link_count && taken; match.qpn++)
		taken = send_to_queue(port, QP_GROUP, PRIORITY_LANE, &match, match.qpn, error);
	match.qpn = 1;
	match.qpn_mask = QPN_MASK;
	return taken && send_to_queue(port, QP_GROUP, PRIORITY_FIRST, &match, 0, error);
}

/* Any group's RoCE, so that joining one needs no call into the PMD. */
static bool
take_groups(struct ethdev_port *port, bool ipv4, struct rte_flow_error *error)
{
	const struct match ipv4_groups = {ip_from_ipv4(RTE_BE32(0xe0000000)),
					  IPV4_MAPPED_PREFIX_LEN + 4};
	const struct match ipv6_groups = {.ip = {.bytes = {0xff}}, .prefix_len = 8};

	return send_to_queue(port, ROOT_GROUP, PRIORITY_FIRST, ipv4 ? &ipv4_groups : &ipv6_groups,
			     0, error);
}

static bool
take_address(struct ethdev_port *port, const struct local_address *address, enum spread spread,
	     struct rte_flow_error *error)
{
	const struct match match = {address->ip, IP_ADDRESS_BITS, address->vlan};
	const struct rte_flow_action_jump jump = {.group = QP_GROUP};
	const struct rte_flow_action_queue first = {.index = 0};
	uint16_t queues[NET_MAX_LANES];
	const struct rte_flow_action_rss rss = {
		.types = ip_is_ipv4(&address->ip) ? RTE_ETH_RSS_NONFRAG_IPV4_UDP :
						    RTE_ETH_RSS_NONFRAG_IPV6_UDP,
		.queue_num = port->link_count,
		.queue = queues,
	};
	const struct rte_flow_action actions[] = {
		[SPREAD_NOT_AT_ALL] = {RTE_FLOW_ACTION_TYPE_QUEUE, &first},
		[SPREAD_BY_HASH] = {RTE_FLOW_ACTION_TYPE_RSS, &rss},
		[SPREAD_BY_QP] = {RTE_FLOW_ACTION_TYPE_JUMP, &jump},
	};

	for (unsigned int i = 0; i < port->link_count; i++)
		queues[i] = i;
	return add_rule(port, ROOT_GROUP, PRIORITY_FIRST, &match, actions[spread], error);
}

/* All of them or none. */
static bool
try_rules(struct ethdev_port *port, enum spread spread)
{
	const struct port_config *config = port->config;
	struct rte_flow_error error = {0};
	bool taken = true;

	for (int ipv4 = 0; ipv4 <= 1; ipv4++) {
		if (taken && has_version(config, ipv4) && spread == SPREAD_BY_QP)
			taken = steer_qps(port, ipv4, &error);
		if (taken && has_version(config, ipv4) && port->steering.isolated)
			taken = take_groups(port, ipv4, &error);
	}
	for (unsigned int i = 0; i < config->host.address_count && taken; i++)
		taken = take_address(port, &config->host.addresses[i], spread, &error);
	if (taken)
		return true;

	rte_log(port->steering.isolated ? RTE_LOG_NOTICE : RTE_LOG_INFO, prdma_logtype,
		"prdma: port %s refuses rules that steer %s: %s\n", port->name,
		spread_names[spread],
		error.message != NULL ? error.message : rte_strerror(rte_errno));
	steering_remove(port);
	return false;
}

static int
refuse_isolation(const struct ethdev_port *port)
{
	if (port->config->isolate == ISOLATE_ON)
		return REFUSE(ENOTSUP,
			      "port %s refuses the rules that isolation needs: leave out isolate",
			      port->name);
	PRDMA_LOG(WARNING, "port %s cannot be shared, so its unicast traffic bypasses the kernel",
		  port->name);
	return -ENOTSUP;
}

int
steering_install(struct ethdev_port *port)
{
	bool hashes = port->conf.rxmode.mq_mode == RTE_ETH_MQ_RX_RSS;
	struct steering *steering = &port->steering;

	if (port->link_count > 1 && steering_bth_item != RTE_FLOW_ITEM_TYPE_END &&
	    try_rules(port, SPREAD_BY_QP))
		steering->spread = SPREAD_BY_QP;
	else if (hashes && (!steering->isolated || try_rules(port, SPREAD_BY_HASH)))
		steering->spread = SPREAD_BY_HASH;
	else if (!steering->isolated || try_rules(port, SPREAD_NOT_AT_ALL))
		steering->spread = SPREAD_NOT_AT_ALL;
	else
		return refuse_isolation(port);
	steering->qpn_mask = steering->spread == SPREAD_BY_QP ? lane_bits(port) : 0;
	return 0;
}

void
steering_remove(struct ethdev_port *port)
{
	struct steering *steering = &port->steering;
	struct rte_flow_error error;

	while (steering->count != 0)
		rte_flow_destroy(port->id, steering->rules[--steering->count], &error);
}

/* "peer" is room for what the match refers to. */
static int
match_qp(struct prdma_qp *qp, const struct ibv_qp_attr *attr, enum prdma_steer_by by,
	 struct match *match, struct ip_address *peer)
{
	struct netif *netif = &transport_port_of(qp->obj.dev, attr->port_num)->netif;
	const char *name = qp->obj.dev->name;
	const struct local_address *ours;

	netif_lock(netif);
	ours = address_table_at(&netif->addresses, attr->ah_attr.grh.sgid_index);
	*match = (struct match){ours->ip, IP_ADDRESS_BITS, ours->vlan};
	netif_unlock(netif);

	switch (by) {
	case PRDMA_STEER_BY_QPN:
		if (steering_bth_item == RTE_FLOW_ITEM_TYPE_END)
			return REFUSE(ENOTSUP,
				      "%s: a rule matches a QP's number only from DPDK 23.07 on: "
				      "use PRDMA_STEER_BY_PEER",
				      name);
		match->qpn = qp->ibv.qp_num;
		match->qpn_mask = QPN_MASK;
		return 0;
	case PRDMA_STEER_BY_PEER:
		if (qp->ibv.qp_type == IBV_QPT_UD)
			return REFUSE(EINVAL, "%s: QP %u is UD, and has no one peer to steer by",
				      name, qp->ibv.qp_num);
		*peer = ip_from_bytes(attr->ah_attr.grh.dgid.raw);
		match->source = peer;
		return 0;
	}
	return REFUSE(EINVAL, "%s: %d is no enum prdma_steer_by", name, by);
}

struct rte_flow *
prdma_net_steer_qp(struct prdma_qp *qp, enum prdma_steer_by by, const struct rte_flow_attr *attr,
		   uint16_t rx_queue)
{
	static const struct rte_flow_attr root = {.ingress = 1};
	const struct rte_flow_action_queue queue = {.index = rx_queue};
	struct rte_flow_error error = {0};
	const struct ethdev_port *port;
	struct ibv_qp_attr qp_attr;
	struct ip_address peer;
	struct rte_flow *rule;
	struct match match;
	const char *name;
	int ret = prdma_query_qp(qp, &qp_attr);

	if (ret == 0)
		ret = net_check_device(qp->obj.dev);
	if (ret != 0)
		return null_with_errno(ret);
	name = qp->obj.dev->name;
	if (qp_attr.qp_state < IBV_QPS_RTR || qp_attr.qp_state == IBV_QPS_ERR)
		return REFUSE_NULL(EINVAL, "%s: QP %u receives nothing: take it to RTR first", name,
				   qp->ibv.qp_num);
	if (!net_port_of(qp->obj.dev, qp_attr.port_num)->config->embed)
		return REFUSE_NULL(EINVAL, "%s: port %u is not embedded, so prdma steers its QPs",
				   name, qp_attr.port_num);
	port = net_port_of(qp->obj.dev, qp_attr.port_num)->state;
	if (port->presence != ETHDEV_PRESENT || atomic_load(&port->owner->base.gone))
		return REFUSE_NULL(ENODEV, "%s: port %u has gone", name, qp_attr.port_num);
	ret = match_qp(qp, &qp_attr, by, &match, &peer);
	if (ret != 0)
		return null_with_errno(ret);
	rule = create_rule(port, attr != NULL ? attr : &root, &match,
			   (struct rte_flow_action){RTE_FLOW_ACTION_TYPE_QUEUE, &queue}, &error);
	if (rule != NULL)
		return rule;
	ret = rte_errno;
	return REFUSE_NULL(ret, "port %s refuses the rule for QP %u: %s", port->name,
			   qp->ibv.qp_num,
			   error.message != NULL ? error.message : rte_strerror(ret));
}
