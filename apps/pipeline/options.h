/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PIPELINE_OPTIONS_H
#define PIPELINE_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include <pcap/pcap.h>

struct options {
	const char *left; /* ports, by name or number */
	const char *right;
	const char *via;
	const char *address;
	const char *devargs;
	struct sockaddr_storage collector;
	struct bpf_program filter;
	uint16_t mtu; /* 0 if each port keeps its own */
	bool wait;
	bool replay;
};

/* Reads what follows "--", or all if there is none. It ends the program on an error or --help. */
void options_parse(struct options *options, int argc, char **argv);

#endif /* PIPELINE_OPTIONS_H */
