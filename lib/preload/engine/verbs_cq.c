/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Completion queues, plain and extended. */

#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "preload/engine/verbs.h"
#include "preload/engine/waiting.h"

enum {
	TIMESTAMPS =
		IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
	KNOWN_INIT_BITS = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD,
	KNOWN_FLAGS = IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN,
};

static __rte_always_inline int
drive_and_poll(struct cq_handle *cq, int room, struct ibv_wc *wc, uint64_t *ns)
{
	enum progress_outlook outlook = PROGRESS_WORKING;
	struct prdma_device *dev;
	int count;

	if (IS_STALE(cq))
		return refuse_stale();
	dev = cq->core->obj.dev;
	count = dev->ops.poll_cq(cq->core, room, wc, ns);
	if ((count == 0 || !progress_can_wait(dev)) && progress_drive(dev) && count == 0)
		count = dev->ops.poll_cq(cq->core, room, wc, ns);
	if (count == 0) {
		outlook = PROGRESS_POLLING;
		/* A program arms a CQ, drains it, and then sleeps on the channel's descriptor. */
		if (unlikely(atomic_load_explicit(&cq->just_armed, memory_order_relaxed))) {
			atomic_store_explicit(&cq->just_armed, false, memory_order_relaxed);
			outlook = PROGRESS_WAITING;
		}
	}
	progress_leave(dev, outlook);
	return count;
}

static int
poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	return likely(room >= 0) ? drive_and_poll(HANDLE(cq, cq), room, wc, NULL) : 0;
}

static int
req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	struct prdma_cq *core = CORE(cq, cq);
	int ret = core != NULL ? prdma_req_notify_cq(core, solicited_only) : -rte_errno;

	if (ret == 0 && cq->channel != NULL && !waiting_expect_event(core->obj.dev)) {
		atomic_store_explicit(&HANDLE(cq, cq)->just_armed, true, memory_order_relaxed);
		progress_prepare_sleep(core->obj.dev);
	}
	return as_errno(ret);
}

static struct cq_handle *
handle_of(struct ibv_cq_ex *cq)
{
	return container_of(cq, struct cq_handle, ex);
}

static uint64_t *
time_slot(struct cq_handle *cq)
{
	return cq->timestamps ? &cq->current_ns : NULL;
}

static int
show_current(struct cq_handle *cq, int count)
{
	if (count <= 0)
		return count == 0 ? ENOENT : -count;
	cq->ex.wr_id = cq->current.wr_id;
	cq->ex.status = cq->current.status;
	return 0;
}

static void
end_poll(struct ibv_cq_ex *ex)
{
	if (!handle_of(ex)->single_threaded)
		pthread_mutex_unlock(&handle_of(ex)->polling);
}

static int
start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct cq_handle *cq = handle_of(ex);
	int ret;

	/* Before the lock, which a thread of the parent may have held. */
	if (IS_STALE(cq))
		return -refuse_stale();
	if (unlikely(attr != NULL && attr->comp_mask != 0))
		return EINVAL;
	if (!cq->single_threaded)
		pthread_mutex_lock(&cq->polling);
	ret = show_current(cq, drive_and_poll(cq, 1, &cq->current, time_slot(cq)));
	if (ret != 0)
		end_poll(ex);
	return ret;
}

/* One at a time, since the program may stop at any and leave the rest to ibv_poll_cq(). */
static int
next_poll(struct ibv_cq_ex *ex)
{
	struct cq_handle *cq = handle_of(ex);
	int count = 0;

	if (!IS_STALE(cq))
		count = cq->core->obj.dev->ops.poll_cq(cq->core, 1, &cq->current, time_slot(cq));
	/* Some programs wait here, and never end the poll. */
	if (count == 0)
		count = drive_and_poll(cq, 1, &cq->current, time_slot(cq));
	return show_current(cq, count);
}

#define READER(type, field)                            \
	static type read_##field(struct ibv_cq_ex *cq) \
	{                                              \
		return handle_of(cq)->current.field;   \
	}

READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(unsigned int, wc_flags)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

static uint64_t
read_completion_ts(struct ibv_cq_ex *cq)
{
	return handle_of(cq)->current_ns;
}

static uint64_t
read_completion_wallclock_ns(struct ibv_cq_ex *ex)
{
	const struct cq_handle *cq = handle_of(ex);
	struct timespec wall;
	uint64_t now;

	prdma_query_clock(cq->core->obj.dev, &now);
	clock_gettime(CLOCK_REALTIME, &wall);
	return SECONDS(wall.tv_sec) + wall.tv_nsec - (now - cq->current_ns);
}

/* A field that the CQ could not be asked for. */
static uint64_t
read_unknown(struct ibv_cq_ex *cq __rte_unused)
{
	return 0;
}

static const struct ibv_cq_ex extended_cq = {
	.start_poll = start_poll,
	.next_poll = next_poll,
	.end_poll = end_poll,
	.read_opcode = read_opcode,
	.read_vendor_err = read_vendor_err,
	.read_byte_len = read_byte_len,
	.read_imm_data = read_imm_data,
	.read_qp_num = read_qp_num,
	.read_src_qp = read_src_qp,
	.read_wc_flags = read_wc_flags,
	.read_slid = read_slid,
	.read_sl = read_sl,
	.read_dlid_path_bits = read_dlid_path_bits,
	.read_completion_ts = read_completion_ts,
	.read_completion_wallclock_ns = read_completion_wallclock_ns,
};

static uint32_t
creation_flags(const struct ibv_cq_init_attr_ex *attr)
{
	return (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? attr->flags : 0;
}

static int
translate(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr,
	  struct prdma_cq_init_attr *init)
{
	if (attr->comp_vector >= (uint32_t)context->num_comp_vectors)
		return REFUSE(EINVAL, "comp_vector is %u, but num_comp_vectors is %d",
			      attr->comp_vector, context->num_comp_vectors);
	if ((attr->comp_mask & ~KNOWN_INIT_BITS) != 0 || (creation_flags(attr) & ~KNOWN_FLAGS) != 0)
		return REFUSE(EINVAL, "a CQ's comp_mask or flags have unknown bits");
	if ((attr->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ||
	    (creation_flags(attr) & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0)
		return REFUSE(EOPNOTSUPP, "of a CQ's options, only SINGLE_THREADED is supported");
	if ((attr->wc_flags & ~(uint64_t)(IBV_WC_STANDARD_FLAGS | TIMESTAMPS)) != 0)
		return REFUSE(EOPNOTSUPP,
			      "a CQ's wc_flags may be the standard ones and timestamps");

	init->cqe = attr->cqe;
	if ((attr->wc_flags & TIMESTAMPS) != 0)
		init->comp_mask |= PRDMA_CQ_INIT_TIMESTAMPS;
	if (attr->channel == NULL)
		return 0;
	init->comp_mask |= PRDMA_CQ_INIT_CHANNEL;
	init->channel = SIBLING_CORE(channel, attr->channel, context);
	return init->channel != NULL ? 0 : -rte_errno;
}

/* The core has its own count, but programs can read this one. */
static void
count_user(struct ibv_comp_channel *channel, int change)
{
	if (channel != NULL)
		__atomic_fetch_add(&channel->refcnt, change, __ATOMIC_RELAXED);
}

static struct ibv_cq_ex *
create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	HOLD_CANCELLATION();
	struct prdma_context *ctx = context_core(context);
	struct cq_handle *cq = ctx != NULL ? handle_alloc(sizeof(*cq)) : NULL;
	struct prdma_cq_init_attr init = {.cq_context = cq};

	if (cq == NULL || translate(context, attr, &init) != 0 ||
	    (cq->core = prdma_create_cq(ctx, &init)) == NULL)
		return creation_failed(cq);
	cq->timestamps = cq->core->timestamps;
	cq->single_threaded = creation_flags(attr) != 0;
	cq->ex = extended_cq;
	fill_empty_slots(&cq->ex.start_poll, cq->newer_slots + NEWER_SLOTS, read_unknown);
	HANDLE_ATTACH(cq, context);
	cq->ex.channel = attr->channel;
	cq->ex.cq_context = attr->cq_context;
	cq->ex.handle = cq->core->obj.res.id;
	cq->ex.cqe = (int)prdma_cq_size(cq->core);
	pthread_mutex_init(&cq->ex.mutex, NULL);
	pthread_cond_init(&cq->ex.cond, NULL);
	pthread_mutex_init(&cq->polling, NULL);
	count_user(attr->channel, 1);
	return &cq->ex;
}

struct ibv_cq *
verbs_create_cq(struct ibv_context *context, int cqe, void *cq_context,
		struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq_init_attr_ex attr = {cqe, cq_context, channel, vector};

	return ibv_cq_ex_to_cq(create_cq_ex(context, &attr));
}

int
verbs_resize_cq(struct ibv_cq *cq, int cqe)
{
	HOLD_CANCELLATION();
	struct prdma_cq *core = CORE(cq, cq);
	int ret = core != NULL ? prdma_resize_cq(core, cqe) : -rte_errno;

	if (ret == 0)
		cq->cqe = (int)prdma_cq_size(core);
	return as_errno(ret);
}

int
verbs_destroy_cq(struct ibv_cq *cq)
{
	HOLD_CANCELLATION();
	struct cq_handle *handle = HANDLE(cq, cq);
	int ret = 0;

	if (!IS_STALE(handle)) {
		pthread_mutex_lock(&handles_lock);
		ret = prdma_destroy_cq(handle->core);
		if (ret == 0)
			count_user(cq->channel, -1);
		pthread_mutex_unlock(&handles_lock);
	}
	if (ret == 0 && !is_inherited(handle->generation)) {
		await_acknowledgements(&cq->mutex, &cq->cond, &cq->comp_events_completed,
				       handle->comp_events);
		await_acknowledgements(&cq->mutex, &cq->cond, &cq->async_events_completed,
				       handle->async_events);
	}
	return handle_destroyed(handle, cq->context, ret);
}

void
add_cq_operations(struct verbs_context *verbs)
{
	verbs->context.ops.poll_cq = poll_cq;
	verbs->context.ops.req_notify_cq = req_notify_cq;
	verbs->create_cq_ex = create_cq_ex;
}
