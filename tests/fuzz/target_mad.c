/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * MADs and RMPP segments, at the built-in agents, at the program's and at probes. Each send must
 * complete exactly once, and a message that is put together must be the one that was cut up.
 */

#include <stdlib.h>

#include <infiniband/umad_sm.h>

#include "host_frames.h"
#include "mads.h"
#include "peer.h"
#include "stage.h"

enum {
	MOST_SENDS = 128,
	TIMEOUT_MS = 100,
	/* What makes that pass, in a PAUSE. */
	TIMEOUT = 27,
};

/* In the "how" of a SEGMENT or an ASK. */
enum {
	LAST = 1 << 0,
	RESPONDING = 1 << 1,
	FRESH = 1 << 2, /* under a transaction id of its own, so that repeats are a flood */
	BY_RMPP = 1 << 3,
	UNANSWERED = 1 << 4,
};

/* In a setting's flags. */
enum {
	LEAVES_WHEN_CALLED = 1 << 0,
	LEAVES_AT_ONCE = 1 << 1, /* after the last step, and not when all is quiet */
};

static struct program {
	struct prdma_mad_agent *agents[KINDS_OF_PROGRAM];
	struct prdma_probe *probe;
	bool pending[MOST_SENDS];
	unsigned int sends;
	union ibv_gid us;
	unsigned int habits;
	bool knows_segments; /* every byte of which is the segment's number */
	uint32_t last_tid;
	uint32_t last_segment;
} program;

static void
check_message(const struct prdma_mad *mad)
{
	uint32_t header = rmpp_header_size(((const struct umad_hdr *)mad->data)->mgmt_class);
	const uint8_t *bytes = mad->data;

	for (uint32_t at = header, segment = 1; at < mad->length; segment++)
		for (uint32_t i = header; i < PRDMA_MAD_SIZE && at < mad->length; i++, at++)
			require(bytes[at] == (uint8_t)segment, "byte %u is not of its segment", at);
}

static void
unregister(unsigned int kind)
{
	struct prdma_mad_agent *agent = program.agents[kind];

	program.agents[kind] = NULL;
	if (agent != NULL)
		must(prdma_mad_unregister_agent(agent));
}

static void
receive(struct prdma_mad_agent *agent, void *kind, const struct prdma_mad *mad)
{
	require(mad->length >= sizeof(struct umad_hdr) && mad->length <= PRDMA_RMPP_MAX_SIZE,
		"a MAD of %u bytes", mad->length);
	/* For ASan to look at all of it. */
	free(memcpy(made(malloc(mad->length)), mad->data, mad->length));
	/* What the port sends itself is the program's own message, and not the peer's. */
	if (program.knows_segments && !peer_has_lied() && !gid_equal(&mad->from.gid, &program.us) &&
	    rmpp_applies(agent, mad->data, mad->length)) {
		check_message(mad);
		reach("message_checked");
	}
	if (program.habits & LEAVES_WHEN_CALLED)
		unregister((uintptr_t)kind);
}

static void
complete(struct prdma_mad_agent *agent __rte_unused, void *kind __rte_unused,
	 const struct prdma_mad_completion *completion)
{
	require(completion->wr_id < MOST_SENDS && program.pending[completion->wr_id],
		"send %" PRIu64 " has completed twice", completion->wr_id);
	program.pending[completion->wr_id] = false;
	reach(prdma_wc_status_str(completion->status));
}

static void
register_agent(unsigned int kind)
{
	struct prdma_mad_agent_attr attr = mad_kinds[kind];

	attr.port = 1;
	/* The built-in agent has the subnet's. */
	attr.methods[0] = kind != OF_SMP ? MAD_METHOD(GET) | MAD_METHOD(SET) | MAD_METHOD(TRAP) : 0;
	attr.receive = receive;
	attr.complete = complete;
	attr.arg = (void *)(uintptr_t)kind;
	program.agents[kind] = made(prdma_mad_register_agent(stage.node->ctx, &attr));
}

static void
open_mads(const struct setting *setting)
{
	stage_open(setting->stage, SMALL_MAD_LAYER);
	mads_watch();
	program = (struct program){.us = gid_of_host(US), .habits = setting->flags};
	for (unsigned int kind = 0; kind < KINDS_OF_PROGRAM; kind++)
		register_agent(kind);
}

static void
open_rmpp(const struct setting *setting)
{
	open_mads(setting);
	program.knows_segments = true;
}

static void
free_probe(void)
{
	struct prdma_probe_result result;

	if (program.probe == NULL)
		return;
	if (prdma_query_probe(program.probe, &result, sizeof(result)) == 0)
		reach("probe_succeeded");
	must(prdma_free_probe(program.probe));
}

static void
close_mads(void)
{
	if ((program.habits & LEAVES_AT_ONCE) == 0)
		stage_outwait_services();
	free_probe();
	for (unsigned int kind = 0; kind < KINDS_OF_PROGRAM; kind++)
		unregister(kind);
	for (unsigned int i = 0; i < program.sends; i++)
		require(!program.pending[i], "send %u never completes", i);
	stage_close();
}

static void
reregister(const struct fuzz_step *step)
{
	unregister(step->which % KINDS_OF_PROGRAM);
	register_agent(step->which % KINDS_OF_PROGRAM);
}

/* The program sends what mad_compose() makes, with "length" bytes after the header. */
static void
ask(const struct fuzz_step *step)
{
	static union {
		struct any_mad mad;
		uint8_t bytes[PRDMA_MAD_SIZE + UINT16_MAX];
	} message;
	struct prdma_mad_agent *agent = program.agents[step->which % MAD_KINDS % KINDS_OF_PROGRAM];
	struct prdma_mad_send_attr attr = {
		.wr_id = program.sends,
		.to = {gid_of_host(step->host), .sgid_index = our_gid_index(), .takes_jumbo = 1},
		.data = &message,
		.length = PRDMA_MAD_SIZE + step->length,
		.timeout_ms = (step->how & UNANSWERED) ? 0 : TIMEOUT_MS,
		.retries = 2,
	};

	if (agent == NULL || program.sends == MOST_SENDS)
		return;
	mad_compose(&message.mad, step);
	if (step->how & FRESH)
		message.mad.header.tid = htobe64(steps_taken);
	if (step->how & BY_RMPP)
		message.mad.rmpp.rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
	else if (step->length != 0)
		message.mad.header.base_version = PRDMA_JUMBO_BASE_VERSION;
	if (step->which % MAD_KINDS == OF_SMP)
		memset(message.bytes + offsetof(struct umad_smp, dr_slid), 0xff, 4);
	program.pending[program.sends] = true;
	if (prdma_mad_send(agent, &attr) == 0)
		program.sends++;
}

/* The send that is "what" before the latest gets "length" ms. */
static void
cancel(const struct fuzz_step *step)
{
	for (unsigned int kind = 0; kind < KINDS_OF_PROGRAM; kind++)
		if (program.agents[kind] != NULL)
			prdma_mad_set_timeout(program.agents[kind], program.sends - 1 - step->what,
					      step->length);
}

/* Of the type "what", with "length" bytes for an echo. */
static void
probe(const struct fuzz_step *step)
{
	struct prdma_probe_attr attr = {0, step->what % 2, 1, gid_of_host(step->host),
					step->length};

	free_probe();
	program.probe = prdma_start_probe(stage.node->ctx, &attr);
}

/* Turns round the MAD of the age "what", with the status "offset". */
static void
answer(const struct fuzz_step *step)
{
	const struct any_mad *question = mad_sent(step->what);
	struct any_mad mad;

	if (question == NULL)
		return;
	mad = *question;
	mad.header.method ^= UMAD_METHOD_RESP_MASK;
	mad.header.status = htobe16(step->offset);
	program.knows_segments &= !rmpp_is_active(&mad, mad.length);
	mad_deliver_from(step->host, &mad);
}

/*
 * The next segment of the transfer "value", or the one "shift" beyond it. The last has "length"
 * bytes. One that is RESPONDING belongs to the MAD of the age "code".
 */
static void
send_segment(const struct fuzz_step *step)
{
	const struct any_mad *question = mad_sent(step->code);
	uint32_t tid = (step->how & FRESH) ? steps_taken : step->value, segment, header;
	struct any_mad mad;

	mad_compose(&mad, step);
	mad.header.tid = htobe64(tid);
	if ((step->how & RESPONDING) && question != NULL) {
		mad.packet = question->packet;
		mad.header.method = UMAD_METHOD_GET_RESP;
	}
	if (tid != program.last_tid)
		program.last_segment = 0;
	program.last_tid = tid;
	segment = program.last_segment += 1 + step->shift;

	header = RTE_MAX(rmpp_header_size(mad.header.mgmt_class), (uint32_t)RMPP_HEADER);
	memset(mad.bytes + header, (uint8_t)segment, PRDMA_MAD_SIZE - header);
	mad.rmpp.rmpp_hdr = (struct umad_rmpp_hdr){
		.rmpp_version = UMAD_RMPP_VERSION,
		.rmpp_type = RMPP_DATA,
		.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE | (segment == 1 ? RMPP_FIRST : 0) |
				    ((step->how & LAST) ? RMPP_LAST : 0),
		.seg_num = htobe32(segment),
		.paylen_newwin = htobe32(header - RMPP_HEADER + step->length),
	};
	mad_deliver_from(step->host, &mad);
}

/* Of the segment of the age "what", or "shift" beyond it, with a window of "length". */
static void
acknowledge(const struct fuzz_step *step)
{
	const struct any_mad *segment = mad_sent(step->what);
	struct umad_rmpp_hdr *rmpp;
	struct any_mad mad;

	if (segment == NULL)
		return;
	mad = *segment;
	rmpp = &mad.rmpp.rmpp_hdr;
	mad.header.method ^= UMAD_METHOD_RESP_MASK;
	rmpp->rmpp_type = RMPP_ACK + step->code % 3;
	rmpp->seg_num = htobe32(be32toh(rmpp->seg_num) + step->shift);
	rmpp->paylen_newwin = htobe32(be32toh(rmpp->seg_num) + step->length);
	mad_deliver_from(step->host, &mad);
}

static void
seed_mads(void)
{
	for (unsigned int flags = 0; flags <= (ON_IPV6 | SMALL_MTU); flags += ON_IPV6 | SMALL_MTU) {
		SEED(SETTING(flags), {MAD}, {MAD, .length = 2048}, {MAD, .which = OF_NOBODY},
		     {MAD, .which = OF_PERFORMANCE, .offset = UMAD_ATTR_CLASS_PORT_INFO},
		     {MAD, .which = OF_PERFORMANCE, .what = 1, .offset = PMA_PORT_COUNTERS},
		     {MAD, .which = OF_ECHO, .offset = UMAD_ATTR_CLASS_PORT_INFO},
		     {MAD, .which = OF_ECHO, .offset = ECHO_PAYLOAD, .length = 500},
		     {MAD, .which = OF_CM});
		SEED(SETTING(flags), {ASK}, {ANSWER}, {AGAIN}, {ASK, .value = 1},
		     {PAUSE, .what = TIMEOUT, .how = 3}, {ASK, .length = 100}, {CANCEL},
		     {ASK, .which = OF_SMP, .offset = UMAD_SM_ATTR_PORT_INFO}, {ASK}, {REREGISTER});
	}
	SEED(SETTING(0), {PROBE, .what = PRDMA_PROBE_COUNTERS}, {ANSWER}, {ANSWER},
	     {PROBE, .length = 8}, {ANSWER}, {PROBE, .length = 900},
	     {PATCH, .offset = MAD_VENDOR_HEADER + 2, .value = ECHO_CAN_JUMBO >> 8}, {ANSWER},
	     {ANSWER});
	SEED(SETTING(0), {MAD, STRANGER, .which = OF_NOBODY}, {REPEAT, .what = 20},
	     {RESOLVE, STRANGER}, {PAUSE, .what = 20}, {ASK, DISTANT},
	     {MAD, DISTANT, .which = OF_NOBODY}, {PAUSE, .what = 29, .how = 7});
}

static void
seed_rmpp(void)
{
	for (unsigned int kind = OF_SA; kind <= OF_OWN_RMPP; kind++)
		SEED(SETTING(0), {SEGMENT, .which = kind}, {SEGMENT, .which = kind, .shift = 1},
		     {SEGMENT, .which = kind, .shift = -2},
		     {SEGMENT, .which = kind, .shift = 1, .how = LAST, .length = 50}, {AGAIN});
	SEED(SETTING(0), {SEGMENT, .which = OF_ECHO, .offset = ECHO_PAYLOAD},
	     {SEGMENT, .which = OF_ECHO, .offset = ECHO_PAYLOAD, .how = LAST, .length = 1},
	     {ACKNOWLEDGE, .length = 4}, {ACKNOWLEDGE});
	SEED(SETTING(ON_IPV6), {ASK, .which = OF_SA, .how = BY_RMPP, .length = 400},
	     {ACKNOWLEDGE, .length = 8}, {PAUSE, .what = TIMEOUT}, {ACKNOWLEDGE},
	     {SEGMENT, .how = RESPONDING}, {SEGMENT, .how = RESPONDING | LAST},
	     {ASK, .which = OF_DM, .how = BY_RMPP}, {ACKNOWLEDGE, .code = 1});
	SEED(SETTING(0), {SEGMENT, .which = OF_VENDOR}, {REPEAT, .what = 66},
	     {SEGMENT, .which = OF_VENDOR, .how = FRESH}, {REPEAT, .what = 9});
	SEED(SETTING(SMALL_MTU), {PROBE, .length = 300}, {ANSWER}, {ACKNOWLEDGE, .length = 1},
	     {ACKNOWLEDGE}, {SEGMENT, .how = RESPONDING},
	     {SEGMENT, .how = RESPONDING | LAST, .length = 84});
}

#define AGENT_ACTIONS                                                                 \
	[ANSWER] = answer, [ASK] = ask, [CANCEL] = cancel, [REREGISTER] = reregister, \
	[PROBE] = probe, [RESOLVE] = send_resolution

const struct target mad_target = {
	"mad",
	&(const struct play){open_mads, NULL, close_mads, {AGENT_ACTIONS, [MAD] = send_mad}},
	.make_seeds = seed_mads,
	MILESTONES("unclaimed_answered", "drop_oversized", "drop_bad_class", "drop_unsolicited",
		   "drop_no_neighbour", "pool_empty", "probe_succeeded", "SUCCESS",
		   "RESP_TIMEOUT_ERR", "WR_FLUSH_ERR"),
};

const struct target rmpp_target = {
	"rmpp",
	&(const struct play){
		open_rmpp,
		NULL,
		close_mads,
		{AGENT_ACTIONS, [SEGMENT] = send_segment, [ACKNOWLEDGE] = acknowledge}},
	.make_seeds = seed_rmpp,
	MILESTONES("rmpp_sent", "rmpp_received", "rmpp_aborted", "rmpp_abandoned", "retries",
		   "message_checked", "SUCCESS", "REM_ABORT_ERR"),
};
