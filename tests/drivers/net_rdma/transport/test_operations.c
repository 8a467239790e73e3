/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Each operation between two devices, when nothing goes wrong. */

#include <sys/mman.h>
#include <unistd.h>

#include "sim/script.h"
#include "support/alloc_faults.h"

TestSuite(operations, .init = pair_open, .fini = endpoints_stop, .timeout = 120);

static void
transfer(enum ibv_wr_opcode opcode, uint32_t length)
{
	bool with_imm = opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	bool is_send = opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	struct endpoint *from = opcode == IBV_WR_RDMA_READ ? b : a, *to = from == a ? b : a;
	struct ibv_send_wr *wr = request(a, b, opcode, length);
	struct ibv_wc wc;

	fill(from->memory, length + 64, length);
	memset(to->memory, UNTOUCHED, length + 64);
	if (is_send || with_imm)
		post_receive(b, 0, is_send ? length + 32 : 0);
	wr->wr_id = length;
	post(a, wr);

	wc = expect_completion(a, IBV_WC_SUCCESS);
	cr_assert(wc.wr_id == length && wc.byte_len == length && wc.qp_num == prdma_qp_num(a->qp));
	cr_assert_eq(wc.opcode, is_send	  ? IBV_WC_SEND :
				from == b ? IBV_WC_RDMA_READ :
					    IBV_WC_RDMA_WRITE);
	if (is_send || with_imm) {
		wc = expect_completion(b, IBV_WC_SUCCESS);
		cr_assert(wc.byte_len == length && wc.qp_num == prdma_qp_num(b->qp));
		cr_assert_eq(wc.opcode, is_send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
		cr_assert_eq(wc.wc_flags, with_imm ? IBV_WC_WITH_IMM : 0);
		cr_assert(!with_imm || wc.imm_data == RTE_BE32(TEST_IMM));
	}
	cr_assert(memcmp(to->memory, from->memory, length) == 0, "opcode %d, %u bytes", opcode,
		  length);
	cr_assert(is_untouched(to->memory + length, 64));
}

Test(operations, every_size_around_every_mtu)
{
	for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++) {
		uint32_t unit = 128U << mtu;
		uint32_t sizes[] = {0,
				    1,
				    2,
				    3,
				    4,
				    255,
				    unit - 1,
				    unit,
				    unit + 1,
				    2 * unit,
				    2 * unit + 1,
				    64 * unit,
				    64 * unit + 1,
				    200 * unit + 3};

		a->attr.path_mtu = b->attr.path_mtu = mtu;
		endpoints_connect(a, b);
		for (unsigned int i = 0; i < RTE_DIM(sizes); i++)
			for (int opcode = IBV_WR_RDMA_WRITE; opcode <= IBV_WR_RDMA_READ; opcode++)
				transfer(opcode, sizes[i]);
		endpoint_set_state(a, IBV_QPS_RESET);
		endpoint_set_state(b, IBV_QPS_RESET);
	}
	cr_assert_eq(node_drops(a->node) + node_drops(b->node), 0);
	expect_stat(a->node, "retransmitted_pkts", 0);
	expect_stat(a->node, "sent_pkts", node_stat(b->node, "rcvd_pkts"));
	expect_stat(b->node, "sent_bytes", node_stat(a->node, "rcvd_bytes"));
}

Test(operations, empty_messages_need_no_key_and_take_one_psn)
{
	struct ibv_send_wr wr = {.wr.rdma.rkey = 0xbad, .send_flags = IBV_SEND_SIGNALED};
	enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE, IBV_WR_SEND};
	struct ibv_qp_attr attr;

	endpoints_connect(a, b);
	post_receive(b, 0, 8);
	post_receive(b, 8, 8);
	for (unsigned int i = 0; i < RTE_DIM(opcodes); i++) {
		wr.opcode = opcodes[i];
		post(a, &wr);
		expect_completion(a, IBV_WC_SUCCESS);
	}
	cr_assert_eq(expect_completion(b, IBV_WC_SUCCESS).wr_id, 0);
	expect_no_completion(b);
	prdma_query_qp(b->qp, &attr);
	cr_assert_eq(attr.rq_psn, FIRST_PSN + 3);
	transfer(IBV_WR_RDMA_WRITE, 100);
}

Test(operations, atomics_return_the_old_value)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		uint64_t compare_add, swap, after;
	} steps[] = {
		{IBV_WR_ATOMIC_FETCH_AND_ADD, 0x100000005, 0, 0x100000069},
		{IBV_WR_ATOMIC_CMP_AND_SWP, 0x100000069, 7, 7},
		{IBV_WR_ATOMIC_CMP_AND_SWP, 8, 9, 7},
		{IBV_WR_ATOMIC_FETCH_AND_ADD, UINT64_MAX, 0, 6},
	};
	uint64_t *word = (uint64_t *)b->memory;

	endpoints_connect(a, b);
	*word = 100;
	for (unsigned int i = 0; i < RTE_DIM(steps); i++) {
		struct ibv_send_wr *wr = request(a, b, steps[i].opcode, 8);
		uint64_t before = *word;

		wr->wr.atomic.compare_add = steps[i].compare_add;
		wr->wr.atomic.swap = steps[i].swap;
		post(a, wr);
		cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).opcode,
			     steps[i].swap != 0 ? IBV_WC_COMP_SWAP : IBV_WC_FETCH_ADD);
		cr_assert_eq(*(uint64_t *)a->memory, before);
		cr_assert_eq(*word, steps[i].after);
	}
}

Test(operations, inline_data_is_taken_at_the_post_and_needs_no_key)
{
	uint8_t data[500], sent[500];
	struct ibv_sge list[] = {{(uintptr_t)data, 100}, {0, 0}, {(uintptr_t)data + 100, 400}};
	struct ibv_send_wr *wr = request(a, b, IBV_WR_RDMA_WRITE, 0);

	a->attr.path_mtu = b->attr.path_mtu = IBV_MTU_256;
	endpoints_connect(a, b);
	fill(data, sizeof(data), 9);
	memcpy(sent, data, sizeof(data));
	wr->sg_list = list;
	wr->num_sge = RTE_DIM(list);
	wr->send_flags |= IBV_SEND_INLINE;
	post(a, wr);
	memset(data, 0, sizeof(data));
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_arr_eq(b->memory, sent, sizeof(sent));
}

Test(operations, only_signalled_requests_complete_unless_all_are)
{
	struct endpoint *all =
		endpoint_open(a->node, &(struct prdma_qp_init_attr){.sq_sig_all = 1});
	struct ibv_send_wr *wr = request(a, b, IBV_WR_RDMA_WRITE, 8);

	endpoints_connect(a, b);
	for (unsigned int i = 1; i <= 1000; i++) {
		wr->wr_id = i;
		wr->send_flags = i % 100 == 0 ? IBV_SEND_SIGNALED : 0;
		post(a, wr);
		if (i % 100 == 0)
			cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).wr_id, i);
	}
	expect_no_completion(a);
	cr_assert_leq(node_stat(b->node, "sent_pkts"), 1000 / 16, "ACKs are not coalesced");

	endpoints_connect(all, endpoint_open(b->node, NULL));
	post(all, &(struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE});
	expect_completion(all, IBV_WC_SUCCESS);
}

Test(operations, a_fence_sends_what_the_read_before_it_fetched)
{
	struct ibv_send_wr *wr;

	endpoints_connect(a, b);
	fill(b->memory, 5000, 3);
	post(a, request(a, b, IBV_WR_RDMA_READ, 5000));
	wr = request(a, b, IBV_WR_RDMA_WRITE, 5000);
	wr->wr.rdma.remote_addr += 8192;
	wr->send_flags |= IBV_SEND_FENCE;
	post(a, wr);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_arr_eq(b->memory + 8192, b->memory, 5000);
}

Test(operations, two_qps_of_one_device_need_no_wire)
{
	b = endpoint_open(a->node, NULL);
	record_start();
	endpoints_connect(a, b);
	for (int opcode = IBV_WR_RDMA_WRITE; opcode <= IBV_WR_RDMA_READ; opcode++)
		transfer(opcode, 500000);
	expect_silence();
	expect_stat(a->node, "retransmitted_pkts", 0);
}

Test(operations, traffic_allocates_only_once_and_only_if_it_fills_the_window)
{
	unsigned long before;

	endpoints_connect(a, b);
	before = alloc_total();
	for (int opcode = IBV_WR_RDMA_WRITE; opcode <= IBV_WR_RDMA_READ; opcode++)
		transfer(opcode, 30000);
	cr_assert_eq(alloc_total(), before);
	for (int opcode = IBV_WR_RDMA_WRITE; opcode <= IBV_WR_RDMA_READ; opcode++)
		transfer(opcode, 300000);
	cr_assert_eq(alloc_total(), before + 1);
}

Test(operations, what_loss_has_made_it_allocate_is_freed_when_it_is_idle)
{
	long before;

	endpoints_connect(a, b);
	transfer(IBV_WR_SEND, 8);
	before = alloc_live();
	sim.faults.loss = 2;
	for (int opcode = IBV_WR_RDMA_WRITE; opcode <= IBV_WR_RDMA_READ; opcode++)
		transfer(opcode, 300000);
	cr_assert_gt(node_stat(b->node, "kept_pkts"), 0);
	sim_run_for(SECONDS(5));
	cr_assert_eq(alloc_live(), before + 1, "only the responder's record of gaps is to stay");
}

/* A view of 2 GiB that repeats one small file, except for its last period, which is its own. */
static uint8_t *
map_repeating(size_t length, size_t period)
{
	uint8_t *view = mmap(NULL, length, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	int fd = memfd_create("period", 0);

	cr_assert(view != MAP_FAILED && ftruncate(fd, (off_t)period) == 0);
	for (size_t at = 0; at + period < length; at += period)
		if (mmap(view + at, period, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
			 0) == MAP_FAILED)
			cr_assert_fail("mmap");
	close(fd);
	return view;
}

/* At the smallest MTU the largest message takes half of all PSNs. */
Test(operations, messages_of_two_gibibytes)
{
	const size_t length = 1UL << 31, period = 1 << 22, last = length - period;
	uint8_t *ours = map_repeating(length, period), *theirs = map_repeating(length, period);
	struct prdma_mr *our_mr = prdma_reg_mr(a->node->pd, ours, length, ACCESS_ALL);
	struct prdma_mr *their_mr = prdma_reg_mr(b->node->pd, theirs, length, ACCESS_ALL);
	static const struct {
		enum ibv_wr_opcode opcode;
		enum ibv_mtu mtu;
	} runs[] = {
		{IBV_WR_RDMA_WRITE, IBV_MTU_256},
		{IBV_WR_RDMA_READ, IBV_MTU_4096},
		{IBV_WR_SEND, IBV_MTU_4096},
	};

	for (unsigned int i = 0; i < RTE_DIM(runs); i++) {
		struct ibv_sge to = {(uintptr_t)theirs, length, prdma_mr_lkey(their_mr)};
		struct ibv_send_wr *wr = request(a, b, runs[i].opcode, 0);
		uint8_t *source = runs[i].opcode == IBV_WR_RDMA_READ ? theirs : ours;

		a->attr.path_mtu = b->attr.path_mtu = runs[i].mtu;
		endpoints_connect(a, b);
		fill(source, period, i);
		fill(source + last, period, i + 100);
		*wr->sg_list = (struct ibv_sge){(uintptr_t)ours, length, prdma_mr_lkey(our_mr)};
		wr->wr.rdma.remote_addr = to.addr;
		wr->wr.rdma.rkey = to.lkey;
		prdma_post_recv(b->qp, &(struct ibv_recv_wr){.sg_list = &to, .num_sge = 1}, NULL);
		post(a, wr);
		cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).byte_len, length);
		cr_assert(memcmp(ours, theirs, period) == 0);
		cr_assert(memcmp(ours + last, theirs + last, period) == 0);
		endpoint_set_state(a, IBV_QPS_RESET);
		endpoint_set_state(b, IBV_QPS_RESET);
	}
	cr_assert_eq(expect_completion(b, IBV_WC_SUCCESS).byte_len, length);
}
