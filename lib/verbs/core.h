/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_VERBS_CORE_H
#define PRDMA_VERBS_CORE_H

/* What the core's files share, and drivers do not see. */

#include "verbs/driver.h"
#include "verbs/gid.h"

/* Refuses a missing handle or argument by name. */
#define REFUSE_MISSING(argument) REFUSE(EINVAL, "%s: %s is NULL", __func__, argument)

#define REFUSE_UNSUPPORTED(dev) \
	REFUSE(EOPNOTSUPP, "%s: the driver of %s lacks this operation", __func__, (dev)->name)

/* How the generic code treats one type of object. */
struct object_kind {
	const char *name;
	size_t core_size;
	bool of_services; /* no driver has a part in it, and their lock comes before its own */
	const char *limit_name;			  /* NULL if their number is not limited */
	size_t limit_offset;			  /* of an int in struct prdma_device */
	int (*destroy)(struct prdma_object *obj); /* all that can fail, and then the rest */
	int (*describe)(struct prdma_object *obj, struct prdma_res_info *info); /* optional */
};

#define OBJECT_LIMIT(member) \
	.limit_name = #member, .limit_offset = offsetof(struct prdma_device, attr.member)

extern const struct object_kind context_kind, pd_kind, mr_kind, cq_kind, qp_kind, srq_kind, ah_kind,
	mw_kind, xrcd_kind, dm_kind, comp_channel_kind, counter_kind, mad_agent_kind,
	cm_channel_kind, cm_id_kind;
extern const struct object_kind *const object_kinds[PRDMA_RES_TYPES];

/*
 * An object is made in three steps: object_alloc(), the driver's operation, and object_publish()
 * with that operation's result. If the last fails, nothing of the object is left.
 */
void *object_alloc(struct prdma_device *dev, struct prdma_context *ctx, enum prdma_res_type type);
void *object_publish(struct prdma_object *obj, int driver_result);

/* Keeps "parent" from being destroyed before "obj". */
void object_use(struct prdma_object *obj, struct prdma_object *parent);
void object_replace_parent(struct prdma_object *obj, struct prdma_object *old,
			   struct prdma_object *parent);
int object_destroy(struct prdma_object *obj);

/* Takes the lock of an object that is not destroyed. Pair with restrack_unlock(). */
int object_lock(struct prdma_object *obj);

/*
 * A listed object, referenced and locked: the one with an id, or the next as in restrack_next().
 * Pair with object_unlock_put().
 */
struct prdma_object *object_find_locked(struct prdma_device *dev, enum prdma_res_type type,
					uint32_t id);
struct prdma_object *object_next_locked(struct prdma_device *dev, enum prdma_res_type type,
					uint64_t *cursor);
/* The port matters for QPs 0 and 1 alone. */
struct prdma_qp *qp_find_locked(struct prdma_device *dev, uint8_t port, uint32_t qp_num);
void object_unlock_put(struct prdma_object *obj);

/* Of an object that is locked. */
int object_describe(struct prdma_object *obj, struct prdma_res_info *info);

/* Of a QP that is locked; 0 if it has none yet. */
static inline uint8_t
qp_port(const struct prdma_qp *qp)
{
	return qp->special_port != 0 ? qp->special_port : qp->attr.port_num;
}

/* QPs 0 and 1 of each port need ids of their own. */
static inline uint32_t
qp_id(uint8_t port, uint32_t qp_num)
{
	return qp_num <= 1 ? (uint32_t)port << 24 | qp_num : qp_num;
}

/* 0, or a refusal if "field", which names "other", is NULL or of another context than "ctx". */
int check_sibling(const struct prdma_context *ctx, const void *other, const char *field);

/*
 * The first step in destroying an object that has events: EBUSY if the program has taken some and
 * not acknowledged them. If a later step fails, call event_queue_restore().
 */
int withhold_events(struct prdma_object *obj, struct event_queue *queue,
		    struct event_source *source);

/* Logs each object of a context, or with NULL of the whole device. */
void objects_report_leaks(struct prdma_device *dev, const struct prdma_context *ctx);
int objects_destroy_all(struct prdma_context *ctx);

/* "dm" is NULL for ordinary memory. */
struct prdma_mr *mr_create(struct prdma_mr_spec spec, struct prdma_dm *dm);

/* With a number other than 0, a handle on that XRC_RECV QP of another process's. */
struct prdma_qp *qp_create(struct prdma_pd *pd, struct prdma_qp_init_attr *attr,
			   uint32_t shared_qp_num);

/* The order in which the built-in clients are added. */
enum client_rank {
	CLIENT_OF_PROGRAM,
	CLIENT_RANK_mad,
	CLIENT_RANK_cm,
	CLIENT_RANK_telemetry,
};

struct prdma_client {
	TAILQ_ENTRY(prdma_client) link;
	char name[PRDMA_NAME_SIZE];
	prdma_client_add_t add; /* NULL in a built-in one that takes every device */
	prdma_client_remove_t remove;
	void *arg;
	enum client_rank rank;
};

/* A client that is there from the start, and without which a device is not registered. */
#define BUILTIN_CLIENT(id, add_function, remove_function) \
	RTE_INIT(add_##id##_client)                       \
	{                                                 \
		static struct prdma_client client = {     \
			.name = #id,                      \
			.add = (add_function),            \
			.remove = (remove_function),      \
			.rank = CLIENT_RANK_##id,         \
		};                                        \
		client_add_builtin(&client);              \
	}
void client_add_builtin(struct prdma_client *client);

/* In a forked child: no device is left, and no lock is held. */
void registry_forget_parent(void);

/* For users that read no asynchronous events, and so need no descriptor. */
struct prdma_context *context_open_without_events(struct prdma_device *dev);
struct prdma_context *context_open_internal(struct prdma_device *dev, const char *component);

/* prdma_query_port_stats(), for all of the processes that share the port: to others, one host. */
int port_stats_of_host(struct prdma_device *dev, uint8_t port, struct prdma_stat *stats,
		       unsigned int room);

/* These two do not block. */
enum ibv_mtu port_active_mtu(struct prdma_device *dev, uint8_t port, const union ibv_gid *to);
bool port_gid(struct prdma_device *dev, uint8_t port, unsigned int index, union ibv_gid *gid);
bool port_find_gid(struct prdma_device *dev, uint8_t port, const union ibv_gid *address,
		   uint32_t interface, struct prdma_gid_match *match);
/* Brings the GIDs up to date with the host's addresses, if they follow those. It may block. */
void device_catch_up(struct prdma_device *dev, enum prdma_catch_up how);

static inline int
ah_resolve(struct prdma_ah *ah)
{
	return ah->obj.dev->ops.resolve_ah != NULL ? ah->obj.dev->ops.resolve_ah(ah) : 0;
}

int device_check_driver(const struct prdma_device *dev);

/* 0, or a refusal that names the field and the limit. */
int check_limit(const struct prdma_device *dev, const char *field, uint64_t value,
		const char *limit_name, uint64_t limit);

/* Fills a caller's struct, which may be older and shorter than ours, or newer and longer. */
void copy_out(void *theirs, size_t their_size, const void *ours, size_t our_size);

/* Checks a modify against the state table and the device, and works out its result. */
int qp_plan_change(struct prdma_qp *qp, enum ibv_qp_state from, const struct ibv_qp_attr *attr,
		   int mask, struct prdma_qp_change *change);

#endif /* PRDMA_VERBS_CORE_H */
