/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <err.h>
#include <getopt.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "options.h"
#include "protocol.h"

static const char help[] =
	"Usage: prdma-pipeline EAL-OPTION... -- --addr CIDR --collector ADDRESS [OPTION]...\n"
	"Forwards packets both ways between two DPDK ports, and writes those that match a filter\n"
	"by RDMA into the memory of a prdma-collector. SIGUSR1 prints the counters.\n"
	"\n"
	"  --addr CIDR          our address, such as 192.0.2.1/24\n"
	"  --collector ADDRESS  the collector's\n"
	"  --service NUMBER     the port on which it listens (default " RING_SERVICE ")\n"
	"  --filter EXPRESSION  what to mirror, as for tcpdump (default: everything)\n"
	"  --left PORT          a port to forward between, by name or number (default 0)\n"
	"  --right PORT         the other (default 1)\n"
	"  --via PORT           that to the collector: either, or a third (default: the right)\n"
	"  --mtu BYTES          of all the ports (default: each keeps its own)\n"
	"  --devargs TEXT       more of prdma's device arguments, such as gateway=192.0.2.254\n"
	"  --wait               read no other port until the collector has first answered\n"
	"  --replay             the other ports are captures: read them no faster than the\n"
	"                       collector takes packets, and end when they have all arrived\n";

static const struct option known[] = {
	{"addr", required_argument, NULL, 'a'},
	{"collector", required_argument, NULL, 'c'},
	{"service", required_argument, NULL, 's'},
	{"filter", required_argument, NULL, 'f'},
	{"left", required_argument, NULL, 'l'},
	{"right", required_argument, NULL, 'r'},
	{"via", required_argument, NULL, 'v'},
	{"mtu", required_argument, NULL, 'm'},
	{"devargs", required_argument, NULL, 'd'},
	{"wait", no_argument, NULL, 'w'},
	{"replay", no_argument, NULL, 'p'},
	{"help", no_argument, NULL, 'h'},
	{NULL},
};

static uint16_t
parse_number(const char *option, const char *text, long least, long most)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (*end != '\0' || value < least || value > most)
		errx(EXIT_FAILURE, "%s must be a number from %ld to %ld, not \"%s\"", option, least,
		     most, text);
	return value;
}

static void
parse_collector(struct sockaddr_storage *address, const char *host, const char *service)
{
	const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
	struct addrinfo *found;

	parse_number("--service", service, 1, UINT16_MAX);
	if (getaddrinfo(host, service, &hints, &found) != 0)
		errx(EXIT_FAILURE, "--collector must be an IPv4 or IPv6 address, not \"%s\"", host);
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
}

static void
compile_filter(struct bpf_program *filter, const char *expression)
{
	pcap_t *pcap = pcap_open_dead(DLT_EN10MB, MAX_PACKET);

	if (pcap == NULL)
		err(EXIT_FAILURE, "cannot start libpcap");
	if (pcap_compile(pcap, filter, expression, 1, PCAP_NETMASK_UNKNOWN) != 0)
		errx(EXIT_FAILURE, "--filter \"%s\": %s; see pcap-filter(7)", expression,
		     pcap_geterr(pcap));
	pcap_close(pcap);
}

void
options_parse(struct options *options, int argc, char **argv)
{
	const char *collector = NULL, *service = RING_SERVICE, *filter = "", *mtu = NULL;
	const char **const texts[] = {
		['a'] = &options->address, ['c'] = &collector,	   ['s'] = &service,
		['f'] = &filter,	   ['l'] = &options->left, ['r'] = &options->right,
		['v'] = &options->via,	   ['m'] = &mtu,	   ['d'] = &options->devargs,
	};
	int option;

	*options = (struct options){.left = "0", .right = "1", .devargs = ""};
	for (int i = argc - 1; i > 0; i--)
		if (strcmp(argv[i], "--") == 0)
			optind = i + 1;
	for (int at = optind; (option = getopt_long(argc, argv, "+:h", known, NULL)) != -1;
	     at = optind) {
		if (option == 'w')
			options->wait = true;
		else if (option == 'p')
			options->replay = true;
		else if (option == 'h')
			exit(fputs(help, stdout) < 0);
		else if (option == ':')
			errx(EXIT_FAILURE, "%s needs a value; see --help", argv[at]);
		else if (option == '?')
			errx(EXIT_FAILURE, "there is no option %s; the EAL's go before \"--\"",
			     argv[at]);
		else
			*texts[option] = optarg;
	}
	if (optind < argc)
		errx(EXIT_FAILURE, "\"%s\" is no option; put a filter in quotes, after --filter",
		     argv[optind]);
	if (options->address == NULL || collector == NULL)
		errx(EXIT_FAILURE, "give --addr and --collector; see --help");
	if (options->via == NULL)
		options->via = options->right;
	options->mtu = mtu != NULL ? parse_number("--mtu", mtu, 576, 9216) : 0;
	parse_collector(&options->collector, collector, service);
	compile_filter(&options->filter, filter);
}
