/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "counters.h"
#include "transport/qp.h"

/* A port's set is its lanes' counters, then the PMD's, then the optional ones. */
enum {
	FIRST_STAT = STAT_NONE + 1,
	QP_SET = QP_STAT_COUNT - FIRST_STAT,
	PORT_SET = PORT_STAT_COUNT - FIRST_STAT,
	DEVICE_SET = STAT_COUNT - PORT_STAT_COUNT,
};

#define DESCRIBE(id, name) {name},
#define DESCRIBE_OPTIONAL(id, name) {name, PRDMA_STAT_OPTIONAL},
#define SOURCE(id, name) STAT_##id,

static const struct prdma_stat_desc lane_descs[] = {NET_STATS(DESCRIBE)};
static const struct prdma_stat_desc counter_descs[] = {QP_STATS(DESCRIBE)
							       OPTIONAL_STATS(DESCRIBE_OPTIONAL)};
static const enum net_stat optional_sources[] = {OPTIONAL_STATS(SOURCE)};

const char *
net_stat_name(enum net_stat stat)
{
	return lane_descs[stat - FIRST_STAT].name;
}

static bool
describes(const struct prdma_stat_desc *descs, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(descs[i].name, name) == 0)
			return true;
	return false;
}

bool
net_has_stat_named(const char *name)
{
	return describes(lane_descs, RTE_DIM(lane_descs), name) ||
	       describes(counter_descs, RTE_DIM(counter_descs), name);
}

void
net_sum_lanes(struct lane *lanes, unsigned int count, uint64_t *totals)
{
	memset(totals, 0, STAT_COUNT * sizeof(*totals));
	for (struct lane *lane = lanes; lane < lanes + count; lane++) {
		lane_lock(lane);
		for (unsigned int stat = 0; stat < STAT_COUNT; stat++)
			totals[stat] += lane->stats[stat];
		lane_unlock(lane);
	}
}

static int
make_set(const struct prdma_device *dev, const struct prdma_stat_desc *descs, unsigned int count,
	 struct prdma_hw_stats **set)
{
	*set = prdma_hw_stats_alloc(descs, count, PRDMA_DEFAULT_LIFESPAN_MS, dev->numa_node);
	return *set != NULL ? 0 : -ENOMEM;
}

int
net_alloc_stats(struct prdma_device *core, uint8_t port, struct prdma_hw_stats **set)
{
	struct prdma_stat_desc *descs;
	const struct xstats *xstats;
	unsigned int count;

	if (port == PRDMA_WHOLE_DEVICE)
		return make_set(core, lane_descs + PORT_SET, DEVICE_SET, set);
	xstats = &net_port_of(core, port)->xstats;
	count = PORT_SET + xstats->count + RTE_DIM(optional_sources);
	descs = prdma_mem_alloc("a port's counters", count * sizeof(*descs), core->numa_node);
	if (descs == NULL)
		return -ENOMEM;
	net_port_of(core, port)->stat_descs = descs;

	memcpy(descs, lane_descs, PORT_SET * sizeof(*descs));
	for (unsigned int i = 0; i < xstats->count; i++)
		descs[PORT_SET + i] = (struct prdma_stat_desc){
			.name = xstats->list[i].name,
			.flags = PRDMA_STAT_PMD | (xstats->list[i].is_gauge ? PRDMA_STAT_GAUGE : 0),
		};
	memcpy(descs + PORT_SET + xstats->count, counter_descs + QP_SET,
	       RTE_DIM(optional_sources) * sizeof(*descs));
	return make_set(core, descs, count, set);
}

static void
read_optional(uint64_t *readings, const uint64_t *totals)
{
	for (unsigned int i = 0; i < RTE_DIM(optional_sources); i++)
		readings[i] = totals[optional_sources[i]];
}

int
net_read_stats(struct prdma_device *core, uint8_t number, uint64_t *readings)
{
	uint64_t totals[STAT_COUNT];
	struct net_port *port;

	if (number == PRDMA_WHOLE_DEVICE) {
		net_sum_lanes(net_device_of(core)->lanes, core->lanes, totals);
		memcpy(readings, totals + PORT_STAT_COUNT, DEVICE_SET * sizeof(*totals));
		return 0;
	}
	port = net_port_of(core, number);
	net_sum_lanes(port->lanes, port->lane_count, totals);
	memcpy(readings, totals + FIRST_STAT, PORT_SET * sizeof(*totals));
	read_optional(readings + PORT_SET + port->xstats.count, totals);
	return 0;
}

int
net_read_pmd_stats(struct prdma_device *core, uint8_t port, uint64_t *readings)
{
	return xstats_read(&net_port_of(core, port)->xstats, readings + PORT_SET);
}

/* Adds a QP's counts to "sums", or with a sign of -1 takes them off. */
static void
add_qp(uint64_t *sums, struct prdma_qp *core, int sign)
{
	struct net_qp *qp = net_qp_of(core);

	qp_lock(qp);
	for (unsigned int stat = 0; stat < QP_STAT_COUNT; stat++)
		sums[stat] += qp->stats[stat] * sign;
	lane_unlock(qp->lane);
}

int
net_query_qp_stats(struct prdma_qp *core, struct prdma_stat *stats, unsigned int room)
{
	uint64_t values[QP_STAT_COUNT] = {0};

	add_qp(values, core, 1);
	for (unsigned int i = 0; i < RTE_MIN(room, (unsigned int)QP_SET); i++)
		stats[i] = (struct prdma_stat){lane_descs[i].name, values[FIRST_STAT + i]};
	return QP_SET;
}

static uint64_t *
offsets_of(struct prdma_counter *core)
{
	return container_of(core, struct net_counter, core)->offsets;
}

int
net_counter_alloc_stats(struct prdma_counter *core, struct prdma_hw_stats **set)
{
	return make_set(core->obj.dev, counter_descs, RTE_DIM(counter_descs), set);
}

int
net_counter_bind_qp(struct prdma_counter *core, struct prdma_qp *qp)
{
	add_qp(offsets_of(core), qp, -1);
	return 0;
}

void
net_counter_unbind_qp(struct prdma_counter *core, struct prdma_qp *qp)
{
	add_qp(offsets_of(core), qp, 1);
}

int
net_counter_read(struct prdma_counter *core, uint64_t *readings)
{
	uint64_t sums[QP_STAT_COUNT];
	struct prdma_qp *qp;

	memcpy(sums, offsets_of(core), sizeof(sums));
	LIST_FOREACH(qp, &core->qps, in_counter)
		add_qp(sums, qp, 1);
	memcpy(readings, sums + FIRST_STAT, QP_SET * sizeof(*sums));
	read_optional(readings + QP_SET, sums);
	return 0;
}
