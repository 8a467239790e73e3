/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Runs the seeds, and names the one that fails. The script "run" sets PRDMA_SOAK_SEEDS. */

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "sim/soak/soak.h"
#include "support/eal.h"

enum {
	DEFAULT_SEEDS = 30,
	SECONDS_FOR_A_SEED = 120,
	MOST_STEPS = 200000,
	MOST_TROUBLES = 16,
	KINDS_TO_COUNT = 64,
	LONGEST_DELAY_US = 120, /* there and back is within the QPs' timeout */
};

/* A lane takes a longer gap for a pause in polling. */
#define LONGEST_STRIDE MILLISECONDS(10)

struct soak soak;

static char replay[96]; /* empty between seeds */
static struct sigaction earlier_actions[NSIG];

static struct tally {
	const char *what;
	uint64_t count;
} tallies[KINDS_TO_COUNT];

void
soak_tell(const struct side *side, const char *format, ...)
{
	va_list args;

	if (!soak.tells_story)
		return;
	fprintf(stderr, "%9" PRIu64 " us  ", (sim.now - SECONDS(1)) / 1000);
	if (side != NULL)
		fprintf(stderr, "host %u qp %u ", side->end.node->index, side->qpn);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
}

void
soak_count(const char *what)
{
	struct tally *tally = tallies;

	while (tally->what != what && tally->what != NULL)
		tally++;
	*tally = (struct tally){what, tally->count + 1};
}

static void
say(const char *text)
{
	if (write(STDERR_FILENO, text, strlen(text)) < 0)
		_exit(EXIT_FAILURE);
}

static void
name_failed_seed(void)
{
	say(replay);
}

static void
last_words(int number, siginfo_t *info, void *context __rte_unused)
{
	if (number == SIGALRM)
		say("The seed hangs.\n");
	if (number == SIGSEGV && areas_contain(info->si_addr))
		say("prdma touched memory that it had no more right to.\n");
	name_failed_seed();
	/* A fault comes again, for a sanitizer or a core dump to show. */
	sigaction(number, &earlier_actions[number], NULL);
	if (number == SIGALRM)
		raise(number);
}

static void
prepare(void)
{
	static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGALRM};
	struct sigaction action = {.sa_sigaction = last_words, .sa_flags = SA_SIGINFO};

	eal_start();
	areas_map();
	hosts_make_pools();
	for (unsigned int i = 0; i < RTE_DIM(fatal); i++)
		sigaction(fatal[i], &action, &earlier_actions[fatal[i]]);
}

TestSuite(soak, .init = prepare, .fini = name_failed_seed);

static void
draw_faults(void)
{
	static const struct faults weathers[] = {
		{0},	      {0},	    {.loss = 2},     {.duplication = 20}, {.reordering = 5},
		{1, 3, 2, 0}, {1, 3, 2, 1}, {15, 10, 10, 0}, {.reordering = 30},  {.loss = 5},
	};

	sim.faults = SOAK_PICK(weathers);
	sim.faults.delay = sim_chance(25) ? MICROSECONDS(sim_random(LONGEST_DELAY_US)) : 0;
	soak_tell(NULL,
		  "frames take %" PRIu64
		  " us; %g%% are lost, %g%% repeated, %g%% late and %g%% damaged",
		  sim.faults.delay / 1000, sim.faults.loss, sim.faults.duplication,
		  sim.faults.reordering, sim.faults.corruption);
}

/* Returns whether any is open, or yet to be. */
static bool
step_connections(unsigned int at_a_time, uint64_t elapsed)
{
	bool outage = hosts_step(), busy = false;

	for (struct connection *each = soak.connections; each < soak.connections + at_a_time;
	     each++) {
		if (each->open)
			connection_step(each, elapsed, outage);
		else if (soak.lives < SOAK_LIVES && sim_chance(20))
			connection_open(each);
		busy |= each->open;
	}
	return busy || soak.lives < SOAK_LIVES;
}

static void
run_traffic(void)
{
	unsigned int at_a_time = 1 + sim_random(SOAK_CONNECTIONS);
	unsigned int troubles = sim_random(MOST_TROUBLES + 1);
	uint64_t quiet_since = sim.now, before = sim.now;

	for (unsigned int steps = 0; step_connections(at_a_time, sim.now - before); steps++) {
		SOAK_CHECK(steps < MOST_STEPS, "a request never completes");
		if (troubles != 0 && sim_chance(quiet_since == sim.now ? 5 : 0.5)) {
			troubles--;
			if (sim_chance(40))
				hosts_begin_outage();
			else
				mishap_strike();
		}
		before = sim.now;
		if (sim_step())
			quiet_since = sim.now;
		else
			sim.now += RTE_MIN((sim.now - quiet_since) / 8, LONGEST_STRIDE);
	}
}

static void
run_seed(uint64_t seed)
{
	snprintf(replay, sizeof(replay),
		 "Replay it with: ./dev soak --first %" PRIu64 " --seeds 1\n", seed);
	alarm(SECONDS_FOR_A_SEED);
	sim_start(seed);
	soak.lives = 0;
	soak.wrapping_range = sim_random(2 * SOAK_LIVES);
	hosts_start();
	draw_faults();
	run_traffic();
	hosts_stop();
	alarm(0);
	replay[0] = '\0';
}

static uint64_t
count_of(enum ibv_wc_status status)
{
	for (const struct tally *tally = tallies; tally->what != NULL; tally++)
		if (tally->what == prdma_wc_status_str(status))
			return tally->count;
	return 0;
}

Test(soak, seeds)
{
	char *range = getenv("PRDMA_SOAK_SEEDS"); /* "FIRST COUNT" */
	uint64_t first = range != NULL ? strtoull(range, &range, 10) : 1;
	uint64_t count = range != NULL ? strtoull(range, NULL, 10) : DEFAULT_SEEDS;

	soak.tells_story = getenv("PRDMA_SOAK_STORY") != NULL;
	for (uint64_t i = 0; i < count; i++)
		run_seed(first + i);
	if (count >= DEFAULT_SEEDS)
		cr_assert(count_of(IBV_WC_SUCCESS) > count_of(IBV_WC_WR_FLUSH_ERR) &&
				  count_of(IBV_WC_RETRY_EXC_ERR) != 0,
			  "the seeds met too much trouble, or none");
	for (const struct tally *tally = tallies; range != NULL && tally->what != NULL; tally++)
		printf("%" PRIu64 " %s\n", tally->count, tally->what);
}
