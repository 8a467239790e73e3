/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Joining and leaving a fabric, and what its members share. */

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/eal.h"
#include "drivers/net_rdma/ports/fabric/members.h"
#include "lib/cm/side.h"
#include "support/alloc_faults.h"
#include "support/log.h"

static void
start(void)
{
	sim_start(1);
}

static void
open_sides(void)
{
	start();
	side_open(&client, fabric_devargs("fabric", ""));
	side_open(&server, fabric_devargs("fabric", ""));
	server_listener = side_listen(&server, RDMA_PS_TCP, "0.0.0.0", SERVER_PORT, 0);
}

static struct prdma_device *
join(void)
{
	return prdma_net_create(fabric_devargs("fabric", "mad=0"));
}

Test(fabric_members, they_are_one_device_with_qp_numbers_of_their_own, .init = start,
     .fini = endpoints_stop)
{
	struct node *one = add_member(""), *other = add_member("");
	struct ibv_port_attr port;
	union ibv_gid mine, theirs;

	cr_assert_eq(one->dev->attr.node_guid, other->dev->attr.node_guid);
	must(prdma_query_port(one->dev, 1, &port));
	cr_assert(port.state == IBV_PORT_ACTIVE && port.active_mtu == IBV_MTU_4096);
	for (unsigned int i = 0; prdma_query_gid(one->dev, 1, i, &mine) == 0 && i < 15; i++) {
		must(prdma_query_gid(other->dev, 1, i, &theirs));
		cr_assert_arr_eq(&mine, &theirs, sizeof(mine));
	}
	members_connect(one, other, LOOPBACK);
	cr_assert_neq(prdma_qp_num(a->qp) / FABRIC_QPN_BLOCK,
		      prdma_qp_num(b->qp) / FABRIC_QPN_BLOCK);
}

static unsigned int
blocks_leased(const struct fabric *fabric)
{
	unsigned int count = 0;

	for (unsigned int block = 0; block < FABRIC_QPN_BLOCKS; block++)
		count += fabric->directory->block_owners[block] != 0;
	return count;
}

Test(fabric_members, the_file_never_takes_a_standard_descriptor, .init = start,
     .fini = endpoints_stop)
{
	cr_assert_eq(close(STDIN_FILENO), 0);
	cr_assert_gt(kept_fd_number(&fabric_of_node(add_member(""))->file), STDERR_FILENO);
}

Test(fabric_members, blocks_of_qp_numbers_go_back_once_they_are_empty, .init = start,
     .fini = endpoints_stop)
{
	struct node *node = add_member("");
	struct endpoint *lasting = endpoint_open(node, NULL);
	struct prdma_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC, .send_cq = lasting->cq, .recv_cq = lasting->cq};
	uint32_t last = prdma_qp_num(lasting->qp);

	for (unsigned int i = 0; i < 4 * FABRIC_QPN_BLOCK; i++) {
		struct prdma_qp *qp = prdma_create_qp(node->pd, &attr);

		if (qp == NULL || prdma_qp_num(qp) <= last)
			cr_assert_fail("a number came again: %s", prdma_last_error());
		last = prdma_qp_num(qp);
		prdma_destroy_qp(qp);
	}
	cr_assert_eq(blocks_leased(fabric_of_node(node)), 2);
}

Test(fabric_members, they_connect_by_port_and_share_the_ports, .init = open_sides,
     .fini = sides_stop)
{
	struct prdma_cm_id *rival = side_new_id(&client, RDMA_PS_TCP);

	expect_refusal(prdma_cm_bind_addr(rival, address_of("0.0.0.0", SERVER_PORT)), EADDRINUSE,
		       "in use");
	sides_connect_to(LOOPBACK);
	sides_expect_traffic();
	must(prdma_cm_destroy_id(server_listener));
	must(prdma_cm_bind_addr(rival, address_of("0.0.0.0", SERVER_PORT)));
}

Test(fabric_members, a_port_with_no_listener_refuses, .init = open_sides, .fini = sides_stop)
{
	side_resolve(&client, RDMA_PS_TCP, LOOPBACK, SERVER_PORT + 1);
	side_connect(&client, NULL);
	side_expect_end(&client, REJECTED, PRDMA_CM_REJECT_NO_LISTENER, "no listener");
}

Test(fabric_members, a_killed_one_is_disconnected_and_all_it_had_is_freed, .init = open_sides,
     .fini = sides_stop)
{
	struct fabric *fabric = fabric_of_node(client.end.node);
	unsigned int tag = fabric_of_node(server.end.node)->tag;
	uint64_t killed_at;

	sides_connect_to(LOOPBACK);
	post(&client.end, request(&client.end, &server.end, IBV_WR_RDMA_WRITE, BUFFER_SIZE));
	expect_completion(&client.end, IBV_WC_SUCCESS);
	cr_assert_gt(fabric_memory(fabric), FABRIC_DIRECTORY_SIZE + FABRIC_BIG_RING);

	kill_member(server.end.node);
	killed_at = sim.now;
	side_expect_end(&client, DISCONNECTED, 0, "has ended");
	cr_assert_lt(sim.now - killed_at, MILLISECONDS(250));
	cr_assert_eq(fabric->directory->states[tag], MEMBER_FREE);
	cr_assert_eq(fabric_memory(fabric), FABRIC_DIRECTORY_SIZE);
	cr_assert_eq(blocks_leased(fabric), 1);
	side_listen(&client, RDMA_PS_TCP, "0.0.0.0", SERVER_PORT, 0);

	post(&client.end, request(&client.end, &server.end, IBV_WR_RDMA_WRITE, 8));
	expect_completion(&client.end, IBV_WC_RETRY_EXC_ERR);
}

Test(fabric_members, a_killed_listener_that_nobody_knew_loses_its_port, .init = open_sides,
     .fini = sides_stop)
{
	kill_member(server.end.node);
	side_listen(&client, RDMA_PS_TCP, "0.0.0.0", SERVER_PORT, 0);
}

Test(fabric_members, a_request_to_a_killed_listener_is_soon_refused, .init = open_sides,
     .fini = sides_stop)
{
	uint64_t before = sim.now;

	kill_member(server.end.node);
	side_resolve(&client, RDMA_PS_TCP, LOOPBACK, SERVER_PORT);
	side_connect(&client, NULL);
	side_expect_end(&client, REJECTED, PRDMA_CM_REJECT_NO_LISTENER, "no listener");
	cr_assert_lt(sim.now - before, MILLISECONDS(250));
}

Test(fabric_members, what_one_sent_before_it_left_still_arrives, .init = start,
     .fini = endpoints_stop)
{
	a = member_endpoint(add_member(""), IBV_QPT_UD, LOOPBACK);
	b = member_endpoint(add_member(""), IBV_QPT_UD, LOOPBACK);
	endpoints_connect(a, b);
	b->node->stopped = true;
	for (unsigned int i = 0; i < 50; i++) {
		post_receive(b, 0, 200);
		post(a, datagram(a, endpoint_ah(a), prdma_qp_num(b->qp), 100));
		expect_completion(a, IBV_WC_SUCCESS);
	}
	remove_member(a->node);
	b->node->stopped = false;
	for (unsigned int i = 0; i < 50; i++)
		expect_completion(b, IBV_WC_SUCCESS);
	sim_run_for(MILLISECONDS(5));
	cr_assert_eq(fabric_memory(fabric_of_node(b->node)), FABRIC_DIRECTORY_SIZE);
}

static void
talk_to_all(struct prdma_device **devs, unsigned int count, unsigned int from)
{
	struct fabric *fabric = fabric_of_sharing(devs[from]->sharing);
	struct tags all = {0};

	for (unsigned int i = 0; i < count; i++)
		tags_add(&all, fabric_of_sharing(devs[i]->sharing)->tag);
	fabric_copy_to(fabric, &all, (uint8_t[64]){0}, 64);
	fabric_publish(fabric);
	cr_assert(tags_are_none(&all));
}

Test(fabric_members, all_127_talk_to_each_other_in_18_mib)
{
	struct prdma_device *devs[FABRIC_TAGS - 1];
	const unsigned int talking = RTE_DIM(devs);
	char path[128];

	log_capture();
	for (unsigned int i = 0; i < RTE_DIM(devs); i++)
		devs[i] = made(join());
	for (unsigned int i = 0; i < 9 * RTE_DIM(devs); i++)
		expect_null(join(), EUSERS, "127 processes");
	for (unsigned int i = 0; i < talking; i++)
		talk_to_all(devs, talking, i);
	for (unsigned int i = 0; i < talking; i++) {
		unsigned int frames = 0;

		for (unsigned int poll = 0; poll < 4; poll++)
			frames += prdma_poll_lane(devs[i], 0);
		cr_assert_eq(frames, talking);
	}
	cr_assert_leq(fabric_memory(fabric_of_sharing(devs[0]->sharing)), 18 << 20);

	snprintf(path, sizeof(path), "%s", fabric_of_sharing(devs[0]->sharing)->path);
	for (unsigned int i = 0; i < RTE_DIM(devs); i++)
		must(prdma_net_destroy(devs[i]));
	cr_assert_neq(access(path, F_OK), 0, "the last to leave removes the file");
	cr_assert_not(eal_is_running());
}

Test(fabric_members, another_layout_is_refused_while_its_members_live, .init = start,
     .fini = endpoints_stop)
{
	struct node *old = add_member("");
	struct prdma_device *dev;

	fabric_of_node(old)->directory->layout = 99;
	expect_null(join(), EPROTO, "layout version 99, and this prdma has 12");
	kill_member(old);
	dev = made(join());
	cr_assert_eq(fabric_of_sharing(dev->sharing)->directory->layout, FABRIC_LAYOUT);
	must(prdma_net_destroy(dev));
}

Test(fabric_members, a_deserted_file_is_removed_by_whoever_opens_another, .init = start,
     .fini = endpoints_stop)
{
	struct node *last = add_member("");
	char devargs[64];

	kill_member(last);
	snprintf(devargs, sizeof(devargs), "fabric=other-%d", getpid());
	sim_add_node(1, devargs);
	cr_assert_neq(access(fabric_of_node(last)->path, F_OK), 0);
	add_member("");
	cr_assert_eq(access(fabric_of_node(&sim.nodes[1])->path, F_OK), 0);
}

Test(fabric_members, its_file_is_the_users_alone, .init = start, .fini = endpoints_stop)
{
	const char *path = fabric_of_node(add_member(""))->path;
	struct stat file;

	cr_assert_eq(stat(path, &file), 0);
	cr_assert_eq(file.st_mode & 0777, 0600);
	cr_assert_eq(chmod(path, 0644), 0);
	expect_null(join(), EACCES, "not this user's alone");
}

Test(fabric_members, bad_devargs_are_refused)
{
	log_capture();
	expect_null(prdma_net_create("fabric=../x"), EINVAL, "letters, digits");
	expect_null(prdma_net_create("fabric=123456789012345678901234567890123"), EINVAL,
		    "up to 32");
	expect_null(prdma_net_create("fabric=x,addr=192.0.2.1/24"), EINVAL, "leave out");
	expect_null(prdma_net_create("fabric=x,lanes=2"), EINVAL, "one lane");
	expect_null(prdma_net_create("serve=x"), EINVAL, "no port");
}

Test(fabric_members, failing_each_allocation_in_turn_leaves_nothing)
{
	struct prdma_device *dev = NULL;
	long live = alloc_live();
	unsigned int nth = 0;

	log_capture();
	while (dev == NULL) {
		cr_assert_eq(alloc_live(), live);
		alloc_fail_nth(++nth);
		dev = prdma_net_create(fabric_devargs("fabric", "delay=1"));
		cr_assert(dev != NULL || rte_errno == ENOMEM, "%s", prdma_last_error());
	}
	alloc_fail_nth(0);
	cr_assert_gt(nth, 20);
	cr_assert_eq(fabric_of_sharing(dev->sharing)->tag, 1, "each failure left the fabric empty");
	must(prdma_net_destroy(dev));
	cr_assert_eq(alloc_live(), live);
}

/* A grandchild outlives the member, and must not keep it looking alive. */
Test(fabric_members, a_real_process_dies_though_its_child_lives)
{
	struct prdma_device *dev = made(join());
	struct fabric *fabric = fabric_of_sharing(dev->sharing);
	int ready[2], hold[2];
	uint8_t tag = 0;
	pid_t child;

	cr_assert(pipe(ready) == 0 && pipe(hold) == 0);
	child = fork();
	if (child == 0) {
		tag = fabric_of_sharing(join()->sharing)->tag;
		close(hold[1]);
		if (fork() == 0 && write(ready[1], &tag, 1) != 1)
			_exit(1);
		_exit(read(hold[0], &tag, 1) != 0);
	}
	cr_assert_eq(read(ready[0], &tag, 1), 1);
	cr_assert(tag != fabric->tag && fabric_tag_is_held(fabric, tag));
	cr_assert_eq(kill(child, SIGKILL), 0);
	cr_assert_eq(waitpid(child, NULL, 0), child);
	cr_assert_not(fabric_tag_is_held(fabric, tag));
	close(hold[1]);
	must(prdma_net_destroy(dev));
}
