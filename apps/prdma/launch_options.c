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
#include "prdma/launch.h"

#define FABRIC_NAME_MOST 32
#define FABRIC_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
#define DELAY_MOST_US 1000000
#define MTU_LEAST 352
#define MTU_MOST 9216

struct launch launch = {.addresses = {','}, .devargs = {','}, .eal = {'\n'}};

static int
parse_item(const struct setting *option, const char *text)
{
	list_add(option->other.value, "%s", text);
	return 0;
}

static int
parse_fabric(const struct setting *option, const char *text)
{
	if (strlen(text) > FABRIC_NAME_MOST || text[strspn(text, FABRIC_NAME_CHARACTERS)] != '\0')
		return fail("%s must be up to %d letters, digits and \"_.-\", not \"%s\"",
			    option->name, FABRIC_NAME_MOST, text);
	launch.fabric = text;
	return 0;
}

static int
parse_udp(const struct setting *option, const char *text)
{
	if (text != NULL && strpbrk(text, ",[]=") != NULL)
		return fail("%s takes one interface or address, not \"%s\"", option->name, text);
	launch.udp = text != NULL ? text : "any";
	list_add(&launch.devargs, "udp=%s", launch.udp);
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
parse_address(const struct setting *option, const char *text)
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
	list_add(&launch.addresses, "addr=%s", text);
	return 0;
}

static int
parse_gateway(const struct setting *option, const char *text)
{
	if (address_bits(text, strlen(text)) == 0)
		return fail("%s must be an address, as in 192.0.2.254, not \"%s\"", option->name,
			    text);
	list_add(&launch.devargs, "gateway=%s", text);
	launch.has_gateway = true;
	return 0;
}

static int
parse_percent(const struct setting *option, const char *text)
{
	char *end;
	double percent = strtod(text, &end);

	if (end == text || (*end != '\0' && strcmp(end, "%") != 0) ||
	    !(percent >= 0 && percent <= 100))
		return fail("%s must be a percentage from 0 to 100, not \"%s\"", option->name,
			    text);
	if (percent > 0)
		list_add(&launch.devargs, "%s=%.9f", (const char *)option->other.value, percent);
	return 0;
}

static int
parse_delay(const struct setting *option, const char *text)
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
			list_add(&launch.devargs, "delay=%u", (unsigned int)(us + 0.5));
			return 0;
		}
	}
	return fail("%s must be a time of up to 1s, such as 200us or 5ms, not \"%s\"", option->name,
		    text);
}

static int
parse_seed(const struct setting *option, const char *text)
{
	uint64_t seed;

	if (parse_integer(option->name, text, 0, UINT32_MAX, &seed) < 0)
		return -1;
	list_add(&launch.devargs, "seed=%" PRIu64, seed);
	return 0;
}

/* The value of one that becomes a devarg is its key. */
#define DEVARG(parser, key) .other = {parser, (char[]){key}}

/* clang-format off */
static struct launch_option {
	struct setting setting;
	const char *value;
	const char *help;
	bool repeats;
	bool needs_port;
	bool not_for_serve;
	bool seen;
} table[] = {
	{{"--fabric", .other = {parse_fabric}}, "NAME", "the fabric to join (the one named default)"},
	{{"--udp", .other = {parse_udp}, .value_is_optional = true}, "[=WHERE]",
		"use UDP sockets, on this interface or address (all)",
		.not_for_serve = true},
	{{"--iface", .text = &launch.iface}, "NAME", "use a kernel interface, through AF_PACKET"},
	{{"--xdp", .flag = &launch.xdp}, NULL, "use AF_XDP for that interface"},
	{{"--port", .text = &launch.port}, "DEVARGS",
		"use a DPDK port: a PCI address, or a virtual device"},
	{{"--addr", .other = {parse_address}}, "CIDR",
		"an address on the port; may be repeated (the interface's)",
		.repeats = true, .needs_port = true},
	{{"--gateway", .other = {parse_gateway}}, "ADDRESS",
		"the router to other subnets; may be repeated", .repeats = true, .needs_port = true},
	{{"--mtu", .number = {&launch.mtu, MTU_LEAST, MTU_MOST}}, "BYTES",
		"the Ethernet MTU (the port's)", .needs_port = true},
	{{"--hugepages", .flag = &launch.hugepages}, NULL,
		"take the port's buffers from hugepages", .needs_port = true},
	{{"--eal", .other = {parse_item, &launch.eal}}, "ARGUMENT",
		"one more argument for DPDK's EAL; may be repeated",
		.repeats = true, .needs_port = true},
	{{"--drop", DEVARG(parse_percent, "drop_rx")}, "PERCENT",
		"drop this share of received frames"},
	{{"--reorder", DEVARG(parse_percent, "reorder")}, "PERCENT", "reorder this share of them"},
	{{"--corrupt", DEVARG(parse_percent, "corrupt")}, "PERCENT", "flip a bit in this share of them"},
	{{"--delay", .other = {parse_delay}}, "TIME",
		"delay each received frame, as in 200us or 5ms"},
	{{"--seed", .other = {parse_seed}}, "NUMBER", "seed the choice of frames (1)"},
	{{"--pcap", .text = &launch.pcap}, "FILE",
		"capture frames; further processes write FILE.PID"},
	{{"--devargs", .other = {parse_item, &launch.devargs}}, "KEY=VALUE",
		"other settings of the device, such as max_qp=64", .repeats = true},
};
/* clang-format on */

static void
print_options(bool for_serve)
{
	for (const struct launch_option *option = table; option < table + RTE_DIM(table);
	     option++) {
		if (for_serve && option->not_for_serve)
			continue;
		printf("  %s%s%-*s %s\n", option->setting.name,
		       option->setting.value_is_optional ? "" : " ",
		       18 + option->setting.value_is_optional - (int)strlen(option->setting.name),
		       option->value != NULL ? option->value : "", option->help);
	}
	printf("  %-19s %s\n", "-v, --verbose", "log to standard error; repeat it for more");
}

void
launch_help_for_run(void)
{
	print_options(false);
}

void
launch_help_for_serve(void)
{
	print_options(true);
}

static int
take_option(const struct setting *setting, const char *text)
{
	struct launch_option *option = setting->other.value;

	if (option->seen && !option->repeats)
		return fail("%s is given twice: give it once", setting->name);
	option->seen = true;
	if (text != NULL && option->value != NULL && (*text == '\0' || strchr(text, '\n') != NULL))
		return fail("%s needs a value, on one line: see --help", setting->name);
	return parse_setting(&option->setting, text);
}

static int
take_letter(const struct setting *setting, const char *text __rte_unused)
{
	if (setting->letter == 'h')
		return args_unexpected(setting->other.value, "help");
	launch.verbosity++;
	return 0;
}

static int
check_together(void)
{
	if (launch.iface != NULL && launch.port != NULL)
		return fail("--iface and --port both name the port: give one");
	if (launch.udp != NULL && (launch.iface != NULL || launch.port != NULL))
		return fail(
			"--udp needs no port: leave out --iface and --port, or write --udp=NAME");
	if (launch.xdp && launch.iface == NULL)
		return fail("--xdp needs an interface: add --iface NAME");
	for (unsigned int i = 0; i < RTE_DIM(table); i++)
		if (table[i].seen && table[i].needs_port && launch.iface == NULL &&
		    launch.port == NULL)
			return fail("%s needs a port: add --iface NAME or --port DEVARGS",
				    table[i].setting.name);
	return 0;
}

int
launch_parse(struct args *args)
{
	struct setting settings[RTE_DIM(table) + 3] = {
		[RTE_DIM(table)] = {"--verbose", 'v', .other = {take_letter}},
		{"--help", 'h', .other = {take_letter, args}},
	};
	char **argv = args->words - 1;
	int argc = 0;

	for (unsigned int i = 0; i < RTE_DIM(table); i++)
		settings[i] =
			(struct setting){table[i].setting.name, .flag = table[i].setting.flag,
					 .other = {take_option, &table[i]},
					 .value_is_optional = table[i].setting.value_is_optional};
	while (argv[argc] != NULL)
		argc++;
	if (parse_options(argc, argv, OPTIONS_FIRST, settings) < 0)
		return -1;
	args->words = argv + optind;
	return check_together();
}
