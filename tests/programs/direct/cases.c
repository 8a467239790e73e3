/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * direct-cases CASE [seccomp]
 *
 * Runs one of the cases that the other files define with CASE().
 */

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "rig.h"

static const struct test_case *cases;

void
register_case(struct test_case *added)
{
	added->next = cases;
	cases = added;
}

static void
run_in_both(const struct test_case *chosen)
{
	int pair[2];

	CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0);
	target = fork();
	CHECK(target > 0 || (target == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0));
	partner = pair[target != 0];
	close(pair[target == 0]);
	if (chosen->prepare != NULL)
		chosen->prepare();
	open_all();
	chosen->run();
	close_all();
	CHECK(target <= 0 || reap_target() == 0);
}

int
main(int argc, char **argv)
{
	if (argc != 2 && (argc != 3 || strcmp(argv[2], "seccomp") != 0))
		fail("usage: direct-cases CASE [seccomp]");
	while (strcmp(argv[1], "spin") == 0)
		sched_yield();
	if (argc == 3)
		forbid_copies();
	for (const struct test_case *each = cases; each != NULL; each = each->next) {
		if (strcmp(argv[1], each->name) == 0) {
			run_in_both(each);
			return EXIT_SUCCESS;
		}
	}
	fail("there is no case \"%s\"", argv[1]);
}
