/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_SIM_SOAK_SOAK_H
#define TESTS_SIM_SOAK_SOAK_H

/*
 * Random traffic while things go wrong. Unlike model.h, this knows no outcome in advance: a request
 * may fail, but only with a status that some mishap excuses, and must leave what its status says.
 *
 *   host.c        the nodes, and their outages
 *   connection.c  pairs of QPs, which come and go
 *   requests.c    what they post
 *   verdict.c     what must hold when it completes
 *   mishap.c      what is done to their objects meanwhile
 *   area.c        registered memory that shows any access after its time
 */

#include "sim/endpoint.h"

enum {
	SOAK_HOSTS = 3,
	SOAK_CONNECTIONS = 4, /* at a time */
	SOAK_LIVES = 10,      /* in a seed */
	SOAK_TIMEOUT = 6,
	MOST_REQUESTS = 32, /* of a side, in a life */
	SPARE_RECEIVES = 2,
	MOST_RECEIVES = MOST_REQUESTS + SPARE_RECEIVES,
	LONGEST_MESSAGE = 9000,
	LONGEST_INLINE = 256,
	MOST_PIECES = 3,
};

/* Criterion's assertions are too slow to pass by the million. */
#define SOAK_CHECK(condition, ...)                   \
	do {                                         \
		if (!(condition))                    \
			cr_assert_fail(__VA_ARGS__); \
	} while (0)
#define SOAK_MUST(call) SOAK_CHECK((call) == 0, "%s failed: %s", #call, prdma_last_error())
#define SOAK_PICK(choices) (choices)[sim_random(RTE_DIM(choices))]
#define STATUS(name) (1U << IBV_WC_##name)

/* It holds zeros wherever no request has business. */
struct area {
	uint8_t *lent; /* the mapping that prdma is given */
	uint8_t *seen; /* the same pages, for the test */
	uint32_t used;
	bool revoked;
	struct prdma_mr *mr;
	uint32_t key;
};

enum area_use {
	AREA_LOCAL,
	AREA_RECEIVES,
	AREA_TARGET,
	AREA_WINDOW,
	AREAS,
};

struct request_kind {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode completion;
	unsigned int qp_types;
	enum {
		CARRIES = 1 << 0,
		FETCHES = 1 << 1,
		HAS_TARGET = 1 << 2,
		ON_WORD = 1 << 3,
		TAKES_RECEIVE = 1 << 4,
		WITH_IMM = 1 << 5,
		INVALIDATES = 1 << 6,
	} traits;
};

/* No two requests share memory, so each can be judged alone. An atomic adds 1 to its data. */
struct posting {
	const struct request_kind *kind;
	const uint8_t *data;
	uint32_t length;
	uint8_t *local; /* each is NULL if there is none, or once it has been wiped */
	uint8_t *remote;
	bool signalled;
	bool received;
};

struct side {
	struct connection *connection;
	struct side *peer;
	struct endpoint end; /* without its buffer */
	struct prdma_cq *recv_cq;
	struct prdma_comp_channel *channel;
	struct prdma_xrcd *xrcd;
	struct prdma_ah *ah;
	uint32_t qpn;
	uint32_t srq_num;

	/* A life begins with all from here on zeroed. */
	struct area areas[AREAS];
	struct prdma_mw *window;
	enum ibv_mw_type window_type;
	uint32_t window_key;
	bool window_was_bound;

	bool failed;	/* a request has */
	bool suspended; /* it may be in SQD or SQE */
	bool abandoned; /* its QP was reset or destroyed, so nothing more completes */
	unsigned int quota, posted, completed;
	unsigned int receives_needed, receives_posted, receives_completed;
	unsigned int next_to_arrive; /* of the peer's postings, on a reliable connection */
	struct posting postings[MOST_REQUESTS];
	uint8_t *receives[MOST_RECEIVES];
};

struct connection {
	bool open;
	bool reliable;
	unsigned int depth;
	uint32_t longest;
	uint32_t excused; /* STATUS() of each error that has a reason */
	uint64_t cut_off; /* for how long frames may have had no way through */
	struct side sides[2];
};

struct soak {
	bool tells_story;
	unsigned int lives;
	unsigned int wrapping_range; /* of PSNs */
	struct connection connections[SOAK_CONNECTIONS];
};

extern struct soak soak;

/* NOLINTBEGIN(bugprone-macro-parentheses): "each" is declared */
#define FOREACH_CONNECTION(each)                         \
	for (struct connection *each = soak.connections; \
	     each < soak.connections + SOAK_CONNECTIONS; each++)
#define FOREACH_SIDE(each, connection) \
	for (struct side *each = (connection)->sides; each < (connection)->sides + 2; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Counts what happened, by the address of its name. */
void soak_count(const char *what);
/* Adds a line to the story that a replay prints. "side" may be NULL. */
__rte_format_printf(2, 3) void soak_tell(const struct side *side, const char *format, ...);

static inline uint32_t
receive_size(const struct connection *connection)
{
	return GRH_LEN + connection->longest;
}

/* Whatever fails one QP leaves the other to time out, and both to flush. */
static inline void
excuse(struct connection *connection, uint32_t statuses)
{
	connection->excused |= statuses | STATUS(WR_FLUSH_ERR) | STATUS(RETRY_EXC_ERR);
}

/* area.c */
void areas_map(void);
bool areas_contain(const void *address);
void area_open(struct area *area, unsigned int index, struct prdma_pd *pd, unsigned int access);
/* Returns fresh bytes, as the test sees them; area_address() is what prdma calls them. */
uint8_t *area_take(struct area *area, uint32_t length, bool aligned);
uint64_t area_address(const struct area *area, const uint8_t *bytes);
/* From now on, any access by prdma is a crash. */
void area_revoke(struct area *area);
void area_close(struct area *area);
/* LONGEST_MESSAGE random bytes, none of them 0. */
const uint8_t *draw_data(void);
bool is_wiped(const uint8_t *bytes, size_t length);

/* host.c */
void hosts_make_pools(void);
void hosts_start(void);
void hosts_stop(void);
void hosts_begin_outage(void);
/* Ends the outages that are due. Returns whether there was any. */
bool hosts_step(void);
/* False if frames for an earlier UC QP of this number may still be about. */
bool host_claim_uc_number(const struct node *node, uint32_t qpn);

/* connection.c */
void connection_open(struct connection *connection);
/* "elapsed" is the time since the last step, and "outage" whether it was spent in one. */
void connection_step(struct connection *connection, uint64_t elapsed, bool outage);
void side_revoke_all(struct side *side);
/* Call it once the QP is reset or destroyed. */
void side_abandon(struct side *side);
/* For a side whose context has been closed. */
void side_forget_objects(struct side *side);

/* requests.c */
void side_bind_window(struct side *side);
void side_post(struct side *side);

/* verdict.c */
void judge_completions(struct connection *connection);
/* The QP has entered the error state. */
void judge_flush(struct side *side);
/* Once neither QP runs: checks and wipes what the requests that did not succeed have left. */
void judge_remains(struct side *side);

/* mishap.c */
void mishap_strike(void);

#endif /* TESTS_SIM_SOAK_SOAK_H */
