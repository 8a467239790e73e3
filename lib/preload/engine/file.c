/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/engine/file.h"
#include "preload/engine/host.h"
#include "preload/engine/restart.h"
#include "verbs/core.h"

enum {
	READER_GRACE_MS = 20
};

static void
wake_one(struct device_file *file)
{
	int count;

	if (sem_getvalue(&file->wake, &count) == 0 && count <= 0)
		sem_post(&file->wake);
}

void
file_set_ready(struct device_file *file, bool ready)
{
	USE_KEPT_FD(counter, kept_fd_is_open(&file->ours) ? &file->ours : &file->fd);

	/* Not libc's calls, which are cancellation points. */
	if (ready) {
		syscall(SYS_write, counter, &(eventfd_t){1}, sizeof(eventfd_t));
		wake_one(file);
	} else if (file->ready) {
		syscall(SYS_read, counter, &(eventfd_t){0}, sizeof(eventfd_t));
	}
	file->ready = ready;
}

static int
make_descriptors(struct device_file *file, const char *path)
{
	struct kept_fd *const watched[] = {&file->ours, &file->kernel};
	int ret;

	/* libc's open() would come back here. */
	if (!file->ops->shares_kernel_file ||
	    kept_fd_hide(&file->kernel, (int)syscall(SYS_openat, AT_FDCWD, path,
						     O_RDWR | O_NONBLOCK | O_CLOEXEC)) != 0)
		return kept_fd_lend(&file->fd, eventfd(0, EFD_CLOEXEC));
	ret = kept_fd_hide(&file->ours, eventfd(0, EFD_CLOEXEC));
	if (ret == 0)
		ret = kept_fd_lend(&file->fd, epoll_create1(EPOLL_CLOEXEC));
	for (unsigned int i = 0; i < RTE_DIM(watched) && ret == 0; i++)
		if (epoll_ctl(kept_fd_number(&file->fd), EPOLL_CTL_ADD, kept_fd_number(watched[i]),
			      &(struct epoll_event){EPOLLIN}) != 0)
			ret = -errno;
	return ret;
}

static void
free_file(struct device_file *file)
{
	kept_fd_close(&file->fd);
	kept_fd_close(&file->ours);
	kept_fd_close(&file->kernel);
	sem_destroy(&file->wake);
	free(file);
	host_close();
}

static int
start(struct device_file *file)
{
	static struct prdma_context *ctx;
	static unsigned int generation;
	int ret;

	services_lock(file->dev);
	if (ctx == NULL || is_inherited(generation))
		ctx = context_open_without_events(file->dev);
	generation = host_generation;
	file->ctx = ctx;
	ret = ctx != NULL ? file->ops->open(file) : -rte_errno;
	services_unlock(file->dev);
	return ret;
}

int
file_open(const struct device_file_ops *ops, const char *path, int flags,
	  struct device_file **opened)
{
	struct prdma_device *dev = host_open();
	struct device_file *file;
	int ret, fd;

	if (dev == NULL)
		return -errno;
	file = calloc(1, ops->size);
	if (file == NULL) {
		host_close();
		return -ENOMEM;
	}
	*file = (struct device_file){ops, dev, .generation = host_generation};
	sem_init(&file->wake, 0, 0);
	ret = make_descriptors(file, path);
	if (ret == 0)
		ret = start(file);
	if (ret != 0) {
		free_file(file);
		return ret;
	}

	fd = kept_fd_number(&file->fd);
	fcntl(fd, F_SETFL, flags & O_NONBLOCK);
	fcntl(fd, F_SETFD, (flags & O_CLOEXEC) != 0 ? FD_CLOEXEC : 0);
	*opened = file;
	return fd;
}

static bool
is_runnable(pid_t thread)
{
	char text[64];
	const char *name_end;
	ssize_t length;
	int fd;

	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", thread);
	fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	length = read(fd, text, sizeof(text) - 1);
	close(fd);
	text[length > 0 ? length : 0] = '\0';
	name_end = strrchr(text, ')');
	return name_end != NULL && strncmp(name_end, ") R", 3) == 0;
}

/*
 * rping frees its channel without stopping the thread that reads it, and fails unless that thread
 * is back in its wait by then. The kernel's teardown is slow enough to hide this, and ours is not.
 */
void
file_flush(struct device_file *file)
{
	for (unsigned int ms = 0; ms < READER_GRACE_MS && !is_inherited(file->generation); ms++) {
		pid_t last_reader = file->last_reader;

		if (last_reader == 0 || last_reader == gettid() || !is_runnable(last_reader))
			return;
		usleep(1000);
	}
}

void
file_release(struct device_file *file)
{
	if (is_inherited(file->generation))
		return;
	services_lock(file->dev);
	file->ops->release(file);
	services_unlock(file->dev);
	progress_kick(file->dev);
	free_file(file);
}

/* Like a read() of a device and unlike poll(), sem_wait() is restarted as SA_RESTART asks. */
static int
await(struct device_file *file)
{
	if (!kept_fd_is_open(&file->kernel))
		return sem_wait(&file->wake) == 0 ? 0 : -errno;
	return poll_restartably(&(struct pollfd){kept_fd_number(&file->fd), POLLIN}, 1);
}

static ssize_t
transfer(struct device_file *file, void *to, const void *from, size_t size)
{
	for (;;) {
		int cancel_state;
		ssize_t ret;
		bool waits;

		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		services_lock(file->dev);
		ret = to != NULL ? file->ops->read(file, to, size) :
				   file->ops->write(file, from, size);
		/* There is one wake-up however many events, so pass it on. */
		if (file->ready)
			wake_one(file);
		services_unlock(file->dev);
		waits = ret == -EAGAIN &&
			(fcntl(kept_fd_number(&file->fd), F_GETFL) & O_NONBLOCK) == 0;
		if (ret != -EAGAIN || waits)
			progress_kick(file->dev);
		pthread_setcancelstate(cancel_state, NULL);
		if (!waits)
			return ret;
		ret = await(file);
		if (ret != 0)
			return ret;
	}
}

ssize_t
file_read(struct device_file *file, void *data, size_t size)
{
	if (file->ops->read == NULL || data == NULL)
		return data == NULL ? -EFAULT : -EINVAL;
	return is_inherited(file->generation) ? -file->ops->inherited_error :
						transfer(file, data, NULL, size);
}

ssize_t
file_write(struct device_file *file, const void *data, size_t size)
{
	if (data == NULL)
		return -EFAULT;
	if (!is_inherited(file->generation))
		return transfer(file, NULL, data, size);
	return file->ops->write_inherited != NULL ? file->ops->write_inherited(data, size) :
						    -file->ops->inherited_error;
}

int
file_ioctl(struct device_file *file, unsigned long request, void *arg)
{
	int ret;

	if (file->ops->ioctl == NULL)
		return -ENOTTY;
	if (is_inherited(file->generation))
		return -file->ops->inherited_error;
	services_lock(file->dev);
	ret = file->ops->ioctl(file, request, arg);
	services_unlock(file->dev);
	progress_kick(file->dev);
	return ret;
}
