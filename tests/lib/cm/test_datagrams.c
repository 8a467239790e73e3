/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Ids of RDMA_PS_UDP: finding a peer's QP, and groups. */

#include "drivers/net_rdma/frames.h"
#include "side.h"
#include "tap.h"

static void
open_dual_stack(void)
{
	sides_open_with(DUAL_STACK(1), DUAL_STACK(2));
}

TestSuite(cm_datagrams, .init = open_dual_stack, .fini = sides_stop, .timeout = 60);

static void
send_as_told(struct rdma_ud_param told)
{
	struct prdma_ah *ah = prdma_create_ah(client.end.node->pd, &told.ah_attr);
	struct ibv_send_wr *wr;

	MUST(ah == NULL);
	wr = datagram(&client.end, ah, told.qp_num, 100);
	wr->wr.ud.remote_qkey = told.qkey;
	post(&client.end, wr);
	expect_completion(&client.end, IBV_WC_SUCCESS);
}

Test(cm_datagrams, the_answer_says_how_to_reach_the_servers_qp)
{
	side_listen(&server, RDMA_PS_UDP, "::", SERVER_PORT, 0);
	for (unsigned int i = 0; i < 4; i++) {
		client.moves_qp = server.moves_qp = i & 1;
		side_resolve(&client, RDMA_PS_UDP, i & 2 ? "2001:db8::2" : SERVER_IP, SERVER_PORT);
		MUST(prdma_cm_connect(client.id, NULL));
		side_take_request(&server, RDMA_PS_UDP);
		post_receive(&server.end, 0, 200);
		side_accept(&server, NULL);
		send_as_told(side_expect(&client, ESTABLISHED)->param.ud);
		cr_assert_eq(expect_completion(&server.end, IBV_WC_SUCCESS).src_qp,
			     prdma_qp_num(client.end.qp));
		expect_refusal(prdma_cm_disconnect(client.id), EINVAL, "must be connected");
	}
	sides_expect_rest();
}

Test(cm_datagrams, no_listener_and_no_answer_are_told_apart)
{
	side_resolve(&client, RDMA_PS_UDP, SERVER_IP, SERVER_PORT);
	side_connect(&client, NULL);
	side_expect_end(&client, UNREACHABLE, SIDR_NO_LISTENER, "no listener");
	tap.lost_kinds = EVERY_KIND;
	side_resolve(&client, RDMA_PS_UDP, SERVER_IP, SERVER_PORT);
	side_connect(&client, NULL);
	side_expect_end(&client, UNREACHABLE, -ETIMEDOUT, "never answered");
	sides_expect_rest();
}

static struct rdma_ud_param
join(struct side *side, const char *group, bool send_only)
{
	const struct prdma_cm_event *event;

	side_resolve(side, RDMA_PS_UDP, group, 0);
	MUST(prdma_cm_join_multicast(side->id, address_of(group, 0), send_only, &side->end));
	event = side_expect(side, MULTICAST_JOIN);
	cr_assert(event->context == &side->end && event->id == side->id);
	post_receive(&side->end, 0, 200);
	return event->param.ud;
}

Test(cm_datagrams, a_member_receives_until_it_leaves)
{
	static const char *const groups[] = {"239.1.2.3", "ff05::1234"};

	for (unsigned int i = 0; i < RTE_DIM(groups); i++) {
		struct rdma_ud_param told = join(&client, groups[i], true);

		join(&server, groups[i], false);
		send_as_told(told);
		expect_completion(&server.end, IBV_WC_SUCCESS);
		expect_no_completion(&client.end);

		MUST(prdma_cm_leave_multicast(server.id, address_of(groups[i], 0)));
		post_receive(&server.end, 0, 200);
		send_as_told(told);
		expect_no_completion(&server.end);
		expect_refusal(prdma_cm_leave_multicast(server.id, address_of(groups[i], 0)),
			       EADDRNOTAVAIL, "has not joined");
	}
}

Test(cm_datagrams, a_program_may_attach_its_own_qp)
{
	struct rdma_ud_param told;

	client.moves_qp = server.moves_qp = true;
	told = join(&server, "239.1.2.3", false);
	MUST(prdma_attach_mcast(server.end.qp, &told.ah_attr.grh.dgid));
	send_as_told(join(&client, "239.1.2.3", false));
	expect_completion(&server.end, IBV_WC_SUCCESS);
}

Test(cm_datagrams, leaving_takes_back_the_event_and_frees_the_qp)
{
	join(&server, "239.1.2.3", false);
	MUST(prdma_cm_join_multicast(server.id, address_of("239.1.2.4", 0), 0, NULL));
	MUST(prdma_cm_leave_multicast(server.id, address_of("239.1.2.4", 0)));
	side_expect_nothing(&server);
	MUST(prdma_cm_join_multicast(server.id, address_of("239.1.2.5", 0), 0, NULL));
	cr_assert_eq(prdma_destroy_qp(server.end.qp), -EBUSY);
	side_clear(&server);
	side_expect_nothing(&server);
}

Test(cm_datagrams, bad_joins_are_refused)
{
	const char *group = "239.1.2.3";

	join(&client, group, false);
	expect_refusal(prdma_cm_join_multicast(client.id, address_of(group, 0), 0, NULL),
		       EADDRINUSE, "already");
	expect_refusal(prdma_cm_join_multicast(client.id, address_of(SERVER_IP, 0), 0, NULL),
		       EINVAL, "no group");
	expect_refusal(prdma_cm_join_multicast(client.id, address_of("ff05::1", 0), 0, NULL),
		       EINVAL, "IP version");
	expect_refusal(prdma_cm_join_multicast(server_listener, address_of(group, 0), 0, NULL),
		       EINVAL, "RDMA_PS_UDP");
	expect_refusal(prdma_cm_connect(client.id, NULL), EINVAL, "joined, not connected");
}
