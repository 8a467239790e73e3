/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 *     fuzz --list
 *     fuzz --target=NAME --seeds=DIRECTORY
 *     fuzz --target=NAME [LIBFUZZER'S ARGUMENTS]
 *
 * libFuzzer has main(), and passes over arguments that start with two dashes.
 */

#include <err.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stage.h"
#include "steps.h"
#include "support/log.h"

enum {
	MOST_MILESTONES = 64
};

static const struct target *const targets[] = {
	&reliable_target, &unreliable_target, &host_target,    &mad_target,	&rmpp_target,
	&cm_target,	  &fabric_target,     &netlink_target, &devargs_target, &telemetry_target,
	&nldev_target,	  &ucm_target,	      &umad_target,    &paths_target,	&settings_target,
	&elf_target,	  &udp_target,
};

static const struct target *target;
static const char *seed_directory;
static bool reached[MOST_MILESTONES];

/* libFuzzer and the sanitizers look these up, and no C header declares them. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *one, size_t one_size, const uint8_t *other,
				 size_t other_size, uint8_t *out, size_t room, unsigned int seed);
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

/* An input frees far less than this quarantine holds, and a larger one only misses the cache. */
const char *
__asan_default_options(void)
{
	return "quarantine_size_mb=8:malloc_context_size=10:detect_stack_use_after_return=1";
}

const char *
__ubsan_default_options(void)
{
	return "halt_on_error=1:print_stacktrace=1";
}

void
finding(const char *file, int line, const char *rule, const char *format, ...)
{
	va_list args;

	fprintf(stderr, "%s%s:%d: broken rule: %s: ", log_text(), file, line, rule);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	abort();
}

void *
made(void *object)
{
	require(object != NULL, "%s", prdma_last_error());
	return object;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	restart_entropy();
	log_clear();
	if (target->play != NULL) {
		steps_play(target->play, data, size);
	} else if (target->take != NULL) {
		target->take(data, size);
	} else {
		char *text = made(strndup((const char *)data, size));

		target->read(text);
		free(text);
	}
	stage_check_leaks();
	return 0;
}

size_t
LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed)
{
	return target->play != NULL ? steps_mutate(target->play, data, size, room, seed) :
				      LLVMFuzzerMutate(data, size, room);
}

/* The start of one and the end of the other, cut between steps. */
size_t
LLVMFuzzerCustomCrossOver(const uint8_t *one, size_t one_size, const uint8_t *other,
			  size_t other_size, uint8_t *out, size_t room, unsigned int seed)
{
	size_t unit = target->play != NULL ? sizeof(struct fuzz_step) : 1;
	size_t head = (seed & UINT16_MAX) % (RTE_MIN(one_size, room) / unit + 1) * unit;
	size_t skipped = (seed >> 16) % (other_size / unit + 1) * unit;
	size_t tail = RTE_MIN(other_size - skipped, room - head);

	memcpy(mempcpy(out, one, head), other + skipped, tail);
	return head + tail;
}

bool
is_seeding(void)
{
	return seed_directory != NULL;
}

void
reach(const char *milestone)
{
	for (unsigned int i = 0; is_seeding() && target->milestones[i] != NULL; i++)
		reached[i] |= strcmp(target->milestones[i], milestone) == 0;
}

void
add_seed(const void *data, size_t size)
{
	static unsigned int count;
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/seed-%02u", seed_directory, count++);
	file = fopen(path, "w");
	if (file == NULL || fwrite(data, 1, size, file) != size || fclose(file) != 0)
		err(EXIT_FAILURE, "cannot write %s", path);
	fprintf(stderr, "Running: %s\n", path);
	LLVMFuzzerTestOneInput(data, size);
}

static int
write_seeds(void)
{
	int status = EXIT_SUCCESS;

	target->make_seeds();
	for (unsigned int i = 0; target->milestones[i] != NULL; i++) {
		if (!reached[i]) {
			warnx("no seed of %s reaches %s any more: mend them", target->name,
			      target->milestones[i]);
			status = EXIT_FAILURE;
		}
	}
	return status;
}

static const char *
option(char *const *args, const char *start)
{
	for (; *args != NULL; args++)
		if (strncmp(*args, start, strlen(start)) == 0)
			return *args + strlen(start);
	return NULL;
}

int
LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv)
{
	const char *name = option(*argv, "--target=");
	bool lists = option(*argv, "--list") != NULL;

	for (unsigned int i = 0; i < RTE_DIM(targets); i++) {
		if (lists)
			puts(targets[i]->name);
		else if (name != NULL && strcmp(targets[i]->name, name) == 0)
			target = targets[i];
	}
	if (lists)
		exit(EXIT_SUCCESS);
	if (target == NULL)
		errx(2, "no such target: give --target=NAME, with a name from --list");

	stage_build();
	seed_directory = option(*argv, "--seeds=");
	if (is_seeding())
		exit(write_seeds());
	return 0;
}
