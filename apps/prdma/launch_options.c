/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The options of "prdma run" and "prdma serve". What is wrong is said before the program starts. */

#include <arpa/inet.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/failure.h"
#include "common/parse.h"
#include "prdma/launch.h"

#define FABRIC_NAME_MOST 32
#define FABRIC_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
#define DELAY_MOST_US 1000000
#define MTU_LEAST 352
#define MTU_MOST 9216

struct launch_option {
	const char *name; /* With its dashes. */
	const char *value;
	const char *help;
	int (*parse)(struct launch *launch, const struct launch_option *option, const char *text);
	const char *key; /* In the devargs. */
	size_t offset;	 /* In struct launch. */
	bool repeats;
	bool needs_port;
};

static int
parse_flag(struct launch *launch, const struct launch_option *option, const char *text __rte_unused)
{
	*(bool *)RTE_PTR_ADD(launch, option->offset) = true;
	return 0;
}

static int
parse_text(struct launch *launch, const struct launch_option *option, const char *text)
{
	*(const char **)RTE_PTR_ADD(launch, option->offset) = text;
	return 0;
}

static int
parse_item(struct launch *launch, const struct launch_option *option, const char *text)
{
	list_add(RTE_PTR_ADD(launch, option->offset), "%s", text);
	return 0;
}

static int
parse_fabric(struct launch *launch, const struct launch_option *option, const char *text)
{
	if (strlen(text) > FABRIC_NAME_MOST || text[strspn(text, FABRIC_NAME_CHARACTERS)] != '\0')
		return fail("%s must be up to %d letters, digits and \"_.-\", not \"%s\"",
			    option->name, FABRIC_NAME_MOST, text);
	launch->fabric = text;
	return 0;
}

/* Returns the bits in the address that starts the text, or 0 if there is none. */
static unsigned int
address_bits(const char *text, size_t length)
{
	char copy[INET6_ADDRSTRLEN + 1];
	struct in6_addr address;

	snprintf(copy, sizeof(copy), "%.*s", (int)length, text);
	if (inet_pton(AF_INET, copy, &address) == 1)
		return 32;
	return inet_pton(AF_INET6, copy, &address) == 1 ? 128 : 0;
}

static int
parse_address(struct launch *launch, const struct launch_option *option, const char *text)
{
	size_t length = strcspn(text, "/");
	unsigned int bits = address_bits(text, length);
	const char *prefix = text + length + (text[length] == '/');
	size_t digits = strspn(prefix, "0123456789");

	if (bits == 0 || digits == 0 || strtoul(prefix, NULL, 10) > bits ||
	    (prefix[digits] != '\0' && prefix[digits] != '@') || strchr(text, ',') != NULL)
		return fail("%s must be an address and its prefix length, as in 192.0.2.1/24, not "
			    "\"%s\"",
			    option->name, text);
	list_add(&launch->addresses, "addr=%s", text);
	return 0;
}

static int
parse_gateway(struct launch *launch, const struct launch_option *option, const char *text)
{
	if (address_bits(text, strlen(text)) == 0)
		return fail("%s must be an address, as in 192.0.2.254, not \"%s\"", option->name,
			    text);
	list_add(&launch->devargs, "gateway=%s", text);
	launch->has_gateway = true;
	return 0;
}

static int
parse_mtu(struct launch *launch, const struct launch_option *option, const char *text)
{
	uint64_t mtu;

	if (parse_integer(option->name, text, MTU_LEAST, MTU_MOST, &mtu) < 0)
		return -1;
	launch->mtu = mtu;
	return 0;
}

static int
parse_percent(struct launch *launch, const struct launch_option *option, const char *text)
{
	char *end;
	double percent = strtod(text, &end);

	if (end == text || (*end != '\0' && strcmp(end, "%") != 0) ||
	    !(percent >= 0 && percent <= 100))
		return fail("%s must be a percentage from 0 to 100, not \"%s\"", option->name,
			    text);
	if (percent > 0)
		list_add(&launch->devargs, "%s=%.9f", option->key, percent);
	return 0;
}

static int
parse_delay(struct launch *launch, const struct launch_option *option, const char *text)
{
	static const struct {
		const char *name;
		double us;
	} units[] = {{"", 1}, {"us", 1}, {"ms", 1e3}, {"s", 1e6}};
	char *end;
	double number = strtod(text, &end);

	for (unsigned int i = 0; i < RTE_DIM(units) && end != text; i++) {
		double us = number * units[i].us;

		if (strcmp(end, units[i].name) == 0 && us >= 0 && us <= DELAY_MOST_US) {
			list_add(&launch->devargs, "%s=%u", option->key, (unsigned int)(us + 0.5));
			return 0;
		}
	}
	return fail("%s must be a time of up to 1s, such as 200us or 5ms, not \"%s\"", option->name,
		    text);
}

static int
parse_seed(struct launch *launch, const struct launch_option *option, const char *text)
{
	uint64_t seed;

	if (parse_integer(option->name, text, 0, UINT32_MAX, &seed) < 0)
		return -1;
	list_add(&launch->devargs, "%s=%" PRIu64, option->key, seed);
	return 0;
}

#define MEMBER(parser, name) parser, .offset = offsetof(struct launch, name)

/* clang-format off */
static const struct launch_option table[] = {
	{"--fabric", "NAME", "the local fabric (default)", parse_fabric},
	{"--iface", "NAME", "a kernel interface, through AF_PACKET", MEMBER(parse_text, iface)},
	{"--xdp", NULL, "use AF_XDP for that interface", MEMBER(parse_flag, xdp)},
	{"--port", "DEVARGS", "a DPDK port: a PCI address, or a virtual device",
		MEMBER(parse_text, port)},
	{"--addr", "CIDR", "an address on the port; may be repeated (the interface's)",
		parse_address, .repeats = true, .needs_port = true},
	{"--gateway", "ADDRESS", "the router to other subnets; may be repeated",
		parse_gateway, .repeats = true, .needs_port = true},
	{"--mtu", "BYTES", "the Ethernet MTU (the port's)", parse_mtu, .needs_port = true},
	{"--hugepages", NULL, "take the port's buffers from hugepages",
		MEMBER(parse_flag, hugepages), .needs_port = true},
	{"--eal", "ARGUMENT", "one more argument for DPDK's EAL; may be repeated",
		MEMBER(parse_item, eal), .repeats = true, .needs_port = true},
	{"--drop", "PERCENT", "lose this share of the frames that arrive", parse_percent, "drop_rx"},
	{"--reorder", "PERCENT", "let this share be overtaken", parse_percent, "reorder"},
	{"--corrupt", "PERCENT", "damage this share", parse_percent, "corrupt"},
	{"--delay", "TIME", "hold each frame this long, in us or with ms", parse_delay, "delay"},
	{"--seed", "NUMBER", "seed the choice of frames (1)", parse_seed, "seed"},
	{"--pcap", "FILE", "capture the frames; later processes write FILE.PID",
		MEMBER(parse_text, pcap)},
	{"--devargs", "KEY=VALUE", "other settings of the device, such as max_qp=64",
		MEMBER(parse_item, devargs), .repeats = true},
};
/* clang-format on */

enum {
	FIRST_OF_TABLE = UCHAR_MAX + 1
};

void
launch_help(void)
{
	for (const struct launch_option *option = table; option < table + RTE_DIM(table); option++)
		printf("  %s %-*s %s\n", option->name, 18 - (int)strlen(option->name),
		       option->value != NULL ? option->value : "", option->help);
	printf("  %-19s %s\n", "-v, --verbose", "log to standard error; repeat it for more");
}

static int
take_option(struct launch *launch, const struct launch_option *option, bool *seen)
{
	if (*seen && !option->repeats)
		return fail("%s is given twice: give it once", option->name);
	*seen = true;
	if (option->value != NULL && (*optarg == '\0' || strchr(optarg, '\n') != NULL))
		return fail("%s needs a value, on one line: see --help", option->name);
	return option->parse(launch, option, optarg);
}

static int
check_together(const struct launch *launch, const bool *seen)
{
	if (launch->iface != NULL && launch->port != NULL)
		return fail("--iface and --port both name the port: give one");
	if (launch->xdp && launch->iface == NULL)
		return fail("--xdp needs an interface: add --iface NAME");
	for (unsigned int i = 0; i < RTE_DIM(table); i++)
		if (seen[i] && table[i].needs_port && launch->iface == NULL && launch->port == NULL)
			return fail("%s needs a port: add --iface NAME or --port DEVARGS",
				    table[i].name);
	return 0;
}

int
launch_parse(struct launch *launch, struct args *args)
{
	struct option long_options[RTE_DIM(table) + 3] = {
		[RTE_DIM(table)] = {"verbose", no_argument, NULL, 'v'},
		{"help", no_argument, NULL, 'h'},
	};
	char **argv = args->words - 1;
	bool seen[RTE_DIM(table)] = {};
	int argc = 0, found;

	*launch = (struct launch){.addresses = {','}, .devargs = {','}, .eal = {'\n'}};
	for (unsigned int i = 0; i < RTE_DIM(table); i++)
		long_options[i] = (struct option){table[i].name + strlen("--"),
						  table[i].value != NULL, NULL, FIRST_OF_TABLE + i};
	while (argv[argc] != NULL)
		argc++;

	optind = 0;
	while ((found = getopt_long(argc, argv, "+:vh", long_options, NULL)) != -1) {
		int row = found - FIRST_OF_TABLE;

		if (found == 'v')
			launch->verbosity++;
		else if (found == 'h')
			return args_unexpected(args, "help");
		else if (row < 0)
			return fail_option(found, argv);
		else if (take_option(launch, &table[row], &seen[row]) < 0)
			return -1;
	}
	args->words = argv + optind;
	return check_together(launch, seen);
}
