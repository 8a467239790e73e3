/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* A ConnectX as our port, and as the peer at the other end of its cable. */

#include <net/if.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mimic/nodes.h"
#include "ports/ethdev/kernel_interface.h"

#define ROCE_IS_ON "the NIC's own RoCE is on"

TestSuite(connectx, .init = mimic_sim_start, .fini = mimic_sim_stop, .timeout = 60);

Test(connectx, its_own_roce_is_warned_of_however_the_port_is_used)
{
	nic->habits.has_own_roce = true;
	mimic_make_devices(1, "isolate=off");
	expect_logged(ROCE_IS_ON);
}

Test(connectx, its_own_roce_is_warned_of_on_an_embedded_port)
{
	nic->habits.has_own_roce = true;
	mimic_embed_devices(1);
	expect_logged(ROCE_IS_ON);
}

Test(connectx, nothing_is_said_of_roce_that_is_off)
{
	nic->habits.kernel_has_addresses = true;
	mimic_make_devices(1, "");
	cr_assert_null(strstr(log_text(), "RoCE"), "%s", log_text());
}

Test(connectx, roce_is_on_if_sysfs_has_a_gid)
{
	static const char *const levels[] = {"lo",    "device", "infiniband", "mlx5_0",
					     "ports", "1",	"gids",	      "0"};
	char root[] = "/tmp/prdma-sysfs-XXXXXX";

	kernel_interface_directory = mkdtemp(root);
	cr_assert_eq(chdir(root), 0);
	for (unsigned int i = 0; i < RTE_DIM(levels); i++) {
		cr_expect_not(kernel_interface_has_roce(if_nametoindex("lo")));
		cr_assert(mkdir(levels[i], 0700) == 0 && chdir(levels[i]) == 0);
	}
	cr_expect(kernel_interface_has_roce(if_nametoindex("lo")));
	cr_expect_not(kernel_interface_has_roce(INT_MAX));
	for (unsigned int i = RTE_DIM(levels); i-- > 0;)
		cr_assert(chdir("..") == 0 && rmdir(levels[i]) == 0);
	cr_assert(chdir("/") == 0 && rmdir(root) == 0);
}

Test(connectx, the_default_ring_holds_2_mib_that_come_between_two_polls)
{
	const uint32_t packets = (2 << 20) / 1024;
	char devargs[128];

	snprintf(devargs, sizeof(devargs),
		 "port=%u,addr=192.0.2.1/24,mad=0,neighbour=192.0.2.2@02:00:00:00:00:02", nic->id);
	sim.nodes->lanes = 1;
	sim_make_device(sim.nodes, devargs);
	a = open_typed(sim.nodes, IBV_QPT_UC);
	a->attr.path_mtu = IBV_MTU_1024;
	endpoint_connect_to(a, 1, SCRIPT_QPN);
	for (uint32_t i = 0; i < packets; i++) {
		const struct raw_frame *frame = script_build(
			&(struct script_packet){SERVICE_UC | OP_WRITE_ONLY, FIRST_PSN + i, 1024,
						(uintptr_t)a->memory, a->key, 1024});

		sim_deliver(sim.nodes, sim_frame(frame->bytes, frame->len));
		mimic_work(nic);
	}
	cr_assert_eq(nic->counts.out_of_buffer, 0);
	sim_settle();
	cr_assert_eq(endpoint_stat(a, "rcvd_pkts"), packets);
}

/* Its UDP source port is 0, whatever the QP's flow, and it has BECN beside the QP's number. */
static struct raw_frame *
cnp_for_a(void)
{
	struct raw_frame *frame = script_build(&(struct script_packet){OP_SEND_ONLY, 0, 16});

	memset(frame->bytes + AT_UDP, 0, 2);
	frame->bytes[AT_BTH] = OPCODE_CNP;
	frame->bytes[AT_BTH + 4] = BTH_BACKWARD_ECN >> 24;
	memset(frame->bytes + AT_EXTENSION, 0, 16);
	frame_mend_icrc(frame);
	return frame;
}

/* The second to each QP has a tag that holds only a priority. */
static void
expect_cnps_to_reach_each_lane(unsigned int refusals, unsigned int handed_over)
{
	nic->habits.kernel_has_addresses = true;
	nic->habits.refusals = refusals;
	mimic_make_devices(MIMIC_QUEUES, "");
	for (unsigned int lane = 0; lane < MIMIC_QUEUES; lane++) {
		struct prdma_qp_status status;

		mimic_connect(lane, GID_IPV4);
		script_inject(cnp_for_a());
		script_inject(with_tag(cnp_for_a(), 6 << VLAN_PRIORITY_SHIFT));
		cr_assert_eq(prdma_query_qp_status(a->qp, &status, sizeof(status)), 0);
		cr_assert_neq(status.rate_kbps, 0);
	}
	expect_stat(sim.nodes, "rp_cnp_handled", 2 * MIMIC_QUEUES);
	expect_stat(sim.nodes, "handed_over_pkts", handed_over);
}

Test(connectx, cnps_are_steered_to_their_qps_lane)
{
	expect_cnps_to_reach_each_lane(0, 0);
}

Test(connectx, cnps_that_rss_brings_to_one_queue_are_handed_over)
{
	expect_cnps_to_reach_each_lane(MIMIC_NO_BTH, 2 * (MIMIC_QUEUES - 1));
}
