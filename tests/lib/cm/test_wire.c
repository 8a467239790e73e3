/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Our messages beside those of Linux, in either role, and as tshark reads them. */

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <pcap/pcap.h>

#include "side.h"
#include "tap.h"

/* Soft-RoCE's port had a path MTU of 1024. */
static void
open_as_captured(void)
{
	sides_open_with("mtu=1500", "mtu=1500");
}

TestSuite(cm_wire, .init = open_as_captured, .fini = sides_stop, .timeout = 120);

/* Places in cm-rping.pcap. The other two captures are a request and its answer. */
enum {
	LINUX_REQ,
	LINUX_REP,
	LINUX_RTU,
	LINUX_CLIENT_SEND,
	LINUX_SERVER_READ = 5,
	LINUX_DREQ = 27,
	LINUX_DREP,
	LINUX_FRAMES,
};

static struct raw_frame captured[LINUX_FRAMES];

static void
load(const char *path)
{
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *capture = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const uint8_t *bytes;

	cr_assert_not_null(capture, "%s", error);
	for (unsigned int i = 0; i < LINUX_FRAMES && pcap_next_ex(capture, &header, &bytes) == 1;
	     i++) {
		captured[i].len = header->caplen;
		memcpy(captured[i].bytes, bytes, header->caplen);
	}
	pcap_close(capture);
	tap_start();
	tap.lost_kinds = EVERY_KIND;
}

#define LOAD(name) load(TEST_DATA_DIR "/rxe/" name ".pcap")

static void
replay(struct side *to, unsigned int place)
{
	uint8_t *mac = memset(captured[place].bytes, 0, RTE_ETHER_ADDR_LEN);

	mac[0] = 2;
	mac[5] = to->end.node->index + 1;
	tap_inject(to->end.node, &captured[place]);
	sim_run_for(MILLISECONDS(2));
}

static void
copy_field(unsigned int place, unsigned int field, unsigned int kind, unsigned int from_field)
{
	field_put(body_in(&captured[place]), field,
		  field_get(body_in(&tap_last(kind)->frame), from_field));
}

/* Our last of that kind is Linux's to the byte, but for fields that each host chooses. */
static void
expect_like(unsigned int place, unsigned int kind, const unsigned int *own_fields)
{
	struct raw_frame ours = tap_last(kind)->frame, *theirs = &captured[place];

	cr_assert_eq(ours.len, theirs->len);
	cr_assert(frame_icrc_holds(ours.bytes));
	for (; *own_fields != 0; own_fields++)
		field_put(body_in(&ours), *own_fields, field_get(body_in(theirs), *own_fields));
	/* Whoever starts an exchange chooses its transaction id. */
	if (tap_last(kind)->from == client.end.node)
		memcpy(mad_in(&ours) + 8, mad_in(theirs) + 8, 8);
	cr_expect_arr_eq(mad_in(&ours) - 8, mad_in(theirs) - 8, 8, "the Q_Key and source QP");
	for (unsigned int i = 0; i < MAD_LENGTH; i++)
		cr_expect_eq(mad_in(&ours)[i], mad_in(theirs)[i], "kind %#x, byte %u: %#x, not %#x",
			     kind, i, mad_in(&ours)[i], mad_in(theirs)[i]);
}

#define EXPECT_LIKE(place, kind, ...) \
	expect_like(place, KIND(kind), (const unsigned int[]){__VA_ARGS__})

static const struct rdma_conn_param as_rping = {
	.responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .rnr_retry_count = 7};

static uint32_t
psn_of(unsigned int place)
{
	return field_get(captured[place].bytes + AT_BTH, FIELD(9, 0, 24));
}

Test(cm_wire, we_serve_linuxs_client_as_linux_does)
{
	LOAD("cm-rping");
	replay(&server, LINUX_REQ);
	cr_assert_eq(side_take_request(&server, RDMA_PS_TCP)->param.conn.qp_num, 0x1e);
	side_accept(&server, NULL);
	sim_run_for(MILLISECONDS(2));
	EXPECT_LIKE(LINUX_REP, REP, MSG_SENDER_ID, REP_QPN, REP_PSN, REP_GUID, REP_ACK_DELAY, 0);
	cr_assert_eq(side_qp_attr(&server).sq_psn, psn_of(LINUX_SERVER_READ));
	cr_assert(side_qp_attr(&server).timeout == 19 && side_qp_attr(&server).retry_cnt == 7);

	copy_field(LINUX_RTU, MSG_RECIPIENT_ID, KIND(REP), MSG_SENDER_ID);
	replay(&server, LINUX_RTU);
	side_expect(&server, ESTABLISHED);
	copy_field(LINUX_DREQ, MSG_RECIPIENT_ID, KIND(REP), MSG_SENDER_ID);
	copy_field(LINUX_DREQ, DREQ_RECIPIENT_QPN, KIND(REP), REP_QPN);
	replay(&server, LINUX_DREQ);
	side_expect_end(&server, DISCONNECTED, 0, "192.0.2.1:35425");
	EXPECT_LIKE(LINUX_DREP, DREP, MSG_SENDER_ID, 0);
}

static void
connect_from(enum rdma_port_space ps, uint16_t port)
{
	client.id = side_new_id(&client, ps);
	MUST(prdma_cm_set_option(client.id, PRDMA_CM_ACK_TIMEOUT, 19));
	MUST(prdma_cm_resolve_addr(client.id, address_of("192.0.2.1", port),
				   address_of(SERVER_IP, SERVER_PORT), 0));
	side_expect(&client, ADDR_RESOLVED);
	side_give_qp(&client, ps);
	side_connect(&client, &as_rping);
	sim_settle();
}

Test(cm_wire, we_connect_to_linuxs_server_as_linux_does)
{
	LOAD("cm-rping");
	connect_from(RDMA_PS_TCP, 35425);
	EXPECT_LIKE(LINUX_REQ, REQ, MSG_SENDER_ID, REQ_GUID, REQ_QPN, REQ_PSN, REQ_FLOW_LABEL, 0);
	copy_field(LINUX_REP, MSG_RECIPIENT_ID, KIND(REQ), MSG_SENDER_ID);
	replay(&client, LINUX_REP);
	side_take_response(&client);
	cr_assert_eq(side_qp_attr(&client).sq_psn, psn_of(LINUX_CLIENT_SEND));
	MUST(prdma_cm_disconnect(client.id));
	sim_settle();
	EXPECT_LIKE(LINUX_RTU, RTU, MSG_SENDER_ID, 0);
	EXPECT_LIKE(LINUX_DREQ, DREQ, MSG_SENDER_ID, 0);
	copy_field(LINUX_DREP, MSG_RECIPIENT_ID, KIND(REQ), MSG_SENDER_ID);
	replay(&client, LINUX_DREP);
	side_expect_end(&client, DISCONNECTED, 0, "by this end");
}

Test(cm_wire, a_rejection_is_as_linuxs_both_ways)
{
	LOAD("cm-rej");
	replay(&server, LINUX_REQ);
	EXPECT_LIKE(LINUX_REP, REJ, 0);
	connect_from(RDMA_PS_TCP, 0);
	copy_field(LINUX_REP, MSG_RECIPIENT_ID, KIND(REQ), MSG_SENDER_ID);
	replay(&client, LINUX_REP);
	side_expect_end(&client, REJECTED, 8, "no listener");
}

Test(cm_wire, sidr_is_as_linuxs_both_ways)
{
	struct rdma_ud_param told;

	LOAD("cm-sidr");
	side_listen(&server, RDMA_PS_UDP, SERVER_IP, SERVER_PORT, 0);
	replay(&server, LINUX_REQ);
	side_take_request(&server, RDMA_PS_UDP);
	side_accept(&server, NULL);
	sim_run_for(MILLISECONDS(2));
	EXPECT_LIKE(LINUX_REP, SIDR_REP, SIDR_REP_QPN, 0);

	connect_from(RDMA_PS_UDP, 38892);
	EXPECT_LIKE(LINUX_REQ, SIDR_REQ, MSG_SENDER_ID, 0);
	copy_field(LINUX_REP, SIDR_REP_REQUEST_ID, KIND(SIDR_REQ), MSG_SENDER_ID);
	replay(&client, LINUX_REP);
	told = side_expect(&client, ESTABLISHED)->param.ud;
	cr_assert(told.qp_num == 0x1f && told.qkey == 0x01234567);
}

static void
send_every_kind(void)
{
	sides_request();
	sim_run_for(RESPONSE_TIME + MILLISECONDS(100));
	side_accept(&server, &(struct rdma_conn_param){.responder_resources = 3,
						       .initiator_depth = 2,
						       .rnr_retry_count = 5});
	side_take_response(&client);
	side_expect(&server, ESTABLISHED);
	side_clear(&client);
	side_expect(&server, DISCONNECTED);
	for (unsigned int i = 0; i < 2; i++) {
		side_resolve(&client, i == 0 ? RDMA_PS_TCP : RDMA_PS_UDP, SERVER_IP, 80);
		side_connect(&client, NULL);
		side_await(&client, i == 0 ? RDMA_CM_EVENT_REJECTED : RDMA_CM_EVENT_UNREACHABLE);
	}
}

static void
save(const char *path)
{
	pcap_t *source = pcap_open_dead(DLT_EN10MB, SIM_FRAME_SIZE);
	pcap_dumper_t *file = pcap_dump_open(source, path);

	cr_assert_not_null(file);
	for (unsigned int kind = KIND(REQ); kind <= KIND(SIDR_REP); kind *= 2) {
		const struct raw_frame *frame = &tap_last(kind)->frame;

		pcap_dump((u_char *)file,
			  &(struct pcap_pkthdr){.caplen = frame->len, .len = frame->len},
			  frame->bytes);
	}
	pcap_dump_close(file);
	pcap_close(source);
}

Test(cm_wire, tshark_reads_each_kind)
{
	static const char *const expected[] = {
		"CM: ConnectRequest,0x0050,192.0.2.2,0x03,,,,,\n",
		"CM: MsgRcptAck,,,,,,,,\n",
		"CM: ConnectReject,,,,0x0008,,,,\n",
		"CM: ConnectReply,,,,,0x03,0x02,0x05,\n",
		"CM: ReadyToUse,,,,,,,,\n",
		"CM: DisconnectRequest,,,,,,,,\n",
		"CM: DisconnectReply,,,,,,,,\n",
		"CM: ServiceIDResReq,,,,,,,,\n",
		"CM: ServiceIDResReqResp,,,,,,,,\n",
	};
	char path[] = "/tmp/prdma-cm-XXXXXX", command[512], lines[RTE_DIM(expected)][128] = {""};
	FILE *output;

	if (system("command -v tshark >/dev/null") != 0) { /* NOLINT(cert-env33-c) */
		cr_assert_null(getenv("CI"), "tshark is not installed");
		cr_skip_test("tshark is not installed");
	}
	send_every_kind();
	close(mkstemp(path));
	save(path);
	snprintf(command, sizeof(command),
		 "tshark -r %s -T fields -E separator=, -e _ws.col.Info "
		 "-e infiniband.cm.req.serviceid.dport -e infiniband.cm.req.ip_cm.dip4 "
		 "-e infiniband.cm.req.pppmtu -e infiniband.cm.rej.reason "
		 "-e infiniband.cm.rep.respres -e infiniband.cm.rep.initdepth "
		 "-e infiniband.cm.rep.rnrretrcount -e _ws.malformed 2>/dev/null",
		 path);
	output = popen(command, "r"); /* NOLINT(cert-env33-c): a fixed command */
	for (unsigned int i = 0; i < RTE_DIM(lines); i++)
		if (fgets(lines[i], sizeof(lines[i]), output) == NULL)
			break;
	cr_expect_eq(pclose(output), 0);
	unlink(path);
	for (unsigned int i = 0; i < RTE_DIM(lines); i++)
		cr_expect_str_eq(lines[i], expected[i], "%s is not %s", lines[i], expected[i]);
}
