/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_kvargs.h>
#include <rte_string_fns.h>

#include <prdma_net.h>

#include "devargs.h"
#include "ports/ethdev/ethdev.h"
#include "ports/fabric/fabric.h"
#include "ports/served/served.h"
#include "ports/udp/udp.h"
#include "wire/headers.h"

enum {
	MAX_VLAN = 4094,
	CHOICES = 3,
};

struct key {
	const char *name;
	int (*parse)(struct net_config *config, const struct key *key, const char *value);
	size_t offset;
	uint32_t fallback;
	uint32_t least;
	uint32_t most;
	const char *const *words; /* of a choice */
	bool repeats;
	bool of_port;
};

#define REFUSE_VALUE(key, value, format, ...) \
	REFUSE(EINVAL, "devargs: %s=%.64s: " format, (key)->name, value, ##__VA_ARGS__)

/* The one that keys now apply to. */
static struct port_config *
last_port(struct net_config *config)
{
	return &config->ports[config->port_count - 1];
}

static void *
member(struct net_config *config, const struct key *key)
{
	return RTE_PTR_ADD(key->of_port ? (void *)last_port(config) : config, key->offset);
}

/* Plain decimal only: strtoul() alone would also take signs and spaces. */
static bool
read_number(const char *text, uint32_t least, uint32_t most, uint32_t *number)
{
	unsigned long long value;
	char *end;

	if (!isdigit((unsigned char)text[0]))
		return false;
	value = strtoull(text, &end, 10);
	*number = value;
	return *end == '\0' && value >= least && value <= most;
}

static int
parse_number(struct net_config *config, const struct key *key, const char *value)
{
	if (!read_number(value, key->least, key->most, member(config, key)))
		return REFUSE_VALUE(key, value, "give a whole number from %u to %u", key->least,
				    key->most);
	return 0;
}

/* By hand, because strtod() follows the program's locale, whose decimal mark may be a comma. */
static int
parse_percent(struct net_config *config, const struct key *key, const char *value)
{
	const char *at = value;
	double percent = 0, unit = 1;

	while (isdigit((unsigned char)*at))
		percent = percent * 10 + (*at++ - '0');
	if (at != value && *at == '.') {
		for (at++; isdigit((unsigned char)*at); at++) {
			unit /= 10;
			percent += unit * (*at - '0');
		}
	}
	if (at == value || *at != '\0' || percent > 100)
		return REFUSE_VALUE(key, value, "give a percentage from 0 to 100, such as 0.5");
	*(double *)member(config, key) = percent;
	return 0;
}

static int
parse_text(struct net_config *config, const struct key *key, const char *value)
{
	if (rte_strscpy(member(config, key), value, key->most) < 0)
		return REFUSE_VALUE(key, value, "give at most %u characters", key->most - 1);
	return 0;
}

/* It becomes part of a file's name. */
static int
parse_fabric(struct net_config *config, const struct key *key, const char *value)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

	if (value[strspn(value, allowed)] != '\0' ||
	    rte_strscpy(member(config, key), value, NET_FABRIC_NAME_SIZE) < 0)
		return REFUSE_VALUE(key, value, "give up to %d letters, digits and \"_-.\"",
				    NET_FABRIC_NAME_SIZE - 1);
	return 0;
}

static int
parse_mac(struct net_config *config, const struct key *key, const char *value)
{
	struct rte_ether_addr *mac = member(config, key);

	if (rte_ether_unformat_addr(value, mac) != 0 || !rte_is_valid_assigned_ether_addr(mac))
		return REFUSE_VALUE(key, value,
				    "give a unicast address, such as 02:00:00:00:00:01");
	return 0;
}

/* Reads an address that ends at one of the separators, and returns that place; or NULL. */
static const char *
read_address(const char *text, const char *separators, struct ip_address *ip)
{
	size_t len = strcspn(text, separators);
	char copy[INET6_ADDRSTRLEN];

	if (len >= sizeof(copy))
		return NULL;
	*(char *)mempcpy(copy, text, len) = '\0';
	return ip_parse(ip, copy) ? text + len : NULL;
}

/* ADDRESS/PREFIX[@VLAN] */
static bool
read_local_address(const char *value, struct local_address *address)
{
	const char *rest = read_address(value, "/", &address->ip);
	uint32_t mapped, prefix_len, vlan = 0;
	char numbers[16], *vlan_text = numbers;

	if (rest == NULL || *rest != '/' || rte_strscpy(numbers, rest + 1, sizeof(numbers)) < 0)
		return false;
	mapped = ip_is_ipv4(&address->ip) ? IPV4_MAPPED_PREFIX_LEN : 0;
	if (!read_number(strsep(&vlan_text, "@"), 0, IP_ADDRESS_BITS - mapped, &prefix_len) ||
	    (vlan_text != NULL && !read_number(vlan_text, 1, MAX_VLAN, &vlan)))
		return false;
	address->prefix_len = mapped + prefix_len;
	address->vlan = vlan;
	return true;
}

static int
parse_address(struct net_config *config, const struct key *key, const char *value)
{
	struct netif_config *port = &last_port(config)->host;
	struct local_address *address = &port->addresses[port->address_count];

	if (!read_local_address(value, address))
		return REFUSE_VALUE(key, value,
				    "give an address and its prefix length, as in 192.0.2.1/24 or "
				    "2001:db8::1/64, and for a VLAN add @1 to @%d",
				    MAX_VLAN);
	if (!ip_is_unicast(&address->ip))
		return REFUSE_VALUE(key, value, "give a unicast address");
	for (unsigned int i = 0; i < port->address_count; i++)
		if (ip_equal(&port->addresses[i].ip, &address->ip))
			return REFUSE_VALUE(key, value, "that address is given twice: keep one");
	port->address_count++;
	return 0;
}

static int
parse_gateway(struct net_config *config, const struct key *key, const char *value)
{
	struct netif_config *port = &last_port(config)->host;
	struct ip_address *ip = &port->gateways[port->gateway_count++];

	if (!ip_parse(ip, value) || !ip_is_unicast(ip))
		return REFUSE_VALUE(key, value, "give a unicast address, as in 192.0.2.254");
	return 0;
}

static int
parse_neighbour(struct net_config *config, const struct key *key, const char *value)
{
	struct netif_config *port = &last_port(config)->host;
	struct fixed_neighbour *neighbour = &port->neighbours[port->neighbour_count++];
	const char *rest = read_address(value, "@", &neighbour->ip);

	if (rest == NULL || *rest != '@' || rte_ether_unformat_addr(rest + 1, &neighbour->mac) != 0)
		return REFUSE_VALUE(key, value, "write it as in 192.0.2.9@02:00:00:00:00:09");
	return 0;
}

/* Stores the word's place in the key's list. */
static int
parse_choice(struct net_config *config, const struct key *key, const char *value)
{
	uint32_t *choice = member(config, key);

	for (*choice = 0; *choice < CHOICES; ++*choice)
		if (strcmp(value, key->words[*choice]) == 0)
			return 0;
	return REFUSE_VALUE(key, value, "give %s, %s or %s", key->words[0], key->words[1],
			    key->words[2]);
}

/* clang-format off */
#define AT(member) offsetof(struct net_config, member)
#define IN_PORT(member) offsetof(struct port_config, member), .of_port = true
#define RANGE(usual, low, high) .fallback = (usual), .least = (low), .most = (high)
#define WORDS(...) .words = (const char *const[CHOICES]){__VA_ARGS__}

/* The first of a choice's words is its default. */
static const struct key keys[] = {
	{"port", parse_text, IN_PORT(port), .most = NET_PORT_NAME_SIZE},
	{"addr", parse_address, .repeats = true, .of_port = true},
	{"gateway", parse_gateway, .repeats = true, .of_port = true},
	{"neighbour", parse_neighbour, .repeats = true, .of_port = true},
	{"mac", parse_mac, IN_PORT(mac)},
	{"lanes", parse_number, IN_PORT(lanes), RANGE(1, 1, NET_MAX_LANES)},
	{"mtu", parse_number, IN_PORT(mtu), RANGE(0, 256 + ROCE_MTU_OVERHEAD, LINK_MAX_MTU)},
	{"force_mtu", parse_number, IN_PORT(force_mtu), RANGE(0, 0, 1)},
	{"ping", parse_number, IN_PORT(host.ping), RANGE(1, 0, 1)},
	{"arp", parse_choice, IN_PORT(host.arp), WORDS("on", "watch", "off")},
	{"embed", parse_number, IN_PORT(embed), RANGE(0, 0, 1)},
	{"isolate", parse_choice, IN_PORT(isolate), WORDS("auto", "on", "off")},
	{"offload", parse_number, IN_PORT(offload), RANGE(1, 0, 1)},
	{"zero_copy", parse_number, IN_PORT(zero_copy), RANGE(1024, 0, 4096)},
	{"zero_copy_mr", parse_choice, IN_PORT(zero_copy_mr), WORDS("auto", "on", "off")},
	{"pool", parse_text, IN_PORT(pool), .most = RTE_MEMPOOL_NAMESIZE},
	{"mbufs", parse_number, IN_PORT(mbufs), RANGE(0, 1, 1 << 24)},
	{"rxd", parse_number, IN_PORT(rxd), RANGE(0, 1, 1 << 15)},
	{"txd", parse_number, IN_PORT(txd), RANGE(512, 1, 1 << 15)},
	{"rx_intr", parse_number, IN_PORT(rx_intr), RANGE(0, 0, 1)},

	{"fabric", parse_fabric, AT(ports[0].fabric)},
	{"serve", parse_fabric, AT(ports[0].serve)},
	{"udp", parse_text, AT(ports[0].udp), .most = NET_PORT_NAME_SIZE},
	{"udp_buffer", parse_number, AT(ports[0].udp_buffer), RANGE(4 << 20, 1 << 16, 1 << 30)},
	{"name", parse_text, AT(name), .most = RTE_SIZEOF_FIELD(struct net_config, name)},
	{"icrc", parse_choice, AT(transport.icrc), WORDS("check", "ignore", "absent")},
	{"lid", parse_number, AT(lid), RANGE(0, 0, 0xbfff)},
	{"window", parse_number, AT(transport.window), RANGE(0, 2, NET_MAX_WINDOW)},
	{"selective", parse_number, AT(transport.selective), RANGE(1, 0, 1)},
	{"hold", parse_number, AT(transport.hold), RANGE(256, 0, 1 << 16)},
	{"spray", parse_number, AT(transport.spray), RANGE(1, 1, 1 << 14)},
	{"busy_poll", parse_number, AT(busy_poll), RANGE(50, 0, 1000)},
	{"late_ack", parse_number, AT(transport.late_ack), RANGE(0, 0, 1)},
	{"direct", parse_choice, AT(transport.direct), WORDS("on", "no_copy", "off")},
	{"ecn", parse_number, AT(transport.ecn), RANGE(1, 0, 1)},
	{"cnp_dscp", parse_number, AT(transport.cnp_dscp), RANGE(48, 0, 63)},
	{"cnp_interval", parse_number, AT(transport.cnp_interval), RANGE(50, 0, 1000 * 1000)},
	{"dcqcn_period", parse_number, AT(transport.dcqcn.period), RANGE(55, 1, 1000 * 1000)},
	{"dcqcn_step", parse_number, AT(transport.dcqcn.step), RANGE(2, 1, 100 * 1000)},
	{"dcqcn_min_rate", parse_number, AT(transport.dcqcn.min_rate), RANGE(10, 1, 100 * 1000)},
	{"drop_rx", parse_percent, AT(impairment.drop_rx)},
	{"drop_tx", parse_percent, AT(impairment.drop_tx)},
	{"reorder", parse_percent, AT(impairment.reorder)},
	{"corrupt", parse_percent, AT(impairment.corrupt)},
	{"delay", parse_number, AT(impairment.delay), RANGE(0, 0, 10 * 1000 * 1000)},
	{"seed", parse_number, AT(impairment.seed), RANGE(1, 0, UINT32_MAX)},
	{"max_qp", parse_number, AT(max_qp), RANGE(1 << 18, 1, ID_TABLE_MAX_ENTRIES)},
	{"max_mr", parse_number, AT(max_mr), RANGE(1 << 20, 1, ID_TABLE_MAX_ENTRIES / 2)},
	{"max_cq", parse_number, AT(max_cq), RANGE(1 << 19, 1, 1 << 24)},
	{"max_pd", parse_number, AT(max_pd), RANGE(1 << 18, 1, 1 << 24)},
	{"max_cqe", parse_number, AT(max_cqe), RANGE(1 << 22, 1, 1 << 24)},
	{"max_qp_wr", parse_number, AT(max_qp_wr), RANGE(1 << 15, 1, 1 << 20)},
	{"max_sge", parse_number, AT(transport.max_sge), RANGE(NET_MAX_SGE, 1, NET_MAX_SGE)},
	{"max_inline_data", parse_number, AT(max_inline_data), RANGE(1024, 0, 4096)},
	{"max_qp_rd_atom", parse_number, AT(max_qp_rd_atom), RANGE(128, 1, 255)},
	{"max_srq", parse_number, AT(max_srq), RANGE(1 << 16, 1, ID_TABLE_MAX_ENTRIES)},
	{"max_srq_wr", parse_number, AT(max_srq_wr), RANGE(1 << 16, 1, 1 << 22)},
	{"max_ah", parse_number, AT(max_ah), RANGE(1 << 20, 1, 1 << 24)},
	{"max_mw", parse_number, AT(max_mw), RANGE(1 << 20, 1, ID_TABLE_MAX_ENTRIES / 2)},
	{"max_dm_size", parse_number, AT(transport.max_dm_size), RANGE(1 << 24, 0, 1 << 30)},
	{"max_mcast_grp", parse_number, AT(transport.hosts.max_mcast_grp), RANGE(1024, 1, 1 << 16)},
	{"max_mcast_qp_attach", parse_number, AT(transport.max_mcast_qp_attach), RANGE(64, 1, 1 << 10)},
	{"max_neighbours", parse_number, AT(transport.hosts.max_neighbours), RANGE(4096, 1, 1 << 20)},
	{"max_cm_id", parse_number, AT(mad.max_cm_id), RANGE(1 << 18, 1, 1 << 22)},
	{"mad", parse_number, AT(mad.enabled), RANGE(1, 0, 1)},
	{"mad_send_queue", parse_number, AT(mad.send_queue), RANGE(128, 1, 1 << 15)},
	{"mad_recv_queue", parse_number, AT(mad.recv_queue), RANGE(512, 1, 1 << 15)},
	{"mad_pool", parse_number, AT(mad.pool), RANGE(1535, 1, 1 << 20)},
	{"mad_jumbo_pool", parse_number, AT(mad.jumbo_pool), RANGE(767, 0, 1 << 20)},
};
/* clang-format on */

/* All of them would not fit a line, so it names those that start alike. */
static int
refuse_unknown(const char *name)
{
	char alike[128] = "";
	size_t used = 0, shared = strncmp(name, "max_", 4) == 0 ? 5 : 1;

	for (unsigned int i = 0; i < RTE_DIM(keys) && used < sizeof(alike); i++)
		if (strncmp(keys[i].name, name, shared) == 0 &&
		    (shared > 1 || strncmp(keys[i].name, "max_", 4) != 0))
			used += snprintf(alike + used, sizeof(alike) - used, "%s, ", keys[i].name);
	return REFUSE(EINVAL,
		      "devargs: unknown key \"%.32s\": try %s%sone from doc/reference/devargs.md",
		      name, alike, used != 0 ? "or " : "");
}

static void
set_defaults(struct net_config *config, bool of_port)
{
	for (const struct key *key = keys; key < keys + RTE_DIM(keys); key++)
		if (key->parse == parse_number && key->of_port == of_port)
			*(uint32_t *)member(config, key) = key->fallback;
}

static int
begin_port(struct net_config *config, unsigned int *seen)
{
	if (config->port_count == NET_MAX_PORTS)
		return REFUSE(EINVAL, "devargs: a device has at most %d ports: make another device",
			      NET_MAX_PORTS);
	config->port_count++;
	set_defaults(config, true);
	for (unsigned int k = 0; k < RTE_DIM(keys); k++)
		if (keys[k].of_port)
			seen[k] = 0;
	return 0;
}

static int
parse_pairs(struct net_config *config, const struct rte_kvargs *list)
{
	unsigned int seen[RTE_DIM(keys)] = {0};

	begin_port(config, seen);
	for (unsigned int i = 0; i < list->count; i++) {
		const struct rte_kvargs_pair *pair = &list->pairs[i];
		unsigned int k = 0;
		int ret;

		while (k < RTE_DIM(keys) && strcmp(keys[k].name, pair->key) != 0)
			k++;
		if (k == RTE_DIM(keys))
			return refuse_unknown(pair->key);
		if (pair->value == NULL || pair->value[0] == '\0')
			return REFUSE(EINVAL, "devargs: %s has no value: write %s=VALUE", pair->key,
				      pair->key);
		if (seen[k] && strcmp(pair->key, "port") == 0 && begin_port(config, seen) != 0)
			return -EINVAL;
		if (seen[k] && !keys[k].repeats)
			return REFUSE(EINVAL, "devargs: %s is given twice: keep one", pair->key);
		if (seen[k]++ == NET_MAX_ADDRESSES)
			return REFUSE(EINVAL,
				      "devargs: %s is given more than %d times: keep that many",
				      pair->key, NET_MAX_ADDRESSES);
		ret = keys[k].parse(config, &keys[k], pair->value);
		if (ret != 0)
			return ret;
	}
	return 0;
}

static const struct port_ops *
kind_named_by(const struct port_config *port)
{
	if (port->udp[0] != '\0')
		return &udp_port_ops;
	if (port->fabric[0] != '\0')
		return &fabric_port_ops;
	return port->serve[0] != '\0' ? &served_port_ops : &ethdev_port_ops;
}

static int
check_ports(struct net_config *config)
{
	const struct port_ops *first = kind_named_by(config->ports);
	int ret = 0;

	for (unsigned int i = 0; i < config->port_count; i++)
		config->lanes += config->ports[i].lanes;
	if (config->lanes > NET_MAX_LANES)
		return REFUSE(EINVAL, "devargs: the ports have %u lanes in all: give at most %d",
			      config->lanes, NET_MAX_LANES);
	if (config->lanes > first->max_lanes)
		return REFUSE(EINVAL,
			      "devargs: a %s has one lane: leave out lanes, and further ports",
			      first->name);
	for (unsigned int i = 0; i < config->port_count && ret == 0; i++) {
		config->ports[i].kind = kind_named_by(&config->ports[i]);
		ret = config->ports[i].kind->check(&config->ports[i], &config->transport);
	}
	return ret;
}

int
net_config_parse(struct net_config *config, const char *devargs)
{
	struct rte_kvargs *list = rte_kvargs_parse(devargs != NULL ? devargs : "", NULL);
	int ret;

	if (list == NULL)
		return REFUSE(EINVAL,
			      "devargs: cannot read \"%.64s\": write up to %d of key=value, with "
			      "commas between",
			      devargs, RTE_KVARGS_MAX);
	*config = (struct net_config){.name = "prdma%d"};
	set_defaults(config, false);
	ret = parse_pairs(config, list);
	rte_kvargs_free(list);
	return ret != 0 ? ret : check_ports(config);
}

int
prdma_net_check_devargs(const char *devargs)
{
	struct net_config config;
	int ret = net_config_parse(&config, devargs);

	return ret != 0 ? ret : (int)config.lanes;
}
