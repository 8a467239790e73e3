/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Uses files where a preloaded library is least ready for it, and exits with 0 if all is well. */

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

enum {
	SIGNALS = 200
};

static volatile sig_atomic_t failed, handled;

static void
use_other_files(int number)
{
	int error = errno, fd = open("/dev/null", O_WRONLY), copy = dup(fd);
	struct stat status;

	if (write(copy, "x", 1) != 1 || fstat(fd, &status) != 0 || !S_ISCHR(status.st_mode) ||
	    close(fd) != 0 || close(copy) != 0 || access("/dev/null", W_OK) != 0)
		failed = true;
	handled += number == SIGALRM;
	errno = error;
}

/* It runs before the constructors of every library. */
static void
early(void)
{
	use_other_files(0);
}

__attribute__((section(".preinit_array"), used)) static void (*const run_early)(void) = early;

int
main(void)
{
	struct sigaction action = {.sa_handler = use_other_files, .sa_flags = SA_RESTART};
	struct itimerval often = {.it_interval.tv_usec = 500, .it_value.tv_usec = 500};

	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	/* So that the signals come while the hooks are at work, on numbers that were just ours. */
	while (handled < SIGNALS && !failed) {
		int fd = open("/sys/class/infiniband/prdma0", O_RDONLY);

		if (fd < 0 || faccessat(fd, "node_type", R_OK, 0) != 0 || close(fd) != 0)
			failed = true;
	}
	if (failed)
		perror("a call failed");
	return failed;
}
