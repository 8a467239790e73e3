/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * A capture for a telemetry client. It runs over a socket, so the process opens no file on a
 * client's word, and the capture ends by itself when the client does.
 */

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/thread.h"
#include "telemetry/reply.h"

enum {
	ACCEPT_MS = 5000
};

struct session {
	LIST_ENTRY(session) link;
	struct prdma_device *dev; /* which waits for its sessions before it goes */
	uint8_t port;
	uint32_t snaplen;
	int listener;
	int cancel; /* an eventfd */
	struct sockaddr_un address;
};

static pthread_mutex_t sessions_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t session_ended = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, session) sessions;

/* Returns false on a cancellation or a timeout. */
static bool
wait_for_input(const struct session *session, int fd, int ms)
{
	struct pollfd fds[] = {{fd, POLLIN}, {session->cancel, POLLIN}};
	int ready;

	do
		ready = poll(fds, RTE_DIM(fds), ms);
	while (ready < 0 && errno == EINTR);
	return ready > 0 && fds[1].revents == 0;
}

static void
stop_listening(struct session *session)
{
	if (session->listener < 0)
		return;
	unlink(session->address.sun_path);
	close(session->listener);
	session->listener = -1;
}

static void
free_session(struct session *session)
{
	stop_listening(session);
	if (session->cancel >= 0)
		close(session->cancel);
	free(session);
}

static void *
run_session(void *arg)
{
	struct session *session = arg;
	struct prdma_capture *capture = NULL;
	int client = -1;

	if (wait_for_input(session, session->listener, ACCEPT_MS))
		client = accept4(session->listener, NULL, NULL, SOCK_CLOEXEC);
	stop_listening(session);
	if (client >= 0)
		capture =
			prdma_start_capture(session->dev, session->port, client, session->snaplen);
	if (capture != NULL) {
		wait_for_input(session, client, -1);
		prdma_stop_capture(capture, NULL);
	}

	pthread_mutex_lock(&sessions_lock);
	LIST_REMOVE(session, link);
	pthread_cond_broadcast(&session_ended);
	pthread_mutex_unlock(&sessions_lock);
	/* Last, so that a client which sees the end may start another at once. */
	if (client >= 0)
		close(client);
	free_session(session);
	return NULL;
}

static int
start_listening(struct session *session, const char *name)
{
	char *path = session->address.sun_path;
	int error;

	session->address.sun_family = AF_UNIX;
	if ((size_t)snprintf(path, sizeof(session->address.sun_path), "%s/%s",
			     telemetry_directory(), name) >= sizeof(session->address.sun_path))
		return REFUSE(ENAMETOOLONG,
			      "the runtime directory's path is too long for a socket");
	unlink(path); /* an earlier process's, which had this pid */
	session->cancel = eventfd(0, EFD_CLOEXEC);
	session->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (session->cancel >= 0 && session->listener >= 0 &&
	    bind(session->listener, &session->address, sizeof(session->address)) == 0 &&
	    chmod(path, S_IRUSR | S_IWUSR) == 0 && listen(session->listener, 1) == 0)
		return 0;
	error = errno;
	return REFUSE(error, "cannot open a socket for a capture: %s", strerror(error));
}

static int
start_session(struct session *session, json_t *reply)
{
	static unsigned int serial;
	const struct session *other;
	unsigned int others = 0;
	pthread_t thread;
	char name[32];
	int ret;

	LIST_FOREACH(other, &sessions, link)
		others += other->dev == session->dev;
	if (others >= PRDMA_MAX_TAPS)
		return REFUSE_QUIETLY(EBUSY, "%s has %u captures already", session->dev->name,
				      others);
	snprintf(name, sizeof(name), "cap.%d.%u", getpid(), serial++);
	ret = start_listening(session, name);
	if (ret == 0)
		ret = thread_start(&thread, "prdma-session", run_session, session);
	if (ret != 0)
		return ret;
	pthread_detach(thread);
	LIST_INSERT_HEAD(&sessions, session, link);
	put_number(reply, "ok", 1);
	put_text(reply, "socket", name);
	return 0;
}

int
set_capture(const struct request *request, json_t *reply)
{
	struct session *session;
	int ret = prdma_check_port(request->dev, request->port);

	if (ret != 0)
		return ret;
	session = malloc(sizeof(*session));
	if (session == NULL)
		return REFUSE(ENOMEM, "no memory for a capture");
	*session = (struct session){
		.dev = request->dev,
		.port = request->port,
		.snaplen = request->number[PARAM_SNAPLEN],
		.listener = -1,
		.cancel = -1,
	};
	pthread_mutex_lock(&sessions_lock);
	ret = start_session(session, reply);
	pthread_mutex_unlock(&sessions_lock);
	if (ret != 0)
		free_session(session);
	return ret;
}

static bool
cancel_sessions(const struct prdma_device *dev)
{
	const struct session *session;
	bool any = false;

	LIST_FOREACH(session, &sessions, link) {
		if (session->dev == dev) {
			eventfd_write(session->cancel, 1);
			any = true;
		}
	}
	return any;
}

void
captures_end(const struct prdma_device *dev)
{
	pthread_mutex_lock(&sessions_lock);
	while (cancel_sessions(dev))
		pthread_cond_wait(&session_ended, &sessions_lock);
	pthread_mutex_unlock(&sessions_lock);
}

void
captures_forget_parent(void)
{
	sessions_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	session_ended = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	LIST_INIT(&sessions);
}
