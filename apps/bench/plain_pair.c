/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "bench/plain_pair.h"

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/plain.h"

enum {
	PORT = 1,
	QKEY = 0x11111111,
};

static int peer_socket;
static pid_t child;

/* The parent may be spinning or asleep, in wait for a message that will never come. */
static void
on_early_exit(int signal_number)
{
	static const char message[] = "the peer ended early\n";

	(void)signal_number;
	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(EXIT_FAILURE);
}

bool
peer_fork(void)
{
	struct sigaction action = {.sa_handler = on_early_exit, .sa_flags = SA_NOCLDSTOP};
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0 ||
	    sigaction(SIGCHLD, &action, NULL) != 0)
		err(EXIT_FAILURE, "cannot prepare for a peer");
	child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "cannot fork");
	if (child == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	peer_socket = sockets[child == 0];
	close(sockets[child != 0]);
	return child == 0;
}

void
peer_pin(bool to_last)
{
	cpu_set_t cpus;
	int chosen = -1;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0)
		err(EXIT_FAILURE, "cannot list the CPUs");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus) && (to_last || chosen < 0))
			chosen = cpu;
	CPU_ZERO(&cpus);
	CPU_SET(chosen, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0)
		err(EXIT_FAILURE, "cannot move to CPU %d", chosen);
}

void
peer_write(const void *data, size_t size)
{
	if (send(peer_socket, data, size, MSG_NOSIGNAL) != (ssize_t)size)
		err(EXIT_FAILURE, "cannot write to the peer");
}

void
peer_read(void *data, size_t size)
{
	if (recv(peer_socket, data, size, MSG_WAITALL) != (ssize_t)size)
		errx(EXIT_FAILURE, "the peer has gone");
}

void
peer_finish(void)
{
	char token = 0;
	int status;

	if (child == 0) {
		peer_read(&token, sizeof(token));
		exit(EXIT_SUCCESS);
	}
	signal(SIGCHLD, SIG_DFL);
	peer_write(&token, sizeof(token));
	if (waitpid(child, &status, 0) != child || status != 0)
		errx(EXIT_FAILURE, "the peer failed");
}

struct ibv_pd *
plain_pd(void)
{
	static struct ibv_pd *pd;

	if (pd == NULL)
		pd = made(ibv_alloc_pd(made(open_prdma0(), "open prdma0, which takes prdma run")),
			  "allocate a PD");
	return pd;
}

struct ibv_cq *
plain_cq_create(unsigned int qps, bool sleeps)
{
	struct ibv_context *context = plain_pd()->context;
	struct ibv_comp_channel *channel = NULL;
	struct ibv_cq *cq;

	if (sleeps)
		channel = made(ibv_create_comp_channel(context), "create a completion channel");
	cq = made(ibv_create_cq(context, qps * 2 * PLAIN_QUEUE_DEPTH, NULL, channel, 0),
		  "create a CQ");
	if (sleeps)
		check(ibv_req_notify_cq(cq, 0), "arm a CQ");
	return cq;
}

enum plain_kind
plain_kind_named(const char *name)
{
	static const char *const names[] = {
		[PLAIN_RC] = "rc", [PLAIN_SRQ] = "srq", [PLAIN_UD] = "ud"};

	for (enum plain_kind kind = PLAIN_RC; kind <= PLAIN_UD; kind++)
		if (strcmp(names[kind], name) == 0)
			return kind;
	errx(EXIT_FAILURE, "--qp must be rc, srq or ud");
}

void
plain_qp_create(struct plain_qp *end, enum plain_kind kind, struct ibv_cq *cq)
{
	const bool is_ud = kind == PLAIN_UD;
	struct ibv_srq_init_attr shared = {.attr = {.max_wr = PLAIN_QUEUE_DEPTH, .max_sge = 1}};
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {PLAIN_QUEUE_DEPTH, PLAIN_QUEUE_DEPTH, 1, 1 + is_ud},
		.qp_type = is_ud ? IBV_QPT_UD : IBV_QPT_RC,
		.sq_sig_all = 1,
	};
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.qkey = QKEY,
		.qp_access_flags = PLAIN_ACCESS,
		.port_num = PORT,
	};
	struct ibv_pd *pd = plain_pd();

	*end = (struct plain_qp){.cq = cq};
	end->buffer =
		made(aligned_alloc(PLAIN_BUFFER_SIZE, PLAIN_BUFFER_SIZE), "allocate a buffer");
	memset(end->buffer, 0, PLAIN_BUFFER_SIZE);
	end->mr = made(ibv_reg_mr(pd, end->buffer, PLAIN_BUFFER_SIZE, PLAIN_ACCESS),
		       "register a buffer");
	if (kind == PLAIN_SRQ)
		init.srq = made(ibv_create_srq(pd, &shared), "create an SRQ");
	end->qp = made(ibv_create_qp(pd, &init), "create a QP");
	check(ibv_modify_qp(end->qp, &attr,
			    IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX |
				    (is_ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)),
	      "move a QP to INIT");

	end->local.buffer = (uintptr_t)end->buffer;
	end->local.rkey = end->mr->rkey;
	end->local.qp_num = end->qp->qp_num;
	check(ibv_query_gid(pd->context, PORT, 0, &end->local.gid), "read a GID");
}

void
plain_qp_destroy(struct plain_qp *end)
{
	struct ibv_comp_channel *channel = end->cq->channel;

	check(ibv_destroy_qp(end->qp), "destroy a QP");
	check(ibv_destroy_cq(end->cq), "destroy a CQ");
	if (channel != NULL)
		check(ibv_destroy_comp_channel(channel), "destroy a completion channel");
	check(ibv_dereg_mr(end->mr), "deregister a buffer");
	free(end->buffer);
}

void
plain_qp_connect(struct plain_qp *end, const struct plain_address *remote)
{
	/* The timers and retries are those of ibv_rc_pingpong. */
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = {.grh = {.dgid = remote->gid, .hop_limit = 1},
			    .is_global = 1,
			    .port_num = PORT},
		.dest_qp_num = remote->qp_num,
		.path_mtu = IBV_MTU_4096,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	int to_rtr = IBV_QP_STATE, to_rts = IBV_QP_STATE | IBV_QP_SQ_PSN;

	end->remote = *remote;
	if (end->qp->qp_type == IBV_QPT_UD) {
		end->ah =
			made(ibv_create_ah(end->qp->pd, &attr.ah_attr), "create an address handle");
	} else {
		to_rtr |= IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_PATH_MTU |
			  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER | IBV_QP_RQ_PSN;
		to_rts |= IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			  IBV_QP_RNR_RETRY;
	}
	check(ibv_modify_qp(end->qp, &attr, to_rtr), "move a QP to RTR");
	attr.qp_state = IBV_QPS_RTS;
	check(ibv_modify_qp(end->qp, &attr, to_rts), "move a QP to RTS");
}

void
plain_qp_connect_to_peer(struct plain_qp *end)
{
	struct plain_address remote;
	char ready = 0;

	peer_write(&end->local, sizeof(end->local));
	peer_read(&remote, sizeof(remote));
	plain_qp_connect(end, &remote);
	peer_write(&ready, sizeof(ready));
	peer_read(&ready, sizeof(ready));
}

void
plain_qp_post(struct plain_qp *end, enum ibv_wr_opcode opcode, void *data, uint32_t size)
{
	struct ibv_sge sge = {(uintptr_t)data, size, end->mr->lkey};
	struct ibv_send_wr *refused;
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.wr.rdma = {end->remote.buffer, end->remote.rkey},
	};

	if (end->ah != NULL) {
		wr.wr.ud.ah = end->ah;
		wr.wr.ud.remote_qpn = end->remote.qp_num;
		wr.wr.ud.remote_qkey = QKEY;
	}
	check(ibv_post_send(end->qp, &wr, &refused), "post a request");
}

void
plain_qp_post_recv(struct plain_qp *end, void *data, uint32_t size)
{
	const uint32_t grh_size = sizeof(struct ibv_grh);
	const bool is_ud = end->qp->qp_type == IBV_QPT_UD;
	struct ibv_sge sges[] = {
		{(uintptr_t)end->buffer + PLAIN_BUFFER_SIZE - grh_size, grh_size, end->mr->lkey},
		{(uintptr_t)data, size, end->mr->lkey},
	};
	struct ibv_recv_wr *refused;
	struct ibv_recv_wr wr = {
		.wr_id = (uintptr_t)data,
		.sg_list = &sges[!is_ud],
		.num_sge = 1 + is_ud,
	};

	check(end->qp->srq != NULL ? ibv_post_srq_recv(end->qp->srq, &wr, &refused) :
				     ibv_post_recv(end->qp, &wr, &refused),
	      "post a receive");
}

/* The CQ is armed again before it is polled, so no completion goes without an event. */
static void
sleep_on(struct ibv_cq *cq)
{
	void *context;

	check(ibv_get_cq_event(cq->channel, &cq, &context), "get a completion event");
	ibv_ack_cq_events(cq, 1);
	check(ibv_req_notify_cq(cq, 0), "arm a CQ");
}

struct ibv_wc
plain_cq_wait(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(cq, 1, &wc)) == 0)
		if (cq->channel != NULL)
			sleep_on(cq);
	if (count < 0)
		errx(EXIT_FAILURE, "cannot poll a CQ");
	if (wc.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "a request failed: %s", ibv_wc_status_str(wc.status));
	return wc;
}
