/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_TESTRDMA_COMMAND_H
#define APPS_TESTRDMA_COMMAND_H

/*
 * A command is its fixed words, then its operands in order, then any of its options as pairs of a
 * keyword and a value. Parsing, help and completion all follow from the tables declared here. To
 * add one, add a function and a row to a cmd_*.c. A new file's topic is listed in command.c.
 */

#include <stdbool.h>
#include <stdint.h>

#include <netinet/in.h>

#include <prdma.h>

#define COMMAND_MAX_PARAMS 10
#define COMMAND_MAX_LENGTH 500

struct named_qp;
struct param;

union value {
	uint64_t integer; /* also the index of a choice */
	double real;
	const char *text;
	union ibv_gid gid;
	union {
		struct sockaddr any;
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} socket;
	struct prdma_device *dev;
	struct named_qp *qp;
};

struct param_type {
	const char *placeholder;
	int (*parse)(const struct param *param, const char *word, union value *value);
	/* The words that completion offers, and then NULL. May be missing. */
	const char *(*choice)(unsigned int index);
	const char *const *words; /* The same, where they are fixed. */
};

struct param {
	const char *name; /* an operand's is in capitals, and an option's is its keyword */
	const struct param_type *type;
	const char *help;
	const char *fallback; /* what an option that is left out is taken to say, if anything */
	double least;
	double most; /* 0 for all that 64 bits hold */
};

struct args;

struct command {
	const char *words;
	int (*run)(const struct args *args);
	const char *help;
	struct param params[COMMAND_MAX_PARAMS];
};

/* The table ends with a command that has no words. */
struct topic {
	const char *title;
	const struct command *commands;
};

extern const struct topic device_topic, qp_topic, cm_topic, post_topic, traffic_topic, status_topic,
	counters_topic, mad_topic, capture_topic, session_topic;

/* Ends the captures that still run, and fails if one of them could not be written. */
int captures_stop(void);

/* Ends with NULL. */
extern const struct topic *const topics[];

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names to declare. */
#define FOREACH_COMMAND(command)                                                                 \
	for (const struct topic *const *topic = topics; *topic != NULL; topic++)                 \
		for (const struct command *command = (*topic)->commands; command->words != NULL; \
		     command++)

#define FOREACH_PARAM(param, command)                       \
	for (const struct param *param = (command)->params; \
	     param < (command)->params + COMMAND_MAX_PARAMS && param->name != NULL; param++)
/* NOLINTEND(bugprone-macro-parentheses) */

extern const struct param_type integer_type, real_type, text_type, address_type, socket_type,
	device_type, qp_type, operation_type;

/* What the commands of several topics take. */
/* clang-format off */
#define DEVICE {"DEVICE", &device_type}
#define QP {"QP", &qp_type}
#define PATIENCE {"seconds", &real_type, "when to give up", "10", 0, 1e6}
#define ACK_TIMEOUT \
	{"timeout", &integer_type, "wait 4.096 us << N for an ACK; 0 is for ever", "14", 0, 31}
/* clang-format on */

/* The type's choice of that index, or NULL. */
static inline const char *
type_choice(const struct param_type *type, unsigned int index)
{
	return type->words != NULL ? type->words[index] : type->choice(index);
}

/* A type that takes these words. The value is a word's index. */
#define CHOICES(placeholder, ...)                                         \
	{                                                                 \
		placeholder, parse_choice, .words = (const char *const[]) \
		{                                                         \
			__VA_ARGS__, NULL                                 \
		}                                                         \
	}

/* The parse function of a type whose choices are all that it takes. */
int parse_choice(const struct param *param, const char *word, union value *value);

static inline bool
param_is_operand(const struct param *param)
{
	return param->name[0] >= 'A' && param->name[0] <= 'Z';
}

/* The value of an operand or option, which is 0 for an option without a fallback that was left out.
 */
union value arg(const struct args *args, const char *name);

bool arg_given(const struct args *args, const char *name);

/* Runs a line of at most COMMAND_MAX_LENGTH characters, which may be blank or end in a comment. */
int command_run(const char *line);

/* Something that may come next in a line. */
struct suggestion {
	const char *word; /* need not end at its length */
	int length;
	bool literal; /* as opposed to a placeholder */
	const char *help;
};

/* Lists what may continue a line. Returns how many suggestions, and how much of each is typed. */
unsigned int command_suggest(const char *line, struct suggestion *suggestions, unsigned int room,
			     int *typed);

#endif /* APPS_TESTRDMA_COMMAND_H */
