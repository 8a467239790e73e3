/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_VERBS_DRIVER_H
#define PRDMA_VERBS_DRIVER_H

/*
 * All that a driver sees of the core.
 *
 * A driver's device and each of its objects is a container that starts with the core's struct. The
 * core allocates it zeroed, checks the caller's arguments, fills in its own part and calls the
 * driver. An operation fails with REFUSE(), so that the caller learns why.
 *
 * Each object embeds the libibverbs struct of its kind, which holds what the two have in common.
 */

#include <assert.h>
#include <net/if.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include <prdma_capture.h>
#include <prdma_datagram.h>
#include <prdma_embed.h>
#include <prdma_event.h>
#include <prdma_mad.h>
#include <prdma_memory.h>
#include <prdma_res.h>
#include <prdma_srq.h>
#include <prdma_status.h>

#include "base/fault_guard.h"
#include "base/log.h"
#include "base/mem.h"
#include "restrack/restrack.h"
#include "stats/hw_stats.h"
#include "verbs/event_queue.h"
#include "verbs/services.h"
#include "verbs/sharing.h"

enum {
	PRDMA_RES_TYPES = PRDMA_RES_CM_ID + 1,
	PRDMA_MAX_PARENTS = 4,
	PRDMA_PSN_MASK = 0xffffff,
	PRDMA_QPN_MASK = 0xffffff,
	PRDMA_SOURCE_GIDS = UINT8_MAX + 1, /* that an sgid_index can name */
	PRDMA_OUI = 0x027072, /* locally administered, since prdma has none registered */
};

struct prdma_object {
	struct restrack_entry res; /* its lock is held around modify, query and destroy */
	struct prdma_device *dev;
	struct prdma_context *ctx;
	struct prdma_object *parents[PRDMA_MAX_PARENTS]; /* kept busy while this object lives */
	atomic_uint users;
	enum prdma_res_type type;
};

struct prdma_context {
	struct prdma_object obj;
	struct event_queue async_events;
	struct event_source port_events;
	bool internal; /* the services' own: the limits are for programs, and its CQs wake them */
	bool posts_as_nic; /* its QPs take the odd requests that a NIC's provider takes */
};

struct prdma_comp_channel {
	struct prdma_object obj;
	struct event_queue events;
};

struct prdma_pd {
	struct prdma_object obj;
	struct ibv_pd ibv;
};

struct prdma_mr_spec {
	struct prdma_pd *pd;
	void *addr;
	size_t length;
	uint64_t iova;
	unsigned int access;
	bool key_is_chosen;
	uint32_t key;
};

struct prdma_mr {
	struct prdma_object obj;
	struct ibv_mr ibv; /* the driver sets lkey and rkey */
	struct prdma_mr_spec spec;
	struct prdma_dm *dm; /* if the memory is the device's */
};

struct prdma_mw {
	struct prdma_object obj;
	struct ibv_mw ibv; /* the driver sets rkey */
	struct prdma_pd *pd;
};

struct prdma_dm {
	struct prdma_object obj;
	void *memory; /* the driver sets it */
	size_t length;
};

struct prdma_ah {
	struct prdma_object obj;
	struct ibv_ah ibv;
	struct prdma_pd *pd;
	uint8_t port;
};

/* One opening of a domain. */
struct prdma_xrcd {
	struct prdma_object obj;
	uint64_t domain;     /* the same in all openings of one domain, and never 0 */
	struct kept_fd file; /* if it has one; open, so that its inode names no other */
};

struct prdma_cq {
	struct prdma_object obj;
	struct ibv_cq ibv; /* the driver may raise cqe */
	struct prdma_comp_channel *channel;
	struct event_source notifications;
	struct event_source async_events;
	bool timestamps;
	bool notifies; /* it may be armed */
};

struct prdma_srq {
	struct prdma_object obj;
	struct ibv_srq ibv;
	struct ibv_srq_attr attr; /* without the limit, which only the driver knows to be armed */
	struct prdma_pd *pd;
	struct prdma_xrcd *xrcd;
	struct prdma_cq *cq; /* with an xrcd */
	uint32_t srq_num;    /* with an xrcd, the driver sets it */
	struct event_source async_events;
};

/* Where a QP's receives come from, unless from an SRQ. */
enum prdma_receives {
	PRDMA_RECEIVES_POSTED,
	PRDMA_RECEIVES_REFILLED, /* PRDMA_QP_INIT_REFILL */
	PRDMA_RECEIVES_MBUFS,	 /* PRDMA_QP_INIT_MBUFS */
};

struct prdma_qp {
	struct prdma_object obj;
	/* QPs are many, so it has only these of struct ibv_qp. */
	struct {
		void *qp_context;
		uint32_t qp_num; /* the driver sets it, and rests a freed one */
		enum ibv_qp_type qp_type;
	} ibv;
	struct ibv_qp_attr attr; /* as last modified; the driver may raise cap at creation */
	struct prdma_pd *pd;	 /* this and the next four are NULL where the type has none */
	struct prdma_cq *send_cq;
	struct prdma_cq *recv_cq;
	struct prdma_srq *srq;
	struct prdma_xrcd *xrcd;
	struct event_source async_events;
	struct prdma_counter *counter;
	LIST_ENTRY(prdma_qp) in_counter;
	uint32_t lane; /* unless the program chose it, the driver may change it to suit the port */
	uint32_t openings;    /* by prdma_open_qp() */
	uint32_t groups;      /* that it is attached to */
	uint8_t special_port; /* if not 0, the core has set qp_num to 0 or 1 */
	bool sq_sig_all;
	bool lane_is_chosen;
	bool number_is_chosen; /* and so the core has set qp_num */
	uint8_t receives;      /* enum prdma_receives */
	bool closing;	       /* its last handle is being destroyed, so it may not be opened */
};

/* It and its list of QPs stay as they are during each of its operations. */
struct prdma_counter {
	struct prdma_object obj;
	struct prdma_hw_stats *set;
	LIST_HEAD(, prdma_qp) qps;
	LIST_ENTRY(prdma_counter) link;
	unsigned int flags;	  /* of enum prdma_counter_flag */
	enum ibv_qp_type qp_type; /* of its first QP */
	uint8_t port;
};

/* One checked call of prdma_modify_qp(). */
struct prdma_qp_change {
	enum ibv_qp_state from;
	int mask;		 /* what the caller named */
	struct ibv_qp_attr attr; /* every attribute, and the state, as they are to be */
};

/* Bits of what process_mad returns. */
enum prdma_mad_result {
	PRDMA_MAD_SUCCESS = 1 << 0, /* without it, an unclaimed Get or Set is not answered */
	PRDMA_MAD_REPLY = 1 << 1,
	PRDMA_MAD_CONSUMED = 1 << 2,
};

/* Of each port. With "enabled" the core runs QP 1, its agents and the connection manager. */
struct prdma_mad_config {
	uint32_t enabled;
	uint32_t send_queue;
	uint32_t recv_queue;
	uint32_t pool;
	uint32_t jumbo_pool; /* 0 for no jumbo MADs, which also need a path MTU of 2048 */
	uint32_t max_cm_id;
	/* If not 0, the top byte of the ids by which answers find their way to this device. */
	uint8_t tag;
};

/* How a port sends from an address of its own. */
struct prdma_gid_match {
	union ibv_gid gid; /* that address, or a loopback if no sgid_index names it */
	uint8_t index;
	bool is_tentative;
};

/* The size of a container, for object_size[] and prdma_device_alloc(). */
#define PRDMA_CONTAINER_SIZE(type, core_member)                                            \
	(sizeof(type) + 0 * sizeof(struct {                                                \
				static_assert(offsetof(type, core_member) == 0,            \
					      "the core's part must start the container"); \
				char unused;                                               \
			}))

/*
 * A driver has the types up to PRDMA_RES_MR. It has each later one if it gives that a size, and
 * then needs the operations that go with it. A destroy that fails leaves the object alive.
 */
struct prdma_driver_ops {
	size_t object_size[PRDMA_RES_TYPES];

	/* Required. query_device is asked once, at registration, and gives the ports and limits. */
	int (*query_device)(struct prdma_device *dev, struct ibv_device_attr *attr,
			    struct prdma_device_limits *limits);
	int (*query_port)(struct prdma_device *dev, uint8_t port, struct ibv_port_attr *attr);
	int (*reg_mr)(struct prdma_mr *mr);
	int (*dereg_mr)(struct prdma_mr *mr);
	int (*create_cq)(struct prdma_cq *cq);
	int (*destroy_cq)(struct prdma_cq *cq);
	/* "ns" is NULL unless timestamps are asked for, of a CQ that keeps them. */
	int (*poll_cq)(struct prdma_cq *cq, int room, struct ibv_wc *wc, uint64_t *ns);
	int (*create_qp)(struct prdma_qp *qp);
	int (*destroy_qp)(struct prdma_qp *qp);
	/* Returns a bare -EAGAIN if the QP has left change->from by itself; the core starts over.
	 */
	int (*modify_qp)(struct prdma_qp *qp, const struct prdma_qp_change *change);
	/* Brings up to date, in a copy of qp->attr, what changes by itself: the state and PSNs. */
	int (*query_qp)(struct prdma_qp *qp, struct ibv_qp_attr *attr);
	int (*post_send)(struct prdma_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
	int (*post_recv)(struct prdma_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

	/* Required with their type. modify_srq gets checked values, and query_srq adds the limit.
	 */
	int (*create_srq)(struct prdma_srq *srq);
	int (*destroy_srq)(struct prdma_srq *srq);
	int (*modify_srq)(struct prdma_srq *srq, const struct ibv_srq_attr *attr, int mask);
	int (*query_srq)(struct prdma_srq *srq, struct ibv_srq_attr *attr);
	int (*post_srq_recv)(struct prdma_srq *srq, struct ibv_recv_wr *wr,
			     struct ibv_recv_wr **bad_wr);
	int (*create_ah)(struct prdma_ah *ah, const struct ibv_ah_attr *attr);
	int (*destroy_ah)(struct prdma_ah *ah);
	int (*alloc_mw)(struct prdma_mw *mw);
	int (*dealloc_mw)(struct prdma_mw *mw);
	int (*alloc_dm)(struct prdma_dm *dm, size_t alignment);
	int (*free_dm)(struct prdma_dm *dm);
	int (*req_notify_cq)(struct prdma_cq *cq, bool solicited_only);
	int (*counter_alloc_stats)(struct prdma_counter *counter, struct prdma_hw_stats **set);
	int (*counter_bind_qp)(struct prdma_counter *counter, struct prdma_qp *qp);
	void (*counter_unbind_qp)(struct prdma_counter *counter, struct prdma_qp *qp);
	int (*counter_read)(struct prdma_counter *counter, uint64_t *readings);

	/* Hooks, for a driver that has something to do at these moments. */
	int (*open_context)(struct prdma_context *ctx);
	int (*close_context)(struct prdma_context *ctx);
	int (*alloc_pd)(struct prdma_pd *pd);
	int (*dealloc_pd)(struct prdma_pd *pd);
	/* The counter has its set by then. counter_fini follows each counter_init that succeeds. */
	int (*counter_init)(struct prdma_counter *counter);
	void (*counter_fini)(struct prdma_counter *counter);
	/*
	 * Frees the driver's own allocations. It runs once, at the last reference, on any thread,
	 * and also for a device that is half built or never registered.
	 */
	void (*release)(struct prdma_device *dev);

	/* Optional: the call gives EOPNOTSUPP without. */
	int (*poll_lane)(struct prdma_device *dev, unsigned int lane);
	/*
	 * These two must not block, and come together. The index is below gid_count, and an empty
	 * entry gives false. An interface is the kernel's index of it, or 0 for none or any.
	 */
	bool (*query_gid)(struct prdma_device *dev, uint8_t port, unsigned int index,
			  union ibv_gid *gid, uint32_t *interface);
	bool (*find_gid)(struct prdma_device *dev, uint8_t port, const union ibv_gid *address,
			 uint32_t interface, struct prdma_gid_match *match);
	/* The index of a GID to send from, or -1. Of two ports, that of more merit is the better.
	 */
	int (*route)(struct prdma_device *dev, uint8_t port, const union ibv_gid *destination,
		     uint64_t *merit);
	int (*query_pkey)(struct prdma_device *dev, uint8_t port, unsigned int index, __be16 *pkey);
	/*
	 * alloc_stats is asked for the device and each port at registration, and may leave *set
	 * NULL. read_stats, which it needs, must not block, and stores the readings of all counters
	 * but the PMD's. read_pmd_stats stores those, and runs on control threads only.
	 */
	int (*alloc_stats)(struct prdma_device *dev, uint8_t port, struct prdma_hw_stats **set);
	int (*read_stats)(struct prdma_device *dev, uint8_t port, uint64_t *readings);
	int (*read_pmd_stats)(struct prdma_device *dev, uint8_t port, uint64_t *readings);
	int (*query_link)(struct prdma_device *dev, uint8_t port, struct prdma_link_status *status);
	bool (*next_neighbour)(struct prdma_device *dev, uint8_t port, uint64_t *cursor,
			       struct prdma_neighbour_status *status);
	/* 0, or -ENOENT after the last. It may block. */
	int (*next_loss)(struct prdma_device *dev, uint8_t port, uint64_t *cursor,
			 struct prdma_loss_status *status);
	void (*query_lane)(struct prdma_device *dev, unsigned int lane,
			   struct prdma_lane_status *status);
	void (*query_qp_status)(struct prdma_qp *qp, struct prdma_qp_status *status);
	int (*add_tap)(struct prdma_device *dev, uint8_t port, prdma_tap_t tap, void *arg);
	int (*remove_tap)(struct prdma_device *dev, uint8_t port, prdma_tap_t tap, void *arg);
	int (*qp_error_cause)(struct prdma_qp *qp, char *text, size_t size);
	int (*query_qp_stats)(struct prdma_qp *qp, struct prdma_stat *stats, unsigned int room);
	/* Adds to attributes in which orig_attr is filled in. */
	int (*query_device_ex)(struct prdma_device *dev, struct ibv_device_attr_ex *attr);
	/* A driver that has it keeps timestamps. */
	int (*query_clock)(struct prdma_device *dev, uint64_t *ns);
	int (*resize_cq)(struct prdma_cq *cq, uint32_t cqe);
	int (*rereg_mr)(struct prdma_mr *mr, const struct prdma_mr_spec *spec, unsigned int flags);
	int (*advise_mr)(struct prdma_pd *pd, enum ibv_advise_mr_advice advice,
			 const struct ibv_sge *range);
	int (*post_send_mbufs)(struct prdma_qp *qp, struct ibv_send_wr *wr,
			       struct rte_mbuf *const *mbufs, struct ibv_send_wr **bad_wr);

	/* For libibverbs. The first queues all of a list or none. */
	int (*post_send_bulk)(struct prdma_qp *qp, struct ibv_send_wr *wr);
	void (*discard_completions)(struct prdma_cq *cq, uint32_t qp_num);

	/* For MADs and the connection manager. These run on a lane's thread, and must not block. */

	/* What query_port says, for a driver in which that may block. */
	enum ibv_mtu (*active_mtu)(struct prdma_device *dev, uint8_t port,
				   const union ibv_gid *to); /* or NULL for anywhere */
	/* Asks for the next hop if need be. Returns 0, or a bare -EINPROGRESS or -EHOSTUNREACH. */
	int (*resolve_ah)(struct prdma_ah *ah);
	/* Sees each MAD before the agents. "reply" is zeroed, and *length is first its room. */
	unsigned int (*process_mad)(struct prdma_device *dev, uint8_t port,
				    const struct prdma_mad *mad, void *reply, uint32_t *length);

	/* For a progress thread: when lane 0 next needs a poll, unless the doorbell rings; 0 for
	 * now. */
	uint64_t (*next_due)(struct prdma_device *dev);

	/* These keep qp->groups. destroy_qp must cope with a QP that is still attached. */
	int (*attach_mcast)(struct prdma_qp *qp, const union ibv_gid *group);
	int (*detach_mcast)(struct prdma_qp *qp, const union ibv_gid *group);
};

struct prdma_client_binding;
struct port_stats;

struct prdma_device {
	struct prdma_driver_ops ops;
	/* The driver may set these before registration. */
	struct prdma_sharing *sharing; /* NULL unless other processes have its addresses */
	struct prdma_mad_config mad;
	unsigned int gid_count; /* entries in each port's table */
	unsigned int lanes;
	unsigned int qp_types;	 /* a bit for each enum ibv_qp_type */
	unsigned int mr_access;	 /* the flags that regions may have */
	bool serves_fixed_peers; /* it has chosen numbers and keys, and every enum prdma_receives */
	int numa_node;
	pid_t creator;			/* see prdma_is_local() */
	struct poll_settings busy_poll; /* how an unmodified program looks before it sleeps */
	struct progress *progress;
	/* A progress thread sets it. A driver may clear it, and then sets it for each poll it
	 * needs. */
	atomic_bool needs_poll;
	char name[PRDMA_NAME_SIZE];
	struct ibv_device_attr attr;
	struct prdma_device_limits limits;

	/* The core's own. */
	alignas(RTE_CACHE_LINE_SIZE) atomic_uint refs;
	atomic_bool registered;
	atomic_uint next_lane;
	uint64_t serial; /* its place in the order of registration; 0 before */
	TAILQ_ENTRY(prdma_device) link;
	TAILQ_HEAD(prdma_client_bindings, prdma_client_binding) clients;
	struct restrack_table tables[PRDMA_RES_TYPES];
	struct port_stats *stats; /* by port, after the device's own */
	alignas(RTE_CACHE_LINE_SIZE) struct services services;
};

/* A zeroed container with one reference, which the driver drops with prdma_put_device(). */
struct prdma_device *prdma_device_alloc(size_t size, int numa_node,
					const struct prdma_driver_ops *ops);

/* Before registration: sets the operations and sizes that "more" has, for a driver in parts. */
void prdma_device_add_ops(struct prdma_device *dev, const struct prdma_driver_ops *more);

/* One more reference. */
void device_get(struct prdma_device *dev);

/* Makes a device visible and adds its clients. "%d" in the name takes the least free number. */
int prdma_device_register(struct prdma_device *dev, const char *name);

/*
 * Hides a device, removes its clients and logs the objects that remain. Those can still be used
 * and destroyed, but no new one can be made.
 */
int prdma_device_unregister(struct prdma_device *dev);

/* Keeps an object out of listings. Call it from the operation that creates the object. */
static inline void
prdma_object_hide(struct prdma_object *obj)
{
	obj->res.hidden = true;
}

/* Visits each object of a type that no service has, with its lock held. */
void prdma_visit_objects(struct prdma_device *dev, enum prdma_res_type type,
			 void (*visit)(struct prdma_object *obj, void *arg), void *arg);

/* Events. These cannot fail, and may be called under the driver's own locks. */
void prdma_notify_cq(struct prdma_cq *cq);
void prdma_raise_cq_event(struct prdma_cq *cq, enum ibv_event_type type);
void prdma_raise_qp_event(struct prdma_qp *qp, enum ibv_event_type type);
void prdma_raise_srq_event(struct prdma_srq *srq, enum ibv_event_type type);

/* Tells every context, taking each one's lock. The port is 0 for the device as a whole. */
void prdma_raise_port_event(struct prdma_device *dev, uint8_t port, enum ibv_event_type type);

/* After each poll of a port's first lane, with no lock held. Returns whether anything ran. */
static inline bool
prdma_run_services(struct prdma_device *dev, uint64_t now)
{
	if (likely(now < atomic_load_explicit(&dev->services.due, memory_order_relaxed)))
		return false;
	services_run(dev, now);
	return true;
}

/* Tells the connection manager, and raises the event. The caller holds no lock. */
void prdma_gids_changed(struct prdma_device *dev, uint8_t port);

/* A port has been unplugged, or with PRDMA_WHOLE_DEVICE the last. The caller holds no lock. */
void prdma_port_removed(struct prdma_device *dev, uint8_t port);

static inline uint32_t
prdma_tag_id(const struct prdma_device *dev, uint32_t id)
{
	return dev->mad.tag != 0 ? (uint32_t)dev->mad.tag << 24 | (id & 0xffffff) : id;
}

/* The creator of this process's devices; 0 before the first. A forked child keeps it. */
extern _Atomic pid_t prdma_local_creator __attribute__((visibility("hidden")));

/*
 * A DPDK secondary process can see the primary's devices in the EAL's heap, but not the code, the
 * queues and the descriptors that they refer to.
 */
static inline bool
prdma_is_local(const struct prdma_device *dev)
{
	return dev->creator == atomic_load_explicit(&prdma_local_creator, memory_order_relaxed);
}

/* 0, or a refusal if the device is another process's. */
int prdma_check_process(const struct prdma_device *dev);

/* The same, and also if the device has no such port, or lane. */
int prdma_check_port(const struct prdma_device *dev, unsigned int port);
int prdma_check_lane(const struct prdma_device *dev, unsigned int lane);

static inline uint32_t
prdma_mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

/* What a QP's "timeout" attribute stands for; 0 for none. */
static inline uint64_t
prdma_timeout_ns(uint8_t timeout)
{
	return timeout != 0 ? UINT64_C(4096) << timeout : 0;
}

#endif /* PRDMA_VERBS_DRIVER_H */
