/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * A lane that sleeps on net_tap's Rx interrupt, while another thread posts to it and plays its
 * peer.
 *
 *     sleeper EAL-OPTIONS -- DEVARGS PEER-DEVARGS
 *
 * The lane heeds no timeout but 0, and takes no signal. So if one wake is missed, this hangs.
 */

#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_common.h>
#include <rte_eal.h>

#include "common/endpoint.h"

enum {
	ROUNDS = 2000,
	/* Pauses vary up to this, so that work comes before, during and after the arming. */
	LONGEST_PAUSE_US = 60,
	IDLE_US = 300 * 1000,
	NEVER_RETRANSMIT = 0,
};

struct end {
	struct endpoint ep;
	struct prdma_mr *mr;
	uint64_t word;
};

static struct end ours, peer;
static atomic_uint polls, sleeps;
static atomic_bool is_done;

static void
must(bool has_worked)
{
	if (!has_worked)
		errx(EXIT_FAILURE, "%s", prdma_last_error());
}

static void *
run_lane(void *arg __rte_unused)
{
	struct prdma_device *dev = ours.ep.dev;
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	while (!is_done) {
		struct pollfd wait = {.events = POLLIN};
		struct timespec timeout;

		polls++;
		if (prdma_poll_lane(dev, 0) != 0)
			continue;
		wait.fd = prdma_net_arm_lane(dev, 0, &timeout);
		must(wait.fd >= 0);
		if ((timeout.tv_sec != 0 || timeout.tv_nsec != 0) && !is_done) {
			sleeps++;
			must(poll(&wait, 1, -1) == 1);
		}
		must(prdma_net_disarm_lane(dev, 0) == 0);
	}
	return NULL;
}

static void
open_end(struct end *end, const char *devargs)
{
	struct prdma_device *dev = prdma_net_create(devargs);

	must(dev != NULL && endpoint_open(&end->ep, dev, 0, NULL) == 0);
	end->mr = prdma_reg_mr(end->ep.pd, &end->word, sizeof(end->word), ENDPOINT_ACCESS);
	must(end->mr != NULL);
}

static void
close_end(struct end *end)
{
	struct prdma_device *dev = end->ep.dev;

	must(prdma_dereg_mr(end->mr) == 0);
	endpoint_close(&end->ep);
	must(prdma_net_destroy(dev) == 0);
}

static void
write_word(struct end *from, struct end *to, uint64_t value)
{
	struct ibv_sge sge = {(uintptr_t)&value, sizeof(value)};
	struct ibv_send_wr *bad, wr = {
					 .sg_list = &sge,
					 .num_sge = 1,
					 .opcode = IBV_WR_RDMA_WRITE,
					 .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
					 .wr.rdma = {(uintptr_t)&to->word, prdma_mr_rkey(to->mr)},
				 };
	struct ibv_wc wc;

	must(prdma_post_send(from->ep.qp, &wr, &bad) == 0);
	while (prdma_poll_cq(from->ep.cq, 1, &wc) == 0)
		if (prdma_poll_lane(peer.ep.dev, 0) == 0)
			usleep(1);
	if (wc.status != IBV_WC_SUCCESS || to->word != value)
		errx(EXIT_FAILURE, "write %lu has failed", value);
}

int
main(int argc, char **argv)
{
	int used = rte_eal_init(argc, argv);
	unsigned int before;
	pthread_t thread;

	if (used < 0 || argc - used != 3)
		errx(EXIT_FAILURE, "usage: sleeper EAL-OPTIONS -- DEVARGS PEER-DEVARGS");
	open_end(&ours, argv[used + 1]);
	open_end(&peer, argv[used + 2]);
	must(endpoint_connect_pair(&ours.ep, &peer.ep, 1, &CONNECTION_OPTIONS(NEVER_RETRANSMIT)) ==
	     0);
	must(pthread_create(&thread, NULL, run_lane, NULL) == 0);

	for (unsigned int i = 1; i <= ROUNDS; i++) {
		usleep(i % LONGEST_PAUSE_US);
		if (i % 2 == 0)
			write_word(&peer, &ours, i);
		else
			write_word(&ours, &peer, i);
	}
	usleep(IDLE_US);
	before = polls;
	usleep(IDLE_US);
	printf("%d writes, %u sleeps, %u idle polls\n", ROUNDS, sleeps, polls - before);

	is_done = true;
	must(prdma_net_stop_port(ours.ep.dev, 1) == 0);
	pthread_join(thread, NULL);
	close_end(&ours);
	close_end(&peer);
	return rte_eal_cleanup();
}
