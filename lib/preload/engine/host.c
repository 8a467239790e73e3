/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <prdma.h>

#include "base/clock.h"
#include "base/fault_guard.h"
#include "base/lsan.h"
#include "base/signals.h"
#include "base/thread.h"
#include "cm/cm.h"
#include "preload/cancellation.h"
#include "preload/engine/fatal_signals.h"
#include "preload/engine/host.h"
#include "preload/engine/own_eal.h"
#include "preload/engine/settings.h"
#include "preload/engine/wire_sleepers.h"
#include "preload/engine/xdp.h"
#include "telemetry/telemetry.h"

#define EXIT_TIMEOUT SECONDS(3)

enum {
	LAST_THREAD_CHECK_US = 20000
};

unsigned int host_generation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The store in make_device() publishes it to the loads that take no lock. */
static _Atomic(struct prdma_device *) device;
static atomic_uint users;
static pid_t owner;

static struct prdma_capture *capture;
static struct kept_fd capture_file;

static int port_failure;  /* the EAL can be tried only once */
static int last_reported; /* the failure that the user has heard of */
static enum {
	MAIN_RUNNING,
	MAIN_ENDED,
	MAIN_ENDED_AND_WATCHED, /* await_last_thread() is running */
} main_state;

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

/* Each time that the device is resumed, the file gains a section. */
static int
start_capture(struct prdma_device *dev, const char *name)
{
	int ret = kept_fd_is_open(&capture_file) ?
			  0 :
			  kept_fd_hide(&capture_file, open_capture_file(name));
	USE_KEPT_FD(fd, &capture_file);

	if (ret != 0)
		return REFUSE(-ret, "cannot capture to %s: %s", name, strerror(-ret));
	capture = prdma_start_capture(dev, 1, fd, 0);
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
	char *devargs = chosen_devargs();
	struct prdma_device *dev = devargs != NULL ? prdma_net_create(devargs) : NULL;

	free(devargs);
	return dev;
}

static struct prdma_device *
create_device_on_port(const char *eal_arguments)
{
	struct prdma_device *dev = NULL;

	if (port_failure != 0)
		return null_with_errno(-port_failure);
	kept_fd_pin_own(true);
	if (own_eal_start(eal_arguments) == 0)
		dev = create_device();
	if (dev != NULL && xdp_share_with_kernel() != 0) {
		port_failure = rte_errno;
		prdma_net_destroy(dev);
		dev = null_with_errno(-port_failure);
	}
	kept_fd_pin_own(false);
	port_failure = dev == NULL ? rte_errno : 0;
	return dev;
}

static void
send_teardowns(const void *dev)
{
	struct prdma_sharing *sharing = ((const struct prdma_device *)dev)->sharing;

	sharing->ops->send_teardowns(sharing);
}

/* In a signal handler. It takes no lock, so another thread may unmap what it is reading. */
static void
tell_other_hosts(void)
{
	if (device != NULL && device->sharing != NULL && host_is_this_process())
		fault_guard_run(send_teardowns, device);
}

static int
make_device(void)
{
	struct prdma_device *dev;

	rte_log_set_level(prdma_logtype, chosen_log_level());
	prdma_enable_fault_guard();
	dev = setting(ENV_EAL) != NULL ? create_device_on_port(setting(ENV_EAL)) : create_device();
	if (dev == NULL)
		return -rte_errno;
	device = dev;
	if (dev->sharing != NULL && dev->sharing->wire != NULL)
		fatal_signals_watch(tell_other_hosts);
	return 0;
}

static bool
has_threads(void)
{
	return users != 0 || own_eal_has_thread();
}

/* A process ends with the last of its threads, and ours must not count. */
static void *
await_last_thread(void *arg __rte_unused)
{
	char byte;

	for (bool is_needed = true; is_needed; usleep(LAST_THREAD_CHECK_US)) {
		/* The main thread stays in the count, but has no program once it has ended. */
		bool main_is_gone = readlink("/proc/self/exe", &byte, 1) < 0 && errno == ENOENT;
		struct thread_counts threads = thread_count();

		if (main_is_gone && threads.all == 1 + threads.own + own_eal_has_thread()) {
			signals_restore(0);
			exit(EXIT_SUCCESS);
		}
		pthread_mutex_lock(&lock);
		is_needed = has_threads();
		main_state = is_needed ? MAIN_ENDED_AND_WATCHED : MAIN_ENDED;
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

static void
follow_last_thread(void)
{
	pthread_t thread;

	if (main_state != MAIN_ENDED || !has_threads() ||
	    thread_start(&thread, "prdma-exit", await_last_thread, NULL) != 0)
		return;
	main_state = MAIN_ENDED_AND_WATCHED;
	pthread_detach(thread);
}

void
host_main_thread_exited(void)
{
	pthread_mutex_lock(&lock);
	if (main_state == MAIN_RUNNING)
		main_state = MAIN_ENDED;
	follow_last_thread();
	pthread_mutex_unlock(&lock);
}

static void
suspend(struct prdma_device *dev)
{
	telemetry_stop_server(dev);
	progress_stop(dev);
	progress_send_due(dev);
	wire_sleepers_dismiss(dev);
	if (dev->sharing != NULL)
		dev->sharing->ops->suspend(dev->sharing);
	stop_capture();
}

static int
resume(struct prdma_device *dev)
{
	int ret = dev->sharing != NULL ? dev->sharing->ops->resume(dev->sharing) : 0;

	if (ret == 0 && setting(ENV_PCAP) != NULL)
		ret = start_capture(dev, setting(ENV_PCAP));
	if (ret == 0)
		ret = progress_start(dev);
	/* The program works without, and the reason is logged. */
	if (ret == 0)
		telemetry_start_server();
	return ret;
}

static struct prdma_device *
get_device(bool to_use)
{
	bool changes = false;
	int ret = 0;

	HOLD_CANCELLATION();
	pthread_mutex_lock(&lock);
	if (device == NULL)
		changes = (ret = make_device()) == 0;
	if (ret == 0 && to_use && users == 0) {
		changes = true;
		ret = resume(device);
	}
	users += ret == 0 && to_use;
	if (ret != 0 && ret != last_reported && chosen_log_level() < RTE_LOG_ERR)
		fprintf(stderr, "prdma: %s\n", prdma_last_error());
	if (changes && users == 0)
		suspend(device);
	last_reported = ret;
	follow_last_thread();
	pthread_mutex_unlock(&lock);
	if (ret == 0)
		return device;
	errno = -ret;
	return NULL;
}

struct prdma_device *
host_device(void)
{
	return likely(device != NULL) ? device : get_device(false);
}

struct prdma_device *
host_open(void)
{
	return get_device(true);
}

void
host_close(void)
{
	pthread_mutex_lock(&lock);
	if (--users == 0)
		suspend(device);
	pthread_mutex_unlock(&lock);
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
	lsan_keep(device);
	lsan_keep(capture);
	device = NULL;
	users = 0;
	capture = NULL;
	port_failure = last_reported = 0;
	main_state = MAIN_RUNNING;
	registry_forget_parent();
	telemetry_forget_parent();
	wire_sleepers_forget_parent();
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
shut_down(struct prdma_device *dev)
{
	/* First too, lest a disconnection overtake the ACK of the last message. */
	progress_send_due(dev);
	cm_hang_up_all(dev);
	progress_send_due(dev);
	if (dev->sharing != NULL)
		dev->sharing->ops->leave(dev->sharing);
	stop_capture();
}

/* On the progress thread: in a signal handler, this one may hold any lock, even malloc()'s. */
void
host_finish(uint64_t timeout)
{
	if (device == NULL || !host_is_this_process())
		return;
	if (users != 0)
		progress_finish(device, shut_down, timeout);
	else if (device->sharing != NULL)
		device->sharing->ops->leave(device->sharing);
	/* It has something left to tell only if the time ran out. */
	tell_other_hosts();
	telemetry_remove_socket();
}

static void
finish_at_exit(int status __rte_unused, void *arg __rte_unused)
{
	host_finish(EXIT_TIMEOUT);
}

/* A handler that is added this late runs after every library's destructor, which may use us. */
RTE_FINI(add_exit_handler)
{
	if (device != NULL)
		on_exit(finish_at_exit, NULL);
}
