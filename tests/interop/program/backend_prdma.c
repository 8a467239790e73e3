/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The backend on prdma, with net_af_packet as the port. */

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>

#include "address.h"
#include "backend_prdma.h"
#include "capture.h"

#define ETHDEV "net_af_packet0"
/*
 * Rings of jumbo frames, long enough to lose none while this process waits for a CPU. The PMD
 * refuses a frame size over that of prdma's mbufs, and locks both rings in memory, of which a
 * user has 8 MiB.
 */
#define ETHDEV_ARGS "blocksz=20480,framesz=5120,framecnt=512"
#define MAX_STATS 128

const enum stack backend_stack = STACK_PRDMA;
struct prdma_context *backend_context;

static struct prdma_device *device;
static backend_watch_t watcher;
static void *watcher_arg;

static const char *
vdev_for(const char *netdev)
{
	static char vdev[128];

	snprintf(vdev, sizeof(vdev), ETHDEV ",iface=%s," ETHDEV_ARGS, netdev);
	return vdev;
}

static void
start_eal(const char *netdev)
{
	char lcore[32];
	const char *argv[] = {"interop",  "--no-huge",	 "-m128",
			      "--no-pci", "--no-shconf", "--no-telemetry",
			      lcore,	  "--vdev",	 vdev_for(netdev)};
	cpu_set_t cpus;

	snprintf(lcore, sizeof(lcore), "--lcores=0@%d", sched_getcpu());
	sched_getaffinity(0, sizeof(cpus), &cpus);
	CHECK(rte_eal_init(RTE_DIM(argv), (char **)argv) >= 0, "rte_eal_init: %s",
	      rte_strerror(rte_errno));
	/* The EAL pinned this thread, perhaps to the core that QEMU keeps busy. */
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

static void
find_gid(const char *address, struct identity *self)
{
	union ibv_gid gid;
	int result = 0;

	self->gid = address_to_gid(address);
	for (unsigned int index = 0; result != -EINVAL; index++) {
		result = prdma_query_gid(device, BACKEND_PORT, index, &gid);
		if (result == 0 && memcmp(&gid, &self->gid, sizeof(gid)) == 0) {
			self->gid_index = index;
			return;
		}
	}
	fail("the device has no GID for %s", address);
}

static void
on_frame(void *arg __rte_unused, const struct prdma_frame *frame)
{
	capture_add(frame->data, frame->length);
	if (watcher != NULL)
		watcher(watcher_arg, frame->direction == PRDMA_TX, frame->data, frame->length);
}

static unsigned int
read_stats(struct prdma_stat stats[MAX_STATS])
{
	int count;

	prdma_refresh_port_stats(device, BACKEND_PORT);
	count = prdma_query_port_stats(device, BACKEND_PORT, stats, MAX_STATS);
	return count < 0 ? 0 : RTE_MIN(count, MAX_STATS);
}

/* For the log of a case that fails, which exits with the device open. */
static void
print_stats(void)
{
	struct prdma_stat stats[MAX_STATS];
	unsigned int count = device != NULL ? read_stats(stats) : 0;

	for (unsigned int i = 0; i < count; i++) {
		if (stats[i].value != 0)
			printf("%s %" PRIu64 "\n", stats[i].name, stats[i].value);
	}
}

void
backend_prepare(void)
{
	/* The EAL does not survive a fork, so each case starts its own. */
}

void
backend_open(const struct backend_config *config, struct identity *self)
{
	char devargs[512];
	struct rte_ether_addr mac;
	uint16_t port;

	start_eal(config->netdev);
	snprintf(devargs, sizeof(devargs), "port=" ETHDEV ",%s", config->devargs);
	device = made(prdma_net_create(devargs), "device");
	atexit(print_stats);
	backend_context = made(prdma_open_device(device, NULL), "context");
	capture_open(config->capture);
	MUST(prdma_add_tap(device, BACKEND_PORT, on_frame, NULL));

	find_gid(config->address, self);
	snprintf(self->netdev, sizeof(self->netdev), "%s", config->netdev);
	CHECK(rte_eth_dev_get_port_by_name(ETHDEV, &port) == 0 &&
		      rte_eth_macaddr_get(port, &mac) == 0,
	      "cannot read the Ethernet address of " ETHDEV);
	memcpy(&self->mac, &mac, sizeof(self->mac));
}

void
backend_export(const struct backend_config *config)
{
	setenv("vdev", vdev_for(config->netdev), 1);
	setenv("devargs", config->devargs, 1);
	setenv("capture", config->capture, 1);
}

void
backend_close(void)
{
	/* No frame of rxe deserves these, and a resend could hide that one got them. */
	static const char *const damage[] = {
		"drop_truncated",     "drop_too_long",	 "drop_bad_header", "drop_bad_checksum",
		"drop_bad_opcode",    "drop_bad_length", "drop_bad_icrc",   "drop_bad_pkey",
		"drop_wrong_service", "drop_wrong_peer",
	};

	for (size_t i = 0; i < RTE_DIM(damage); i++)
		CHECK(backend_counter(damage[i]) == 0, "frames of rxe counted as %s", damage[i]);
	CHECK(backend_counter("selective_reports") == 0, "rxe was taken for a selective peer");
	print_stats();
	MUST(prdma_close_device(backend_context));
	MUST(prdma_net_destroy(device));
	device = NULL;
	capture_keep_sample();
	rte_eal_cleanup();
}

bool
backend_progress(void)
{
	return device != NULL && prdma_poll_lane(device, 0) > 0;
}

uint64_t
backend_counter(const char *name)
{
	struct prdma_stat stats[MAX_STATS];
	unsigned int count = read_stats(stats);

	for (unsigned int i = 0; i < count; i++) {
		if (strcmp(stats[i].name, name) == 0)
			return stats[i].value;
	}
	fail("the port has no counter %s", name);
}

void
backend_set_loss(double rx_percent, double tx_percent)
{
	MUST(prdma_net_set_loss(device, BACKEND_PORT, rx_percent, tx_percent));
}

void
backend_watch(backend_watch_t watch, void *arg)
{
	watcher = watch;
	watcher_arg = arg;
}

struct backend_pd *
backend_alloc_pd(void)
{
	return made(prdma_alloc_pd(backend_context), "PD");
}

void
backend_dealloc_pd(struct backend_pd *pd)
{
	MUST(prdma_dealloc_pd((struct prdma_pd *)pd));
}

struct backend_mr
backend_reg_mr(struct backend_pd *pd, void *addr, size_t length, unsigned int access)
{
	struct prdma_mr *mr = made(prdma_reg_mr((struct prdma_pd *)pd, addr, length, access), "MR");

	return (struct backend_mr){mr, prdma_mr_for_wr(mr), prdma_mr_lkey(mr), prdma_mr_rkey(mr)};
}

void
backend_dereg_mr(struct backend_mr mr)
{
	MUST(prdma_dereg_mr(mr.handle));
}

struct backend_mw
backend_alloc_mw(struct backend_pd *pd, enum ibv_mw_type type)
{
	struct prdma_mw *mw = made(prdma_alloc_mw((struct prdma_pd *)pd, type), "window");

	return (struct backend_mw){mw, prdma_mw_for_wr(mw), prdma_mw_rkey(mw)};
}

void
backend_dealloc_mw(struct backend_mw mw)
{
	MUST(prdma_dealloc_mw(mw.handle));
}

void
backend_bind_mw(struct backend_qp *qp, struct backend_mw *mw, struct ibv_mw_bind *bind)
{
	MUST(prdma_bind_mw((struct prdma_qp *)qp, mw->handle, bind));
	mw->rkey = prdma_mw_rkey(mw->handle);
}

struct backend_cq *
backend_create_cq(uint32_t cqe)
{
	return made(prdma_create_cq(backend_context, &(struct prdma_cq_init_attr){.cqe = cqe}),
		    "CQ");
}

void
backend_destroy_cq(struct backend_cq *cq)
{
	MUST(prdma_destroy_cq((struct prdma_cq *)cq));
}

bool
backend_poll_cq(struct backend_cq *cq, struct ibv_wc *wc)
{
	int count = prdma_poll_cq((struct prdma_cq *)cq, 1, wc);

	CHECK(count >= 0, "prdma_poll_cq: %s", prdma_last_error());
	return count > 0;
}

struct backend_srq *
backend_create_srq(struct backend_pd *pd, uint32_t max_wr, uint32_t max_sge)
{
	struct prdma_srq_init_attr init = {.attr = {.max_wr = max_wr, .max_sge = max_sge}};

	return made(prdma_create_srq((struct prdma_pd *)pd, &init), "shared receive queue");
}

void
backend_destroy_srq(struct backend_srq *srq)
{
	MUST(prdma_destroy_srq((struct prdma_srq *)srq));
}

void
backend_post_srq_recv(struct backend_srq *srq, struct ibv_recv_wr *wr)
{
	MUST(prdma_post_srq_recv((struct prdma_srq *)srq, wr, NULL));
}

struct prdma_qp_init_attr
backend_init_attr(const struct backend_qp_init *init)
{
	return (struct prdma_qp_init_attr){
		.comp_mask = init->srq != NULL ? PRDMA_QP_INIT_SRQ : 0,
		.qp_type = init->type,
		.send_cq = (struct prdma_cq *)init->send_cq,
		.recv_cq = (struct prdma_cq *)init->recv_cq,
		.srq = (struct prdma_srq *)init->srq,
		.cap = init->cap,
	};
}

struct backend_qp *
backend_create_qp(struct backend_pd *pd, const struct backend_qp_init *init)
{
	struct prdma_qp_init_attr attr = backend_init_attr(init);

	return made(prdma_create_qp((struct prdma_pd *)pd, &attr), "QP");
}

void
backend_destroy_qp(struct backend_qp *qp)
{
	MUST(prdma_destroy_qp((struct prdma_qp *)qp));
}

void
backend_modify_qp(struct backend_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	MUST(prdma_modify_qp((struct prdma_qp *)qp, attr, mask));
}

uint32_t
backend_qp_num(struct backend_qp *qp)
{
	return prdma_qp_num((struct prdma_qp *)qp);
}

struct ibv_qp_attr
backend_query_qp(struct backend_qp *qp)
{
	struct ibv_qp_attr attr;

	MUST(prdma_query_qp((struct prdma_qp *)qp, &attr));
	return attr;
}

void
backend_post_send(struct backend_qp *qp, struct ibv_send_wr *wr)
{
	MUST(prdma_post_send((struct prdma_qp *)qp, wr, NULL));
}

void
backend_post_recv(struct backend_qp *qp, struct ibv_recv_wr *wr)
{
	MUST(prdma_post_recv((struct prdma_qp *)qp, wr, NULL));
}

struct backend_ah
backend_create_ah(struct backend_pd *pd, struct ibv_ah_attr *attr)
{
	struct prdma_ah *ah = made(prdma_create_ah((struct prdma_pd *)pd, attr), "handle");

	return (struct backend_ah){ah, prdma_ah_for_wr(ah)};
}

void
backend_destroy_ah(struct backend_ah ah)
{
	MUST(prdma_destroy_ah(ah.handle));
}

struct ibv_ah_attr
backend_ah_attr_from_wc(struct ibv_wc *wc, struct ibv_grh *grh)
{
	struct ibv_ah_attr attr;

	MUST(prdma_init_ah_from_wc(device, BACKEND_PORT, wc, grh, &attr));
	return attr;
}

void
backend_attach_mcast(struct backend_qp *qp, const union ibv_gid *group)
{
	MUST(prdma_attach_mcast((struct prdma_qp *)qp, group));
}

void
backend_detach_mcast(struct backend_qp *qp, const union ibv_gid *group)
{
	MUST(prdma_detach_mcast((struct prdma_qp *)qp, group));
}

const char *
backend_status_str(enum ibv_wc_status status)
{
	return prdma_wc_status_str(status);
}
