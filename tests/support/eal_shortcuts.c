/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Every test starts an EAL, which would take longer than most tests do, and it has no options to
 * do less. So these replace three of libc's functions. Each changes the answer to one of the EAL's
 * questions, or its cost, and passes all others on. The programs' tests run the EAL as it is.
 */

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <numa.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <rte_eal.h>

/* Shows no drivers in the plugin directory. tests/meson.build links the few that tests use. */
DIR *
opendir(const char *name)
{
	const char *shown = strcmp(name, RTE_EAL_PMD_PATH) == 0 ? rte_eal_get_runtime_dir() : name;
	int fd = open(shown, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? NULL : fdopendir(fd);
}

/* The EAL looks for each possible CPU in each possible NUMA node, thousands of times in vain. */
int
access(const char *name, int type)
{
	static const char nodes[] = "/sys/devices/system/node/node";

	if (strncmp(name, nodes, strlen(nodes)) == 0 &&
	    strtol(name + strlen(nodes), NULL, 10) > numa_max_node()) {
		errno = ENOENT;
		return -1;
	}
	return faccessat(AT_FDCWD, name, type, 0);
}

/* The heap then falls back to anonymous memory, which can have transparent huge pages. */
int
memfd_create(const char *name, unsigned int flags)
{
	if (strcmp(name, "nohuge") == 0) {
		errno = ENOSYS;
		return -1;
	}
	return (int)syscall(SYS_memfd_create, name, flags);
}
