/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What every type of verbs object has in common: its memory, its users and its end. */

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rte_lcore.h>

#include "fixture.h"

TestSuite(core_objects, .init = eal_start, .timeout = 60);

/* The toy refuses a container that is not zeroed, and dirties each for the second round. */
Test(core_objects, are_zeroed_blocks_of_the_drivers_size_on_the_devices_node)
{
	const int node = (int)rte_socket_id();
	struct family family = {.dev = toy_alloc(&toy_ops, node)};

	assert_ok(prdma_device_register(family.dev, "toy0"));
	for (int round = 0; round < 2; round++) {
		FOREACH_TYPE(type) {
			assert_ok(family_add(&family, type));
			cr_assert_eq(alloc_last_request().block, family_member(&family, type));
			cr_assert_eq(alloc_last_request().size, toy_ops.object_size[type]);
			cr_assert_eq(alloc_last_request().node, node);
		}
		assert_ok(family_remove_all(&family));
	}
	family_end(&family);
}

Test(core_objects, one_in_use_is_busy_and_the_driver_is_not_asked)
{
	struct family family = family_start();

	assert_refused(prdma_destroy_cq(family.cq), EBUSY, "cq 1 still has 2 users");
	assert_refused(prdma_dealloc_pd(family.pd), EBUSY, "pd 1 still has 2 users");
	assert_ok(family_remove(&family, PRDMA_RES_QP));
	assert_refused(prdma_dealloc_pd(family.pd), EBUSY, "pd 1 still has 1 user");
	cr_assert_eq(toy.calls[TOY_DESTROY_CQ] + toy.calls[TOY_DEALLOC_PD], 0);
	cr_assert_eq(prdma_res_count(family.dev, PRDMA_RES_PD), 1);
	family_end(&family);
}

Test(core_objects, a_qp_keeps_both_its_cqs_busy)
{
	struct family family = family_start(), other = family;
	struct prdma_qp_init_attr attr = small_qp(family.cq);

	assert_ok(family_remove(&family, PRDMA_RES_QP));
	assert_ok(family_add(&other, PRDMA_RES_CQ));
	attr.recv_cq = other.cq;
	family.qp = prdma_create_qp(family.pd, &attr);
	assert_refused(prdma_destroy_cq(family.cq), EBUSY, "1 user");
	assert_refused(prdma_destroy_cq(other.cq), EBUSY, "1 user");
	assert_ok(family_remove(&family, PRDMA_RES_QP));
	assert_ok(prdma_destroy_cq(other.cq));
	family_end(&family);
}

Test(core_objects, readers_keep_the_memory_and_the_device_but_delay_no_destroy)
{
	struct family family = family_start();
	struct restrack_entry *held[FAMILY_TYPES];
	struct prdma_qp *qp = family.qp;
	struct ibv_qp_attr attr = {0};

	FOREACH_TYPE(type)
		held[type] = restrack_find(&family.dev->tables[type],
					   family_member(&family, type)->res.id);
	assert_ok(family_remove_all(&family));
	FOREACH_TYPE(type) {
		cr_assert_eq(toy.calls[hooks_of[type].destroy], 1);
		cr_assert_eq(prdma_res_count(family.dev, type), 0);
		cr_assert_not(restrack_lock_live(held[type]));
	}
	assert_refused(prdma_query_qp(qp, &attr), ENOENT, "destroyed");
	assert_refused(prdma_modify_qp(qp, &attr, 0), ENOENT, "destroyed");
	assert_refused(prdma_destroy_qp(qp), ENOENT, "already destroyed");
	toy_destroy(family.dev);

	FOREACH_TYPE(type) {
		const long live = alloc_live();

		cr_assert_eq(toy.calls[TOY_RELEASE], 0);
		restrack_put(held[type]);
		cr_assert_lt(alloc_live(), live);
	}
	cr_assert_eq(toy.calls[TOY_RELEASE], 1);
	cr_assert_eq(alloc_live(), 0);
}

static void
assert_leak_named(const struct prdma_res_info *info, const char *owner)
{
	char line[128];

	snprintf(line, sizeof(line), "toy0: leaked %s %u, owned by %s\n",
		 prdma_res_type_str(info->type), info->id, owner);
	assert_contains(log_text(), line);
}

static unsigned int
lines_logged(void)
{
	unsigned int lines = 0;

	for (const char *c = log_text(); *c != '\0'; c++)
		lines += *c == '\n';
	return lines;
}

Test(core_objects, closing_a_context_names_and_destroys_its_leaks_and_no_others)
{
	struct family bystander = family_start(), leaky = {.dev = bystander.dev};
	struct prdma_res_info infos[FAMILY_TYPES];
	char owner[64];

	prctl(PR_SET_NAME, "care\nless");
	snprintf(owner, sizeof(owner), "care?less (pid %d)", getpid());
	assert_ok(family_add_all(&leaky));
	FOREACH_TYPE(type)
		infos[type] = listed(family_member(&leaky, type));

	assert_ok(prdma_close_device(leaky.ctx));
	cr_assert_eq(lines_logged(), FAMILY_TYPES - 1, "%s", log_text());
	FOREACH_TYPE(type) {
		if (type != PRDMA_RES_CTX)
			assert_leak_named(&infos[type], owner);
		cr_assert_eq(prdma_res_count(bystander.dev, type), 1);
	}

	log_clear();
	family_end(&bystander);
	cr_assert_str_empty(log_text());
}

Test(core_objects, unregistering_a_device_names_every_leak_hidden_or_not)
{
	struct family family = {.dev = toy_create("toy0")};

	family.ctx = prdma_open_device(family.dev, "pipeline");
	toy.hide = true;
	assert_ok(family_add_all(&family));
	assert_ok(prdma_device_unregister(family.dev));
	cr_assert_eq(lines_logged(), FAMILY_TYPES, "%s", log_text());
	FOREACH_TYPE(type) {
		const struct prdma_res_info info = {type, family_member(&family, type)->res.id};

		assert_leak_named(&info, "[pipeline]");
	}
	family_end(&family);
}

Test(core_objects, the_data_path_reaches_the_driver)
{
	struct family family = family_start();
	struct ibv_send_wr send = {0}, *bad_send = NULL;
	struct ibv_recv_wr recv = {0}, *bad_recv = NULL;
	struct ibv_wc wc;

	assert_ok(prdma_post_send(family.qp, &send, &bad_send));
	assert_ok(prdma_post_recv(family.qp, &recv, &bad_recv));
	assert_ok(prdma_poll_cq(family.cq, 1, &wc));

	toy.error[TOY_POST_SEND] = toy.error[TOY_POST_RECV] = ENOMEM;
	toy.error[TOY_POLL_CQ] = EOVERFLOW;
	cr_assert_eq(prdma_post_send(family.qp, &send, &bad_send), -ENOMEM);
	cr_assert_eq(prdma_post_recv(family.qp, &recv, &bad_recv), -ENOMEM);
	cr_assert(bad_send == &send && bad_recv == &recv);
	cr_assert_eq(prdma_post_send(family.qp, &send, NULL), -ENOMEM);
	cr_assert_eq(prdma_post_recv(family.qp, &recv, NULL), -ENOMEM);
	cr_assert_eq(prdma_poll_cq(family.cq, 1, &wc), -EOVERFLOW);
	family_end(&family);
}

/* Reads a destroyed object in a child process, and gives what that wrote to stderr. */
static int
use_after_free(struct family *family, enum prdma_res_type type, char *report, size_t size)
{
	const volatile struct prdma_object *obj = family_member(family, type);
	FILE *errors = tmpfile();
	pid_t child;
	int status;

	cr_assert_not_null(errors);
	child = fork();
	cr_assert_geq(child, 0);
	if (child == 0) {
		dup2(fileno(errors), STDERR_FILENO);
		family_remove_all(family);
		(void)obj->type;
		_exit(0);
	}
	cr_assert_eq(waitpid(child, &status, 0), child);
	rewind(errors);
	report[fread(report, 1, size - 1, errors)] = '\0';
	fclose(errors);
	return status;
}

Test(core_objects, a_planted_use_after_free_is_caught)
{
	struct family family;
	char report[4096];

#ifndef TEST_WITH_ASAN
	cr_skip_test("it takes AddressSanitizer, as in build-asan");
#endif
	family = family_start();
	FOREACH_TYPE(type) {
		cr_assert_neq(use_after_free(&family, type, report, sizeof(report)), 0);
		assert_contains(report, "AddressSanitizer: heap-use-after-free");
	}
	family_end(&family);
}
