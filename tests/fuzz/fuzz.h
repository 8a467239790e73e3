/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

/*
 * The fuzz targets, which are one libFuzzer program.
 *
 *   main.c        choosing a target, and writing its seeds
 *   steps.c       inputs that are lists of steps, and how they are mutated
 *   stage.c       a fresh device for each input, and the checks for leaks
 *   peer.c        damaging, mending and delivering frames
 *   guarded.c     registered memory, with guard bytes
 *   queue_pair.c, packets.c, host_frames.c, mads.c   actions that targets share
 *   engine.c      what the parsers of lib/preload need around them
 *   isolation.c, fabric_file.c   what keeps an input from the machine, and the machine from it
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_common.h>

struct play;

struct target {
	const char *name;
	const struct play *play;			/* if its inputs are steps */
	void (*read)(char *text);			/* if they are text */
	void (*take)(const uint8_t *data, size_t size); /* if they are bytes */
	void (*make_seeds)(void);
	/* Counters that its seeds must raise, lest a change leave it shallow. NULL ends them. */
	const char *const *milestones;
};

#define MILESTONES(...)                     \
	.milestones = (const char *const[]) \
	{                                   \
		__VA_ARGS__, NULL           \
	}

extern const struct target reliable_target, unreliable_target, host_target, mad_target, rmpp_target,
	cm_target, fabric_target, netlink_target, devargs_target, telemetry_target, nldev_target,
	ucm_target, umad_target, paths_target, settings_target, elf_target, udp_target;

void add_seed(const void *data, size_t size);
/* Only then are milestones looked for. */
bool is_seeding(void);
void reach(const char *milestone);

/* Reports a broken rule, with the library's log, and aborts. */
_Noreturn __rte_format_printf(4, 5) void finding(const char *file, int line, const char *rule,
						 const char *format, ...);

#define require(condition, ...) \
	((condition) ? (void)0 : finding(__FILE__, __LINE__, #condition, __VA_ARGS__))
#define must(call) require((call) == 0, "%s", prdma_last_error())

/* Requires that an object was made, and returns it. */
void *made(void *object);

/* isolation.c: from here, the library draws the same random numbers as for every other input. */
void restart_entropy(void);

#endif /* TESTS_FUZZ_FUZZ_H */
