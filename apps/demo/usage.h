/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_DEMO_USAGE_H
#define APPS_DEMO_USAGE_H

/* The demo prints it, and so does the prdma command, which starts the demo. */
#define DEMO_USAGE                                                                        \
	"Usage: prdma demo [--pcap FILE] [--seconds S]\n"                                 \
	"\n"                                                                              \
	"Runs each RDMA operation between two endpoints in one process, checking every\n" \
	"byte, without loss and with it. It needs no NIC, hugepages or privileges.\n"     \
	"\n"                                                                              \
	"Options:\n"                                                                      \
	"  --pcap FILE  also save a sample of each operation's frames\n"                  \
	"  --seconds S  how long each figure is measured (0.2)\n"

#endif /* APPS_DEMO_USAGE_H */
