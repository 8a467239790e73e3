/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Isolation, the rules that mlx5 would take, and steering by them. */

#include <stdlib.h>

#include <rte_jhash.h>

#include "mimic/inside.h"

enum {
	LONGEST_HEADER = sizeof(struct rte_ipv6_hdr),
	BTH_LEN = 12,
	ROCE_PORT = 4791,
	/* Of the root group, where the kernel offers the fewest. */
	LOWEST_ROOT_PRIORITY = 1,
	RSS_TYPES = RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP,
};

#define AFTER(layer) (1U << LAYER_##layer)
#define SPAN(first, count) (((UINT64_C(1) << (count)) - 1) << (first))

/* Each item's spec starts with its header. */
static const struct {
	enum rte_flow_item_type type;
	unsigned int len;
	unsigned int may_follow;
	uint64_t matchable_bytes;
} layers[LAYER_COUNT] = {
	[LAYER_ETH] = {RTE_FLOW_ITEM_TYPE_ETH, RTE_ETHER_HDR_LEN, 0, SPAN(0, 14)},
	[LAYER_VLAN] = {RTE_FLOW_ITEM_TYPE_VLAN, RTE_VLAN_HLEN, AFTER(ETH), SPAN(0, 4)},
	[LAYER_IPV4] = {RTE_FLOW_ITEM_TYPE_IPV4, sizeof(struct rte_ipv4_hdr),
			AFTER(ETH) | AFTER(VLAN), SPAN(12, 8)},
	[LAYER_IPV6] = {RTE_FLOW_ITEM_TYPE_IPV6, sizeof(struct rte_ipv6_hdr),
			AFTER(ETH) | AFTER(VLAN), SPAN(8, 32)},
	[LAYER_UDP] = {RTE_FLOW_ITEM_TYPE_UDP, sizeof(struct rte_udp_hdr),
		       AFTER(IPV4) | AFTER(IPV6), SPAN(0, 4)},
	[LAYER_BTH] = {MIMIC_ITEM_BTH, BTH_LEN, AFTER(UDP), SPAN(0, 1) | SPAN(5, 3)},
};

struct rte_flow {
	uint32_t group;
	uint32_t priority;
	struct {
		bool is_needed;
		uint8_t value[LONGEST_HEADER];
		uint8_t mask[LONGEST_HEADER];
	} layers[LAYER_COUNT];
	uint32_t next_group; /* 0 unless it jumps */
	uint16_t queues[MIMIC_QUEUES];
	unsigned int queue_count;
};

WRAPPED(rte_flow_create);
WRAPPED(rte_flow_destroy);
WRAPPED(rte_flow_isolate);
WRAPPED(rte_flow_validate);

static unsigned int
be16_at(const uint8_t *at)
{
	return at[0] << CHAR_BIT | at[1];
}

/* The layer after a header, or LAYER_COUNT. */
static enum layer
next_layer(enum layer layer, const uint8_t *at)
{
	unsigned int type;

	switch (layer) {
	case LAYER_ETH:
	case LAYER_VLAN:
		type = be16_at(at + layers[layer].len - sizeof(rte_be16_t));
		if (type == RTE_ETHER_TYPE_VLAN && layer == LAYER_ETH)
			return LAYER_VLAN;
		if (type == RTE_ETHER_TYPE_IPV4)
			return LAYER_IPV4;
		return type == RTE_ETHER_TYPE_IPV6 ? LAYER_IPV6 : LAYER_COUNT;
	case LAYER_IPV4:
		type = at[offsetof(struct rte_ipv4_hdr, next_proto_id)];
		return type == IPPROTO_UDP ? LAYER_UDP : LAYER_COUNT;
	case LAYER_IPV6:
		type = at[offsetof(struct rte_ipv6_hdr, proto)];
		return type == IPPROTO_UDP ? LAYER_UDP : LAYER_COUNT;
	case LAYER_UDP:
		type = be16_at(at + offsetof(struct rte_udp_hdr, dst_port));
		return type == ROCE_PORT ? LAYER_BTH : LAYER_COUNT;
	default:
		return LAYER_COUNT;
	}
}

struct headers
mimic_parse(const struct rte_mbuf *frame)
{
	uint8_t *at = rte_pktmbuf_mtod(frame, uint8_t *), *end = at + frame->data_len;
	struct headers headers = {0};

	for (enum layer layer = LAYER_ETH; layer != LAYER_COUNT && at + layers[layer].len <= end;
	     layer = next_layer(layer, headers.at[layer])) {
		headers.at[layer] = at;
		at += layer == LAYER_IPV4 ? rte_ipv4_hdr_len((void *)at) : layers[layer].len;
	}
	return headers;
}

/* A rule with no VLAN item takes tagged frames too. */
static bool
matches(const struct rte_flow *rule, const struct headers *headers)
{
	for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
		if (!rule->layers[layer].is_needed)
			continue;
		if (headers->at[layer] == NULL)
			return false;
		for (unsigned int i = 0; i < layers[layer].len; i++)
			if ((headers->at[layer][i] ^ rule->layers[layer].value[i]) &
			    rule->layers[layer].mask[i])
				return false;
	}
	return true;
}

static const struct rte_flow *
best_rule(const struct mimic *nic, uint32_t group, const struct headers *headers)
{
	const struct rte_flow *best = NULL;

	for (unsigned int i = 0; i < nic->rule_count; i++) {
		const struct rte_flow *rule = nic->rules[i];

		if (rule->group == group && (best == NULL || rule->priority < best->priority) &&
		    matches(rule, headers))
			best = rule;
	}
	return best;
}

/* Like Toeplitz's, it keeps a flow together and knows nothing of QPs. */
static uint32_t
hash_of(const struct headers *headers)
{
	const uint8_t *udp = headers->at[LAYER_UDP];

	return udp != NULL ? rte_jhash_2words(be16_at(udp), be16_at(udp + 2), 0) : 0;
}

/* The rules that the PMD makes for itself, unless it is isolated. */
static bool
passes_filters(const struct mimic *nic, const struct rte_ether_addr *to)
{
	if (rte_eth_promiscuous_get(nic->id) == 1 || rte_is_broadcast_ether_addr(to))
		return true;
	if (rte_is_multicast_ether_addr(to))
		return rte_eth_allmulticast_get(nic->id) == 1 || be16_at(to->addr_bytes) == 0x3333;
	return rte_is_same_ether_addr(to, &nic->mac) || rte_is_same_ether_addr(to, &nic->added_mac);
}

int
mimic_steer(const struct mimic *nic, const struct headers *headers)
{
	const struct rte_flow *rule = best_rule(nic, 0, headers);
	bool hashes = nic->conf.rxmode.mq_mode == RTE_ETH_MQ_RX_RSS;

	if (nic->habits.has_own_roce && headers->at[LAYER_BTH] != NULL)
		return TO_KERNEL;
	if (rule == NULL && !nic->is_isolated &&
	    passes_filters(nic, (void *)headers->at[LAYER_ETH]))
		return hashes ? (int)(hash_of(headers) % nic->queue_count) : 0;
	while (rule != NULL && rule->next_group != 0)
		rule = best_rule(nic, rule->next_group, headers);
	return rule != NULL ? rule->queues[hash_of(headers) % rule->queue_count] : TO_KERNEL;
}

/* These three return why the rule is refused, or NULL. */
static const char *
read_pattern(struct rte_flow *rule, const struct rte_flow_item *item)
{
	unsigned int previous = 0;

	for (; item->type != RTE_FLOW_ITEM_TYPE_END; item++) {
		enum layer layer = 0;

		if (item->type == RTE_FLOW_ITEM_TYPE_VOID)
			continue;
		while (layer < LAYER_COUNT && layers[layer].type != item->type)
			layer++;
		if (layer == LAYER_COUNT || item->last != NULL)
			return "no such item, or a range";
		if (previous != 0 && (layers[layer].may_follow & previous) == 0)
			return "the items are out of order";
		if ((item->spec == NULL) != (item->mask == NULL))
			return "a spec and a mask go together";
		previous = 1U << layer;
		rule->layers[layer].is_needed = true;
		if (item->spec == NULL)
			continue;
		memcpy(rule->layers[layer].value, item->spec, layers[layer].len);
		memcpy(rule->layers[layer].mask, item->mask, layers[layer].len);
		for (unsigned int i = 0; i < layers[layer].len; i++)
			if (rule->layers[layer].mask[i] != 0 &&
			    (layers[layer].matchable_bytes >> i & 1) == 0)
				return "that field cannot be matched";
	}
	return NULL;
}

static const char *
read_action(const struct mimic *nic, struct rte_flow *rule, const struct rte_flow_action *action)
{
	const struct rte_flow_action_queue *queue = action->conf;
	const struct rte_flow_action_jump *jump = action->conf;
	const struct rte_flow_action_rss *rss = action->conf;

	switch (action->type) {
	case RTE_FLOW_ACTION_TYPE_JUMP:
		rule->next_group = jump->group;
		return jump->group <= rule->group ? "a jump must lead onwards" : NULL;
	case RTE_FLOW_ACTION_TYPE_QUEUE:
		rule->queues[rule->queue_count++] = queue->index;
		break;
	case RTE_FLOW_ACTION_TYPE_RSS:
		if ((nic->habits.refusals & MIMIC_NO_RSS_RULES) || rss->queue_num == 0 ||
		    rss->queue_num > MIMIC_QUEUES || (rss->types & ~(uint64_t)RSS_TYPES) != 0)
			return "no such RSS";
		rule->queue_count = rss->queue_num;
		memcpy(rule->queues, rss->queue, rss->queue_num * sizeof(*rss->queue));
		break;
	default:
		return "no such action";
	}
	for (unsigned int i = 0; i < rule->queue_count; i++)
		if (rule->queues[i] >= nic->queue_count)
			return "no such queue";
	return NULL;
}

static const char *
read_rule(const struct mimic *nic, struct rte_flow *rule, const struct rte_flow_attr *attr,
	  const struct rte_flow_item *pattern, const struct rte_flow_action *actions)
{
	const char *reason;

	*rule = (struct rte_flow){attr->group, attr->priority};
	reason = read_pattern(rule, pattern);
	if (reason != NULL)
		return reason;
	if (!attr->ingress || (attr->group == 0 && attr->priority > LOWEST_ROOT_PRIORITY))
		return "no such direction or priority";
	if (rule->layers[LAYER_BTH].is_needed &&
	    (attr->group == 0 || (nic->habits.refusals & MIMIC_NO_BTH)))
		return "a BTH cannot be matched here";
	if (actions[0].type == RTE_FLOW_ACTION_TYPE_END ||
	    actions[1].type != RTE_FLOW_ACTION_TYPE_END)
		return "a rule has one fate";
	return read_action(nic, rule, actions);
}

static int
refuse(struct rte_flow_error *error, int code, const char *reason)
{
	return rte_flow_error_set(error, code, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, NULL, reason);
}

int
__wrap_rte_flow_validate(uint16_t id, const struct rte_flow_attr *attr,
			 const struct rte_flow_item pattern[],
			 const struct rte_flow_action actions[], struct rte_flow_error *error)
{
	struct rte_flow rule;
	const char *reason;

	if (mimic_of(id) == NULL)
		return __real_rte_flow_validate(id, attr, pattern, actions, error);
	if (mimic_of(id)->habits.refusals & MIMIC_NO_RULES)
		mimic_note_misuse(mimic_of(id), "a rule was validated, which crashes the PMD");
	reason = read_rule(mimic_of(id), &rule, attr, pattern, actions);
	return reason != NULL ? refuse(error, ENOTSUP, reason) : 0;
}

/* What validation does not foresee. */
static const char *
obstacle_to(const struct mimic *nic, const struct rte_flow *rule)
{
	if (!nic->is_started)
		return "the port is stopped";
	if ((nic->habits.refusals & MIMIC_NO_RULES) || nic->rule_count >= nic->habits.rule_room)
		return "the NIC takes no more rules";
	if ((nic->habits.refusals & MIMIC_NO_GROUPS) && (rule->group | rule->next_group) != 0)
		return "a table cannot be made";
	return NULL;
}

struct rte_flow *
__wrap_rte_flow_create(uint16_t id, const struct rte_flow_attr *attr,
		       const struct rte_flow_item pattern[], const struct rte_flow_action actions[],
		       struct rte_flow_error *error)
{
	struct mimic *nic = mimic_of(id);
	struct rte_flow *rule;
	const char *reason;

	if (nic == NULL)
		return __real_rte_flow_create(id, attr, pattern, actions, error);
	pthread_mutex_lock(&nic->lock);
	rule = malloc(sizeof(*rule));
	reason = rule != NULL ? read_rule(nic, rule, attr, pattern, actions) : "no memory";
	if (reason == NULL)
		reason = obstacle_to(nic, rule);
	if (reason == NULL)
		nic->rules[nic->rule_count++] = rule;
	pthread_mutex_unlock(&nic->lock);
	if (reason == NULL)
		return rule;
	free(rule);
	refuse(error, ENOTSUP, reason);
	return NULL;
}

int
__wrap_rte_flow_destroy(uint16_t id, struct rte_flow *rule, struct rte_flow_error *error)
{
	struct mimic *nic = mimic_of(id);
	unsigned int at = 0;

	if (nic == NULL)
		return __real_rte_flow_destroy(id, rule, error);
	pthread_mutex_lock(&nic->lock);
	while (at < nic->rule_count && nic->rules[at] != rule)
		at++;
	if (at == nic->rule_count) {
		mimic_note_misuse(nic, "a rule was destroyed that it does not have");
	} else {
		nic->rules[at] = nic->rules[--nic->rule_count];
		free(rule);
	}
	pthread_mutex_unlock(&nic->lock);
	return nic->is_removed ? refuse(error, EIO, "the NIC has gone") : 0;
}

int
__wrap_rte_flow_isolate(uint16_t id, int wanted, struct rte_flow_error *error)
{
	struct mimic *nic = mimic_of(id);

	if (nic == NULL)
		return __real_rte_flow_isolate(id, wanted, error);
	if (nic->habits.refusals & MIMIC_NO_ISOLATION)
		return refuse(error, ENOTSUP, "it cannot be isolated");
	if (nic->is_started)
		return refuse(error, EBUSY, "the port is started");
	nic->is_isolated = wanted != 0;
	return 0;
}

void
mimic_forget_rules(struct mimic *nic)
{
	while (nic->rule_count != 0)
		free(nic->rules[--nic->rule_count]);
}
