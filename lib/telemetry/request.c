/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The parameters of a command. A client's mistake is told to the client, not to the log. */

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <rte_string_fns.h>

#include "telemetry/telemetry.h"

#define BAD_REQUEST(...) REFUSE_QUIETLY(EINVAL, __VA_ARGS__)

static const struct {
	const char *key;
	uint64_t most; /* 0 for a text */
} params[PARAMS] = {
	[PARAM_DEV] = {"dev"},
	[PARAM_PORT] = {"port", UINT8_MAX},
	[PARAM_FROM] = {"from", INT64_MAX},
	[PARAM_LQPN] = {"lqpn", PRDMA_QPN_MASK},
	[PARAM_CNTN] = {"cntn", UINT32_MAX},
	[PARAM_ONLY] = {"only"},
	[PARAM_MS] = {"ms", PRDMA_MAX_LIFESPAN_MS},
	[PARAM_ON] = {"on"},
	[PARAM_BY_TYPE] = {"by_type", 1},
	[PARAM_BY_PID] = {"by_pid", 1},
	[PARAM_OPTIONAL] = {"optional", 1},
	[PARAM_SNAPLEN] = {"snaplen", UINT32_MAX},
};

static int
take_value(struct request *request, const char *key, char *value)
{
	enum param param = 0;

	while (param < PARAMS && strcmp(params[param].key, key) != 0)
		param++;
	if (param == PARAMS || (request->command->takes & 1U << param) == 0)
		return BAD_REQUEST("%s has no parameter \"%.40s\"", request->command->name, key);
	if (request->text[param] != NULL)
		return BAD_REQUEST("%s is given twice", key);
	request->text[param] = value;
	if (params[param].most == 0)
		return 0;

	/* One that overflows becomes the largest, which is over every limit. */
	request->number[param] = strtoull(value, NULL, 10);
	if (value[0] == '\0' || value[strspn(value, "0123456789")] != '\0' ||
	    request->number[param] > params[param].most)
		return BAD_REQUEST("%s is \"%.40s\", not a number from 0 to %" PRIu64, key, value,
				   params[param].most);
	return 0;
}

static int
split(struct request *request)
{
	char *rest = request->buffer[0] != '\0' ? request->buffer : NULL, *word;
	int ret = 0;

	while (ret == 0 && (word = strsep(&rest, ",")) != NULL) {
		char *value = strchr(word, '=');

		if (value != NULL) {
			*value = '\0';
			ret = take_value(request, word, value + 1);
		} else if (word == request->buffer) {
			ret = take_value(request, params[PARAM_DEV].key, word);
		} else {
			ret = BAD_REQUEST("\"%.40s\" is not of the form key=value", word);
		}
	}
	return ret;
}

static int
find_device(struct request *request)
{
	const char *name = request->text[PARAM_DEV];
	struct prdma_device *dev = NULL;

	while ((dev = prdma_next_device(dev)) != NULL) {
		if (name != NULL && strcmp(dev->name, name) != 0)
			continue;
		if (request->dev != NULL) {
			prdma_put_device(dev);
			return BAD_REQUEST("the process has several devices: name one");
		}
		device_get(dev);
		request->dev = dev;
	}
	if (request->dev != NULL)
		return 0;
	if (name == NULL)
		return REFUSE_QUIETLY(ENODEV, "the process has no device");
	return REFUSE_QUIETLY(ENODEV, "there is no device named \"%.40s\"", name);
}

int
request_parse(struct request *request, const struct command *command, const char *text)
{
	int ret;

	*request = (struct request){.command = command, .number[PARAM_PORT] = 1};
	if (rte_strscpy(request->buffer, text != NULL ? text : "", sizeof(request->buffer)) < 0)
		return BAD_REQUEST("the parameters are longer than %d bytes", REQUEST_SIZE - 1);
	ret = split(request);
	if (ret != 0)
		return ret;
	for (enum param param = 0; param < PARAMS; param++)
		if ((command->needs & 1U << param) != 0 && request->text[param] == NULL)
			return BAD_REQUEST("%s needs %s=", command->name, params[param].key);
	request->port = request->number[PARAM_PORT];
	return (command->takes & TAKES(DEV)) != 0 ? find_device(request) : 0;
}
