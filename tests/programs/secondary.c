/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * A DPDK primary process with a device, and a secondary that tries to use it.
 *
 *     secondary EAL-OPTIONS
 *
 * The primary leaves its handles in a memzone, prints "ready", and at a line of input shows that
 * its device still works. The secondary prints what each call has said.
 */

#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_memory.h>
#include <rte_memzone.h>

#include "common/endpoint.h"

#define DEVARGS "port=net_null0,addr=192.0.2.1/24,name=first"

/* The EAL's struct hugepage_file, which tells a secondary what to map. */
struct mapping {
	void *first_address;
	void *address;
	uint64_t iova;
	size_t size;
	int node;
	int file_id;
	char path[PATH_MAX];
};

/* With --no-huge the EAL's memory is a memfd, but the EAL does not list it for secondaries. */
static void
share_memory(const void *inside)
{
	const struct rte_memseg_list *list = rte_mem_virt2memseg_list(inside);
	struct mapping mapping = {.address = list->base_va, .size = list->len};
	char path[PATH_MAX];
	FILE *file;

	snprintf(mapping.path, sizeof(mapping.path), "/proc/%d/fd/%d", getpid(),
		 rte_memseg_get_fd(rte_mem_virt2memseg(inside, list)));
	snprintf(path, sizeof(path), "%s/hugepage_data", rte_eal_get_runtime_dir());
	file = fopen(path, "w");
	if (file == NULL || fwrite(&mapping, sizeof(mapping), 1, file) != 1 || fclose(file) != 0)
		err(EXIT_FAILURE, "%s", path);
}

static int
be_primary(void)
{
	struct endpoint *ep = rte_memzone_reserve("handles", sizeof(*ep), SOCKET_ID_ANY, 0)->addr;
	struct prdma_device *dev = prdma_net_create(DEVARGS);

	if (dev == NULL || endpoint_open(ep, dev, 0, NULL) != 0)
		return EXIT_FAILURE;
	share_memory(ep);
	puts("ready");
	fflush(stdout);
	getchar();
	if (endpoint_prepare(ep) != 0 || prdma_poll_lane(dev, 0) < 0)
		return EXIT_FAILURE;
	endpoint_close(ep);
	return prdma_net_destroy(dev) != 0;
}

#define TRY(has_failed)                                                   \
	printf("%.*s: %s\n", (int)strcspn(#has_failed, "("), #has_failed, \
	       (has_failed) ? prdma_last_error() : "worked")

static int
be_secondary(void)
{
	const struct endpoint *ep = rte_memzone_lookup("handles")->addr;
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
	struct ibv_port_attr port;
	struct timespec timeout;

	TRY(prdma_net_create(DEVARGS) == NULL);
	TRY(prdma_net_create(DEVARGS ",embed=1") == NULL);
	TRY(prdma_get_device("first") == NULL);
	TRY(prdma_open_device(ep->dev, NULL) == NULL);
	TRY(prdma_query_port(ep->dev, 1, &port) < 0);
	TRY(prdma_poll_lane(ep->dev, 0) < 0);
	TRY(prdma_net_output(ep->dev, 0, NULL, 0) == 0);
	TRY(prdma_net_arm_lane(ep->dev, 0, &timeout) < 0);
	TRY(prdma_alloc_pd(ep->ctx) == NULL);
	TRY(prdma_reg_mr(ep->pd, &port, sizeof(port), 0) == NULL);
	TRY(prdma_cm_create_channel(ep->ctx) == NULL);
	TRY(prdma_modify_qp(ep->qp, &attr, IBV_QP_STATE) < 0);
	TRY(prdma_destroy_qp(ep->qp) < 0);
	TRY(prdma_close_device(ep->ctx) < 0);
	TRY(prdma_net_destroy(ep->dev) < 0);
	return EXIT_SUCCESS;
}

int
main(int argc, char **argv)
{
	if (rte_eal_init(argc, argv) < 0)
		errx(EXIT_FAILURE, "the EAL did not start");
	return rte_eal_process_type() == RTE_PROC_PRIMARY ? be_primary() : be_secondary();
}
