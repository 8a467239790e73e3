/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_TELEMETRY_H
#define PRDMA_TELEMETRY_H

/*
 * The /prdma/ commands, which doc/reference/telemetry.md describes. They know no socket: each turns
 * a request into a JSON object, of a shape and size that DPDK's telemetry library carries whole.
 */

#include <jansson.h>

#include "telemetry/client.h"
#include "verbs/core.h"

enum param {
	PARAM_DEV,
	PARAM_PORT,
	PARAM_FROM,
	PARAM_LQPN,
	PARAM_CNTN,
	PARAM_ONLY,
	PARAM_MS,
	PARAM_ON,
	PARAM_BY_TYPE,
	PARAM_BY_PID,
	PARAM_OPTIONAL,
	PARAM_SNAPLEN,
	PARAMS,
};

#define TAKES(name) (1U << PARAM_##name)

struct request {
	const struct command *command;
	struct prdma_device *dev; /* referenced, if the command takes one */
	uint8_t port;
	char *text[PARAMS]; /* NULL if it was not given */
	uint64_t number[PARAMS];
	char buffer[REQUEST_SIZE];
};

/* Fills in the reply, or fails as any call does. */
typedef int command_handler(const struct request *request, json_t *reply);

struct command {
	const char *name;
	command_handler *answer;
	unsigned int takes;
	unsigned int needs;
	const char *help;
	enum prdma_res_type type; /* of a listing of resources */
};

/* commands.c. The table ends with a NULL name. */
extern const struct command telemetry_commands[];

const struct command *telemetry_find(const char *name);

/* The reply, which may be one that tells of an error; or NULL for lack of memory. */
json_t *telemetry_answer(const struct command *command, const char *params);

void commands_forget_parent(void);

/* server.c. A process has one at a time. */
int telemetry_start_server(void);
/* It also ends the captures that its clients have of the device. */
void telemetry_stop_server(const struct prdma_device *dev);
/* For a process that is exiting. A signal handler may call it. */
void telemetry_remove_socket(void);
/* Unix sockets. These return 0 or a bare negative errno, and the caller closes them either way. */
struct sockaddr_un;
int telemetry_listen(struct kept_fd *listener, int type, const struct sockaddr_un *at, int backlog);
int telemetry_accept(struct kept_fd *listener, struct kept_fd *client);
/* Answers one request on a client's socket. False if the client is to be dropped. */
bool telemetry_serve(int fd);
/* In a forked child: forgets the parent's server, and leaves no lock held. */
void telemetry_forget_parent(void);
/* Where the telemetry socket is, be it ours or DPDK's. */
const char *telemetry_directory(void);

/* request.c. Pair with prdma_put_device(request->dev), whatever the result. */
int request_parse(struct request *request, const struct command *command, const char *text);

/* device.c */
command_handler answer_info, answer_dev, answer_port, answer_gids, answer_neighbours, answer_lanes;
command_handler answer_losses;

/* res.c */
command_handler answer_res_counts, answer_res, answer_qp, answer_activity;
void put_resource(json_t *row, const struct prdma_res_info *info);

/* stats.c */
command_handler answer_stats, answer_optional, answer_counter_mode, answer_counter;
command_handler answer_mad, answer_cm;
command_handler set_lifespan, set_optional, set_counter_mode, set_bind, set_unbind;

/* capture.c */
command_handler set_capture;
/* Returns when the device's captures have ended. */
void captures_end(const struct prdma_device *dev);
void captures_forget_parent(void);

#endif /* PRDMA_TELEMETRY_H */
