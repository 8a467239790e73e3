/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <criterion/criterion.h>
#include <rte_common.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_memory.h>

#include "support/eal.h"
#include "support/log.h"

static char directory[] = "/tmp/prdma-test-XXXXXX";

/* The EAL makes DIRECTORY/dpdk/PREFIX even when it has nothing to put there. */
static void
remove_runtime_directory(void)
{
	char parent[PATH_MAX];

	snprintf(parent, sizeof(parent), "%s/dpdk", directory);
	rmdir(rte_eal_get_runtime_dir());
	rmdir(parent);
	rmdir(directory);
}

/* Faulting in a pool 4 KiB at a time would be a third of a short test. It is only advice. */
static int
advise_huge_pages(const struct rte_memseg_list *list, void *arg __rte_unused)
{
	madvise(list->base_va, list->len, MADV_HUGEPAGE);
	return 0;
}

static void
start(bool with_telemetry)
{
	static bool started;
	char lcores[32];
	const char *args[] = {
		"unit",
		"--no-huge",
		"-m512",
		"--no-pci",
		"--no-shconf",
		lcores,
		with_telemetry ? "--telemetry" : "--no-telemetry",
	};
	rte_cpuset_t cpus;
	int ret;

	if (started)
		return;
	started = true;

	/* One lcore, and so no worker threads, on a CPU that this process may use. */
	cr_assert_eq(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
	snprintf(lcores, sizeof(lcores), "--lcores=0@%d", sched_getcpu());
	cr_assert_not_null(mkdtemp(directory));
	setenv("RUNTIME_DIRECTORY", directory, 1);
	log_capture();

	ret = rte_eal_init(RTE_DIM(args), (char **)args);
	if (!with_telemetry)
		remove_runtime_directory();
	cr_assert_geq(ret, 0, "the EAL did not start: %s\n%s", rte_strerror(rte_errno), log_text());
	rte_memseg_list_walk(advise_huge_pages, NULL);

	/* Not rte_thread_set_affinity(), which would forget the NUMA node of the lcore. */
	cr_assert_eq(sched_setaffinity(0, sizeof(cpus), &cpus), 0);
	log_clear();
}

void
eal_start(void)
{
	start(false);
}

void
eal_start_telemetry(void)
{
	start(true);
}

void
eal_stop_telemetry(void)
{
	char socket[PATH_MAX];

	snprintf(socket, sizeof(socket), "%s/" EAL_TELEMETRY_SOCKET, rte_eal_get_runtime_dir());
	unlink(socket);
	remove_runtime_directory();
}
