/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Completion channels and asynchronous events.
 *
 * The stock ibv_ack_ calls count acknowledgements in an object's public part. So an event is
 * acknowledged to the core at once and counted in the handle, and destruction waits for the two
 * counts to meet.
 */

#include <stdlib.h>

#include "preload/engine/verbs.h"
#include "preload/engine/waiting.h"

void
await_acknowledgements(pthread_mutex_t *mutex, pthread_cond_t *cond, const uint32_t *completed,
		       uint32_t given)
{
	pthread_mutex_lock(mutex);
	while ((int32_t)(given - *completed) > 0)
		pthread_cond_wait(cond, mutex);
	pthread_mutex_unlock(mutex);
}

struct ibv_comp_channel *
verbs_create_comp_channel(struct ibv_context *context)
{
	HOLD_CANCELLATION();
	struct prdma_context *ctx = context_core(context);
	struct channel_handle *handle = ctx != NULL ? handle_alloc(sizeof(*handle)) : NULL;

	if (handle == NULL || (handle->core = prdma_create_comp_channel(ctx)) == NULL)
		return creation_failed(handle);
	HANDLE_ATTACH(handle, context);
	handle->ibv.fd = prdma_comp_channel_fd(handle->core);
	return &handle->ibv;
}

int
verbs_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	HOLD_CANCELLATION();
	struct channel_handle *handle = HANDLE(channel, channel);

	return handle_destroyed(handle, channel->context,
				IS_STALE(handle) ? 0 : prdma_destroy_comp_channel(handle->core));
}

/* Counts an event and describes it to the program. Returns false if no handle is left to name. */
typedef bool (*deliver_t)(struct prdma_object *about, struct event event, void *result);

static bool
try_take(struct event_queue *queue, deliver_t deliver, void *result)
{
	struct prdma_object *about;
	struct event event;
	bool taken = false;

	pthread_mutex_lock(&handles_lock);
	while (!taken && event_queue_try_take(queue, &about, &event))
		taken = deliver(about, event, result);
	pthread_mutex_unlock(&handles_lock);
	return taken;
}

static int
wait_and_take(struct prdma_object *owner, struct event_queue *queue, deliver_t deliver,
	      void *result)
{
	int ret = 0;

	for (unsigned int tries = 0; ret == 0 && !try_take(queue, deliver, result); tries++) {
		if (owner->type == PRDMA_RES_CTX) {
			progress_prepare_sleep(owner->dev);
			ret = event_queue_wait(queue);
		} else {
			ret = waiting_for_completion(owner->dev, queue, tries);
		}
	}
	return ret;
}

static void
put_owner(void *owner)
{
	HOLD_CANCELLATION();

	restrack_put(owner);
}

/* Programs close a device under a thread that waits for its events, and cancel that one later. */
static int
take(struct prdma_object *owner, struct event_queue *queue, deliver_t deliver, void *result)
{
	int ret;

	pthread_testcancel();
	restrack_get(&owner->res);
	pthread_cleanup_push(put_owner, &owner->res);
	ret = wait_and_take(owner, queue, deliver, result);
	pthread_cleanup_pop(true);
	return ret;
}

static bool
deliver_completion(struct prdma_object *about, struct event event __rte_unused, void *result)
{
	struct prdma_cq *core = container_of(about, struct prdma_cq, obj);
	struct cq_handle *cq = prdma_cq_context(core);

	cq->comp_events++;
	*(struct ibv_cq **)result = &cq->ibv;
	prdma_ack_cq_events(core, 1);
	return true;
}

int
verbs_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct prdma_comp_channel *core = CORE(channel, channel);
	int ret =
		core != NULL ? take(&core->obj, &core->events, deliver_completion, cq) : -rte_errno;

	if (ret == 0)
		*cq_context = (*cq)->cq_context;
	return as_minus_one(ret);
}

static bool
deliver_async(struct prdma_object *about, struct event event, void *result)
{
	struct ibv_async_event *out = result;
	struct prdma_async_event taken = {0};
	bool named = true;

	*out = (struct ibv_async_event){.event_type = event.type};
	if (about->type == PRDMA_RES_CQ) {
		taken.cq = container_of(about, struct prdma_cq, obj);
		out->element.cq = prdma_cq_context(taken.cq);
		HANDLE(cq, out->element.cq)->async_events++;
	} else if (about->type == PRDMA_RES_SRQ) {
		taken.srq = container_of(about, struct prdma_srq, obj);
		out->element.srq = prdma_srq_context(taken.srq);
		HANDLE(srq, out->element.srq)->async_events++;
	} else if (about->type == PRDMA_RES_QP) {
		taken.qp = container_of(about, struct prdma_qp, obj);
		out->element.qp = prdma_qp_context(taken.qp);
		/* An XRC QP can outlive the handle that made it. */
		named = out->element.qp != NULL;
		if (named)
			HANDLE(qp, out->element.qp)->async_events++;
	} else {
		out->element.port_num = event.port;
	}
	prdma_ack_async_event(&taken);
	return named;
}

int
verbs_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	struct prdma_context *ctx = context_core(context);

	if (ctx == NULL)
		return as_minus_one(-rte_errno);
	return as_minus_one(take(&ctx->obj, &ctx->async_events, deliver_async, event));
}
