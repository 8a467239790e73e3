/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_PRDMA_CANVAS_H
#define APPS_PRDMA_CANVAS_H

/* Lines on standard output, which are cut to a width and a height. Any text is safe to draw. */

#include <stdbool.h>

#include <jansson.h>

#include <rte_common.h>

/* ECMA-48's graphic renditions. */
#define STYLE_PLAIN "0"
#define STYLE_BOLD "0;1"
#define STYLE_FAINT "0;2"
#define STYLE_HEADING "0;7"
#define STYLE_BAD "0;1;31"
#define STYLE_SENT "0;32"
#define STYLE_WARNING "0;33"
#define STYLE_RECEIVED "0;36"

struct canvas {
	unsigned int width, height;
	bool is_screen; /* It is painted over, and has styles. */
	unsigned int column, line;
};

void canvas_begin(const struct canvas *canvas);
void canvas_end(const struct canvas *canvas);
void canvas_end_line(struct canvas *canvas);
void canvas_style(const struct canvas *canvas, const char *style);
void canvas_printf(struct canvas *canvas, const char *format, ...) __rte_format_printf(2, 3);

/* Draws blanks up to a column. */
void canvas_pad(struct canvas *canvas, unsigned int column);

/* Draws text in at most @width columns, and ends it with "~" if it is cut. */
void canvas_text(struct canvas *canvas, const char *text, unsigned int width);

/* Draws the last @width of an array of numbers as bars, and returns the greatest of those. */
double canvas_graph(struct canvas *canvas, const json_t *values, unsigned int width);

#endif /* APPS_PRDMA_CANVAS_H */
