/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * direct-stress SEED SECONDS [seccomp | one-process | pid-namespaces | uc]...
 *
 * Two workers, of several threads each, send each other verified traffic. A supervisor, which has
 * no device, stops them at random. It ends each session by killing one, by having it exec, or by
 * having the other take its memory back. A survivor goes on to the next session.
 *
 * With "one-process", one worker has both sides, so that ThreadSanitizer sees both. With
 * "pid-namespaces", each has its own, and the supervisor must have the right to make them. With
 * "uc", the QPs are unreliable, but between live processes nothing may be lost all the same.
 */

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "end.h"

#define USAGE "usage: direct-stress SEED SECONDS [seccomp | one-process | pid-namespaces | uc]..."

enum {
	SIDES = 2,
	THREADS = 3,
	/* The first thread sends no atomics, so that its QP's right to them may come and go. */
	PLAIN_THREAD = 0,
	SLEEPING_THREAD = 1,
	BATCH = 8,
	SLOT = 320 << 10, /* enough for the target's copier to take half */
	/* Twice the receives, since a WRITE_WITH_IMM may land before its receive is posted. */
	MAIL_SLOTS = 2 * BATCH,
	SCRATCH_AT = MAIL_SLOTS * SLOT,
	COUNTER_AT = SCRATCH_AT + BATCH * SLOT,
	EXPOSED_SIZE = COUNTER_AT + SLOT,
	ECHO_AT = BATCH * SLOT,
	OWN_SIZE = 2 * ECHO_AT,
	CANARY = 0xca,
	RECEIVE_ID = 1 << 30,
};

enum fate {
	FATE_RUNS,
	FATE_STOPPED,
	FATE_KILLED,
	FATE_EXECS,
	FATES,
};

/* How a thread takes its memory back. */
enum order {
	ORDER_NONE,
	ORDER_DEREGISTER,
	ORDER_MAP_OVER,
	ORDER_DESTROY_QP,
	ORDERS,
};

/* Each holds the last session in which a thread has come so far. */
enum milestone {
	HAS_CARD,
	IS_CONNECTED,
	HAS_REVOKED,
	HAS_FAILED,
	HAS_CLOSED,
	MILESTONES,
};

static struct board {
	uint64_t seed;
	atomic_uint session; /* that has begun */
	atomic_uint doomed;  /* from which on requests may fail */
	atomic_uint closed;
	atomic_bool is_over;
	_Atomic uint64_t verified;
	struct side {
		_Atomic enum order order;
		atomic_bool must_exec;
		atomic_bool has_execed;
		atomic_uint modifications;
		struct seat {
			struct card card;
			atomic_uint reached[MILESTONES];
			atomic_uint batches;
			atomic_uint receives; /* posted in this session */
			atomic_uint modifications;
		} seats[THREADS];
	} sides[SIDES];
} * board;

static int board_fd;
static bool is_one_process, has_pid_namespaces;
static unsigned int our_side;
static pid_t workers[SIDES];

static uint64_t
mix(uint64_t value)
{
	value = (value ^ value >> 31) * UINT64_C(0x9e3779b97f4a7c15);
	value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
	return value ^ value >> 32;
}

static unsigned int
draw(uint64_t *state, unsigned int choices)
{
	return mix(++*state) % choices;
}

static bool
is_canary(const uint8_t *memory)
{
	return memory[0] == CANARY && memcmp(memory, memory + 1, EXPOSED_SIZE - 1) == 0;
}

/* A worker's thread, in one session. */

struct stream {
	unsigned int side, index, session;
	struct seat *seat;
	struct ibv_comp_channel *channel;
	struct end end;
	struct ibv_mr *own, *exposed;
	uint8_t *memory;
	uint64_t random;
	uint32_t lkey;
	uint32_t posted, completed, sent, received;
	uint64_t additions;
	struct expectation {
		enum ibv_wr_opcode opcode;
		uint32_t length;
		uint64_t value;
	} batch[BATCH];
};

static bool
has_reached(const struct stream *stream, enum milestone milestone)
{
	return stream->seat->reached[milestone] == stream->session;
}

/* Those that fit a record, those that fit a cell, and longer ones. */
static uint32_t
length_for(uint64_t stamp)
{
	static const uint32_t limits[] = {8, 128, 128, 4200, 4200, SLOT};

	return 1 + mix(stamp) % limits[stamp % COUNT_OF(limits)];
}

static uint64_t
stamp_of_message(const struct stream *stream, unsigned int sender, uint32_t number)
{
	return mix(board->seed + mix(stream->session) + ((uint64_t)stream->index << 40) +
		   ((uint64_t)sender << 32) + number);
}

/* Its key may have been revoked. Without a receive, the peer would wait for ever. */
static void
offer_receive(struct stream *stream, uint32_t number)
{
	const struct card *card = &stream->seat->card;

	post_receive(&stream->end,
		     (struct ibv_sge){card->addr + (size_t)number % MAIL_SLOTS * SLOT, SLOT,
				      stream->lkey},
		     RECEIVE_ID + number);
	stream->seat->receives = number + 1;
}

static bool
is_reliable(void)
{
	return qp_type == IBV_QPT_RC;
}

/* UC drops a message that finds no receive. */
static size_t
draw_batch_size(struct stream *stream)
{
	size_t size = 1 + draw(&stream->random, BATCH);
	uint32_t credit = board->sides[!stream->side].seats[stream->index].receives - stream->sent;

	return is_reliable() || size <= credit ? size : credit;
}

static void
post_step(struct stream *stream, size_t place)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,	   IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE,	 IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	bool lacks_atomics = stream->index == PLAIN_THREAD || !is_reliable();
	enum ibv_wr_opcode opcode =
		opcodes[draw(&stream->random, COUNT_OF(opcodes) - lacks_atomics)];
	size_t remote = SCRATCH_AT + place * SLOT;
	uint64_t stamp = mix(++stream->random);
	struct end *end = &stream->end;
	uint32_t length;

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		stream->batch[place] = (struct expectation){opcode, 8, stream->additions++};
		post_request(end, opcode, part_of(stream->own, ECHO_AT + place * SLOT, 8),
			     COUNTER_AT, stream->posted++);
		return;
	}
	if (opcode != IBV_WR_RDMA_WRITE || !is_reliable()) {
		remote = (size_t)stream->sent % MAIL_SLOTS * SLOT;
		stamp = stamp_of_message(stream, stream->side, stream->sent++);
	}
	length = length_for(stamp);
	stream->batch[place] = (struct expectation){opcode, length, stamp};
	fill((uint8_t *)stream->own->addr + place * SLOT, length, stamp);
	post_request(end, opcode, part_of(stream->own, place * SLOT, length), remote,
		     stream->posted++);
	/* UC cannot read it back, so an empty message has the peer look at it. */
	if (opcode == IBV_WR_RDMA_WRITE && !is_reliable())
		post_request(end, IBV_WR_RDMA_WRITE_WITH_IMM, part_of(stream->own, 0, 0), remote,
			     stream->posted++);
	else if (opcode == IBV_WR_RDMA_WRITE)
		post_request(end, IBV_WR_RDMA_READ,
			     part_of(stream->own, ECHO_AT + place * SLOT, length), remote,
			     stream->posted++);
}

static void
verify_batch(struct stream *stream)
{
	for (size_t place = 0; place < BATCH; place++) {
		const struct expectation *step = &stream->batch[place];
		const void *echo = (uint8_t *)stream->own->addr + ECHO_AT + place * SLOT;

		if (step->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
			CHECK(*(const uint64_t *)echo == step->value);
		else if (step->opcode == IBV_WR_RDMA_WRITE && is_reliable())
			CHECK(is_filled(echo, step->length, step->value));
	}
	memset(stream->batch, 0, sizeof(stream->batch));
	stream->seat->batches++;
}

static void
take_completion(struct stream *stream, const struct ibv_wc *wc)
{
	uint64_t stamp = stamp_of_message(stream, !stream->side, stream->received);

	if (wc->wr_id < RECEIVE_ID)
		CHECK(wc->wr_id == stream->completed++);
	else
		CHECK(wc->wr_id == RECEIVE_ID + stream->received++);
	if (wc->status != IBV_WC_SUCCESS) {
		if (board->doomed != stream->session)
			fail("between live processes: %s", ibv_wc_status_str(wc->status));
		stream->seat->reached[HAS_FAILED] = stream->session;
		return;
	}
	board->verified++;
	if (wc->wr_id < RECEIVE_ID || stream->end.qp == NULL)
		return;
	/* UC drops what has a revoked key, and the next message takes its receive. */
	CHECK(wc->byte_len == length_for(stamp) ||
	      (!is_reliable() && (has_reached(stream, HAS_REVOKED) ||
				  (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc->byte_len == 0))));
	CHECK(has_reached(stream, HAS_REVOKED) ||
	      is_filled(stream->memory + (size_t)(stream->received - 1) % MAIL_SLOTS * SLOT,
			length_for(stamp), stamp));
	offer_receive(stream, stream->received - 1 + BATCH);
}

static void
revoke_memory(struct stream *stream, enum order order)
{
	if (order == ORDER_DEREGISTER) {
		CHECK(ibv_dereg_mr(stream->exposed) == 0);
		stream->exposed = NULL;
	} else if (order == ORDER_MAP_OVER) {
		CHECK(mmap(stream->memory, EXPOSED_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == stream->memory);
	} else {
		CHECK(ibv_destroy_qp(stream->end.qp) == 0);
		stream->end.qp = NULL;
	}
	/* From the end, so as to meet any copy that is still under way. */
	for (size_t at = EXPOSED_SIZE; at != 0; at -= SLOT)
		memset(stream->memory + at - SLOT, CANARY, SLOT);
	stream->seat->reached[HAS_REVOKED] = stream->session;
}

static void
obey(struct stream *stream)
{
	struct side *side = &board->sides[stream->side];
	unsigned int modifications = side->modifications;
	enum order order = side->order;

	if (order != ORDER_NONE && !has_reached(stream, HAS_REVOKED))
		revoke_memory(stream, order);
	if (stream->index == PLAIN_THREAD && stream->seat->modifications != modifications) {
		struct ibv_qp_attr attr = {.qp_access_flags = END_ACCESS};

		if (modifications % 2 != 0)
			attr.qp_access_flags &= ~IBV_ACCESS_REMOTE_ATOMIC;
		CHECK(ibv_modify_qp(stream->end.qp, &attr, IBV_QP_ACCESS_FLAGS) == 0);
	}
	stream->seat->modifications = modifications;
}

static void
rest(struct stream *stream)
{
	struct ibv_cq *cq;
	void *cq_context;

	if (has_reached(stream, HAS_FAILED) || has_reached(stream, HAS_REVOKED)) {
		usleep(200);
	} else if (stream->index != SLEEPING_THREAD) {
		sched_yield();
	} else if (poll(&(struct pollfd){stream->channel->fd, POLLIN}, 1, 1) == 1 &&
		   ibv_get_cq_event(stream->channel, &cq, &cq_context) == 0) {
		CHECK(cq == stream->end.cq && ibv_req_notify_cq(cq, 0) == 0);
		ibv_ack_cq_events(cq, 1);
	}
}

static void
run_traffic(struct stream *stream)
{
	while (board->closed != stream->session) {
		struct ibv_wc wc[BATCH];
		int count;

		obey(stream);
		if (stream->posted == stream->completed && !has_reached(stream, HAS_FAILED) &&
		    !has_reached(stream, HAS_REVOKED)) {
			size_t place = draw_batch_size(stream);

			if (stream->posted != 0 && place != 0)
				verify_batch(stream);
			while (place-- != 0)
				post_step(stream, place);
		}
		count = ibv_poll_cq(stream->end.cq, BATCH, wc);
		CHECK(count >= 0);
		for (int i = 0; i < count; i++)
			take_completion(stream, &wc[i]);
		if (count == 0)
			rest(stream);
	}
}

static void
meet_peer(struct stream *stream, enum milestone milestone)
{
	stream->seat->reached[milestone] = stream->session;
	while (board->sides[!stream->side].seats[stream->index].reached[milestone] !=
	       stream->session)
		usleep(200);
}

static void
run_session(struct stream *stream)
{
	stream->own = map_region(OWN_SIZE, IBV_ACCESS_LOCAL_WRITE);
	stream->exposed = map_region(EXPOSED_SIZE, END_ACCESS);
	stream->memory = stream->exposed->addr;
	stream->lkey = stream->exposed->lkey;
	end_create(&stream->end, stream->channel, 2 * END_DEPTH);
	stream->seat->card = (struct card){(uintptr_t)stream->memory, stream->exposed->rkey,
					   stream->end.qp->qp_num};
	meet_peer(stream, HAS_CARD);
	/* A millisecond, and one retry: far less than a stop lasts. */
	end_connect(&stream->end, board->sides[!stream->side].seats[stream->index].card,
		    (struct retries){8, 1, 7});
	for (uint32_t number = 0; number < BATCH; number++)
		offer_receive(stream, number);
	CHECK(stream->index != SLEEPING_THREAD || ibv_req_notify_cq(stream->end.cq, 0) == 0);
	meet_peer(stream, IS_CONNECTED);

	run_traffic(stream);

	end_destroy(&stream->end);
	CHECK(!has_reached(stream, HAS_REVOKED) || is_canary(stream->memory));
	CHECK(stream->exposed == NULL || ibv_dereg_mr(stream->exposed) == 0);
	CHECK(munmap(stream->memory, EXPOSED_SIZE) == 0);
	unmap_region(stream->own);
	stream->seat->reached[HAS_CLOSED] = stream->session;
}

static void *
run_thread(void *arg)
{
	unsigned int side = (uintptr_t)arg / THREADS, index = (uintptr_t)arg % THREADS;
	struct seat *seat = &board->sides[side].seats[index];
	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);

	CHECK(channel != NULL && fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0);
	while (!board->is_over) {
		struct stream stream = {side, index, board->session, seat, channel};

		stream.random = stamp_of_message(&stream, side, UINT32_MAX);
		if (stream.session != seat->reached[HAS_CLOSED])
			run_session(&stream);
		else
			usleep(200);
	}
	CHECK(ibv_destroy_comp_channel(channel) == 0);
	return NULL;
}

/* The new program gets the id of the main thread, which may have been in mid-copy. */
static void *
exec_when_told(void *arg)
{
	char fd[16], side[16];

	while (!board->sides[our_side].must_exec) {
		if (board->is_over)
			return arg;
		usleep(500);
	}
	snprintf(fd, sizeof(fd), "%d", board_fd);
	snprintf(side, sizeof(side), "%u", our_side);
	execl("/proc/self/exe", "direct-stress", "bystander", fd, side, NULL);
	fail("cannot exec");
}

static _Noreturn void
be_worker(void)
{
	uintptr_t first = (uintptr_t)our_side * THREADS;
	unsigned int count = is_one_process ? SIDES * THREADS : THREADS;
	pthread_t threads[SIDES * THREADS];

	open_device();
	CHECK(pthread_create(&threads[0], NULL, exec_when_told, NULL) == 0);
	for (unsigned int i = 1; i < count; i++)
		CHECK(pthread_create(&threads[i], NULL, run_thread, (void *)(first + i)) == 0);
	run_thread((void *)first);
	for (unsigned int i = 0; i < count; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
	CHECK(ibv_dealloc_pd(pd) == 0 && ibv_close_device(context) == 0);
	exit(EXIT_SUCCESS);
}

/* It has memory where its predecessor had, and never sleeps, so that it looks like a copier. */
static _Noreturn void
be_bystander(void)
{
	struct side *side = &board->sides[our_side];
	uint8_t *memories[THREADS];

	CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
	for (unsigned int i = 0; i < THREADS; i++) {
		/* Only a hint: the address may be taken. */
		memories[i] = mmap((void *)(uintptr_t)side->seats[i].card.addr, EXPOSED_SIZE,
				   PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		CHECK(memories[i] != MAP_FAILED);
		memset(memories[i], CANARY, EXPOSED_SIZE);
	}
	side->has_execed = true;
	while (board->closed != board->session)
		sched_yield();
	for (unsigned int i = 0; i < THREADS; i++)
		CHECK(is_canary(memories[i]));
	_exit(EXIT_SUCCESS);
}

/* The supervisor. */

/* Only the next child is in a new one. */
static pid_t
fork_into_pid_namespace(void)
{
	int ours = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
	pid_t child;

	CHECK(ours >= 0 && unshare(CLONE_NEWPID) == 0);
	child = fork();
	if (child == 0)
		CHECK(unshare(CLONE_NEWNS) == 0 && mount("proc", "/proc", "proc", 0, NULL) == 0);
	else
		CHECK(setns(ours, CLONE_NEWPID) == 0);
	close(ours);
	return child;
}

static void
start_worker(unsigned int side)
{
	board->sides[side].must_exec = board->sides[side].has_execed = false;
	for (unsigned int i = 0; i < THREADS; i++)
		board->sides[side].seats[i].reached[HAS_CLOSED] = board->session;
	workers[side] = has_pid_namespaces ? fork_into_pid_namespace() : fork();
	CHECK(workers[side] >= 0);
	if (workers[side] != 0)
		return;
	CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
	our_side = side;
	be_worker();
}

static int
status_of(unsigned int side, int options)
{
	int status;

	CHECK(waitpid(workers[side], &status, options) == workers[side]);
	return status;
}

static void
nap_until(uint64_t deadline, const char *what)
{
	if (now_ms() > deadline)
		fail("session %u: waited in vain for %s", board->session, what);
	for (unsigned int side = 0; side < SIDES; side++) {
		siginfo_t info = {0};

		waitid(P_PID, workers[side], &info, WEXITED | WNOHANG | WNOWAIT);
		if (info.si_pid != 0 && info.si_status != 0 && info.si_status != SIGKILL)
			fail("session %u: a worker has ended with %d", board->session,
			     info.si_status);
	}
	usleep(200);
}

#define AWAIT(condition)                                                \
	for (uint64_t deadline = now_ms() + PATIENCE_MS; !(condition);) \
	nap_until(deadline, #condition)

static bool
all_have(unsigned int side, enum milestone milestone)
{
	for (unsigned int i = 0; i < THREADS; i++)
		if (board->sides[side].seats[i].reached[milestone] != board->session)
			return false;
	return true;
}

static void
await_traffic(void)
{
	unsigned int before[SIDES][THREADS];

	for (unsigned int side = 0; side < SIDES; side++)
		for (unsigned int i = 0; i < THREADS; i++)
			before[side][i] = board->sides[side].seats[i].batches;
	for (unsigned int side = 0; side < SIDES; side++)
		for (unsigned int i = 0; i < THREADS; i++)
			AWAIT(board->sides[side].seats[i].batches - before[side][i] >= 2);
}

static void
stop_worker(unsigned int side)
{
	CHECK(kill(workers[side], SIGSTOP) == 0);
	CHECK(WIFSTOPPED(status_of(side, WUNTRACED)));
}

/* The connections must survive it, even if the other end modifies its QP meanwhile. */
static void
interrupt(unsigned int side, uint64_t *random)
{
	struct side *other = &board->sides[!side];

	stop_worker(side);
	other->modifications += draw(random, 2);
	AWAIT(is_one_process || other->seats[PLAIN_THREAD].modifications == other->modifications);
	usleep(draw(random, 12000));
	CHECK(kill(workers[side], SIGCONT) == 0);
}

static void
end_session(unsigned int victim, enum fate fate, enum order order)
{
	bool survives = fate == FATE_RUNS || fate == FATE_STOPPED;

	board->doomed = board->session;
	if (fate == FATE_STOPPED)
		stop_worker(victim);
	else if (fate == FATE_KILLED)
		CHECK(kill(workers[victim], SIGKILL) == 0);
	else if (fate == FATE_EXECS)
		board->sides[victim].must_exec = true;
	if (fate == FATE_EXECS)
		AWAIT(board->sides[victim].has_execed);
	board->sides[!victim].order = order;
	if (order != ORDER_NONE || is_reliable())
		AWAIT(all_have(!victim, order != ORDER_NONE ? HAS_REVOKED : HAS_FAILED));
	if (fate == FATE_STOPPED)
		CHECK(kill(workers[victim], SIGCONT) == 0);
	/* UC hears of no failure, so it is given time to send what it still may. */
	if (!is_reliable())
		usleep(10 * 1000);
	else if (survives)
		AWAIT(all_have(victim, HAS_FAILED));
	board->closed = board->session;
	AWAIT(all_have(!victim, HAS_CLOSED) && (!survives || all_have(victim, HAS_CLOSED)));
	board->sides[!victim].order = ORDER_NONE;
	if (!survives) {
		CHECK(status_of(victim, 0) == (fate == FATE_KILLED ? SIGKILL : 0));
		start_worker(victim);
	}
}

static void
supervise_session(uint64_t *random)
{
	static const char *const fates[] = {"runs", "is stopped", "is killed", "execs"};
	static const char *const orders[] = {"waits", "deregisters", "maps over its memory",
					     "destroys its QPs"};
	unsigned int victim = draw(random, SIDES);
	enum fate fate = is_one_process ? FATE_RUNS : draw(random, FATES);
	enum order order =
		fate >= FATE_KILLED ? draw(random, ORDERS) : 1 + draw(random, ORDERS - 1);

	printf("session %u: side %u %s, and the other %s\n", board->session + 1, victim,
	       fates[fate], orders[order]);
	fflush(stdout);
	board->session++;
	await_traffic();
	for (unsigned int stops = draw(random, 4); stops != 0; stops--) {
		interrupt(draw(random, SIDES), random);
		await_traffic();
	}
	usleep(draw(random, 2000));
	end_session(victim, fate, order);
}

static void
map_board(void)
{
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, board_fd, 0);
	CHECK(board != MAP_FAILED);
}

static void
take_option(const char *word)
{
	if (strcmp(word, "seccomp") == 0)
		forbid_copies();
	else if (strcmp(word, "one-process") == 0)
		is_one_process = true;
	else if (strcmp(word, "pid-namespaces") == 0)
		has_pid_namespaces = true;
	else if (strcmp(word, "uc") == 0)
		qp_type = IBV_QPT_UC;
	else
		fail(USAGE);
}

int
main(int argc, char **argv)
{
	uint64_t random, until;

	if (argc == 4 && strcmp(argv[1], "bystander") == 0) {
		board_fd = (int)strtol(argv[2], NULL, 10);
		our_side = strtoul(argv[3], NULL, 10);
		map_board();
		be_bystander();
	}
	if (argc < 3)
		fail(USAGE);
	for (int i = 3; i < argc; i++)
		take_option(argv[i]);
	board_fd = memfd_create("board", 0);
	CHECK(board_fd >= 0 && ftruncate(board_fd, sizeof(*board)) == 0);
	map_board();
	board->seed = strtoull(argv[1], NULL, 0);
	random = mix(board->seed);
	until = now_ms() + 1000 * strtoull(argv[2], NULL, 0);
	start_worker(0);
	if (is_one_process)
		workers[1] = workers[0];
	else
		start_worker(1);
	do
		supervise_session(&random);
	while (now_ms() < until);
	board->is_over = true;
	CHECK(status_of(0, 0) == 0 && (is_one_process || status_of(1, 0) == 0));
	printf("%u sessions, %" PRIu64 " completions\n", board->session, board->verified);
	return EXIT_SUCCESS;
}
