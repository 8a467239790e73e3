/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* A device's life: allocation, registration, look-up and release. */

#include <numa.h>
#include <sched.h>

#include <rte_lcore.h>

#include "fixture.h"

TestSuite(core_device, .init = eal_start, .timeout = 60);

Test(core_device, is_one_block_of_the_drivers_size_on_its_node)
{
	const int node = (int)rte_socket_id();
	struct prdma_device *dev = prdma_device_alloc(sizeof(struct toy_device), node, &toy_ops);

	cr_assert_eq(alloc_live(), 1);
	cr_assert_eq(alloc_last_request().block, dev);
	cr_assert_eq(alloc_last_request().size, sizeof(struct toy_device));
	cr_assert_eq(alloc_last_request().node, node);
	cr_assert_eq(prdma_device_numa_node(dev), node);
	cr_assert_eq(prdma_lane_count(dev), 1);
	FOREACH_TYPE(type)
		cr_assert_eq(prdma_res_count(dev, type), 0);
	prdma_put_device(dev);
	cr_assert_eq(alloc_live(), 0);
}

Test(core_device, cannot_be_smaller_than_the_cores_part)
{
	assert_refused_null(prdma_device_alloc(sizeof(struct prdma_device) - 1, -1, &toy_ops),
			    EINVAL, "bytes for a device");
	cr_assert_eq(alloc_total(), 0);
}

Test(core_device, is_released_though_it_never_registered)
{
	struct prdma_device *dev = toy_alloc(&toy_ops, -1);

	cr_assert_null(prdma_next_device(NULL));
	assert_refused_null(prdma_open_device(dev, NULL), ENODEV, "not registered");
	assert_refused(prdma_device_unregister(dev), ENODEV, "not registered");
	prdma_put_device(dev);
	cr_assert_eq(toy.calls[TOY_RELEASE], 1);
	cr_assert_eq(alloc_live(), 0);
}

Test(core_device, is_released_once_by_whichever_reference_is_last)
{
	enum {
		DRIVER,
		LOOK_UP,
		CONTEXT,
		HOLDERS
	};

	for (unsigned int round = 0; round < HOLDERS; round++) {
		struct prdma_device *dev = toy_create("toy0");
		struct prdma_context *ctx = prdma_open_device(dev, NULL);
		struct prdma_device *found = prdma_get_device("toy0");

		cr_assert_eq(found, dev);
		cr_assert_eq(prdma_context_device(ctx), dev);
		assert_ok(prdma_device_unregister(dev));
		for (unsigned int i = 0; i < HOLDERS; i++) {
			const unsigned int holder = (round + i) % HOLDERS;

			cr_assert_eq(toy.calls[TOY_RELEASE], round);
			if (holder == CONTEXT)
				assert_ok(prdma_close_device(ctx));
			else
				prdma_put_device(holder == DRIVER ? dev : found);
		}
		cr_assert_eq(toy.calls[TOY_RELEASE], round + 1);
		cr_assert_eq(alloc_live(), 0);
	}
}

static void
assert_cannot_register(struct prdma_device *dev, const char *words)
{
	assert_refused(prdma_device_register(dev, "toy0"), EINVAL, words);
	cr_assert_null(prdma_next_device(NULL));
	prdma_put_device(dev);
	cr_assert_eq(alloc_live(), 0);
}

#define ASSERT_REQUIRED(operation)                                                             \
	do {                                                                                   \
		struct prdma_driver_ops ops = toy_ops;                                         \
		ops.operation = NULL;                                                          \
		assert_cannot_register(toy_alloc(&ops, -1), "required operation " #operation); \
	} while (0)

Test(core_device, needs_each_required_operation)
{
	ASSERT_REQUIRED(query_device);
	ASSERT_REQUIRED(query_port);
	ASSERT_REQUIRED(reg_mr);
	ASSERT_REQUIRED(dereg_mr);
	ASSERT_REQUIRED(create_cq);
	ASSERT_REQUIRED(destroy_cq);
	ASSERT_REQUIRED(poll_cq);
	ASSERT_REQUIRED(create_qp);
	ASSERT_REQUIRED(destroy_qp);
	ASSERT_REQUIRED(modify_qp);
	ASSERT_REQUIRED(query_qp);
	ASSERT_REQUIRED(post_send);
	ASSERT_REQUIRED(post_recv);
}

Test(core_device, needs_room_for_the_cores_part_of_each_object)
{
	static const size_t core_sizes[FAMILY_TYPES] = {
		[PRDMA_RES_CTX] = sizeof(struct prdma_context),
		[PRDMA_RES_PD] = sizeof(struct prdma_pd),
		[PRDMA_RES_CQ] = sizeof(struct prdma_cq),
		[PRDMA_RES_QP] = sizeof(struct prdma_qp),
		[PRDMA_RES_MR] = sizeof(struct prdma_mr),
	};

	FOREACH_TYPE(type) {
		struct prdma_driver_ops ops = toy_ops;
		struct prdma_device *dev;
		char words[32];

		snprintf(words, sizeof(words), "for a %s,", prdma_res_type_str(type));
		ops.object_size[type] = core_sizes[type] - 1;
		assert_cannot_register(toy_alloc(&ops, -1), words);

		ops.object_size[type] = core_sizes[type];
		dev = toy_alloc(&ops, -1);
		assert_ok(prdma_device_register(dev, "toy0"));
		toy_destroy(dev);
	}
}

static int
declare_nothing(struct prdma_device *dev __rte_unused, struct ibv_device_attr *attr __rte_unused,
		struct prdma_device_limits *limits __rte_unused)
{
	return 0;
}

Test(core_device, needs_a_port_and_a_lane)
{
	struct prdma_device *dev = toy_alloc(&toy_ops, -1);
	struct prdma_driver_ops ops = toy_ops;

	dev->lanes = 0;
	assert_cannot_register(dev, "no lane");
	ops.query_device = declare_nothing;
	assert_cannot_register(toy_alloc(&ops, -1), "no port");
}

Test(core_device, works_without_the_hooks)
{
	struct prdma_driver_ops ops = toy_ops;
	struct family family = {0};

	ops.open_context = ops.close_context = NULL;
	ops.alloc_pd = ops.dealloc_pd = NULL;
	ops.release = NULL;
	family.dev = prdma_device_alloc(sizeof(struct prdma_device), -1, &ops);
	assert_ok(prdma_device_register(family.dev, "toy0"));
	assert_ok(family_add_all(&family));
	family_end(&family);
}

Test(core_device, a_missing_optional_operation_is_not_supported)
{
	struct family family = family_start();
	union ibv_gid gid;

	assert_refused(prdma_poll_lane(family.dev, 0), EOPNOTSUPP, "prdma_poll_lane");
	assert_refused(prdma_query_gid(family.dev, 1, 0, &gid), EOPNOTSUPP, "prdma_query_gid");
	assert_refused(prdma_query_port_stats(family.dev, 1, NULL, 0), EOPNOTSUPP,
		       "keeps no counters");
	assert_refused(prdma_qp_error_cause(family.qp, NULL, 0), EOPNOTSUPP,
		       "prdma_qp_error_cause");
	family_end(&family);
}

Test(core_device, has_the_ports_and_lanes_that_the_driver_declares)
{
	struct prdma_device *dev = toy_create("toy0");
	struct ibv_device_attr attr;
	struct ibv_port_attr port;
	union ibv_gid gid;

	assert_ok(prdma_query_device(dev, &attr));
	cr_assert_eq(attr.phys_port_cnt, 2);
	memset(&port, 0xff, sizeof(port));
	assert_ok(prdma_query_port(dev, 1, &port));
	cr_assert_eq(port.active_mtu, IBV_MTU_4096);
	cr_assert_eq(port.lid, 0, "what the driver does not set is zero");
	assert_ok(prdma_query_port(dev, 2, &port));
	cr_assert_eq(port.active_mtu, IBV_MTU_1024);

	assert_refused(prdma_query_port(dev, 0, &port), EINVAL, "no port 0");
	assert_refused(prdma_query_port(dev, 3, &port), EINVAL, "from 1 to 2");
	assert_refused(prdma_query_gid(dev, 3, 0, &gid), EINVAL, "no port 3");
	assert_refused(prdma_query_port_stats(dev, 3, NULL, 0), EINVAL, "no port 3");
	assert_refused(prdma_poll_lane(dev, TOY_LANES), EINVAL, "no lane 3");
}

Test(core_device, limits_fit_an_older_or_a_newer_struct)
{
	struct prdma_device *dev = toy_create("toy0");
	struct {
		struct prdma_device_limits limits;
		uint32_t future;
	} newer = {.limits.max_inline_data = 1, .future = 1};

	assert_ok(prdma_query_limits(dev, &newer.limits, 0));
	cr_assert_eq(newer.limits.max_inline_data, 1);
	assert_ok(prdma_query_limits(dev, &newer.limits, sizeof(newer)));
	cr_assert_eq(newer.limits.max_inline_data, TOY_MAX_INLINE);
	cr_assert_eq(newer.future, 0);
}

Test(core_device, a_pattern_takes_the_least_free_number)
{
	struct prdma_device *first = toy_create("toy%d");

	cr_assert_str_eq(prdma_device_name(first), "toy0");
	cr_assert_str_eq(prdma_device_name(toy_create("toy%d")), "toy1");
	toy_destroy(first);
	cr_assert_str_eq(prdma_device_name(toy_create("toy%d")), "toy0");
	cr_assert_str_eq(prdma_device_name(toy_create("toy%d")), "toy2");
	cr_assert_str_eq(prdma_device_name(toy_create("a%d.b")), "a0.b");
}

Test(core_device, a_name_is_unique_short_and_plain)
{
	static const char *const bad_names[] = {
		"",	"a b",	"a/b",
		"..",	"-a",	"%s",
		"%d%d", "a\nb", "a234567890123456789012345678901x",
	};
	struct prdma_device *dev = toy_create("a234567890123456789012345678901");

	cr_assert_not_null(dev);
	assert_refused_null(toy_create(prdma_device_name(dev)), EEXIST, "exists already");
	for (unsigned int i = 0; i < RTE_DIM(bad_names); i++) {
		assert_refused_null(toy_create(bad_names[i]), EINVAL, "cannot name a device");
		cr_assert_null(strchr(prdma_last_error(), '\n'));
	}
	toy_destroy(dev);
	cr_assert_eq(alloc_live(), 0);
}

Test(core_device, registers_only_once)
{
	struct prdma_device *dev = toy_create("toy0");

	assert_refused(prdma_device_register(dev, "toy1"), EINVAL, "registered before");
	cr_assert_str_eq(prdma_device_name(dev), "toy0");
	assert_ok(prdma_device_unregister(dev));
	assert_refused(prdma_device_unregister(dev), ENODEV, "not registered");
	assert_cannot_register(dev, "registered before");
}

Test(core_device, a_walk_keeps_its_place_when_the_device_under_it_goes)
{
	struct prdma_device *c = toy_create("c"), *a = toy_create("a"), *b = toy_create("b");
	struct prdma_device *dev = prdma_next_device(NULL);

	cr_assert_eq(dev, c);
	dev = prdma_next_device(dev);
	cr_assert_eq(dev, a);
	toy_destroy(a);
	assert_refused_null(prdma_get_device("a"), ENODEV, "no device named \"a\"");
	cr_assert_eq(toy.calls[TOY_RELEASE], 0);
	dev = prdma_next_device(dev);
	cr_assert_eq(dev, b);
	cr_assert_eq(toy.calls[TOY_RELEASE], 1);
	cr_assert_null(prdma_next_device(dev));
	toy_destroy(b);
	toy_destroy(c);
	cr_assert_eq(alloc_live(), 0);
}

Test(core_device, once_unregistered_it_serves_old_objects_and_makes_no_new_ones)
{
	struct family family = family_start();
	struct ibv_qp_attr attr;

	assert_ok(prdma_device_unregister(family.dev));
	FOREACH_TYPE(type) {
		struct family more = family;

		assert_refused(family_add(&more, type), ENODEV, "not registered");
	}
	assert_ok(prdma_query_qp(family.qp, &attr));
	family_end(&family);
}

Test(core_device, a_thread_can_move_to_its_node)
{
	const int cpu = sched_getcpu();
	cpu_set_t allowed, one, now;

	if (numa_available() < 0)
		cr_skip_test("this system does not let programs use NUMA");
	assert_ok(sched_getaffinity(0, sizeof(allowed), &allowed));
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	assert_ok(sched_setaffinity(0, sizeof(one), &one));

	for (int placed = 0; placed <= 1; placed++) {
		const int node = placed ? numa_node_of_cpu(cpu) : -1;
		struct prdma_device *dev = toy_alloc(&toy_ops, node);

		assert_ok(prdma_run_near_device(dev));
		assert_ok(sched_getaffinity(0, sizeof(now), &now));
		for (int i = 0; i < CPU_SETSIZE; i++)
			if (CPU_ISSET(i, &allowed))
				cr_assert_eq(CPU_ISSET(i, &now),
					     placed ? numa_node_of_cpu(i) == node : i == cpu);
		prdma_put_device(dev);
	}
}
