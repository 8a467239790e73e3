/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_PRDMA_LAUNCH_H
#define APPS_PRDMA_LAUNCH_H

/*
 * What "prdma run" and "prdma serve" share. Both turn their options into the variables of
 * preload/engine.h, and then become the program that reads those.
 */

#include <limits.h>
#include <stdbool.h>

#include <rte_common.h>

#include "prdma/args.h"

/* Items with a separator between them. */
struct list {
	char separator;
	char *text; /* NULL while it is empty. */
	unsigned int count;
};

void list_add(struct list *list, const char *format, ...) __rte_format_printf(2, 3);

/* A process launches once. */
extern struct launch {
	const char *fabric;
	const char *udp;
	const char *iface;
	const char *port;
	const char *pcap;
	bool xdp;
	bool has_gateway;
	bool hugepages;
	uint64_t mtu; /* 0 for the port's own. */
	unsigned int verbosity;
	struct list addresses; /* As devargs. */
	struct list devargs;
	struct list eal;
} launch;

/* Takes the dashed options, and leaves the words that follow them. */
int launch_parse(struct args *args);

/* Prints the options that both commands have. */
void launch_help_for_run(void);
void launch_help_for_serve(void);

/* Claims the port of --iface or --port, and adds what opens it to the devargs and the EAL's. */
int launch_take_port(void);

/* Gives the device the addresses and the router of --iface, unless the user has chosen some. */
int launch_address_interface(void);

/* With NULL, removes it. */
int set_variable(const char *name, const char *value);

/* Sets the variables, and clears those that an outer "prdma run" may have left. */
int launch_export(void);

/* Finds a file of ours from where this program is: installed, or in a build tree. */
int launch_find_preloaded(char path[PATH_MAX], const char *name);
int launch_find_program(char path[PATH_MAX], const char *name);

#endif /* APPS_PRDMA_LAUNCH_H */
