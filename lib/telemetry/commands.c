/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <string.h>

#include "telemetry/reply.h"

#define DEVICE TAKES(DEV)
#define PORT (TAKES(DEV) | TAKES(PORT))
#define PAGED TAKES(FROM)

#define LISTING(res_type, word, what)                                             \
	{                                                                         \
		"/prdma/res/" word, answer_res, DEVICE | PAGED, 0,                \
			"Lists " what " and their owners. Parameters: dev, from", \
			PRDMA_RES_##res_type                                      \
	}

/* clang-format off */
const struct command telemetry_commands[] = {
	{"/prdma/info", answer_info, 0, 0,
	 "Returns prdma's version, the process and its devices. Takes no parameters"},
	{"/prdma/dev", answer_dev, DEVICE, 0,
	 "Returns a device's identity, capabilities and limits. Parameters: dev"},
	{"/prdma/port", answer_port, PORT, 0,
	 "Returns the state of a port and its link. Parameters: dev, port"},
	{"/prdma/gids", answer_gids, PORT | PAGED, 0,
	 "Lists a port's GIDs. Parameters: dev, port, from"},
	{"/prdma/neighbours", answer_neighbours, PORT | PAGED, 0,
	 "Lists a port's next hops. Parameters: dev, port, from"},
	{"/prdma/losses", answer_losses, PORT | PAGED, 0,
	 "Lists how a port has lost packets, and what to try. Parameters: dev, port, from"},
	{"/prdma/lanes", answer_lanes, DEVICE | PAGED, 0,
	 "Lists the lanes, with their busy time and burst sizes. Parameters: dev, from"},

	{"/prdma/res", answer_res_counts, DEVICE, 0,
	 "Returns how many resources there are of each type. Parameters: dev"},
	LISTING(CTX, "ctx", "contexts"),
	LISTING(PD, "pd", "protection domains"),
	LISTING(CQ, "cq", "completion queues"),
	LISTING(QP, "qp", "queue pairs"),
	LISTING(MR, "mr", "memory regions"),
	LISTING(SRQ, "srq", "shared receive queues"),
	LISTING(AH, "ah", "address handles"),
	LISTING(MW, "mw", "memory windows"),
	LISTING(XRCD, "xrcd", "XRC domains"),
	LISTING(DM, "dm", "blocks of device memory"),
	LISTING(COMP_CHANNEL, "comp_channel", "completion channels"),
	LISTING(COUNTER, "counter", "the counters that QPs are bound to"),
	LISTING(MAD_AGENT, "mad_agent", "MAD agents"),
	LISTING(CM_CHANNEL, "cm_channel", "the channels of CM events"),
	LISTING(CM_ID, "cm_id", "CM ids"),
	{"/prdma/qp", answer_qp, PORT | TAKES(LQPN), TAKES(LQPN),
	 "Returns one QP in depth, and why it failed or is not moving. Parameters: dev, port, lqpn"},
	{"/prdma/activity", answer_activity, DEVICE | PAGED | TAKES(ONLY), 0,
	 "Lists each QP's condition and traffic. Parameters: dev, from, only=active|troubled"},

	{"/prdma/stats", answer_stats, PORT | PAGED, 0,
	 "Returns a port's counters, or with port=0 the device's. Parameters: dev, port, from"},
	{"/prdma/stats/optional", answer_optional, PORT, 0,
	 "Returns which optional counters are on. Parameters: dev, port"},
	{"/prdma/counter_mode", answer_counter_mode, PORT, 0,
	 "Returns how a port binds QPs to counters. Parameters: dev, port"},
	{"/prdma/counter", answer_counter, DEVICE | TAKES(CNTN), TAKES(CNTN),
	 "Returns the values of a counter that QPs are bound to. Parameters: dev, cntn"},
	{"/prdma/mad", answer_mad, PORT, 0,
	 "Returns the counters and both pools of a port's MAD layer. Parameters: dev, port"},
	{"/prdma/cm", answer_cm, DEVICE, 0,
	 "Returns the counters of the connection manager. Parameters: dev"},

	{"/prdma/set/lifespan", set_lifespan, PORT | TAKES(MS), TAKES(MS),
	 "Sets how long counters are cached. Parameters: dev, port, ms"},
	{"/prdma/set/optional", set_optional, PORT | TAKES(ON), TAKES(ON),
	 "Turns on these optional counters, and the rest off. Parameters: dev, port, on=NAME+NAME"},
	{"/prdma/set/counter_mode", set_counter_mode,
	 PORT | TAKES(BY_TYPE) | TAKES(BY_PID) | TAKES(OPTIONAL), 0,
	 "Binds new QPs to counters, or stops. Parameters: dev, port, by_type=1, by_pid=1, optional=1"},
	{"/prdma/set/bind", set_bind, PORT | TAKES(LQPN) | TAKES(CNTN), TAKES(LQPN),
	 "Binds a QP to a counter, or to a new one. Parameters: dev, port, lqpn, cntn"},
	{"/prdma/set/unbind", set_unbind, PORT | TAKES(LQPN) | TAKES(CNTN), TAKES(LQPN) | TAKES(CNTN),
	 "Unbinds a QP from its counter. Parameters: dev, port, lqpn, cntn"},
	{"/prdma/set/capture", set_capture, PORT | TAKES(SNAPLEN), 0,
	 "Opens a socket that streams a port's frames as pcapng. Parameters: dev, port, snaplen"},
	{NULL},
};
/* clang-format on */

/*
 * Held for reading by each command. A program may clean up the EAL as soon as it has destroyed its
 * devices, so by then no command must be left with a reference to one.
 */
static pthread_rwlock_t answering = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void
remove_device(struct prdma_device *dev, void *arg __rte_unused, void *data __rte_unused)
{
	pthread_rwlock_wrlock(&answering);
	pthread_rwlock_unlock(&answering);
	captures_end(dev);
}

BUILTIN_CLIENT(telemetry, NULL, remove_device)

void
commands_forget_parent(void)
{
	answering = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

const struct command *
telemetry_find(const char *name)
{
	for (const struct command *command = telemetry_commands; command->name != NULL; command++)
		if (strcmp(command->name, name) == 0)
			return command;
	return NULL;
}

json_t *
telemetry_answer(const struct command *command, const char *params)
{
	json_t *reply = json_object();
	struct request request;
	int ret;

	pthread_rwlock_rdlock(&answering);
	ret = request_parse(&request, command, params);
	if (ret == 0)
		ret = command->answer(&request, reply);
	prdma_put_device(request.dev);
	pthread_rwlock_unlock(&answering);

	if (reply_was_damaged() && ret == 0)
		ret = REFUSE_QUIETLY(ENOMEM, "no memory for the reply");
	if (ret == 0)
		return reply;
	json_object_clear(reply);
	put_text(reply, "error", prdma_last_error());
	put_number(reply, "errno", -ret);
	if (!reply_was_damaged())
		return reply;
	json_decref(reply);
	return NULL;
}
