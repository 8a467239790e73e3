/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* How prdma-pipeline starts a port whose MTU is also the kernel interface's. */

#include "../../apps/pipeline/port.h"
#include "mimic/nodes.h"

TestSuite(pipeline_port, .init = mimic_sim_start, .fini = mimic_sim_stop, .timeout = 60);

static uint16_t
mtu_after_start(uint16_t option)
{
	struct rte_mempool *pool = rte_pktmbuf_pool_create("pipeline", 2 * DESCRIPTORS, 0, 0,
							   2 * MIMIC_MAX_MTU, SOCKET_ID_ANY);

	nic->mtu = MIMIC_MAX_MTU;
	port_start(nic->id, option, pool);
	rte_eth_promiscuous_disable(nic->id);
	cr_assert_eq(rte_eth_dev_stop(nic->id), 0);
	rte_mempool_free(pool);
	return nic->mtu;
}

Test(pipeline_port, the_interface_keeps_its_mtu_unless_one_is_given)
{
	cr_assert_eq(mtu_after_start(0), MIMIC_MAX_MTU);
	cr_assert_eq(mtu_after_start(2000), 2000);
}
