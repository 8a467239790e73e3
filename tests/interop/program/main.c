/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The scenario program. In the guest it serves: it joins whatever case a leader names. The leader
 * goes through the cases and prints a line for each. Both fork for each case, so that it starts
 * with a fresh device context, and a crash or a hang costs that case alone.
 */

#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "address.h"
#include "case.h"
#include "control.h"

#define CONTROL_PORT 18515
#define CONNECT_SECONDS 20
#define NAME_SIZE 128

/* What the leader asks of the server. */
struct order {
	char name[NAME_SIZE];
	unsigned int suite;
	unsigned int row;
	unsigned int routers;
	bool server_requests;
	char server_address[INET6_ADDRSTRLEN];
};

enum option_id {
	OPT_SERVER,
	OPT_NETWORK,
	OPT_SUITES,
	OPT_ADDRESS,
	OPT_SERVER_ADDRESS,
	OPT_ROUTERS,
	OPT_NETDEV,
	OPT_DEVARGS,
	OPT_COUNT,
};

struct leader {
	const char *options[OPT_COUNT];
	char **filters; /* Ends with NULL. */
	char *reason;	/* Shared with the process of the case. */
};

static const char usage[] =
	"usage: interop-verbs serve\n"
	"       interop-{prdma,verbs} --server IP --network NAME --suites 'NAME...' --address IP\n"
	"               --server-address IP --routers N --netdev NAME --devargs ARGS [FILTER...]\n"
	"tests/interop/run starts these programs.";

static void
run_case(const struct order *order, const struct backend_config *config, bool leads)
{
	const struct test_case *test = &suites[order->suite]->cases[order->row];
	struct side side = {
		.leads = leads,
		.requester = leads != order->server_requests,
		.routers = order->routers,
		.self.stack = backend_stack,
	};
	bool opens = !leads || !(test->flags & CASE_WITHOUT_DEVICE);

	if (opens) {
		backend_open(config, &side.self);
	} else {
		backend_export(config);
		side.self.gid = address_to_gid(config->address);
		snprintf(side.self.netdev, sizeof(side.self.netdev), "%s", config->netdev);
	}
	control_exchange(&side.self, &side.peer, sizeof(side.self));
	test->run(&side, test);
	control_barrier();
	if (opens)
		backend_close();
	control_barrier();
}

static _Noreturn void
join_case(int channel)
{
	char reason[REASON_SIZE];
	struct order order;

	signal(SIGCHLD, SIG_DFL);
	control_start(channel, reason);
	control_receive(&order, sizeof(order));
	puts(order.name);
	run_case(&order, &(struct backend_config){.address = order.server_address}, false);
	exit(EXIT_SUCCESS);
}

static _Noreturn void
serve(void)
{
	struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(CONTROL_PORT)};
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (bind(listener, (struct sockaddr *)&any, sizeof(any)) < 0 || listen(listener, 1) < 0)
		err(EXIT_FAILURE, "cannot listen on port %d", CONTROL_PORT);
	signal(SIGCHLD, SIG_IGN);
	puts("serving");
	for (;;) {
		int channel = accept(listener, NULL, NULL);

		if (channel < 0)
			err(EXIT_FAILURE, "accept");
		if (fork() == 0)
			join_case(channel);
		close(channel);
	}
}

static int
connect_to_server(const char *address)
{
	struct sockaddr_in server = {.sin_family = AF_INET, .sin_port = htons(CONTROL_PORT)};
	struct timeval limit = {.tv_sec = CONNECT_SECONDS};
	int channel = socket(AF_INET, SOCK_STREAM, 0);

	if (inet_pton(AF_INET, address, &server.sin_addr) != 1)
		errx(EXIT_FAILURE, "--server %s is no IPv4 address", address);
	setsockopt(channel, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	if (connect(channel, (struct sockaddr *)&server, sizeof(server)) < 0)
		err(EXIT_FAILURE, "the guest at %s does not answer", address);
	return channel;
}

static _Noreturn void
lead_case(const struct leader *leader, const struct order *order, int channel)
{
	char log[PATH_MAX], capture[PATH_MAX];
	struct backend_config config = {
		.address = leader->options[OPT_ADDRESS],
		.netdev = leader->options[OPT_NETDEV],
		.devargs = leader->options[OPT_DEVARGS],
		.capture = capture,
	};

	control_start(channel, leader->reason);
	snprintf(log, sizeof(log), "%s.log", order->name);
	snprintf(capture, sizeof(capture), "%s.pcap", order->name);
	CHECK(freopen(log, "w", stdout) != NULL, "cannot write %s", log);
	setlinebuf(stdout);
	dup2(STDOUT_FILENO, STDERR_FILENO);
	control_send(order, sizeof(*order));
	run_case(order, &config, true);
	exit(EXIT_SUCCESS);
}

static void
supervise(const struct leader *leader, const struct order *order)
{
	int channel = connect_to_server(leader->options[OPT_SERVER]);
	double start = now();
	int status;
	pid_t child;

	snprintf(leader->reason, REASON_SIZE, "its process failed; see its log");
	child = fork();
	if (child == 0)
		lead_case(leader, order, channel);
	close(channel);
	if (child < 0 || waitpid(child, &status, 0) < 0)
		err(EXIT_FAILURE, "cannot run %s", order->name);

	if (WIFSIGNALED(status))
		printf("FAIL %s: %s\n", order->name, strsignal(WTERMSIG(status)));
	else if (WEXITSTATUS(status) != 0)
		printf("FAIL %s: %s\n", order->name, leader->reason);
	else
		printf("ok   %s (%.1f s)\n", order->name, now() - start);
}

static bool
has_word(const char *words, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = words; (at = strstr(at, word)) != NULL; at++) {
		if ((at == words || at[-1] == ' ') && (at[length] == '\0' || at[length] == ' '))
			return true;
	}
	return false;
}

static bool
passes_filters(char **filters, const char *name)
{
	for (char **filter = filters; *filter != NULL; filter++) {
		if (strstr(name, *filter) != NULL)
			return true;
	}
	return filters[0] == NULL;
}

static bool
applies(const struct test_case *test, bool server_requests)
{
	/* Between two guests the roles are alike, so one way round is enough. */
	if (backend_stack == STACK_RXE)
		return server_requests &&
		       !(test->flags & (CASE_NEEDS_PRDMA | CASE_ONLY_PRDMA_REQUESTS));
	return !(test->flags &
		 (server_requests ? CASE_ONLY_PRDMA_REQUESTS : CASE_ONLY_RXE_REQUESTS));
}

static void
lead_row(const struct leader *leader, unsigned int suite, unsigned int row)
{
	const struct test_case *test = &suites[suite]->cases[row];

	for (int server_requests = 0; server_requests <= 1; server_requests++) {
		struct order order = {
			.suite = suite,
			.row = row,
			.routers = strtoul(leader->options[OPT_ROUTERS], NULL, 10),
			.server_requests = server_requests,
		};

		snprintf(order.name, sizeof(order.name), "%s.%s.%s.from-%s",
			 leader->options[OPT_NETWORK], suites[suite]->name, test->name,
			 server_requests ? "rxe" : "prdma");
		snprintf(order.server_address, sizeof(order.server_address), "%s",
			 leader->options[OPT_SERVER_ADDRESS]);
		if (applies(test, server_requests) && passes_filters(leader->filters, order.name))
			supervise(leader, &order);
	}
}

static void
parse_options(struct leader *leader, int argc, char **argv)
{
	static const struct option options[] = {
		{"server", required_argument, NULL, OPT_SERVER},
		{"network", required_argument, NULL, OPT_NETWORK},
		{"suites", required_argument, NULL, OPT_SUITES},
		{"address", required_argument, NULL, OPT_ADDRESS},
		{"server-address", required_argument, NULL, OPT_SERVER_ADDRESS},
		{"routers", required_argument, NULL, OPT_ROUTERS},
		{"netdev", required_argument, NULL, OPT_NETDEV},
		{"devargs", required_argument, NULL, OPT_DEVARGS},
		{0},
	};
	int id;

	while ((id = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (id >= OPT_COUNT)
			errx(EXIT_FAILURE, "%s", usage);
		leader->options[id] = optarg;
	}
	for (id = 0; id < OPT_COUNT; id++) {
		if (leader->options[id] == NULL)
			errx(EXIT_FAILURE, "--%s is missing\n%s", options[id].name, usage);
	}
	leader->filters = &argv[optind];
}

/* Exits with 0 once every case has its line, whatever the lines say. */
int
main(int argc, char **argv)
{
	struct leader leader = {0};

	setlinebuf(stdout);
	backend_prepare();
	if (argc == 2 && strcmp(argv[1], "serve") == 0)
		serve();

	parse_options(&leader, argc, argv);
	leader.reason =
		mmap(NULL, REASON_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (leader.reason == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	for (unsigned int suite = 0; suites[suite] != NULL; suite++) {
		if (!has_word(leader.options[OPT_SUITES], suites[suite]->name))
			continue;
		for (unsigned int row = 0; row < suites[suite]->count; row++)
			lead_row(&leader, suite, row);
	}
	return EXIT_SUCCESS;
}
