/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_TELEMETRY_REPLY_H
#define PRDMA_TELEMETRY_REPLY_H

/*
 * Building a reply within the limits of DPDK's telemetry library. A lack of memory is remembered,
 * so these need no checking one by one, and take a NULL object.
 */

#include "telemetry/telemetry.h"

enum {
	REPLY_TEXT_SIZE = 128,
	/* Of 16384, which also holds the command's name and what stands outside a page. */
	REPLY_PAGE_BYTES = 15000,
	REPLY_PAGE_ROWS = 250,
};

/* Whether something was left out of the calling thread's reply since it last asked. */
bool reply_was_damaged(void);

json_t *put_object(json_t *object, const char *key);
json_t *put_array(json_t *object, const char *key);
void append_text(json_t *array, const char *text);
void put_number(json_t *object, const char *key, uint64_t number);
/* For an id or a port, which 0 says that there is none of. */
void put_nonzero(json_t *object, const char *key, uint64_t number);
/* Any bytes. What is too long ends with "...". */
void put_text(json_t *object, const char *key, const char *text);
/* A text of any length, as an array, and without the keys and addresses in it. */
void put_prose(json_t *object, const char *key, const char *text);
void put_address(json_t *object, const char *key, const union ibv_gid *gid);
void put_mac(json_t *object, const char *key, const uint8_t *mac);
/* Those that are not off. */
void put_stats(json_t *object, const char *key, const struct prdma_stat *stats, int count);

/*
 * Fills in the next row at or after *cursor, and moves that to one past the row's id. Returns 0,
 * -ENOENT at the end, or another refusal. A row that is left empty is passed over.
 */
typedef int row_source(const struct request *request, uint64_t *cursor, json_t *row);

int put_page(json_t *reply, const struct request *request, row_source *next_row);

#endif /* PRDMA_TELEMETRY_REPLY_H */
