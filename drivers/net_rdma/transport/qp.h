/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_QP_H
#define NET_RDMA_TRANSPORT_QP_H

/*
 * A queue pair, and the roles that work on it under its lane's lock:
 *
 *   requester.c  turns the send queue into packets
 *   completer.c  takes the responses to them: it retires requests, and has the lost ones resent
 *   responder.c  checks and executes the peer's requests
 *   reply.c      sends what those are owed: ACKs, NAKs, and the results of READs and atomics
 *   datagram.c   does all of that for UD, where there is little to do
 *   pace.c       holds the senders among those to a rate, which congestion.c may lower
 *
 * On a path that is long, loses packets or reorders them, flight.h and backlog.h add to the first
 * four.
 */

#include "net/path.h"
#include "transport/context.h"
#include "transport/cq.h"
#include "transport/pace.h"
#include "transport/posted_mbuf.h"
#include "transport/recovery.h"
#include "transport/region.h"
#include "transport/sequence.h"
#include "transport/srq.h"
#include "transport/trace.h"
#include "transport/work.h"

/* After so much silence from a peer on this host, the direct path looks at what it has done. */
#define DIRECT_PATIENCE MILLISECONDS(5)
/* Taking over can cost frames, so even a QP without a timeout must send them again. */
#define DIRECT_RESEND_PERIOD SECONDS(1)

struct backlog;
struct flight;

enum requester_state {
	REQUESTER_SENDING,
	REQUESTER_RESENDING, /* it has gone back, and ignores further signs of the same loss */
	REQUESTER_RNR_WAIT,  /* likewise, and its timer counts an RNR delay in place of a timeout */
};

/* What it has heard from the peer's QP. */
enum peer_contact {
	PEER_SILENT,
	PEER_OUT_OF_SEQUENCE, /* only answers about PSNs that we had not sent, the last "stray_psn"
			       */
	PEER_ANSWERED,
};

/*
 * These PSNs have 64 bits and never wrap; the wire carries the low 24.
 * acked_psn <= next_psn <= fresh_psn, and sq.completed <= next <= started <= sq.posted.
 */
struct requester {
	struct task task;
	uint64_t acked_psn; /* the oldest that is not acknowledged */
	uint64_t next_psn;  /* the next to send, which goes back after a loss */
	uint64_t fresh_psn; /* the first that was never sent */
	uint32_t next;	    /* the request that next_psn belongs to */
	uint32_t started;   /* requests before this one have their PSNs */
	uint32_t window;    /* which only a flight changes */
	/* A longer READ is asked for in parts, so that its responses keep within the window. */
	uint16_t read_part;
	uint16_t fetches_in_flight; /* READ and atomic requests from acked_psn to next_psn */
	uint8_t max_fetches;
	uint8_t retry_cnt;
	uint8_t rnr_retry;
	uint8_t retries; /* this and the next are cleared by progress */
	uint8_t rnr_retries;
	uint8_t state;	 /* enum requester_state; this and the next change in requester_note() */
	uint8_t contact; /* enum peer_contact */
	bool announce_drain; /* in SQD, the program is owed an event */
	uint8_t offers;	     /* of selective recovery */
	bool peer_is_selective;
	uint32_t stray_psn;
	uint32_t rnr_delay_us; /* that the peer last asked for; cleared by progress or a retry */
	uint64_t sent_at;
	uint64_t timeout; /* 0 for none */
	uint64_t unresolved_since;
	uint64_t timeout_at;
	struct timer timer;	 /* for that, or a probe before it; or for the end of an RNR wait */
	uint64_t first_retry_at; /* valid while retries is not 0 */
	uint64_t ticket; /* of link_peer_is_behind(), while "timeout_at" is as in the next */
	uint64_t ticket_timeout_at;
	struct flight *flight; /* or NULL */
	struct recovery recovery;
};

enum reply_state {
	REPLY_SENT,	/* or given up, until its request is repeated */
	REPLY_STARTING, /* its next packet opens a response */
	REPLY_CONTINUING,
};

/* A READ or atomic that the responder has accepted, kept so that it can be answered again. */
struct reply {
	uint32_t psn;
	uint32_t packets;
	uint32_t msn;
	uint32_t next_psn;
	uint32_t srq_num;
	uint16_t kind;	  /* its request's bit of GETS_REPLY */
	uint8_t state;	  /* enum reply_state */
	bool given : 1;	  /* it was sent in full once */
	bool is_kept : 1; /* in the backlog, which then answers any repeat */
	union {
		struct ibv_sge unread;
		uint64_t original;
	};
};

enum responder_state {
	RESPONDER_IN_SEQUENCE,
	RESPONDER_AFTER_NAK, /* for expected_psn: later packets draw no other until it comes */
	RESPONDER_HOLDING,   /* later packets have come, and there has been no NAK */
};

struct responder {
	struct task task;
	uint32_t expected_psn;
	uint32_t msn;
	unsigned int access;
	uint16_t in_message; /* IS_SEND or IS_WRITE between a FIRST and a LAST; else 0 */
	uint8_t min_rnr_timer;
	uint8_t state;	   /* enum responder_state */
	bool established;  /* a request has come */
	bool is_selective; /* the peer has offered that, and gets reports in place of NAKs */

	/* The ACK or NAK that follows the replies. Each new one replaces the last. */
	bool ack_owed;
	uint8_t syndrome;
	uint32_t nak_psn;
	uint32_t ack_psn; /* of the last packet of a SEND or WRITE that was executed */

	uint16_t max_dest_rd_atomic;
	uint16_t reply_room; /* in "replies" */

	uint32_t srq_num;  /* that an XRC message is for */
	uint32_t received; /* bytes of the message */
	union {
		struct ibv_sge target;	    /* of a WRITE, from its RETH */
		struct rte_mbuf *last_mbuf; /* of a SEND, in the chain from first_mbuf */
	};

	/* A ring in which each new reply replaces the oldest. The indices run free. */
	struct reply *replies;
	uint64_t accepted;
	uint64_t serving; /* none before this one is owed */
	uint64_t unresolved_since;
	uint64_t gap_seen_at;	 /* when it last left RESPONDER_IN_SEQUENCE, or gave a NAK */
	struct backlog *backlog; /* or NULL */
};

struct net_qp {
	struct prdma_qp core;

	/* Constant, and read by any lane that receives a packet for this QP. */
	alignas(RTE_CACHE_LINE_SIZE) struct id_entry entry;
	uint8_t service; /* enum service */
	bool reliable;
	uint16_t takes;		  /* IS_REQUEST, IS_RESPONSE or both */
	struct lane *lane;	  /* until is_placed, it may change under the locks of all lanes */
	struct direct_qp *direct; /* NULL unless it is on a side lane, and connected on this host */
	struct net_cq *send_cq;
	uint32_t max_send_sge;
	uint32_t max_recv_sge;
	uint32_t max_inline;
	uint16_t verbs;		 /* a bit for each enum ibv_wr_opcode that it has */
	uint8_t send_flags;	 /* that every request gets */
	uint64_t xrc_domain;	 /* 0 unless it is XRC_RECV */
	struct accessor sending; /* for the lists of its requests */

	/* On XRC_RECV these four follow the packet, and hold only just after qp_aim_at(). */
	struct net_srq *srq;
	struct net_cq *recv_cq;
	struct accessor receiving; /* for the lists of its receives */
	struct accessor serving;   /* for the keys in the peer's requests */

	enum ibv_qp_state state;
	uint32_t qkey;
	uint32_t mtu;
	uint8_t mtu_shift;
	uint8_t receives; /* enum prdma_receives; constant */
	bool is_placed;
	bool is_shared;	      /* see shadow.h */
	bool overran;	      /* a CQ had no room for its completion, and "cause" says which */
	uint8_t failure;      /* enum ibv_wc_status: the kind of "cause" */
	uint16_t last_drop;   /* enum net_stat */
	uint32_t odd_payload; /* if the last refusal was for the path MTU, its packet's; or 0 */
	uint64_t heard_at;

	struct path path;
	struct work_queue sq;
	struct work_queue rq;
	uint32_t sq_signalled; /* the index after the last request that asked for a completion */
	uint32_t sq_reported;  /* the slots before it are free, or held by a completion */
	atomic_uint sq_freed;  /* these two are raised by whoever polls, without the lane's lock */
	atomic_uint rq_freed;
	struct requester req;
	struct responder resp;
	LIST_HEAD(, membership) memberships;
	/* Only ever prefetched, since they may be long gone. */
	const struct net_qp *follower;
	const void *follower_slot;
	/* With PRDMA_RECEIVES_MBUFS, the chain of a SEND that has yet to complete. */
	struct rte_mbuf *first_mbuf;
	uint64_t dropped_at;
	const char *cause; /* empty while it has not failed */
	char *cause_room;  /* few QPs ever need it, so it comes with the first failure */
	alignas(RTE_CACHE_LINE_SIZE) uint64_t stats[QP_STAT_COUNT];

	struct pace pace;
	struct sequence_watch watch;
};

static inline struct net_qp *
net_qp_of(struct prdma_qp *qp)
{
	return container_of(qp, struct net_qp, core);
}

/* Among thousands, a QP is in no near cache. This waits for its lines together, and not in turn. */
static __rte_always_inline void
qp_prefetch(const struct net_qp *qp)
{
#pragma GCC unroll 16
	for (size_t at = offsetof(struct net_qp, entry); at <= offsetof(struct net_qp, stats);
	     at += RTE_CACHE_LINE_SIZE)
		__builtin_prefetch((const uint8_t *)qp + at);
}

/* For a caller that does not hold the object's lock, and so may see the QP move to its port. */
static inline void
qp_lock(struct net_qp *qp)
{
	for (;;) {
		struct lane *lane = __atomic_load_n(&qp->lane, __ATOMIC_RELAXED);

		lane_lock(lane);
		if (likely(lane == qp->lane))
			return;
		lane_unlock(lane);
	}
}

/* For one of QP_STATS(). */
static inline void
qp_count(struct net_qp *qp, enum net_stat stat, uint64_t amount)
{
	qp->stats[stat] += amount;
	qp->lane->stats[stat] += amount;
}

/* Remembers why a packet for the QP is dropped, for its diagnosis. Returns "cause", to be counted.
 */
static inline enum net_stat
qp_note_drop(struct net_qp *qp, enum net_stat cause)
{
	qp->last_drop = cause;
	qp->dropped_at = qp->lane->now;
	return cause;
}

/* The same for a UC message, which nobody sends again, so its port hears of it too. */
static inline enum net_stat
qp_note_uc_drop(struct net_qp *qp, enum net_stat cause)
{
	drop_log_qp(qp, cause);
	return qp_note_drop(qp, cause);
}

/* Gives up the UC message of the expected packet. That packet did come, so it leaves no gap. */
static inline void
qp_drop_message(struct net_qp *qp, enum net_stat cause)
{
	lane_count(qp->lane, qp_note_uc_drop(qp, cause));
	qp->resp.in_message = 0;
	qp->resp.expected_psn = (qp->resp.expected_psn + 1) & PSN_MASK;
}

static inline void
qp_set_state(struct net_qp *qp, enum ibv_qp_state state)
{
	if (state != qp->state)
		prdma_trace_qp_state(qp->core.obj.dev->name, qp->entry.id,
				     prdma_qp_state_str(qp->state), prdma_qp_state_str(state));
	qp->state = state;
}

/* Other processes execute some of its requests. */
static inline bool
qp_is_served_by_others(const struct net_qp *qp)
{
	return qp->is_shared || lane_state(qp->lane)->shadow != NULL;
}

static inline bool
responder_is_unready(const struct responder *resp)
{
	return resp->state == RESPONDER_AFTER_NAK &&
	       (resp->syndrome & SYNDROME_KIND_MASK) == SYNDROME_KIND_RNR;
}

/* Gives its packets the source port for that turn. Returns false unless the device sprays. */
static inline bool
qp_spray(struct net_qp *qp, uint32_t turn)
{
	uint32_t ports = lane_transport(qp->lane)->config.spray;

	if (likely(ports == 1))
		return false;
	template_set_flow(&qp->path.header, qp->entry.id + turn % ports);
	qp->path.frame_flags |= FRAME_SPRAYED;
	return true;
}

static inline uint32_t
qp_packets_for(const struct net_qp *qp, uint32_t length)
{
	return length == 0 ? 1 : ((length - 1) >> qp->mtu_shift) + 1;
}

#define REFUSE_POST(qp, format, ...)                                                   \
	REFUSE(EINVAL, "%s: qp %u: " format, (qp)->core.obj.dev->name, (qp)->entry.id, \
	       ##__VA_ARGS__)

/* What came of trying to send one packet. */
enum step {
	STEP_SENT,
	STEP_BLOCKED, /* until something else happens, which wakes the sender */
	STEP_NO_BUFFER,
	STEP_LIMITED, /* blocked by the window or the READ depth */
	STEP_REFUSED, /* for the reason in the lane's refusal */
};

/* qp.c */
int net_create_qp(struct prdma_qp *core);
int net_destroy_qp(struct prdma_qp *core);
int net_modify_qp(struct prdma_qp *core, const struct prdma_qp_change *change);
int net_query_qp(struct prdma_qp *core, struct ibv_qp_attr *attr);

/* placement.c */
void qp_take_first_lane(struct net_qp *qp);
struct id_wish qp_wished_number(const struct net_qp *qp);
/* Gives it a lane of that port. The caller holds the object's lock, and no lane's. */
int qp_place(struct net_qp *qp, uint8_t number);

/* post.c */
int net_post_send(struct prdma_qp *core, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int net_post_send_bulk(struct prdma_qp *core, struct ibv_send_wr *wr);
int net_post_send_mbufs(struct prdma_qp *core, struct ibv_send_wr *wr,
			struct rte_mbuf *const *mbufs, struct ibv_send_wr **bad_wr);
int net_post_recv(struct prdma_qp *core, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
void qp_release_holdings(struct net_qp *qp, struct send_wqe *wqe);

static inline bool
qp_has_verb(const struct net_qp *qp, unsigned int opcode)
{
	return opcode < VERBS && (qp->verbs >> opcode & 1) != 0;
}

/* failure.c */
int net_qp_error_cause(struct prdma_qp *core, char *text, size_t size);
void qp_flush(struct net_qp *qp);
/* Enters the error state and flushes. Only the first cause is kept. */
__rte_cold __rte_format_printf(2, 3) void qp_fail(struct net_qp *qp, const char *format, ...);
/* The oldest request is to blame, and completes with "status". UC and UD only enter SQE. */
__rte_cold __rte_format_printf(3, 4) void qp_fail_request(struct net_qp *qp,
							  enum ibv_wc_status status,
							  const char *format, ...);
__rte_cold void qp_fail_unsupported(struct net_qp *qp);
/* The error state as the program asks for it: nothing is logged, and nothing more is sent.
 * The cause is a constant. */
void qp_halt(struct net_qp *qp, const char *cause);
__rte_cold void qp_fail_receive(struct net_qp *qp, enum ibv_wc_status status);
void qp_lost_completion(struct net_qp *qp, struct net_cq *cq);
void qp_fail_for_overrun(struct net_qp *qp);
/* Those of one port but its special QPs, or with NULL all. */
void qp_fail_all(struct transport *transport, const struct transport_port *port, const char *cause);

/* diagnosis.c */
void net_query_qp_status(struct prdma_qp *core, struct prdma_qp_status *status);

/* requester.c */
enum task_result requester_run(struct lane *lane, struct task *task, unsigned int budget);
/* Sends one packet of a request in flight again, and leaves the requester where it was. */
enum step requester_send_again(struct lane *lane, struct net_qp *qp, uint32_t request,
			       uint64_t psn);
/* After STEP_REFUSED. */
__rte_cold void requester_fail_oldest(struct lane *lane, struct net_qp *qp);
__rte_cold enum task_result requester_wait_for_next_hop(struct lane *lane, struct net_qp *qp);

/* flight.c and backlog.c. The last two are for a QP that has failed, while those are in use. */
enum task_result flight_run(struct lane *lane, struct task *task, unsigned int budget);
void flight_end_soon(struct net_qp *qp);
void backlog_end_soon(struct net_qp *qp);

/* datagram.c */
const struct path *datagram_path(const struct net_qp *qp, const struct send_wqe *wqe);
void qp_release_next_hop(struct net_qp *qp, const struct send_wqe *wqe);
enum task_result datagram_run(struct lane *lane, struct task *task, unsigned int budget);

static inline task_run *
qp_sender(const struct net_qp *qp)
{
	if (qp->service == SERVICE_UD)
		return datagram_run;
	return qp->req.flight != NULL ? flight_run : requester_run;
}

/* completer.c */
void completer_receive(struct lane *lane, struct net_qp *qp, const struct packet *pkt);
void completer_timeout(void *lane, struct timer *timer);

/* For the direct path: it has executed the oldest request; its peer has all before "psn". */
void completer_retire_executed(struct lane *lane, struct net_qp *qp);
void completer_acknowledge(struct lane *lane, struct net_qp *qp, uint64_t psn);

/* For a flight: the response for acked_psn; a sequence NAK in other words; any sign of loss. */
void completer_take_response(struct lane *lane, struct net_qp *qp, const struct packet *pkt);
void completer_take_gap(struct lane *lane, struct net_qp *qp, uint64_t psn);
void completer_retry(struct lane *lane, struct net_qp *qp, enum net_stat sign);
/* The peer has received more, though it cannot acknowledge it yet. */
void completer_note_arrival(struct lane *lane, struct net_qp *qp);

/* responder.c */
void responder_receive(struct lane *lane, struct net_qp *qp, const struct packet *pkt);

/*
 * Where a MIDDLE packet's payload belongs, if it is the packet that the QP is waiting for. They
 * change nothing, and take nothing from the packet's unchecked headers but its PSN and length.
 */
bool completer_expects_middle(struct lane *lane, const struct net_qp *qp, const struct packet *pkt,
			      struct spans *to);
bool responder_expects_middle(struct lane *lane, struct net_qp *qp, const struct packet *pkt,
			      struct spans *to);

/* reply.c */
extern const uint8_t read_responses[POSITIONS];

enum task_result reply_run(struct lane *lane, struct task *task, unsigned int budget);
/* False if the peer has more requests in flight than it may. */
bool reply_has_room(const struct net_qp *qp);
struct reply *reply_new(struct net_qp *qp, const struct packet *request, uint32_t packets);
/* The reply that covers a repeated request, marked as owed from there on; or NULL. */
struct reply *reply_again(struct net_qp *qp, const struct packet *request, uint32_t packets);
/* Moves the newest replies into another ring, and returns the old one. */
struct reply *reply_change_ring(struct net_qp *qp, struct reply *ring, uint32_t max_dest_rd_atomic);
/* The PSN of the first response that is yet to be sent, or else the one that is expected. */
uint32_t reply_first_owed(const struct net_qp *qp);
void reply_with_nak(struct net_qp *qp, uint8_t syndrome, uint32_t psn);
/* Before the QP is stopped: sends what it was keeping for the next poll. */
void reply_send_late(struct net_qp *qp);
void reply_cancel_all(struct net_qp *qp);

/* Soft-RoCE and ConnectX round the depth that they are given up to a power of two, and use it. */
static inline uint32_t
reply_room_for(uint32_t max_dest_rd_atomic)
{
	return rte_align32pow2(max_dest_rd_atomic);
}

static inline void
reply_with_ack(struct lane *lane, struct net_qp *qp)
{
	qp->resp.ack_owed = true;
	qp->resp.syndrome = SYNDROME_ACK;
	if (lane_state(lane)->acks_late)
		lane_wake_late(lane, &qp->resp.task);
	else
		lane_wake_first(lane, &qp->resp.task);
}

/* How many packets are left in the part of a READ or atomic that holds packet "index". */
static inline uint32_t
qp_left_in_part(const struct net_qp *qp, const struct send_wqe *wqe, uint32_t index)
{
	uint32_t part = qp->req.read_part;

	/* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a window is at least 2 */
	return RTE_MIN(wqe->packets - index, index < part ? part - index : part - index % part);
}

/* Whether it times its packets. */
static inline bool
qp_is_wary(const struct lane *lane, const struct net_qp *qp)
{
	return lane_is_lossy(lane) || qp->req.flight != NULL;
}

static inline void
qp_await_answer(struct lane *lane, struct net_qp *qp)
{
	uint64_t wait = qp->req.timeout_at - lane->now;

	if (unlikely(qp_is_wary(lane, qp)))
		wait = RTE_MIN(wait, recovery_patience(qp));
	if (unlikely(qp->direct != NULL))
		wait = RTE_MIN(wait, DIRECT_PATIENCE);
	timer_start(&lane->timers, &qp->req.timer, lane->now + wait);
}

/* A selective peer may wait for a query on a path that loses nothing, whatever the timeout. */
static inline bool
qp_needs_timer(const struct net_qp *qp)
{
	return qp->req.acked_psn != qp->req.fresh_psn &&
	       (qp->req.timeout != 0 || qp->direct != NULL || qp->req.peer_is_selective);
}

/* For a QP that needs its timer. */
static inline void
qp_start_timeout(struct lane *lane, struct net_qp *qp)
{
	qp->req.timeout_at =
		lane->now + (qp->req.timeout != 0 ? qp->req.timeout : DIRECT_RESEND_PERIOD);
	qp_await_answer(lane, qp);
}

/* Maps part of what a request sends. */
static inline bool
qp_map_payload(struct lane *lane, const struct net_qp *qp, struct send_wqe *wqe, uint32_t offset,
	       uint32_t len, struct spans *payload)
{
	if ((wqe->flags & IBV_SEND_INLINE) == 0)
		return region_map_list(lane, &qp->sending, wqe->sge, offset, len, ACCESS_LOCAL_READ,
				       payload);
	if (unlikely(wqe->holds & HOLDS_MBUF))
		posted_mbuf_map(wqe, offset, len, payload);
	else
		spans_set(payload, (struct span){(uint8_t *)wqe->sge + offset, len});
	return true;
}

/* That, or part of where its response goes. */
static inline bool
qp_map_request(struct lane *lane, const struct net_qp *qp, struct send_wqe *wqe, uint32_t offset,
	       uint32_t len, struct spans *spans)
{
	if (verb_table[wqe->opcode].carries)
		return qp_map_payload(lane, qp, wqe, offset, len, spans);
	return region_map_list(lane, &qp->sending, wqe->sge, offset, len, IBV_ACCESS_LOCAL_WRITE,
			       spans);
}

static inline void
qp_retire_send(struct net_qp *qp)
{
	struct send_wqe *wqe = work_queue_oldest(&qp->sq);

	if (unlikely(wqe->holds != 0))
		qp_release_holdings(qp, wqe);
	qp->sq.completed++;
}

static inline void
qp_complete_send(struct net_qp *qp, enum ibv_wc_status status)
{
	const struct send_wqe *wqe = work_queue_oldest(&qp->sq);

	/* Before another thread can see the completion. */
	if (status != IBV_WC_SUCCESS && (wqe->holds & HOLDS_LOAN))
		loan_end(qp, wqe);
	if ((wqe->flags & IBV_SEND_SIGNALED) != 0 || status != IBV_WC_SUCCESS) {
		struct ibv_wc wc = {
			.wr_id = wqe->wr_id,
			.status = status,
			.opcode = verb_table[wqe->opcode].completion,
			.byte_len = status == IBV_WC_SUCCESS ? wqe->length : 0,
			.qp_num = qp->entry.id,
		};
		struct held_slots slots = {&qp->sq_freed, qp->sq.completed + 1 - qp->sq_reported};

		qp->sq_reported += slots.count;
		cq_push(qp->lane, qp->send_cq, qp, &wc, slots, false);
	}
	if (verb_table[wqe->opcode].completion == IBV_WC_SEND && status == IBV_WC_SUCCESS)
		qp_count(qp, STAT_RDMA_SENDS, 1);
	qp_retire_send(qp);
}

/* A datagram starts and completes in one step. */
static inline bool
qp_has_started_requests(const struct net_qp *qp)
{
	return qp->service != SERVICE_UD && qp->req.started != qp->sq.completed;
}

static inline void
qp_check_drained(struct net_qp *qp)
{
	if (likely(!qp->req.announce_drain) || qp_has_started_requests(qp))
		return;
	qp->req.announce_drain = false;
	lane_publish_completions(qp->lane);
	prdma_raise_qp_event(&qp->core, IBV_EVENT_SQ_DRAINED);
}

/* Turns an XRC_RECV QP to one SRQ of its domain. Other QPs have but one target. */
static inline bool
qp_aim_at(struct net_qp *qp, uint32_t srq_num)
{
	if (likely(qp->xrc_domain == 0))
		return true;
	qp->srq = srq_find(qp->lane, qp->xrc_domain, srq_num);
	if (qp->srq == NULL)
		return lane_refuse(qp->lane, "its XRC domain has no SRQ %u", srq_num);
	qp->recv_cq = net_cq_of(qp->srq->core.cq);
	qp->receiving.pd = qp->serving.pd = qp->srq->core.pd;
	return true;
}

/* For a queue that fills itself: how many more messages may complete before some are polled. */
static inline uint32_t
qp_refills_left(const struct net_qp *qp)
{
	return qp->rq.depth - RTE_MIN(slots_taken(qp->rq.completed, &qp->rq_freed), qp->rq.depth);
}

/* Whether there is a receive at the head of qp->rq, where an SRQ's or a refill is put if need be.
 */
static inline bool
qp_has_receive(struct lane *lane, struct net_qp *qp)
{
	if (likely(!work_queue_empty(&qp->rq)))
		return true;
	if (qp->receives == PRDMA_RECEIVES_POSTED)
		return qp->srq != NULL && srq_take(lane, qp->srq, &qp->rq);
	if (qp_refills_left(qp) == 0)
		return false;
	qp->rq.posted++;
	return true;
}

/* The caller has filled in the outcome. "last" is the message's last packet, or NULL on failure. */
static inline void
qp_complete_recv(struct net_qp *qp, struct ibv_wc *wc, const struct packet *last)
{
	const struct recv_wqe *wqe = work_queue_oldest(&qp->rq);
	struct held_slots slot = {qp->srq != NULL ? &qp->srq->freed : &qp->rq_freed, 1};

	wc->wr_id = wqe->wr_id;
	wc->qp_num = qp->entry.id;
	if (last != NULL && (last->flags & HAS_IMM)) {
		wc->wc_flags |= IBV_WC_WITH_IMM;
		wc->imm_data = packet_last_word(last);
	} else if (last != NULL && unlikely(last->flags & HAS_IETH)) {
		wc->wc_flags |= IBV_WC_WITH_INV;
		wc->invalidated_rkey = rte_be_to_cpu_32(packet_last_word(last));
	}
	cq_push(qp->lane, qp->recv_cq, qp, wc, slot,
		last != NULL && (last->bth->flags & BTH_SOLICITED));
	qp_count(qp, STAT_RDMA_RECVS, last != NULL);
	qp->rq.completed++;
}

#endif /* NET_RDMA_TRANSPORT_QP_H */
