/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* prdma top: samples at an interval, on a screen or as frames one after the other. */

#include <limits.h>
#include <poll.h>

#include "common/clock.h"
#include "prdma/commands.h"
#include "prdma/terminal.h"
#include "prdma/top.h"

#define DEFAULT_QPS 20
/* The screen has no rates until the second sample, so that comes soon. */
#define FIRST_INTERVAL 0.25

struct top {
	double interval;
	uint64_t count;
	uint64_t max_qps;
	struct sample sample;
	double due;
};

/* A sample that comes late puts the next off, so that slow processes are given a rest. */
static void
take_next(struct top *top)
{
	sample_take(&top->sample);
	top->due = RTE_MAX(top->due + top->interval, monotonic_seconds() + top->interval / 2);
}

static int
run_on_screen(struct top *top)
{
	enum terminal_event event;

	if (terminal_open() < 0)
		return -1;
	top->due = monotonic_seconds() + RTE_MIN(top->interval, FIRST_INTERVAL);
	do {
		struct canvas canvas = {.is_screen = true};

		terminal_size(&canvas.width, &canvas.height);
		top_draw(&canvas, &top->sample, top->interval, top->max_qps);
		event = fflush(stdout) == 0 ? terminal_wait(top->due - monotonic_seconds()) :
					      TERMINAL_QUIT;
		if (event == TERMINAL_TIMEOUT)
			take_next(top);
	} while (event != TERMINAL_QUIT);
	terminal_close();
	return 0;
}

static void
print_json_frame(const struct sample *sample, size_t max_qps)
{
	json_t *frame, *port;
	size_t i;

	json_array_foreach(sample->ports, i, port)
		json_object_del(port, "history");
	frame = json_pack("{sI si sI sI sO so}", "time", (json_int_t)sample->time, "processes",
			  sample->process_count, "qp_count", (json_int_t)sample->qp_count,
			  "troubled_count", (json_int_t)sample->troubled_count, "ports",
			  sample->ports, "qps", sample_choose_qps(sample, max_qps));
	if (*sample->notice != '\0')
		json_object_set_new(frame, "notice", json_string(sample->notice));
	output_json(frame);
	putchar('\n');
	json_decref(frame);
}

static int
run_in_frames(struct top *top)
{
	size_t max_qps = top->max_qps != NOT_GIVEN ? top->max_qps : DEFAULT_QPS;

	top->due = monotonic_seconds() + top->interval;
	for (uint64_t i = 0; i < top->count && fflush(stdout) == 0; i++) {
		double wait = top->due - monotonic_seconds();
		struct canvas canvas = {};

		poll(NULL, 0, wait > 0 ? (int)(wait * 1000) : 0);
		take_next(top);
		if (options.json) {
			print_json_frame(&top->sample, max_qps);
			continue;
		}
		terminal_size(&canvas.width, &canvas.height);
		canvas.height = UINT_MAX;
		if (i > 0)
			putchar('\n');
		top_draw(&canvas, &top->sample, top->interval, max_qps);
	}
	return 0;
}

static int
run_top(struct args *args)
{
	struct top top = {.count = NOT_GIVEN, .max_qps = NOT_GIVEN};
	const char *interval = "1";
	const struct setting keywords[] = {
		{"interval", .text = &interval},
		{"count", .number = {&top.count, 1, UINT32_MAX}},
		{"qps", .number = {&top.max_qps, 0, UINT32_MAX}},
		{},
	};
	bool on_screen;
	int result;

	if (args_parse(args, keywords) < 0 ||
	    parse_real("interval", interval, 0.1, 3600, &top.interval) < 0)
		return -1;
	on_screen = terminal_is_capable() && !options.json && top.count == NOT_GIVEN;
	result = sample_take(&top.sample);
	if (result == 0)
		result = on_screen ? run_on_screen(&top) : run_in_frames(&top);
	sample_free(&top.sample);
	return result;
}

const struct command top_command = {
	.name = "top",
	.summary = "a live view of the ports and the busiest QPs",
	.usage = "Usage: prdma top [link DEV[/PORT]] [interval SECONDS] [count N] [qps N]\n"
		 "\n"
		 "  interval  seconds between samples, at least 0.1 (default 1)\n"
		 "  count     print this many samples and exit\n"
		 "  qps       show at most this many QPs (default: what fits the screen, or 20)\n"
		 "\n"
		 "q or Ctrl-C quits. Without a terminal, the samples are printed in turn.\n"
		 "\n"
		 "RETX are packets sent again, FAILS the QPs that have failed so far, and BUSY is\n"
		 "the busiest lane's share. Each graph ends with its peak. \"!\" marks a QP that "
		 "is\n"
		 "in trouble, which prdma why explains.\n",
	.run = run_top,
};
