/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_jhash.h>

#include <prdma.h>

#include "base/clock.h"
#include "base/eal.h"
#include "base/thread.h"
#include "cm/cm.h"
#include "preload/engine.h"
#include "preload/engine/host.h"
#include "preload/engine/xdp.h"
#include "telemetry/telemetry.h"

#define EXIT_PATIENCE SECONDS(3)

enum {
	MOST_EAL_ARGUMENTS = 1024,
	SHELL_DESCRIPTORS = 10,
};

unsigned int host_generation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct prdma_device *) device;
static struct prdma_capture *capture;
static int capture_fd = -1;
static int failure; /* of the start, which is tried and told of once */
static bool eal_was_tried;
static pid_t owner;

static const char *
setting(const char *name)
{
	const char *value = secure_getenv(name);

	return value != NULL && value[0] != '\0' ? value : NULL;
}

/* Programs probe for limits and features, and what they are refused is no news to their users. */
static uint32_t
chosen_log_level(void)
{
	static const char *const names[] = {
		[RTE_LOG_ERR] = "error", [RTE_LOG_WARNING] = "warning", [RTE_LOG_NOTICE] = "notice",
		[RTE_LOG_INFO] = "info", [RTE_LOG_DEBUG] = "debug",
	};
	const char *name = setting(ENV_LOG);

	for (uint32_t level = RTE_LOG_ERR; level < RTE_DIM(names) && name != NULL; level++)
		if (strcmp(names[level], name) == 0)
			return level;
	return RTE_LOG_CRIT;
}

struct eal_start {
	int argc;
	char *argv[MOST_EAL_ARGUMENTS + 1];
	int error;
};

/* The EAL pins the thread that starts it, so it has one of its own. */
static void *
run_eal_init(void *arg)
{
	struct eal_start *start = arg;

	start->error = rte_eal_init(start->argc, start->argv) < 0 ? rte_errno : 0;
	return NULL;
}

static void
add_argument(struct eal_start *start, const char *argument)
{
	if (start->argc < MOST_EAL_ARGUMENTS && argument[0] != '\0')
		start->argv[start->argc++] = strdup(argument);
}

/* The launcher keeps other launches from the port, and this the other processes of its own. */
static int
claim_port(const char *eal_arguments)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "prdma/open/%08x",
		 rte_jhash(eal_arguments, strlen(eal_arguments), 0));
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 || errno != EADDRINUSE)
		return 0;
	close(fd);
	return REFUSE(EBUSY, "another process of this \"prdma run\" has the port: share it with "
			     "\"prdma serve\"");
}

static int
start_eal(const char *given)
{
	static struct eal_start start; /* the EAL keeps pointers into it */
	char *lines = strdupa(given), text[64];
	pthread_t thread;
	int ret;

	if (eal_was_tried)
		return REFUSE(EBUSY,
			      "the port is the parent process's: share it with \"prdma serve\"");
	if (eal_is_running())
		return REFUSE(
			EALREADY,
			"the program has started DPDK itself: share the port with \"prdma serve\"");
	ret = claim_port(given);
	if (ret != 0)
		return ret;
	eal_was_tried = true;
	add_argument(&start, "prdma");
	add_argument(&start, "--no-telemetry");
	add_argument(&start, "--no-shconf");
	snprintf(text, sizeof(text), "--file-prefix=prdma-%d", getpid());
	add_argument(&start, text);
	snprintf(text, sizeof(text), "--lcores=0@%d", sched_getcpu());
	add_argument(&start, text);
	snprintf(text, sizeof(text), "--log-level=*:%u", RTE_MAX(chosen_log_level(), RTE_LOG_ERR));
	add_argument(&start, text);
	while (lines != NULL)
		add_argument(&start, strsep(&lines, "\n"));
	if (start.argc == MOST_EAL_ARGUMENTS)
		return REFUSE(E2BIG, "DPDK would have %d arguments or more: give fewer with --eal",
			      MOST_EAL_ARGUMENTS);

	rte_openlog_stream(stderr);
	ret = thread_start(&thread, "prdma-eal", run_eal_init, &start);
	if (ret != 0)
		return ret;
	pthread_join(thread, NULL);
	/* The EAL has just set every level. Its directory is made again if telemetry needs it. */
	rte_log_set_level(prdma_logtype, chosen_log_level());
	rmdir(rte_eal_get_runtime_dir());
	if (start.error != 0)
		return REFUSE(start.error,
			      "DPDK did not start: %s; mend what it says above, in --port or --eal",
			      rte_strerror(start.error));
	if (rte_eth_dev_count_avail() == 0)
		return REFUSE(
			ENODEV,
			"DPDK could not open the port: check its arguments and this user's rights, "
			"and that a PCI device has the driver that its PMD needs; -vv says more");
	return 0;
}

static int
open_capture_file(const char *name)
{
	int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	char own[PATH_MAX];
	struct stat file;

	/* The lock covers the time in which its first user has not yet written to it. */
	if (fd < 0 ||
	    (flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &file) == 0 && file.st_size == 0))
		return fd;
	close(fd);
	snprintf(own, sizeof(own), "%s.%d", name, getpid());
	/* The user did not choose this name, so somebody else may have made it a link. */
	return open(own, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
}

static int
start_capture(struct prdma_device *dev, const char *name)
{
	int error;

	capture_fd = open_capture_file(name);
	error = errno;
	if (capture_fd < 0)
		return REFUSE(error, "cannot capture to %s: %s", name, strerror(error));
	capture = prdma_start_capture(dev, 1, capture_fd, 0);
	return capture != NULL ? 0 : -rte_errno;
}

static void
stop_capture(void)
{
	if (capture != NULL)
		prdma_stop_capture(capture, NULL);
	capture = NULL;
}

static struct prdma_device *
create_device(void)
{
	const char *given = setting(ENV_DEVARGS);
	struct prdma_device *dev;
	char *devargs;

	if (given == NULL)
		given = "fabric=default";
	if (asprintf(&devargs, "name=" ENGINE_DEVICE_NAME ",%s%s", given,
		     strstr(given, "mad_jumbo_pool=") == NULL ? ",mad_jumbo_pool=0" : "") < 0)
		return REFUSE_NULL(ENOMEM, "no memory for the devargs");
	dev = prdma_net_create(devargs);
	free(devargs);
	return dev;
}

static int
start(void)
{
	struct prdma_device *dev;
	int ret = 0;

	rte_log_set_level(prdma_logtype, chosen_log_level());
	if (setting(ENV_EAL) != NULL)
		ret = start_eal(setting(ENV_EAL));
	if (ret == 0)
		ret = prdma_enable_fault_guard();
	dev = ret == 0 ? create_device() : NULL;
	if (dev == NULL)
		return ret != 0 ? ret : -rte_errno;

	if (setting(ENV_EAL) != NULL)
		ret = xdp_share_with_kernel();
	if (ret == 0 && setting(ENV_PCAP) != NULL)
		ret = start_capture(dev, setting(ENV_PCAP));
	if (ret == 0)
		ret = progress_start(dev);
	if (ret != 0) {
		stop_capture();
		prdma_net_destroy(dev);
		return ret;
	}
	/* The program works without, and the reason is logged. */
	telemetry_start_server();
	device = dev;
	return 0;
}

/*
 * A program writes to 1 and 2 even if they are closed, and a shell that reads sysfs itself may be
 * told to redirect any of 0 to 9. So the device's descriptors go above those.
 */
static int
start_above_low_descriptors(void)
{
	int taken[SHELL_DESCRIPTORS], count = 0, fd, ret;

	while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd < SHELL_DESCRIPTORS &&
	       count < SHELL_DESCRIPTORS)
		taken[count++] = fd;
	if (fd >= 0)
		close(fd);
	ret = start();
	while (count > 0)
		close(taken[--count]);
	return ret;
}

struct prdma_device *
host_device(void)
{
	int cancel_state;

	if (likely(device != NULL))
		return device;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lock);
	if (device == NULL && failure == 0) {
		failure = -start_above_low_descriptors();
		if (failure != 0 && chosen_log_level() < RTE_LOG_ERR)
			fprintf(stderr, "prdma: %s\n", prdma_last_error());
	}
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel_state, NULL);
	if (device == NULL)
		errno = failure;
	return device;
}

bool
host_is_this_process(void)
{
	return getpid() == owner;
}

static void
before_fork(void)
{
	pthread_mutex_lock(&lock);
}

static void
in_parent(void)
{
	pthread_mutex_unlock(&lock);
}

/* The parent's device is left as it is: its threads are not here, and its locks may be held. */
static void
in_child(void)
{
	host_generation++;
	owner = getpid();
	device = NULL;
	failure = 0;
	capture = NULL;
	if (capture_fd >= 0)
		close(capture_fd);
	capture_fd = -1;
	registry_forget_parent();
	telemetry_forget_parent();
	pthread_mutex_unlock(&lock);
}

RTE_INIT(follow_forks)
{
	owner = getpid();
	pthread_atfork(before_fork, in_parent, in_child);
}

/*
 * What a kernel would do for a process that ends. Its other threads may still be using the device,
 * so nothing is freed, and they are told nothing.
 */
static void
say_goodbye(struct prdma_device *dev)
{
	/* First too, lest a disconnection overtake the ACK of the last message. */
	progress_send_due(dev);
	cm_hang_up_all(dev);
	progress_send_due(dev);
	if (dev->ops.abandon != NULL)
		dev->ops.abandon(dev);
	stop_capture();
}

/* On the progress thread: in a signal handler, this one may hold any lock, even malloc()'s. */
void
host_finish(uint64_t patience)
{
	if (device == NULL || !host_is_this_process())
		return;
	progress_finish(device, say_goodbye, patience);
	telemetry_remove_socket();
}

static void
exit_politely(int status __rte_unused, void *arg __rte_unused)
{
	host_finish(EXIT_PATIENCE);
}

/* A handler that is added this late runs after every library's destructor, which may use us. */
RTE_FINI(plan_goodbye)
{
	if (device != NULL)
		on_exit(exit_politely, NULL);
}
