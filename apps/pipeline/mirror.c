/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <rte_cycles.h>
#include <rte_string_fns.h>

#include "mirror.h"
#include "protocol.h"

#define RECEIPTS 16
#define RESOLVE_MS 1000
#define PAUSE_MS 250 /* between attempts to connect, and between signs of life */

/* In units of 4.096 us << n. A collector that is silent for about two seconds is lost. */
#define ACK_TIMEOUT 16
#define CM_TIMEOUT 18
#define CM_RETRIES 2

enum state {
	IDLE,
	CONNECTING,
	CONNECTED,
	DISCONNECTING
};

/* What starts afresh with each attempt. */
struct connection {
	enum state state;
	struct prdma_cm_id *id;
	struct prdma_cq *cq;
	struct prdma_qp *qp;
	uint64_t address;
	uint64_t size;
	uint32_t rkey;
	uint64_t written; /* positions */
	uint64_t confirmed;
	uint64_t confirmed_records;
	/* Running totals of mbufs. A request counts as one at least, so they bound the queue too.
	 */
	uint64_t lent;
	uint64_t returned;
};

struct mirror {
	struct connection conn;
	struct sockaddr_storage collector;
	struct prdma_context *ctx;
	struct prdma_pd *pd;
	struct prdma_mr *mr;
	struct prdma_cm_channel *channel;
	struct receipt receipts[RECEIPTS];
	bool finishing;
	uint64_t pause_ends;
	uint64_t fates[FATE_COUNT];
	uint64_t connections;
	char last_reason[PRDMA_CAUSE_SIZE];
};

static void
start_pause(struct mirror *mirror)
{
	mirror->pause_ends = rte_get_timer_cycles() + rte_get_timer_hz() * PAUSE_MS / MS_PER_S;
}

/* Destroying the QP frees the mbufs that it holds. */
void
mirror_abandon(struct mirror *mirror)
{
	struct connection *conn = &mirror->conn;

	if (conn->id != NULL)
		prdma_cm_destroy_id(conn->id);
	if (conn->qp != NULL)
		prdma_destroy_qp(conn->qp);
	if (conn->cq != NULL)
		prdma_destroy_cq(conn->cq);
	*conn = (struct connection){.state = IDLE};
	mirror->fates[FATE_UNCONFIRMED] += mirror->fates[FATE_IN_FLIGHT];
	mirror->fates[FATE_IN_FLIGHT] = 0;
	start_pause(mirror);
}

/* An outage is told of once, and not at every attempt. */
static void
lose(struct mirror *mirror, const char *reason)
{
	if (mirror->conn.state != DISCONNECTING && strcmp(reason, mirror->last_reason) != 0)
		warnx("%s: %s",
		      mirror->conn.state == CONNECTED ? "lost the collector" : "no collector",
		      reason);
	rte_strlcpy(mirror->last_reason, reason, sizeof(mirror->last_reason));
	mirror_abandon(mirror);
}

static bool
expect_receipt(struct mirror *mirror, uint64_t index)
{
	struct ibv_sge sge = {(uintptr_t)&mirror->receipts[index], sizeof(struct receipt),
			      prdma_mr_lkey(mirror->mr)};
	struct ibv_recv_wr wr = {.wr_id = index, .sg_list = &sge, .num_sge = 1};

	return prdma_post_recv(mirror->conn.qp, &wr, NULL) == 0;
}

/* Each of the steps below returns NULL, or why the connection must go. */

static const char *
resolve(struct mirror *mirror)
{
	struct prdma_cm_id *id = prdma_cm_create_id(mirror->channel, RDMA_PS_TCP, NULL);

	mirror->conn = (struct connection){.state = CONNECTING, .id = id};
	if (id == NULL || prdma_cm_set_option(id, PRDMA_CM_ACK_TIMEOUT, ACK_TIMEOUT) < 0 ||
	    prdma_cm_set_option(id, PRDMA_CM_MIN_RNR_TIMER, RNR_TIMER) < 0 ||
	    prdma_cm_set_option(id, PRDMA_CM_RESPONSE_TIMEOUT, CM_TIMEOUT) < 0 ||
	    prdma_cm_set_option(id, PRDMA_CM_RETRIES, CM_RETRIES) < 0 ||
	    prdma_cm_resolve_addr(id, NULL, (struct sockaddr *)&mirror->collector, RESOLVE_MS) < 0)
		return prdma_last_error();
	return NULL;
}

static const char *
request(struct mirror *mirror)
{
	const struct prdma_cq_init_attr cq_attr = {.cqe = MIRROR_MBUFS + RECEIPTS};
	const struct hello hello = {htobe32(RING_MAGIC)};
	const struct rdma_conn_param param = {
		.private_data = &hello,
		.private_data_len = sizeof(hello),
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
	struct prdma_qp_init_attr attr = {
		.cap = {MIRROR_MBUFS, RECEIPTS, 1, 1, .max_inline_data = sizeof(struct record)}};
	struct connection *conn = &mirror->conn;

	attr.send_cq = attr.recv_cq = conn->cq = prdma_create_cq(mirror->ctx, &cq_attr);
	if (conn->cq != NULL)
		conn->qp = prdma_cm_create_qp(conn->id, mirror->pd, &attr);
	if (conn->qp == NULL)
		return prdma_last_error();
	for (unsigned int i = 0; i < RECEIPTS; i++)
		if (!expect_receipt(mirror, i))
			return prdma_last_error();
	return prdma_cm_connect(conn->id, &param) < 0 ? prdma_last_error() : NULL;
}

static const char *
take_offer(struct mirror *mirror, const struct prdma_cm_event *event)
{
	struct connection *conn = &mirror->conn;
	struct offer offer;

	memcpy(&offer, event->private_data, sizeof(offer));
	if (be32toh(offer.magic) != RING_MAGIC || !is_ring_size(be64toh(offer.size)))
		return "what listens there offers no ring: is it prdma-collector?";
	conn->address = be64toh(offer.address);
	conn->size = be64toh(offer.size);
	conn->rkey = be32toh(offer.rkey);
	conn->state = CONNECTED;
	mirror->connections++;
	mirror->last_reason[0] = '\0';
	warnx("connected to a ring of %" PRIu64 " KiB", conn->size / 1024);
	return NULL;
}

static const char *
take_receipt(struct mirror *mirror, const struct ibv_wc *wc)
{
	struct connection *conn = &mirror->conn;
	/* What runs backwards becomes too large. */
	uint64_t bytes = be64toh(mirror->receipts[wc->wr_id].position) - conn->confirmed;
	uint64_t records = be64toh(mirror->receipts[wc->wr_id].records) - conn->confirmed_records;

	if (wc->opcode != IBV_WC_RECV || wc->byte_len != sizeof(struct receipt) ||
	    bytes > conn->written - conn->confirmed || records > mirror->fates[FATE_IN_FLIGHT])
		return "it has confirmed what was never sent";
	conn->confirmed += bytes;
	conn->confirmed_records += records;
	mirror->fates[FATE_IN_FLIGHT] -= records;
	mirror->fates[FATE_MIRRORED] += records;
	return expect_receipt(mirror, wc->wr_id) ? NULL : prdma_last_error();
}

static const char *
take_completions(struct mirror *mirror, char cause[PRDMA_CAUSE_SIZE])
{
	struct connection *conn = &mirror->conn;
	const char *failure = NULL;
	struct ibv_wc wc;

	while (failure == NULL && prdma_poll_cq(conn->cq, 1, &wc) == 1) {
		if (wc.status != IBV_WC_SUCCESS) {
			prdma_qp_error_cause(conn->qp, cause, PRDMA_CAUSE_SIZE);
			failure = cause;
		} else if (wc.opcode & IBV_WC_RECV) {
			failure = take_receipt(mirror, &wc);
		} else {
			conn->returned = wc.wr_id;
		}
	}
	return failure;
}

/* A QP learns that its peer is gone only by sending, which a full ring would otherwise prevent. */
static const char *
probe(struct mirror *mirror)
{
	struct connection *conn = &mirror->conn;
	struct ibv_send_wr wr = {
		.wr_id = ++conn->lent,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = {conn->address, conn->rkey},
	};

	start_pause(mirror);
	return prdma_post_send(conn->qp, &wr, NULL) < 0 ? prdma_last_error() : NULL;
}

static const char *
take_event(struct mirror *mirror, const struct prdma_cm_event *event)
{
	char cause[PRDMA_CAUSE_SIZE];

	if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED)
		return request(mirror);
	if (event->event == RDMA_CM_EVENT_ESTABLISHED)
		return take_offer(mirror, event);
	/* A collector's last receipt comes just before its farewell. */
	if (mirror->conn.state == CONNECTED)
		take_completions(mirror, cause);
	return event->reason;
}

void
mirror_poll(struct mirror *mirror)
{
	struct connection *conn = &mirror->conn;
	bool due = rte_get_timer_cycles() >= mirror->pause_ends;
	struct prdma_cm_event event;
	const char *failure = NULL;

	if (prdma_cm_get_event(mirror->channel, &event, sizeof(event)) == 0)
		failure = take_event(mirror, &event);
	else if (conn->state == IDLE && due && !mirror->finishing)
		failure = resolve(mirror);
	else if (conn->state == CONNECTED)
		failure = take_completions(mirror, event.reason);
	if (failure == NULL && conn->state == CONNECTED && due && conn->lent == conn->returned)
		failure = probe(mirror);
	if (failure != NULL)
		lose(mirror, failure);
}

static uint64_t
free_bytes(const struct connection *conn)
{
	return conn->size - (conn->written - conn->confirmed);
}

static uint64_t
free_mbufs(const struct connection *conn)
{
	return MIRROR_MBUFS - (conn->lent - conn->returned);
}

static bool
is_open(const struct mirror *mirror)
{
	return mirror->conn.state == CONNECTED && !mirror->finishing;
}

unsigned int
mirror_room(const struct mirror *mirror)
{
	if (!is_open(mirror))
		return 0;
	return RTE_MIN(free_bytes(&mirror->conn) / MAX_RECORD,
		       free_mbufs(&mirror->conn) / PRDMA_MAX_MBUF_SEGMENTS);
}

static enum mirror_fate
fate_of(const struct mirror *mirror, const struct rte_mbuf *pkt)
{
	if (pkt->pkt_len > MAX_PACKET || pkt->nb_segs > PRDMA_MAX_MBUF_SEGMENTS)
		return FATE_TOO_LONG;
	if (!is_open(mirror))
		return FATE_NO_COLLECTOR;
	if (record_size(pkt->pkt_len) > free_bytes(&mirror->conn))
		return FATE_RING_FULL;
	if (pkt->nb_segs > free_mbufs(&mirror->conn))
		return FATE_QUEUE_FULL;
	return FATE_IN_FLIGHT;
}

void
mirror_packets(struct mirror *mirror, struct rte_mbuf *const *pkts, unsigned int count)
{
	struct connection *conn = &mirror->conn;
	struct ibv_send_wr wrs[MIRROR_BURST], *last, *refused;
	struct rte_mbuf *payloads[MIRROR_BURST];
	struct record headers[MIRROR_BURST];
	struct ibv_sge sges[MIRROR_BURST];
	unsigned int taken = 0;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	for (unsigned int i = 0; i < count; i++) {
		enum mirror_fate fate = fate_of(mirror, pkts[i]);

		mirror->fates[fate]++;
		if (fate != FATE_IN_FLIGHT)
			continue;
		/* prdma and the port that forwards the packet each free one reference. */
		rte_pktmbuf_refcnt_update(pkts[i], 1);
		payloads[taken] = pkts[i];
		headers[taken] = (struct record){htobe64(now.tv_sec * NS_PER_S + now.tv_nsec),
						 htobe32(pkts[i]->pkt_len)};
		sges[taken] = (struct ibv_sge){(uintptr_t)&headers[taken], sizeof(struct record)};
		wrs[taken] = (struct ibv_send_wr){
			.next = &wrs[taken + 1],
			.sg_list = &sges[taken],
			.num_sge = 1,
			.opcode = IBV_WR_RDMA_WRITE,
			.wr.rdma = {conn->address + conn->written % conn->size, conn->rkey},
		};
		conn->written += record_size(pkts[i]->pkt_len);
		conn->lent += pkts[i]->nb_segs;
		taken++;
	}
	if (taken == 0)
		return;

	last = &wrs[taken - 1];
	last->next = NULL;
	last->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
	last->imm_data = htobe32(conn->written);
	last->send_flags = IBV_SEND_SIGNALED;
	last->wr_id = conn->lent;
	if (prdma_post_send_mbufs(conn->qp, wrs, payloads, &refused) < 0) {
		rte_pktmbuf_free_bulk(&payloads[refused - wrs], last + 1 - refused);
		lose(mirror, prdma_last_error());
	}
}

bool
mirror_finish(struct mirror *mirror)
{
	struct connection *conn = &mirror->conn;

	mirror->finishing = true;
	if (conn->state == CONNECTED && mirror->fates[FATE_IN_FLIGHT] == 0) {
		conn->state = DISCONNECTING;
		prdma_cm_disconnect(conn->id);
	}
	return conn->state == IDLE || conn->state == CONNECTING;
}

static void *
made(void *object)
{
	if (object == NULL)
		exit(EXIT_FAILURE); /* prdma has logged why. */
	return object;
}

struct mirror *
mirror_create(struct prdma_device *dev, const struct sockaddr_storage *collector)
{
	struct mirror *mirror = calloc(1, sizeof(*mirror));

	if (mirror == NULL)
		err(EXIT_FAILURE, "cannot make the mirror");
	mirror->collector = *collector;
	mirror->ctx = made(prdma_open_device(dev, NULL));
	mirror->pd = made(prdma_alloc_pd(mirror->ctx));
	mirror->mr = made(prdma_reg_mr(mirror->pd, mirror->receipts, sizeof(mirror->receipts),
				       IBV_ACCESS_LOCAL_WRITE));
	mirror->channel = made(prdma_cm_create_channel(mirror->ctx));
	/* The first attempt shows whether there is a route at all, which waiting would not mend. */
	if (resolve(mirror) != NULL)
		exit(EXIT_FAILURE);
	return mirror;
}

void
mirror_destroy(struct mirror *mirror)
{
	mirror_abandon(mirror);
	prdma_cm_destroy_channel(mirror->channel);
	prdma_dereg_mr(mirror->mr);
	prdma_dealloc_pd(mirror->pd);
	prdma_close_device(mirror->ctx);
	free(mirror);
}

uint64_t
mirror_count(const struct mirror *mirror, enum mirror_fate fate)
{
	return mirror->fates[fate];
}

uint64_t
mirror_connections(const struct mirror *mirror)
{
	return mirror->connections;
}
