/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The counters of the QPs, of their ports and of the PMD must tell one story. */

#include <inttypes.h>
#include <string.h>

#include "cases.h"
#include "common/counters.h"

#define MESSAGES 24
#define PACKETS_PER_MESSAGE 3

struct readings {
	struct counters before[2], after[2], qps[2];
	bool has_pmd;
};

static uint64_t
value_of(const struct counters *counters, const char *name)
{
	for (unsigned int i = 0; i < counters->count; i++)
		if (strcmp(counters->stats[i].name, name) == 0)
			return counters->stats[i].value;
	return 0;
}

static uint64_t
rise_of(const struct readings *r, unsigned int side, const char *name)
{
	return value_of(&r->after[side], name) - value_of(&r->before[side], name);
}

/* @exact is false where others may have added to @got. */
static int
compare(const char *whose, const char *name, uint64_t got, uint64_t wanted, bool exact)
{
	if (exact ? got == wanted : got >= wanted)
		return 0;
	return fail("%s %s is %" PRIu64 ", where %s%" PRIu64 " is due", whose, name, got,
		    exact ? "" : "at least ", wanted);
}

/* What went from @side to the other. Unless @lossless, some of it may not have arrived. */
static int
add_up_direction(const struct readings *r, unsigned int side, bool lossless)
{
	static const char *const units[][2] = {{"sent_pkts", "rcvd_pkts"},
					       {"sent_bytes", "rcvd_bytes"}};
	uint64_t packets = value_of(&r->qps[!side], "rcvd_pkts");

	for (size_t i = 0; i < RTE_DIM(units); i++) {
		const char *out = units[i][0], *in = units[i][1];
		uint64_t sent = value_of(&r->qps[side], out), got = value_of(&r->qps[!side], in);

		if (compare("a QP's", out, sent, got, lossless) < 0 ||
		    compare("a port's", out, rise_of(r, side, out), sent, true) < 0 ||
		    compare("a port's", in, rise_of(r, !side, in), got, true) < 0)
			return -1;
	}
	if (!r->has_pmd)
		return 0;
	/* A PMD also counts ARP, and whatever a switch sends. Not all of them count bytes. */
	if (compare("the PMD's", "tx_good_packets", rise_of(r, side, "tx_good_packets"), packets,
		    false) < 0)
		return -1;
	return compare("the PMD's", "rx_good_packets", rise_of(r, !side, "rx_good_packets"),
		       packets, false);
}

static int
add_up(const struct readings *r)
{
	uint64_t resent = value_of(&r->qps[0], "retransmitted_pkts");

	if (compare("the sender's", "rdma_sends", value_of(&r->qps[0], "rdma_sends"), MESSAGES,
		    true) < 0 ||
	    compare("the receiver's", "rdma_recvs", value_of(&r->qps[1], "rdma_recvs"), MESSAGES,
		    true) < 0 ||
	    compare("the sender's", "sent_pkts", value_of(&r->qps[0], "sent_pkts"),
		    (uint64_t)MESSAGES * PACKETS_PER_MESSAGE + resent, true) < 0 ||
	    add_up_direction(r, 0, resent == 0) < 0)
		return -1;
	return add_up_direction(r, 1, resent == 0);
}

static int
measure(struct pair *pair, struct readings *r)
{
	for (unsigned int side = 0; side < 2; side++)
		if (counters_read_port(&r->before[side], pair->ends[side].dev, ENDPOINT_PORT) < 0)
			return -1;
	for (unsigned int i = 0; i < MESSAGES; i++)
		if (pair_send(pair, IBV_WR_SEND, PACKETS_PER_MESSAGE * pair->rig->path_mtu - i) < 0)
			return -1;
	for (unsigned int side = 0; side < 2; side++)
		if (counters_read_port(&r->after[side], pair->ends[side].dev, ENDPOINT_PORT) < 0 ||
		    COUNTERS_READ(&r->qps[side], prdma_query_qp_stats, pair->ends[side].qp) < 0)
			return -1;
	return 0;
}

int
case_counters(struct pair *pair, int unused __rte_unused)
{
	struct readings r = {.has_pmd = pair->rig->suite->create_on_udp == NULL};
	int result = measure(pair, &r) < 0 ? -1 : add_up(&r);

	for (unsigned int side = 0; side < 2; side++) {
		counters_free(&r.before[side]);
		counters_free(&r.after[side]);
		counters_free(&r.qps[side]);
	}
	return result;
}

/* RC would hide a port that damages some frames, by sending them again. */
int
case_nothing_damaged(struct pair *pair, int unused __rte_unused)
{
	static const char *const names[] = {
		"drop_truncated",  "drop_too_long", "drop_bad_checksum",   "drop_bad_opcode",
		"drop_bad_length", "drop_bad_icrc", "drop_unconfirmed_id",
	};

	if (pair_send(pair, IBV_WR_SEND, pair->rig->path_mtu) < 0)
		return -1;
	for (size_t i = 0; i < RTE_DIM(names); i++)
		if (compare("the ports'", names[i], rig_counter(pair->rig, names[i]), 0, true) < 0)
			return -1;
	return 0;
}
