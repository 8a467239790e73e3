/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "telemetry/reply.h"

enum {
	/* Bounds the time of a request whose filter leaves little. */
	ROWS_TO_CONSIDER = 2048,
	ESCAPE_LEN = sizeof("\\xff") - 1,
	ELLIPSIS_LEN = sizeof("...") - 1,
};

static _Thread_local bool damaged;

bool
reply_was_damaged(void)
{
	bool was = damaged;

	damaged = false;
	return was;
}

static json_t *
put(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) == 0)
		return value;
	damaged = true;
	return NULL;
}

json_t *
put_object(json_t *object, const char *key)
{
	return put(object, key, json_object());
}

json_t *
put_array(json_t *object, const char *key)
{
	return put(object, key, json_array());
}

/* Many readers of JSON stop at 63 bits. */
void
put_number(json_t *object, const char *key, uint64_t number)
{
	put(object, key, json_integer((json_int_t)RTE_MIN(number, (uint64_t)INT64_MAX)));
}

void
put_nonzero(json_t *object, const char *key, uint64_t number)
{
	if (number != 0)
		put_number(object, key, number);
}

/* Only ASCII may pass: where char is signed, DPDK makes garbage of other bytes, and of the JSON. */
static json_t *
make_text(const char *text)
{
	char out[REPLY_TEXT_SIZE + ESCAPE_LEN];
	size_t used = 0, cut_at = 0;

	while (*text != '\0' && used < REPLY_TEXT_SIZE) {
		uint8_t byte = *text++;

		if (byte >= ' ' && byte <= '~')
			out[used++] = (char)byte;
		else
			used += snprintf(out + used, ESCAPE_LEN + 1, "\\x%02x", byte);
		if (used + ELLIPSIS_LEN < REPLY_TEXT_SIZE)
			cut_at = used;
	}
	if (used >= REPLY_TEXT_SIZE) {
		memset(out + cut_at, '.', ELLIPSIS_LEN);
		used = cut_at + ELLIPSIS_LEN;
	}
	return json_stringn(out, used);
}

void
put_text(json_t *object, const char *key, const char *text)
{
	put(object, key, make_text(text));
}

void
append_text(json_t *array, const char *text)
{
	damaged |= json_array_append_new(array, make_text(text)) != 0;
}

/* Copies a word. Keys and addresses are all that causes write in hexadecimal. */
static const char *
take_word(const char *text, char *word, size_t size)
{
	size_t used = 0;

	word[0] = '\0';
	while (*text != '\0' && *text != ' ') {
		bool is_secret = strncmp(text, "0x", 2) == 0;

		if (used < size)
			used += is_secret ? snprintf(word + used, size - used, "<hidden>") :
					    snprintf(word + used, size - used, "%c", *text);
		text += is_secret ? 2 + strspn(text + 2, "0123456789abcdef") : 1;
	}
	return text + strspn(text, " ");
}

void
put_prose(json_t *object, const char *key, const char *text)
{
	json_t *lines = put_array(object, key);
	char line[REPLY_TEXT_SIZE];
	size_t used = 0;

	while (*text != '\0') {
		char word[REPLY_TEXT_SIZE];

		text = take_word(text, word, sizeof(word));
		if (used != 0 && used + 1 + strlen(word) >= sizeof(line)) {
			append_text(lines, line);
			used = 0;
		}
		used += snprintf(line + used, sizeof(line) - used, "%s%s", used != 0 ? " " : "",
				 word);
	}
	if (used != 0)
		append_text(lines, line);
}

void
put_address(json_t *object, const char *key, const union ibv_gid *gid)
{
	put_text(object, key, GID_TEXT(gid));
}

void
put_mac(json_t *object, const char *key, const uint8_t *mac)
{
	char text[sizeof("00:00:00:00:00:00")];

	snprintf(text, sizeof(text), "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2],
		 mac[3], mac[4], mac[5]);
	put_text(object, key, text);
}

void
put_stats(json_t *object, const char *key, const struct prdma_stat *stats, int count)
{
	json_t *values = put_object(object, key);

	for (int i = 0; i < count; i++)
		if ((stats[i].flags & PRDMA_STAT_OFF) == 0)
			put_number(values, stats[i].name, stats[i].value);
}

/* Returns false if the page has no room for the row. */
static bool
add_row(json_t *rows, size_t *bytes, uint64_t id, json_t *row)
{
	char key[sizeof("18446744073709551615")];

	*bytes += snprintf(key, sizeof(key), "%" PRIu64, id) + sizeof("\"\":") +
		  json_dumpb(row, NULL, 0, JSON_COMPACT);
	if (*bytes > REPLY_PAGE_BYTES || json_object_size(rows) == REPLY_PAGE_ROWS)
		return false;
	put(rows, key, json_incref(row));
	return true;
}

int
put_page(json_t *reply, const struct request *request, row_source *next_row)
{
	uint64_t next = request->number[PARAM_FROM];
	json_t *rows = json_object();
	bool has_room = true;
	size_t bytes = 0;
	int ret = 0;

	for (unsigned int i = 0; i < ROWS_TO_CONSIDER && ret == 0 && has_room; i++) {
		json_t *row = json_object();
		uint64_t cursor = next;

		ret = next_row(request, &cursor, row);
		if (ret == 0 && json_object_size(row) != 0)
			has_room = add_row(rows, &bytes, cursor - 1, row);
		if (has_room)
			next = cursor;
		json_decref(row);
	}
	put_number(reply, "count", json_object_size(rows));
	if (ret == 0)
		put_number(reply, "next", next);
	put(reply, "rows", rows);
	return ret == -ENOENT ? 0 : ret;
}
