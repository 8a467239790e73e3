/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Creating and destroying objects among many, and as the baseline among few.
 *
 * The same few more are created and destroyed again and again. Destroying an old one would also pay
 * for fetching it from memory.
 */

#include <stdlib.h>

#include "bench/qp_set.h"
#include "bench/rows.h"
#include "common/failure.h"

#define MANY 100000
#define FEW 10000
#define ROUND 1000
#define QP_DEPTH 4

/* The objects of one device. */
static struct population {
	struct qp_set set;
	enum prdma_res_type type; /* PRDMA_RES_QP or PRDMA_RES_MR */
	unsigned int count;
	void **objects;
} many, few;

static void *
create(const struct population *population)
{
	const struct endpoint *ep = &population->set.loopback.ends[0];
	static uint8_t page[4096];

	if (population->type == PRDMA_RES_QP)
		return qp_set_create_qp(ep, QP_DEPTH);
	return prdma_reg_mr(ep->pd, page, sizeof(page), ENDPOINT_ACCESS);
}

static int
destroy(const struct population *population, void *object)
{
	return population->type == PRDMA_RES_QP ? prdma_destroy_qp(object) : prdma_dereg_mr(object);
}

static int
grow(struct population *population, unsigned int count)
{
	while (count-- > 0) {
		void *object = create(population);

		if (object == NULL)
			return fail_as_prdma();
		population->objects[population->count++] = object;
	}
	return 0;
}

/* Destroys the newest, in the order of their creation. */
static int
shrink(struct population *population, unsigned int count)
{
	int result = 0;

	population->count -= count;
	for (unsigned int i = 0; i < count; i++)
		if (destroy(population, population->objects[population->count + i]) < 0)
			result = fail_as_prdma();
	return result;
}

static int
populate(struct population *population, enum prdma_res_type type, unsigned int count)
{
	population->type = type;
	population->objects = calloc(count + ROUND, sizeof(*population->objects));
	if (population->objects == NULL)
		return fail("no memory for %u objects", count);
	return qp_set_open(&population->set, 0) < 0 ? -1 : grow(population, count);
}

static int
open_populations(const struct row *row)
{
	bool of_qps = row->metric == &qp_create_metric || row->metric == &qp_destroy_metric;
	enum prdma_res_type type = of_qps ? PRDMA_RES_QP : PRDMA_RES_MR;

	return populate(&many, type, MANY) < 0 ? -1 : populate(&few, type, FEW);
}

static void
depopulate(struct population *population)
{
	shrink(population, population->count);
	qp_set_close(&population->set);
	free(population->objects);
	population->objects = NULL;
}

static void
close_populations(void)
{
	depopulate(&many);
	depopulate(&few);
}

static int
churn(const struct trial *trial, struct figure *figure)
{
	struct population *population = trial->of_baseline ? &few : &many;
	const struct row *row = trial->row;
	bool of_creation = row->metric == &qp_create_metric || row->metric == &mr_create_metric;
	uint64_t start = rte_rdtsc(), deadline = start + trial->seconds * rte_get_tsc_hz();
	uint64_t cycles = 0, objects = 0;

	do {
		uint64_t middle, end;

		if (grow(population, ROUND) < 0)
			return -1;
		middle = rte_rdtsc();
		if (shrink(population, ROUND) < 0)
			return -1;
		end = rte_rdtsc();
		cycles += of_creation ? middle - start : end - middle;
		objects += ROUND;
		start = end;
	} while (start < deadline);
	figure->value = 1e9 * cycles / rte_get_tsc_hz() / objects;
	return 0;
}

const struct metric qp_create_metric = {"ns", churn, .open = open_populations,
					.close = close_populations};
const struct metric qp_destroy_metric = {"ns", churn, .open = open_populations,
					 .close = close_populations};
const struct metric mr_create_metric = {"ns", churn, .open = open_populations,
					.close = close_populations};
const struct metric mr_destroy_metric = {"ns", churn, .open = open_populations,
					 .close = close_populations};
