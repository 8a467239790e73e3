/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The backend on stock libibverbs, for the guest's Soft-RoCE device. */

#include <errno.h>
#include <limits.h>
#include <netinet/ether.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "address.h"
#include "backend_verbs.h"

#define MAX_GIDS 32

/* Calls of libibverbs fail with a positive errno, or with NULL and errno. */
#define MUST(call)                                                   \
	do {                                                         \
		int error = (call);                                  \
		CHECK(error == 0, "%s: %s", #call, strerror(error)); \
	} while (0)

const enum stack backend_stack = STACK_RXE;
struct ibv_context *backend_context;

static struct ibv_device *device;

/* The device outlives a case, so its counters do not start at 0. */
static struct {
	const char *name;
	uint64_t at_open;
} counters[] = {
	{"duplicate_request"},
	{"out_of_seq_request"},
	{"rcvd_rnr_err"},
};

#define COUNTER_COUNT (sizeof(counters) / sizeof(counters[0]))

static void
read_line(const char *path, char *line, int size)
{
	FILE *file = fopen(path, "r");

	CHECK(file != NULL && fgets(line, size, file) != NULL, "cannot read %s", path);
	fclose(file);
}

static uint64_t
read_counter(const char *name)
{
	char path[PATH_MAX], line[32];

	snprintf(path, sizeof(path), "%s/ports/%d/hw_counters/%s", device->ibdev_path, BACKEND_PORT,
		 name);
	read_line(path, line, sizeof(line));
	return strtoull(line, NULL, 10);
}

static void
find_gid(const char *address, struct identity *self)
{
	struct ibv_gid_entry entries[MAX_GIDS];
	ssize_t count = ibv_query_gid_table(backend_context, entries, MAX_GIDS, 0);

	self->gid = address_to_gid(address);
	for (ssize_t i = 0; i < count; i++) {
		if (memcmp(&entries[i].gid, &self->gid, sizeof(self->gid)) == 0) {
			self->gid_index = entries[i].gid_index;
			if_indextoname(entries[i].ndev_ifindex, self->netdev);
			return;
		}
	}
	fail("%s has no GID for %s", device->name, address);
}

void
backend_prepare(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	device = list != NULL ? list[0] : NULL;
}

void
backend_open(const struct backend_config *config, struct identity *self)
{
	char path[PATH_MAX], line[32];

	CHECK(device != NULL, "libibverbs finds no device");
	backend_context = made(ibv_open_device(device), "context");
	find_gid(config->address, self);
	snprintf(path, sizeof(path), "/sys/class/net/%s/address", self->netdev);
	read_line(path, line, sizeof(line));
	ether_aton_r(line, &self->mac);
	for (size_t i = 0; i < COUNTER_COUNT; i++)
		counters[i].at_open = read_counter(counters[i].name);
}

void
backend_export(const struct backend_config *config)
{
	(void)config;
	fail("only prdma leaves its device to a command");
}

void
backend_close(void)
{
	CHECK(ibv_close_device(backend_context) == 0, "ibv_close_device: %s", strerror(errno));
}

bool
backend_progress(void)
{
	return false; /* The kernel needs no help. */
}

uint64_t
backend_counter(const char *name)
{
	for (size_t i = 0; i < COUNTER_COUNT; i++) {
		if (strcmp(counters[i].name, name) == 0)
			return read_counter(name) - counters[i].at_open;
	}
	fail("%s is not among the counters of %s", name, __FILE__);
}

void
backend_set_loss(double rx_percent, double tx_percent)
{
	(void)rx_percent, (void)tx_percent;
	fail("only prdma can drop frames");
}

void
backend_watch(backend_watch_t watch, void *arg)
{
	(void)watch;
	(void)arg;
	fail("rxe cannot show its frames");
}

struct backend_pd *
backend_alloc_pd(void)
{
	return made(ibv_alloc_pd(backend_context), "PD");
}

void
backend_dealloc_pd(struct backend_pd *pd)
{
	MUST(ibv_dealloc_pd((struct ibv_pd *)pd));
}

struct backend_mr
backend_reg_mr(struct backend_pd *pd, void *addr, size_t length, unsigned int access)
{
	struct ibv_mr *mr = made(ibv_reg_mr((struct ibv_pd *)pd, addr, length, access), "MR");

	return (struct backend_mr){mr, mr, mr->lkey, mr->rkey};
}

void
backend_dereg_mr(struct backend_mr mr)
{
	MUST(ibv_dereg_mr(mr.handle));
}

struct backend_mw
backend_alloc_mw(struct backend_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = made(ibv_alloc_mw((struct ibv_pd *)pd, type), "window");

	return (struct backend_mw){mw, mw, mw->rkey};
}

void
backend_dealloc_mw(struct backend_mw mw)
{
	MUST(ibv_dealloc_mw(mw.handle));
}

void
backend_bind_mw(struct backend_qp *qp, struct backend_mw *mw, struct ibv_mw_bind *bind)
{
	MUST(ibv_bind_mw((struct ibv_qp *)qp, mw->handle, bind));
	mw->rkey = mw->for_wr->rkey;
}

struct backend_cq *
backend_create_cq(uint32_t cqe)
{
	return made(ibv_create_cq(backend_context, cqe, NULL, NULL, 0), "CQ");
}

void
backend_destroy_cq(struct backend_cq *cq)
{
	MUST(ibv_destroy_cq((struct ibv_cq *)cq));
}

bool
backend_poll_cq(struct backend_cq *cq, struct ibv_wc *wc)
{
	int count = ibv_poll_cq((struct ibv_cq *)cq, 1, wc);

	CHECK(count >= 0, "ibv_poll_cq returned %d", count);
	return count > 0;
}

struct backend_srq *
backend_create_srq(struct backend_pd *pd, uint32_t max_wr, uint32_t max_sge)
{
	struct ibv_srq_init_attr init = {.attr = {.max_wr = max_wr, .max_sge = max_sge}};

	return made(ibv_create_srq((struct ibv_pd *)pd, &init), "shared receive queue");
}

void
backend_destroy_srq(struct backend_srq *srq)
{
	MUST(ibv_destroy_srq((struct ibv_srq *)srq));
}

void
backend_post_srq_recv(struct backend_srq *srq, struct ibv_recv_wr *wr)
{
	struct ibv_recv_wr *bad;

	MUST(ibv_post_srq_recv((struct ibv_srq *)srq, wr, &bad));
}

struct ibv_qp_init_attr
backend_init_attr(const struct backend_qp_init *init)
{
	return (struct ibv_qp_init_attr){
		.qp_type = init->type,
		.send_cq = (struct ibv_cq *)init->send_cq,
		.recv_cq = (struct ibv_cq *)init->recv_cq,
		.srq = (struct ibv_srq *)init->srq,
		.cap = init->cap,
	};
}

struct backend_qp *
backend_create_qp(struct backend_pd *pd, const struct backend_qp_init *init)
{
	struct ibv_qp_init_attr attr = backend_init_attr(init);

	return made(ibv_create_qp((struct ibv_pd *)pd, &attr), "QP");
}

void
backend_destroy_qp(struct backend_qp *qp)
{
	MUST(ibv_destroy_qp((struct ibv_qp *)qp));
}

void
backend_modify_qp(struct backend_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	MUST(ibv_modify_qp((struct ibv_qp *)qp, attr, mask));
}

uint32_t
backend_qp_num(struct backend_qp *qp)
{
	return ((struct ibv_qp *)qp)->qp_num;
}

struct ibv_qp_attr
backend_query_qp(struct backend_qp *qp)
{
	const int mask = IBV_QP_STATE | IBV_QP_PATH_MTU | IBV_QP_MAX_QP_RD_ATOMIC |
			 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	MUST(ibv_query_qp((struct ibv_qp *)qp, &attr, mask, &init));
	return attr;
}

void
backend_post_send(struct backend_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	MUST(ibv_post_send((struct ibv_qp *)qp, wr, &bad));
}

void
backend_post_recv(struct backend_qp *qp, struct ibv_recv_wr *wr)
{
	struct ibv_recv_wr *bad;

	MUST(ibv_post_recv((struct ibv_qp *)qp, wr, &bad));
}

struct backend_ah
backend_create_ah(struct backend_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *ah = made(ibv_create_ah((struct ibv_pd *)pd, attr), "handle");

	return (struct backend_ah){ah, ah};
}

void
backend_destroy_ah(struct backend_ah ah)
{
	MUST(ibv_destroy_ah(ah.handle));
}

struct ibv_ah_attr
backend_ah_attr_from_wc(struct ibv_wc *wc, struct ibv_grh *grh)
{
	struct ibv_ah_attr attr;

	CHECK(ibv_init_ah_from_wc(backend_context, BACKEND_PORT, wc, grh, &attr) == 0,
	      "ibv_init_ah_from_wc finds no address in the GRH area");
	return attr;
}

void
backend_attach_mcast(struct backend_qp *qp, const union ibv_gid *group)
{
	MUST(ibv_attach_mcast((struct ibv_qp *)qp, group, 0));
}

void
backend_detach_mcast(struct backend_qp *qp, const union ibv_gid *group)
{
	MUST(ibv_detach_mcast((struct ibv_qp *)qp, group, 0));
}

const char *
backend_status_str(enum ibv_wc_status status)
{
	return ibv_wc_status_str(status);
}
