/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The sets of ports: their cache, their totals, and who waits for the PMD. */

#include <semaphore.h>
#include <unistd.h>

#include <rte_interrupts.h>

#include "lib/verbs/fixture.h"
#include "support/toy_stats.h"

static struct prdma_device *dev;

static void
start(void)
{
	struct prdma_driver_ops ops = toy_stats_ops();

	eal_start();
	dev = toy_create_with(&ops, "toy0");
	cr_assert_not_null(dev, "%s", prdma_last_error());
	assert_ok(prdma_set_stats_lifespan(dev, 1, PRDMA_MAX_LIFESPAN_MS));
}

static void
stop(void)
{
	toy_destroy(dev);
	cr_assert_eq(alloc_live(), 0);
}

TestSuite(port_stats, .init = start, .fini = stop, .timeout = 60);
TestSuite(threads_port_stats, .init = start, .fini = stop, .timeout = 60);

static struct prdma_stat
cached(enum toy_stat stat)
{
	struct prdma_stat stats[TOY_STATS];

	cr_assert_eq(prdma_query_port_stats(dev, 1, stats, TOY_STATS), TOY_STATS);
	return stats[stat];
}

static uint64_t
after_reading(enum toy_stat stat, uint64_t reading)
{
	toy_stats.readings[stat] = reading;
	assert_ok(prdma_refresh_port_stats(dev, 1));
	return cached(stat).value;
}

Test(port_stats, reads_within_the_lifespan_come_from_the_cache)
{
	cr_assert_eq(after_reading(TOY_EVENTS, 5), 5);
	toy_stats.readings[TOY_EVENTS] = 9;
	cr_assert_eq(cached(TOY_EVENTS).value, 5);
	cr_assert(toy_stats.calls[TOY_READ] == 1 && toy_stats.calls[TOY_READ_PMD] == 1);

	assert_ok(prdma_set_stats_lifespan(dev, 1, 2));
	usleep(3000);
	cr_assert_eq(cached(TOY_EVENTS).value, 9);
	assert_ok(prdma_set_stats_lifespan(dev, 1, 0));
	toy_stats.readings[TOY_EVENTS] = 10;
	cr_assert_eq(cached(TOY_EVENTS).value, 10);
}

Test(port_stats, each_set_has_a_lifespan_of_its_own)
{
	assert_refused(prdma_set_stats_lifespan(dev, 2, 10001), EINVAL, "limit of 10000");
	cr_assert_eq(prdma_stats_lifespan(dev, 1), 10000);
	cr_assert_eq(prdma_stats_lifespan(dev, 2), 10);
	cr_assert_eq(prdma_stats_lifespan(dev, PRDMA_WHOLE_DEVICE), 10);
	assert_refused(prdma_stats_lifespan(dev, 3), EINVAL, "no port 3");
}

Test(port_stats, a_short_array_is_not_overrun_and_none_reads_nothing)
{
	struct prdma_stat stats[2] = {0};

	cr_assert_eq(prdma_query_port_stats(dev, 1, NULL, 0), TOY_STATS);
	cr_assert_eq(toy_stats.calls[TOY_READ], 0);
	cr_assert_eq(prdma_query_port_stats(dev, 1, stats, 1), TOY_STATS);
	cr_assert_str_eq(stats[0].name, "events");
	cr_assert_null(stats[1].name);
	assert_refused(prdma_query_port_stats(dev, 1, NULL, 1), EINVAL, "stats");
	assert_refused(prdma_query_port_stats(NULL, 1, stats, 1), EINVAL, "dev");
}

Test(port_stats, a_total_survives_a_reset_and_a_gauge_falls)
{
	cr_assert_eq(after_reading(TOY_PMD_EVENTS, 100), 100);
	cr_assert_eq(after_reading(TOY_PMD_EVENTS, 7), 107);
	cr_assert_eq(after_reading(TOY_PMD_EVENTS, 8), 108);
	cr_assert_eq(after_reading(TOY_PMD_LEVEL, 100), 100);
	cr_assert_eq(after_reading(TOY_PMD_LEVEL, 7), 7);
}

Test(port_stats, a_failed_read_changes_nothing_and_spares_the_other_source)
{
	cr_assert_eq(after_reading(TOY_PMD_EVENTS, 100), 100);
	toy_stats.readings[TOY_PMD_EVENTS] = 0;
	toy_stats.readings[TOY_EVENTS] = 4;
	toy_stats.error[TOY_READ_PMD] = EIO;
	assert_refused(prdma_refresh_port_stats(dev, 1), EIO, "told to fail");
	cr_assert_eq(cached(TOY_EVENTS).value, 4);
	toy_stats.error[TOY_READ_PMD] = 0;
	cr_assert_eq(after_reading(TOY_PMD_EVENTS, 101), 101);

	toy_stats.error[TOY_READ] = EIO;
	assert_refused(prdma_refresh_port_stats(dev, 1), EIO, "told to fail");
}

Test(port_stats, a_pmd_that_fails_is_left_alone_for_a_lifespan)
{
	toy_stats.error[TOY_READ_PMD] = EIO;
	cr_assert_eq(prdma_refresh_port_stats(dev, 1), -EIO);
	for (unsigned int i = 0; i < 20; i++) {
		cached(TOY_PMD_EVENTS);
		usleep(1000);
	}
	cr_assert_eq(toy_stats.calls[TOY_READ_PMD], 1);
}

Test(port_stats, an_optional_counter_counts_only_while_it_is_on)
{
	cr_assert_eq(after_reading(TOY_EXTRA, 10), 0);
	cr_assert_eq(cached(TOY_EXTRA).flags, PRDMA_STAT_OPTIONAL | PRDMA_STAT_OFF);
	toy_stats.readings[TOY_EXTRA] = 20;
	assert_ok(prdma_set_optional_stats(dev, 1, (const char *[]){"extra"}, 1));
	cr_assert_eq(cached(TOY_EXTRA).flags, PRDMA_STAT_OPTIONAL);
	cr_assert_eq(after_reading(TOY_EXTRA, 23), 3);

	toy_stats.readings[TOY_EXTRA] = 24;
	assert_ok(prdma_set_optional_stats(dev, 1, (const char *[]){"spare"}, 1));
	cr_assert_eq(after_reading(TOY_EXTRA, 50), 4);
	cr_assert(cached(TOY_EXTRA).flags & PRDMA_STAT_OFF);
	assert_ok(prdma_set_optional_stats(dev, 1, NULL, 0));
	cr_assert(cached(TOY_SPARE).flags & PRDMA_STAT_OFF);
}

Test(port_stats, a_bad_list_of_optional_counters_changes_none)
{
	static const char *const unknown[] = {"extra", "nope"}, *const fixed[] = {"extra",
										  "events"};

	assert_refused(prdma_set_optional_stats(dev, 1, unknown, 2), ENOENT, "\"nope\"");
	assert_refused(prdma_set_optional_stats(dev, 1, fixed, 2), EINVAL, "not optional");
	assert_refused(prdma_set_optional_stats(dev, 1, NULL, 1), EINVAL, "names");
	toy_stats.error[TOY_READ] = EIO;
	assert_refused(prdma_set_optional_stats(dev, 1, fixed, 1), EIO, "told to fail");
	toy_stats.error[TOY_READ] = 0;
	cr_assert(cached(TOY_EXTRA).flags & PRDMA_STAT_OFF);
}

Test(port_stats, failing_each_allocation_of_a_registration_leaks_nothing)
{
	struct prdma_driver_ops ops = toy_stats_ops();
	struct prdma_device *other = NULL;
	long live = alloc_live();
	unsigned int n = 0;

	while (other == NULL) {
		cr_assert_eq(alloc_live(), live, "after failing allocation %u", n);
		alloc_fail_nth(++n);
		other = toy_create_with(&ops, "toy1");
		cr_assert_eq(other == NULL, alloc_fault_fired());
	}
	alloc_fail_nth(0);
	cr_assert_gt(n, TOY_PORTS + 2);
	toy_destroy(other);
}

static sem_t entered, released;
static atomic_bool on_interrupt_thread;

static void
block_once(void)
{
	static atomic_bool blocked;

	if (atomic_exchange(&blocked, true))
		return;
	on_interrupt_thread = rte_thread_is_intr();
	sem_post(&entered);
	sem_wait(&released);
}

static void
block_the_pmd(void)
{
	sem_init(&entered, 0, 0);
	sem_init(&released, 0, 0);
	toy_stats.in_pmd = block_once;
	toy_stats.readings[TOY_PMD_EVENTS] = 42;
	assert_ok(prdma_set_stats_lifespan(dev, 1, 0));
	cr_assert_eq(cached(TOY_PMD_EVENTS).value, 0);
	sem_wait(&entered);
}

Test(threads_port_stats, a_query_never_waits_for_the_pmd)
{
	block_the_pmd();
	cr_assert(on_interrupt_thread);
	for (uint64_t i = 1; i <= 100; i++) {
		toy_stats.readings[TOY_EVENTS] = i;
		cr_assert_eq(cached(TOY_EVENTS).value, i);
		cr_assert_eq(cached(TOY_PMD_EVENTS).value, 0);
	}
	assert_ok(prdma_set_stats_lifespan(dev, 1, PRDMA_MAX_LIFESPAN_MS));
	sem_post(&released);
	while (cached(TOY_PMD_EVENTS).value != 42)
		usleep(1000);
	cr_assert_eq(toy_stats.calls[TOY_READ_PMD], 1);
}

static void *
release_soon(void *arg)
{
	usleep(20000);
	sem_post(&released);
	return arg;
}

Test(threads_port_stats, removal_waits_for_a_refresh_and_no_other_follows)
{
	unsigned int calls;
	pthread_t thread;

	block_the_pmd();
	cr_assert_eq(pthread_create(&thread, NULL, release_soon, NULL), 0);
	assert_ok(prdma_device_unregister(dev));
	calls = toy_stats.calls[TOY_READ_PMD];
	cr_assert_eq(cached(TOY_PMD_EVENTS).value, 42);
	pthread_join(thread, NULL);
	usleep(10000);
	cr_assert_eq(toy_stats.calls[TOY_READ_PMD], calls);
}
