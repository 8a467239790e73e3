/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Captures of Linux Soft-RoCE talking to itself, as vectors for the parser and for both roles. */

#include <glob.h>
#include <pcap/pcap.h>
#include <stdio.h>

#include "drivers/net_rdma/frames.h"

enum {
	MAX_FRAMES = 32
};

static struct raw_frame frames[MAX_FRAMES];

static unsigned int
load(const char *path)
{
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *capture = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const uint8_t *bytes;
	unsigned int count = 0;

	cr_assert_not_null(capture, "%s", error);
	for (; pcap_next_ex(capture, &header, &bytes) == 1; count++) {
		cr_assert(count < MAX_FRAMES && header->caplen <= SIM_FRAME_SIZE);
		frames[count].len = header->caplen;
		memcpy(frames[count].bytes, bytes, header->caplen);
	}
	pcap_close(capture);
	return count;
}

#define LOAD(name) load(TEST_DATA_DIR "/rxe/" name ".pcap")

static struct packet
parsed(struct raw_frame *frame)
{
	struct packet pkt;

	cr_assert_eq(packet_parse(&pkt, &(struct frame){frame->bytes, .len = frame->len}),
		     STAT_NONE);
	return pkt;
}

Test(captures, every_frame_parses_and_every_kernel_agrees_with_its_icrc)
{
	unsigned int total = 0;
	glob_t files;

	cr_assert_eq(glob(TEST_DATA_DIR "/rxe/*.pcap", 0, NULL, &files), 0);
	for (size_t file = 0; file < files.gl_pathc; file++) {
		unsigned int count = load(files.gl_pathv[file]);

		for (unsigned int i = 0; i < count; i++, total++) {
			struct packet pkt = parsed(&frames[i]);

			cr_assert(frame_icrc_holds(frames[i].bytes));
			for (const struct icrc_kernel *const *kernel = icrc_kernels;
			     *kernel != NULL; kernel++)
				cr_assert(!(*kernel)->usable() || packet_icrc_holds(&pkt, *kernel));
		}
	}
	globfree(&files);
	cr_assert_eq(total, 131);
}

Test(captures, the_parser_finds_payloads_behind_each_kind_of_header)
{
	uint8_t expected[64];
	struct packet pkt;

	fill(expected, sizeof(expected), 0);
	LOAD("ud");
	pkt = parsed(&frames[1]);
	cr_assert(pkt.payload_len == 61 && packet_last_word(&pkt) == RTE_BE32(TEST_IMM));
	cr_assert_arr_eq(pkt.payload, expected, 61);
	LOAD("ipv6-rc");
	pkt = parsed(&frames[0]);
	cr_assert(packet_is_ipv6(&pkt) && pkt.payload_len == 64 && pkt.psn == FIRST_PSN);
	cr_assert_arr_eq(pkt.payload, expected, 64);
}

/* A conversation: what the requester posted, in order. */
struct posted {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	uint64_t compare_add, swap;
};

static const struct conversation {
	const char *file;
	unsigned int count;
	struct posted posts[4];
} conversations[] = {
	{"rc-send-single",
	 4,
	 {{IBV_WR_SEND, 64}, {IBV_WR_SEND, 61}, {IBV_WR_SEND, 0}, {IBV_WR_SEND_WITH_IMM, 64}}},
	{"rc-send-multi", 2, {{IBV_WR_SEND, 3501}, {IBV_WR_SEND_WITH_IMM, 3501}}},
	{"rc-write", 2, {{IBV_WR_RDMA_WRITE, 64}, {IBV_WR_RDMA_WRITE, 3501}}},
	{"rc-write-imm", 2, {{IBV_WR_RDMA_WRITE_WITH_IMM, 64}, {IBV_WR_RDMA_WRITE_WITH_IMM, 3501}}},
	{"rc-read", 2, {{IBV_WR_RDMA_READ, 3501}, {IBV_WR_RDMA_READ, 64}}},
	{"rc-atomic",
	 3,
	 {{IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 5},
	  {IBV_WR_ATOMIC_CMP_AND_SWP, 8, 105, 7},
	  {IBV_WR_ATOMIC_CMP_AND_SWP, 8, 105, 9}}},
	{"rc-psn-wrap", 1, {{IBV_WR_SEND, 5000}}},
	{"nak-psn-seq", 1, {{IBV_WR_SEND, 5000}}},
	{"nak-remote-access", 1, {{IBV_WR_RDMA_WRITE, 64}}},
};

/* Gives a captured frame our addresses, QP number and, if it names memory, our buffer. */
static void
readdress(struct raw_frame *frame, uint32_t key)
{
	const struct raw_frame *model = script_build(&(struct script_packet){OP_ACK});
	struct packet pkt = parsed(frame);

	memcpy(frame->bytes, model->bytes, AT_IP);
	memcpy(frame->bytes + AT_IP + 12, model->bytes + AT_IP + 12, 8);
	memcpy(frame->bytes + AT_BTH + 4, model->bytes + AT_BTH + 4, 4);
	if (pkt.flags & (HAS_RETH | IS_ATOMIC)) {
		struct reth *reth = (struct reth *)(frame->bytes + AT_EXTENSION);

		reth->addr = rte_cpu_to_be_64((uintptr_t)a->memory);
		reth->rkey = rte_cpu_to_be_32(key);
	}
	frame_mend_icrc(frame);
}

/* All from the BTH to the pad must be as Soft-RoCE sent it, but for the QP number and MigReq. */
static void
expect_alike(const struct raw_frame *ours, struct raw_frame *captured, const char *file)
{
	cr_assert(frame_icrc_holds(ours->bytes));
	cr_assert_eq(ours->len, captured->len, "%s", file);
	cr_assert_eq(field_at(ours, AT_BTH, 4), field_at(captured, AT_BTH, 4) | BTH_MIGRATED << 16,
		     "%s", file);
	cr_assert_arr_eq(ours->bytes + AT_BTH + 8, captured->bytes + AT_BTH + 8,
			 ours->len - AT_BTH - 8 - ICRC_LEN, "%s, PSN %#x", file,
			 parsed(captured).psn);
}

static void
expect_as_captured(struct raw_frame *captured, const char *file)
{
	expect_alike(record_take(), captured, file);
}

static unsigned int
begin(const struct conversation *talk)
{
	char path[512];
	unsigned int count;

	snprintf(path, sizeof(path), "%s/rxe/%s.pcap", TEST_DATA_DIR, talk->file);
	count = load(path);
	endpoint_set_state(a, IBV_QPS_RESET);
	a->attr.sq_psn = a->attr.rq_psn = parsed(&frames[0]).psn;
	script_connect();
	fill(a->memory, 8192, 0);
	return count;
}

/* Soft-RoCE drops what comes early. */
static void
open_without_holding(void)
{
	script_open_with("hold=0");
}

Test(captures, our_responder_answers_as_soft_roce_did, .init = open_without_holding,
     .fini = endpoints_stop)
{
	struct prdma_mr *no_rights = prdma_reg_mr(a->node->pd, a->memory, 8192, 0);

	for (unsigned int c = 0; c < RTE_DIM(conversations); c++) {
		const struct conversation *talk = &conversations[c];
		bool denied = strcmp(talk->file, "nak-remote-access") == 0;
		unsigned int count = begin(talk);

		if (talk->posts[0].compare_add != 0)
			*(uint64_t *)a->memory = 100;
		for (unsigned int i = 0; i < talk->count; i++)
			post_receive(a, 8192, 8192);
		for (unsigned int i = 0; i < count; i++) {
			if (parsed(&frames[i]).flags & IS_RESPONSE) {
				expect_as_captured(&frames[i], talk->file);
			} else {
				readdress(&frames[i], denied ? prdma_mr_rkey(no_rights) : a->key);
				script_inject(&frames[i]);
			}
		}
		expect_silence();
	}
}

Test(captures, our_requester_asks_as_soft_roce_did, .init = script_open, .fini = endpoints_stop)
{
	for (unsigned int c = 0; c < RTE_DIM(conversations); c++) {
		const struct conversation *talk = &conversations[c];
		unsigned int count, posted = 0;

		/* That capture was taken after the loss, so it is not all that was sent. */
		if (strcmp(talk->file, "nak-psn-seq") == 0)
			continue;
		count = begin(talk);
		for (unsigned int i = 0; i < count; i++) {
			struct packet pkt = parsed(&frames[i]);

			readdress(&frames[i], a->key);
			if (pkt.flags & IS_RESPONSE) {
				script_inject(&frames[i]);
				continue;
			}
			if (pkt.flags & IS_FIRST) {
				const struct posted *what = &talk->posts[posted++];
				struct ibv_send_wr *wr = request(a, a, what->opcode, what->length);

				if (pkt.flags & IS_ATOMIC) {
					wr->wr.atomic.compare_add = what->compare_add;
					wr->wr.atomic.swap = what->swap;
				}
				post(a, wr);
				sim_settle();
			}
			expect_as_captured(&frames[i], talk->file);
		}
		cr_assert_eq(posted, talk->count);
		while (posted-- != 0)
			expect_completion(a, talk->file[0] == 'n' ? IBV_WC_REM_ACCESS_ERR :
								    IBV_WC_SUCCESS);
	}
}

Test(captures, uc_is_sent_and_taken_as_by_soft_roce, .init = script_open, .fini = endpoints_stop)
{
	static const struct posted posts[] = {
		{IBV_WR_SEND, 64},	    {IBV_WR_SEND, 3501},
		{IBV_WR_SEND_WITH_IMM, 64}, {IBV_WR_RDMA_WRITE, 64},
		{IBV_WR_RDMA_WRITE, 3501},  {IBV_WR_RDMA_WRITE_WITH_IMM, 64},
	};
	unsigned int count, posted = 0;
	uint8_t expected[3501];

	a = open_typed(a->node, IBV_QPT_UC);
	count = begin(&(struct conversation){"uc"});
	fill(expected, sizeof(expected), 0);
	for (unsigned int i = 0; i < count; i++) {
		const struct posted *what = &posts[posted];
		uint16_t flags = parsed(&frames[i]).flags;

		if (flags & IS_FIRST) {
			fill(a->memory, what->length, 0);
			post(a, request(a, a, what->opcode, what->length));
			expect_completion(a, IBV_WC_SUCCESS);
			memset(a->memory, UNTOUCHED, what->length);
			if (flags & (IS_SEND | HAS_IMM))
				post_receive(a, 0, what->length);
		}
		readdress(&frames[i], a->key);
		script_inject(&frames[i]);
		/* Soft-RoCE asks for an ACK that UC never gives. */
		frames[i].bytes[AT_BTH + 8] = 0;
		expect_as_captured(&frames[i], "uc");
		if ((flags & IS_LAST) == 0)
			continue;
		cr_assert_arr_eq(a->memory, expected, what->length);
		if (flags & (IS_SEND | HAS_IMM))
			cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).byte_len, what->length);
		posted++;
	}
	cr_assert_eq(posted, RTE_DIM(posts));
	expect_silence();
}

Test(captures, ud_is_sent_and_taken_as_by_soft_roce, .init = script_connect, .fini = endpoints_stop)
{
	cr_assert_eq(LOAD("ud"), 2);
	a = open_typed(a->node, IBV_QPT_UD);
	a->attr.qkey = field_at(&frames[0], AT_EXTENSION, 4);
	endpoint_connect_to(a, 1, 0);
	fill(a->memory, 64, 0);
	for (unsigned int i = 0; i < 2; i++) {
		uint32_t length = i == 0 ? 64 : 61;
		struct ibv_send_wr *wr = datagram(a, endpoint_ah(a), SCRIPT_QPN, length);
		struct ibv_wc wc;

		post_receive(a, 4096, 200);
		readdress(&frames[i], 0);
		script_inject(&frames[i]);
		wc = expect_completion(a, IBV_WC_SUCCESS);
		cr_assert(wc.byte_len == GRH_LEN + length &&
			  wc.src_qp == field_at(&frames[i], AT_EXTENSION + 5, 3) &&
			  wc.wc_flags == (IBV_WC_GRH | (i == 0 ? 0 : IBV_WC_WITH_IMM)));
		cr_assert_arr_eq(a->memory + 4096 + GRH_LEN, a->memory, length);

		wr->opcode = i == 0 ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM;
		wr->wr.ud.remote_qkey = a->attr.qkey;
		post(a, wr);
		expect_completion(a, IBV_WC_SUCCESS);
		/* No ACK is asked for, and the source QP is ours. */
		frames[i].bytes[AT_BTH + 8] = 0;
		memcpy(frames[i].bytes + AT_EXTENSION + 4, frames[i].bytes + AT_BTH + 4, 4);
		expect_as_captured(&frames[i], "ud");
	}
}

Test(captures, ipv6_is_answered_as_by_soft_roce, .fini = endpoints_stop)
{
	unsigned int count = LOAD("ipv6-rc");

	sim_start(1);
	a = endpoint_open(
		sim_add_node(1, "addr=2001:db8::1/64,neighbour=2001:db8::2@02:00:00:00:00:02"),
		NULL);
	endpoint_connect_to(aim(a, "2001:db8::2", 0), 1, SCRIPT_QPN);
	post_receive(a, 8192, 64);
	sim_settle();
	record_start();
	for (unsigned int i = 0; i < count; i++) {
		frames[i] = *roce_between("192.0.2.2", "192.0.2.1", &frames[i]);
		readdress(&frames[i], a->key);
		if (parsed(&frames[i]).flags & IS_RESPONSE) {
			const struct raw_frame *ours = record_take();

			cr_assert(frame_icrc_holds(ours->bytes) &&
				  has_address_at(ours->bytes, AT_IP6_DESTINATION, "2001:db8::2"));
			expect_alike(roce_between("192.0.2.1", "192.0.2.2", ours), &frames[i],
				     "ipv6-rc");
		} else {
			script_inject(roce_between("2001:db8::2", "2001:db8::1", &frames[i]));
		}
	}
	cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).byte_len, 64);
	expect_silence();
}
