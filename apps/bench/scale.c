/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * What many connections cost, beside few.
 *
 * The two sides of each ratio have devices of their own, so that their tables differ too. Among
 * many active QPs every WRITE has an ACK of its own, while among few one ACK serves several. The
 * QPs are posted to in one order, which lets a lane fetch the next ahead.
 *
 * A QP's memory is what the connections add to the EAL's heap and to the process's private pages.
 * They have queues of depth 0 and a READ depth of 1.
 */

#include <inttypes.h>
#include <malloc.h>
#include <string.h>

#include <rte_malloc.h>

#include "bench/plain.h"
#include "bench/qp_set.h"
#include "bench/rows.h"
#include "common/failure.h"
#include "common/lcore_pair.h"

#define MANY_ACTIVE 10000
#define FEW_ACTIVE 16
#define IDLE 60000
#define MEASURED 10000
#define DEPTH SCALE_MAX_BATCH
#define IN_FLIGHT (FEW_ACTIVE * DEPTH)
#define REAP_BURST 64

static struct qp_set many, few;

/* WRITEs to each connection in turn. Message n of QP q carries both numbers, to a slot of q's. */
static struct rotation {
	const struct qp_set *set;
	unsigned int batch;
	unsigned int next;
	unsigned int in_flight;
	uint64_t completed;
	uint64_t deadline;
	bool failed;
	struct {
		uint32_t posted, completed;
	} counts[MANY_ACTIVE];
	uint64_t words[DEPTH];
	struct ibv_sge sges[DEPTH];
	struct ibv_send_wr wrs[DEPTH];
	uint64_t slots[MANY_ACTIVE * DEPTH] __rte_cache_aligned;
} rotation;

struct side {
	struct prdma_device *dev;
	bool posts;
};

static uint64_t
stamp(unsigned int qp, uint32_t message)
{
	return (uint64_t)(qp + 1) << 32 | message;
}

static int
post_turns(struct rotation *r)
{
	while (r->in_flight + r->batch <= IN_FLIGHT) {
		unsigned int qp = r->next;

		if (r->counts[qp].posted - r->counts[qp].completed + r->batch > DEPTH)
			break;
		for (unsigned int i = 0; i < r->batch; i++) {
			r->words[i] = stamp(qp, r->counts[qp].posted++);
			r->wrs[i].wr_id = qp;
			r->wrs[i].wr.rdma.remote_addr = (uintptr_t)&r->slots[qp * r->batch + i];
		}
		if (prdma_post_send(r->set->connections[qp][0], r->wrs, NULL) < 0)
			return fail_as_prdma();
		r->in_flight += r->batch;
		r->next = qp + 1 < r->set->count ? qp + 1 : 0;
	}
	return 0;
}

static int
reap_turns(struct rotation *r)
{
	struct ibv_wc wcs[REAP_BURST];
	int count = prdma_poll_cq(r->set->loopback.ends[0].cq, REAP_BURST, wcs);

	if (count < 0)
		return fail("the completion queue overran");
	for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
		if (wc->status != IBV_WC_SUCCESS)
			return fail("QP %u: %s", wc->qp_num, prdma_wc_status_str(wc->status));
		r->counts[wc->wr_id].completed += r->batch;
		r->in_flight -= r->batch;
		r->completed += r->batch;
	}
	return 0;
}

static bool
step_rotation(void *arg)
{
	const struct side *side = arg;
	struct rotation *r = &rotation;
	bool posting;

	prdma_poll_lane(side->dev, 0);
	if (!side->posts || r->failed)
		return false;
	posting = r->completed == 0 || rte_rdtsc() < r->deadline;
	r->failed = reap_turns(r) < 0 || (posting && post_turns(r) < 0);
	return posting || r->in_flight > 0;
}

static int
audit_slots(const struct rotation *r)
{
	for (unsigned int slot = 0; slot < r->set->count * r->batch; slot++) {
		unsigned int qp = slot / r->batch;
		uint32_t posted = r->counts[qp].posted;
		uint64_t last = posted == 0 ? 0 : stamp(qp, posted - r->batch + slot % r->batch);

		if (r->slots[slot] != last)
			return fail("bad data: connection %u wrote %#" PRIx64 ", not %#" PRIx64, qp,
				    r->slots[slot], last);
	}
	return 0;
}

static void
chain_requests(struct rotation *r, uint32_t rkey)
{
	for (unsigned int i = 0; i < r->batch; i++) {
		bool last = i == r->batch - 1;

		r->sges[i] = (struct ibv_sge){(uintptr_t)&r->words[i], sizeof(r->words[i])};
		r->wrs[i] = (struct ibv_send_wr){
			.next = last ? NULL : &r->wrs[i + 1],
			.sg_list = &r->sges[i],
			.num_sge = 1,
			.opcode = IBV_WR_RDMA_WRITE,
			.send_flags = IBV_SEND_INLINE | (last ? IBV_SEND_SIGNALED : 0),
			.wr.rdma.rkey = rkey,
		};
	}
}

static int
rotate(const struct trial *trial, struct figure *figure)
{
	const struct qp_set *set = trial->of_baseline ? &few : &many;
	const struct endpoint *ends = set->loopback.ends;
	struct side sides[2] = {{ends[0].dev, true}, {ends[1].dev, false}};
	struct rotation *r = memset(&rotation, 0, sizeof(rotation));
	struct prdma_mr *mr = prdma_reg_mr(ends[1].pd, r->slots, sizeof(r->slots), ENDPOINT_ACCESS);
	uint64_t start = rte_rdtsc();

	if (mr == NULL)
		return fail_as_prdma();
	r->set = set;
	r->batch = trial->row->batch;
	r->deadline = start + trial->seconds * rte_get_tsc_hz();
	chain_requests(r, prdma_mr_rkey(mr));
	lcore_pair_run(step_rotation, &sides[0], &sides[1], false);
	figure->value = (double)r->completed * rte_get_tsc_hz() / (rte_rdtsc() - start) / 1e6;
	prdma_dereg_mr(mr);
	return r->failed ? -1 : audit_slots(r);
}

static int
open_sets(unsigned int larger, unsigned int smaller, unsigned int depth)
{
	if (qp_set_open(&many, larger) < 0 || qp_set_open(&few, smaller) < 0 ||
	    qp_set_connect(&many, larger, depth) < 0)
		return -1;
	return qp_set_connect(&few, smaller, depth);
}

static int
open_active(const struct row *row __rte_unused)
{
	return open_sets(MANY_ACTIVE, FEW_ACTIVE, DEPTH);
}

static int
open_idle(const struct row *row __rte_unused)
{
	return open_sets(IDLE, 0, 1);
}

static void
close_sets(void)
{
	qp_set_close(&many);
	qp_set_close(&few);
}

static int
stream_among_idle(const struct trial *trial, struct figure *figure)
{
	struct traffic_result result;

	if (trial_run(trial, trial->of_baseline ? &few.loopback : &many.loopback, TRAFFIC_STREAM,
		      &result) < 0)
		return -1;
	figure->value = result.mega_messages_per_second;
	return 0;
}

/* With the header and the padding of each block. */
static double
eal_heap_bytes(void)
{
	struct rte_malloc_socket_stats stats;
	double bytes = 0;

	for (unsigned int i = 0; i < rte_socket_count(); i++)
		if (rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &stats) == 0)
			bytes += stats.heap_allocsz_bytes;
	return bytes;
}

/* What malloc() and mmap() hold. The EAL's heap is a shared mapping, so it is not in this. */
static int
count_private_bytes(double *bytes)
{
	malloc_trim(0);
	*bytes = status_kib("RssAnon:") * 1024.0;
	return *bytes > 0 ? 0 : fail("/proc/self/status has no RssAnon:");
}

static int
measure_memory_of(struct qp_set *set, struct figure *figure)
{
	double heap = eal_heap_bytes(), before, after;

	if (count_private_bytes(&before) < 0 || qp_set_connect(set, MEASURED, 0) < 0 ||
	    count_private_bytes(&after) < 0)
		return -1;
	figure->details[0] = (eal_heap_bytes() - heap) / (2 * MEASURED);
	figure->details[1] = (after - before) / (2 * MEASURED);
	figure->value = figure->details[0] + figure->details[1];
	return 0;
}

/* On new devices each time, as their tables would not grow twice. */
static int
measure_memory(const struct trial *trial __rte_unused, struct figure *figure)
{
	int result = qp_set_open(&many, MEASURED) < 0 ? -1 : measure_memory_of(&many, figure);

	qp_set_close(&many);
	return result;
}

const struct metric active_qps_metric = {"Mmsg/s", rotate, .open = open_active,
					 .close = close_sets};
const struct metric idle_qps_metric = {"Mmsg/s", stream_among_idle, .open = open_idle,
				       .close = close_sets};
const struct metric qp_memory_metric = {
	"B", measure_memory, {"eal_heap", "elsewhere"}, .stands_alone = true};
