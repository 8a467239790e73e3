/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdarg.h>
#include <string.h>

#include <criterion/criterion.h>

#include "client.h"

#define FORMAT(text, format)                                 \
	do {                                                 \
		va_list args;                                \
                                                             \
		va_start(args, format);                      \
		vsnprintf(text, sizeof(text), format, args); \
		va_end(args);                                \
	} while (0)

json_t *
answer_to(const char *request)
{
	const char *comma = strchr(request, ',');
	char name[64];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(request, ","), request);
	return telemetry_answer(telemetry_find(name), comma != NULL ? comma + 1 : NULL);
}

static json_t *
keep(json_t *reply)
{
	static json_t *last;

	json_decref(last);
	last = reply;
	return reply;
}

json_t *
ask(const char *format, ...)
{
	char request[REQUEST_SIZE];
	json_t *reply;

	FORMAT(request, format);
	reply = keep(answer_to(request));
	cr_assert(reply != NULL && json_object_get(reply, "error") == NULL, "%s: %s", request,
		  json_dumps(reply, 0));
	return reply;
}

void
expect_error(const char *request, int error, const char *words)
{
	json_t *reply = keep(answer_to(request));
	const char *text = json_string_value(json_object_get(reply, "error"));

	cr_assert(text != NULL && strstr(text, words) != NULL && json_object_size(reply) == 2 &&
			  number_in(reply, "errno") == error,
		  "%s: %s", request, json_dumps(reply, 0));
}

void
expect_members(json_t *reply, const char *format, ...)
{
	json_t *wanted, *merged = json_deep_copy(reply);
	char text[1024];

	FORMAT(text, format);
	for (char *quote = text; (quote = strchr(quote, '\'')) != NULL;)
		*quote = '"';
	wanted = json_loads(text, 0, NULL);
	cr_assert_eq(json_object_update_recursive(merged, wanted), 0, "%s", text);
	cr_assert(json_equal(merged, reply), "%s lacks some of %s", json_dumps(reply, 0), text);
	json_decref(merged);
	json_decref(wanted);
}

json_int_t
number_in(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}
