/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_TELEMETRY_CLIENT_H
#define PRDMA_TELEMETRY_CLIENT_H

/*
 * Finding telemetry sockets, and asking them. doc/reference/telemetry.md has the protocol. The
 * prdma command links this too, so it uses nothing of the library or of DPDK.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/un.h>

#include <jansson.h>

enum {
	REQUEST_SIZE = 1024 /* DPDK reads no more */
};

#define TELEMETRY_SOCKET "dpdk_telemetry.v2"

enum client_fault {
	CLIENT_TIMED_OUT,	/* ETIMEDOUT, and the connection is lost */
	CLIENT_HUNG_UP,		/* EPIPE, likewise */
	CLIENT_NO_MEMORY,	/* ENOMEM */
	CLIENT_NOT_JSON,	/* EBADMSG */
	CLIENT_TOO_LONG,	/* E2BIG */
	CLIENT_UNKNOWN_COMMAND, /* ENOSYS; the detail is the request */
	CLIENT_REFUSED,		/* the process's own errno; the detail is its reason */
};

struct telemetry_client {
	int fd;
	size_t max_reply;
	int error; /* of the last call that failed */
	/* Optional: is told of each failure. */
	void (*on_failure)(struct telemetry_client *client, enum client_fault fault,
			   const char *detail);
};

/* The choice that the EAL would make in this environment. */
const char *telemetry_runtime_directory(void);

typedef void socket_visitor(void *arg, const char *directory, const char *name);

/* Visits the user's sockets under one file prefix, or with NULL under all. Root's are everyone's.
 */
void telemetry_each_socket(const char *prefix, socket_visitor *visit, void *arg);

/* Returns false if the path is too long. */
bool telemetry_address(struct sockaddr_un *address, const char *directory, const char *name);

/* Returns a socket on which no call waits longer than that, or -1 with errno set. */
int telemetry_connect(const char *directory, const char *name, int type, unsigned int timeout_ms);
int telemetry_set_timeout(int fd, unsigned int timeout_ms);

/* Takes the server's greeting, which must come before any request. Returns 0 or -1. */
int client_greet(struct telemetry_client *client);

/* Sends a request such as "/prdma/port,dev=prdma0". The caller frees the reply. */
json_t *client_ask(struct telemetry_client *client, const char *request);

/* Is lent a page or a row. A result of -1 ends the listing. */
typedef int (*visit_t)(void *arg, json_t *item);

/* The request must have a parameter already. */
int client_each_page(struct telemetry_client *client, const char *request, visit_t visit,
		     void *arg);
int client_each_row(struct telemetry_client *client, const char *request, visit_t visit, void *arg);

/* A member of an object, or 0 or "" if there is none. */
uint64_t member_number(const json_t *object, const char *key);
const char *member_text(const json_t *object, const char *key);

#endif /* PRDMA_TELEMETRY_CLIENT_H */
