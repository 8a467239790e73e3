/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Copies so long that the target's copier takes half. */

#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

/* Back to back, so that the target's copier is awake for most. */
CASE(long_copies)
{
	start(patient);
	for (uint32_t length = (64 << 10) - 1; target && length <= SLOT; length += length / 4 + 1) {
		fill(slot(0), length, length);
		for (unsigned int i = 0; i < 4; i++)
			perform(IBV_WR_RDMA_WRITE, 0, length, i);
		for (unsigned int i = 0; i < 4; i++)
			perform(IBV_WR_RDMA_READ, i, length + 1, i);
		for (unsigned int i = 0; i < 4; i++)
			CHECK(is_filled(slot(i), length, length) && slot(i)[length] == 0);
	}
	meet_after_traffic();
}

static void
stop_target_now(int signal __attribute__((unused)))
{
	kill(target, SIGSTOP);
}

/* The target stops with its copier at any point of a job, which must not go on afterwards. */
CASE(stopped_in_a_long_copy)
{
	fill(slot(0), SLOT, 1);
	start(hasty);
	if (target)
		CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = stop_target_now},
				NULL) == 0);
	for (unsigned int round = 0; target && round < 40; round++) {
		struct itimerval delay = {.it_value.tv_usec = 1 + 10 * round};

		perform(IBV_WR_RDMA_READ, 2, SLOT, 0);
		CHECK(setitimer(ITIMER_REAL, &delay, NULL) == 0);
		perform(IBV_WR_RDMA_READ, 1, SLOT, 0);
		/* ThreadSanitizer may hold the handler back for as long as a wait lasts. */
		while (waitpid(target, NULL, WUNTRACED | WNOHANG) != target)
			usleep(100);
		CHECK(is_filled(slot(1), SLOT, 1));
		fill(slot(1), SLOT, 2);
		CHECK(kill(target, SIGCONT) == 0 && usleep(1000) == 0);
		CHECK(is_filled(slot(1), SLOT, 2));
	}
	meet_after_traffic();
}
