/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Plays one end of the pipeline's protocol, tells one lie, and waits for the other end to hang up.
 *
 *     ring_liar LIE
 */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/rdma_verbs.h>

#include "pipeline/protocol.h"

#define RING_SIZE (MIN_RING_KIB << 10)

static const struct lie {
	const char *name;
	/* As a pipeline */
	uint32_t length;
	uint32_t doorbell;
	/* As a collector */
	uint64_t ring_size;
	uint64_t position;
	uint64_t records;
} lies[] = {
	{"overrun", .length = 8, .doorbell = 1U << 31},
	{"huge-record", .length = MAX_PACKET + 8, .doorbell = RING_SIZE},
	{"cut-record", .length = 64, .doorbell = 24},
	{"tiny-ring", .ring_size = 1024},
	{"early-position", .ring_size = RING_SIZE, .position = 8},
	{"early-records", .ring_size = RING_SIZE, .records = 1},
};

static void
check(int result)
{
	if (result != 0)
		err(EXIT_FAILURE, "a call failed");
}

static struct rdma_cm_id *
make_endpoint(const char *host, int flags)
{
	struct rdma_addrinfo hints = {.ai_flags = flags, .ai_port_space = RDMA_PS_TCP}, *found;
	struct ibv_qp_init_attr attr = {.cap = {1, 1, 1, 1, 64}, .sq_sig_all = 1};
	struct rdma_cm_id *id;

	check(rdma_getaddrinfo(host, RING_SERVICE, &hints, &found));
	check(rdma_create_ep(&id, found, NULL, &attr));
	rdma_freeaddrinfo(found);
	return id;
}

static struct rdma_cm_id *
play_pipeline(const struct lie *lie)
{
	struct rdma_cm_id *id = make_endpoint("127.0.0.1", 0);
	const struct hello hello = {htobe32(RING_MAGIC)};
	const struct record record = {.length = htobe32(lie->length)};
	struct ibv_sge sge = {(uintptr_t)&record, sizeof(record)};
	struct ibv_send_wr wr = {0, NULL, &sge, 1, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_SEND_INLINE};
	struct ibv_send_wr *refused;
	struct offer offer;

	check(rdma_connect(id, &(struct rdma_conn_param){&hello, sizeof(hello), .retry_count = 7}));
	memcpy(&offer, id->event->param.conn.private_data, sizeof(offer));
	wr.imm_data = htobe32(lie->doorbell);
	wr.wr.rdma.remote_addr = be64toh(offer.address);
	wr.wr.rdma.rkey = be32toh(offer.rkey);
	check(ibv_post_send(id->qp, &wr, &refused));
	return id;
}

static struct rdma_cm_id *
play_collector(const struct lie *lie)
{
	struct rdma_cm_id *listener = make_endpoint("0.0.0.0", RAI_PASSIVE), *id;
	const struct offer offer = {htobe32(RING_MAGIC), .size = htobe64(lie->ring_size)};
	struct receipt receipt = {htobe64(lie->position), htobe64(lie->records)};

	check(rdma_listen(listener, 1));
	puts("listening");
	fflush(stdout);
	check(rdma_get_request(listener, &id));
	check(rdma_accept(id, &(struct rdma_conn_param){&offer, sizeof(offer)}));
	check(rdma_post_send(id, NULL, &receipt, sizeof(receipt), NULL, IBV_SEND_INLINE));
	return id;
}

int
main(int argc, char **argv)
{
	for (size_t i = 0; argc == 2 && i < sizeof(lies) / sizeof(lies[0]); i++) {
		struct rdma_cm_event *event;
		struct rdma_cm_id *id;

		if (strcmp(argv[1], lies[i].name) != 0)
			continue;
		id = lies[i].ring_size != 0 ? play_collector(&lies[i]) : play_pipeline(&lies[i]);
		check(rdma_get_cm_event(id->channel, &event));
		return event->event != RDMA_CM_EVENT_DISCONNECTED;
	}
	errx(EXIT_FAILURE, "name a lie");
}
