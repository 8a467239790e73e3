/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "prdma/activity.h"
#include "prdma/output.h"

struct port_walk {
	unsigned int port;
	row_visit_t visit;
	void *arg;
};

static int
visit_if_on_port(void *arg, const struct device *dev, struct process *process, json_t *qp)
{
	const struct port_walk *walk = arg;
	uint64_t port = member_number(qp, "port");

	return (port != 0 ? port : 1) == walk->port ? walk->visit(walk->arg, dev, process, qp) : 0;
}

int
activity_each_qp(const struct device *dev, unsigned int port, const char *only, row_visit_t visit,
		 void *arg)
{
	char request[64] = "/prdma/activity";

	if (only != NULL)
		snprintf(request, sizeof(request), "/prdma/activity,only=%s", only);
	return device_each_row(dev, request, visit_if_on_port,
			       &(struct port_walk){port, visit, arg});
}

json_t *
activity_row(const struct device *dev, unsigned int port, const struct process *process,
	     const json_t *qp)
{
	static const char *const shown[] = {
		"lqpn", "type", "state", "peer", "rqpn", "pid", "comm", "condition",
	};
	json_t *row = row_of_process(dev, port, process);

	/* Jansson sets nothing for a value that is NULL. */
	for (unsigned int i = 0; i < RTE_DIM(shown); i++)
		json_object_set(row, shown[i], json_object_get(qp, shown[i]));
	json_object_set_new(row, "troubled", json_boolean(member_number(qp, "troubled")));
	return row;
}
