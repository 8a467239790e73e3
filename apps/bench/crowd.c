/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/crowd.h"
#include "bench/wire.h"
#include "common/failure.h"

int
crowd_open(struct crowd *crowd, unsigned int room)
{
	static unsigned int crowds;
	char name[16];
	size_t size = RTE_MAX(room, 1u) * sizeof(*crowd->connections);

	*crowd = (struct crowd){.connections = malloc(size)};
	if (crowd->connections == NULL)
		return fail("no memory for %u connections", room);
	/* Its pages are ours from now on, and so are not counted as the QPs'. */
	explicit_bzero(crowd->connections, size);
	/* A closed port leaves its virtual device, so a name serves once. */
	snprintf(name, sizeof(name), "c%u_", crowds++);
	if (ring_pair_create(&crowd->loopback.pair, name, 1) < 0 ||
	    wire_add_devices(&crowd->loopback.pair, false) < 0)
		return -1;
	return loopback_connect(&crowd->loopback, LOOPBACK_PATIENT_TIMEOUT);
}

void
crowd_close(struct crowd *crowd)
{
	for (unsigned int i = 0; i < crowd->count; i++)
		for (unsigned int side = 0; side < 2; side++)
			if (crowd->connections[i][side] != NULL)
				prdma_destroy_qp(crowd->connections[i][side]);
	free(crowd->connections);
	loopback_close(&crowd->loopback);
	*crowd = (struct crowd){0};
}

struct prdma_qp *
crowd_create_qp(const struct endpoint *ep, unsigned int depth)
{
	struct prdma_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = ep->cq,
		.recv_cq = ep->cq,
		.cap.max_send_wr = depth,
		.cap.max_send_sge = 1,
		.cap.max_inline_data = sizeof(uint64_t),
	};
	struct prdma_qp *qp = prdma_create_qp(ep->pd, &attr);

	if (qp == NULL)
		fail_as_prdma();
	return qp;
}

int
crowd_connect(struct crowd *crowd, unsigned int count, unsigned int depth)
{
	struct connection_options options = CONNECTION_OPTIONS(LOOPBACK_PATIENT_TIMEOUT);
	struct endpoint ends[2] = {crowd->loopback.ends[0], crowd->loopback.ends[1]};

	options.rd_atomic = 1;
	while (count-- > 0) {
		struct prdma_qp **qps = crowd->connections[crowd->count++];

		for (unsigned int side = 0; side < 2; side++) {
			qps[side] = ends[side].qp = crowd_create_qp(&ends[side], depth);
			if (qps[side] == NULL)
				return -1;
		}
		if (endpoint_connect_pair(&ends[0], &ends[1], 0, &options) < 0)
			return -1;
	}
	return 0;
}
