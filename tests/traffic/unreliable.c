/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* UC and UD. One message is in flight at a time, so no queue on the way can overflow. */

#include "cases.h"

int
case_uc(struct pair *pair, int opcode)
{
	uint32_t mtu = pair->rig->path_mtu;
	const uint32_t sizes[] = {0, 1, mtu - 1, mtu, mtu + 1, 15 * mtu + 2};

	for (size_t i = 0; i < RTE_DIM(sizes); i++)
		if (pair_send(pair, opcode, sizes[i]) < 0)
			return -1;
	return 0;
}

static int
send_datagram(struct pair *pair, struct prdma_ah *ah, enum ibv_wr_opcode opcode, uint32_t size)
{
	struct message message = {.opcode = opcode, .size = size, .offset = sizeof(struct ibv_grh)};

	if (pair_expect(pair, &message) < 0)
		return -1;
	message.wr.wr.ud.ah = prdma_ah_for_wr(ah);
	message.wr.wr.ud.remote_qpn = prdma_qp_num(pair->ends[1].qp);
	message.wr.wr.ud.remote_qkey = RIG_QKEY;
	if (prdma_post_send(pair->ends[0].qp, &message.wr, NULL) < 0)
		return fail_as_prdma();
	return pair_verify(pair, &message);
}

int
case_ud(struct pair *pair, int network)
{
	const uint32_t sizes[] = {0, 1, 255, pair->rig->path_mtu};
	uint8_t gid_index = pair->rig->gid_index[network];
	struct ibv_ah_attr attr = {
		.is_global = 1,
		.port_num = ENDPOINT_PORT,
		.grh = {.sgid_index = gid_index, .hop_limit = 64},
	};
	struct prdma_ah *ah;
	int result = 0;

	if (prdma_query_gid(pair->ends[1].dev, ENDPOINT_PORT, gid_index, &attr.grh.dgid) < 0)
		return fail_as_prdma();
	ah = prdma_create_ah(pair->ends[0].pd, &attr);
	if (ah == NULL)
		return fail_as_prdma();
	for (size_t i = 0; i < RTE_DIM(sizes) && result == 0; i++) {
		result = send_datagram(pair, ah, IBV_WR_SEND, sizes[i]);
		if (result == 0)
			result = send_datagram(pair, ah, IBV_WR_SEND_WITH_IMM, sizes[i]);
	}
	prdma_destroy_ah(ah);
	return result;
}
