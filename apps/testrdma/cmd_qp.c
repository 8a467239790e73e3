/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdio.h>

#include "common/failure.h"
#include "testrdma/command.h"
#include "testrdma/format.h"
#include "testrdma/named_qp.h"

#define MAX_24_BITS 0xffffff

static int
create_qp(const struct args *args)
{
	const struct qp_wish wish = {
		.type = IBV_QPT_RC + arg(args, "type").integer,
		.receives = arg(args, "receives").integer,
		.owner = arg(args, "owner").text,
		.has_lane = arg_given(args, "lane"),
		.lane = arg(args, "lane").integer,
		.has_qp_num = arg_given(args, "qpn"),
		.qp_num = arg(args, "qpn").integer,
		.has_rkey = arg_given(args, "rkey"),
		.rkey = arg(args, "rkey").integer,
		.has_address = arg_given(args, "address"),
		.address = arg(args, "address").integer,
		.qkey = arg(args, "qkey").integer,
	};
	const char *name = arg(args, "NAME").text;
	struct named_qp *qp;

	if (wish.type != IBV_QPT_UD && arg_given(args, "qkey"))
		return fail("only a UD QP has a qkey");
	if (wish.type == IBV_QPT_UD && wish.receives == RECEIVES_REFILLED)
		return fail("refill is for WRITEs, which UD lacks: use \"receives mbufs\"");
	qp = named_qp_create(name, arg(args, "DEVICE").dev, &wish);
	if (qp == NULL)
		return -1;
	printf("%s: QP %u on %s, lane %u\n", name, prdma_qp_num(qp->ep.qp),
	       prdma_device_name(qp->ep.dev), qp->ep.lane);
	return 0;
}

static int
destroy_qp(const struct args *args)
{
	named_qp_destroy(arg(args, "QP").qp);
	return 0;
}

static struct connection_options
connection_options(const struct args *args)
{
	return (struct connection_options){
		.path_mtu = arg_given(args, "mtu") ? IBV_MTU_256 + arg(args, "mtu").integer : 0,
		.sgid_index = arg_given(args, "gid") ? arg(args, "gid").integer : 0,
		.timeout = arg(args, "timeout").integer,
		.retry_cnt = arg(args, "retry").integer,
		.rnr_retry = arg(args, "rnr-retry").integer,
	};
}

static int
connect_local(const struct args *args)
{
	struct named_qp *qp = arg(args, "QP").qp, *peer = arg(args, "PEER").qp;
	const struct connection_options options = connection_options(args);

	if (qp == peer)
		return fail("%s cannot be its own peer: create a second QP", qp->name);
	if (qp->ep.type != peer->ep.type)
		return fail("%s is %s, and %s is %s", qp->name, prdma_qp_type_str(qp->ep.type),
			    peer->name, prdma_qp_type_str(peer->ep.type));
	if (named_qp_check_unconnected(qp) < 0 || named_qp_check_unconnected(peer) < 0 ||
	    endpoint_connect_pair(&qp->ep, &peer->ep, arg(args, "psn").integer, &options) < 0)
		return -1;
	qp->local_peer = peer;
	qp->peer_key = named_qp_key(peer);
	peer->local_peer = qp;
	peer->peer_key = named_qp_key(qp);
	return 0;
}

/* Without one, the library explains why GID 0 will not do. */
static uint8_t
first_gid_like(struct prdma_device *dev, const union ibv_gid *peer)
{
	struct ibv_port_attr port = {0};
	union ibv_gid gid;

	prdma_query_port(dev, ENDPOINT_PORT, &port);
	for (int index = 0; index < port.gid_tbl_len; index++)
		if (prdma_query_gid(dev, ENDPOINT_PORT, index, &gid) == 0 &&
		    gid_is_ipv4(&gid) == gid_is_ipv4(peer))
			return index;
	return 0;
}

static int
connect_remote(const struct args *args)
{
	struct connection_options options = connection_options(args);
	struct named_qp *qp = arg(args, "QP").qp;
	struct endpoint_address peer = {
		.gid = arg(args, "ADDRESS").gid,
		.qp_num = arg(args, "QPN").integer,
		.psn = arg(args, "peer-psn").integer,
	};

	if (!arg_given(args, "gid"))
		options.sgid_index = first_gid_like(qp->ep.dev, &peer.gid);
	if (named_qp_check_unconnected(qp) < 0)
		return -1;
	return endpoint_connect(&qp->ep, arg(args, "psn").integer, &peer, &options);
}

enum wanted_state {
	WANT_ERROR,
	WANT_RESET,
};

static int
modify_qp(const struct args *args)
{
	struct named_qp *qp = arg(args, "QP").qp;

	if (arg(args, "STATE").integer == WANT_RESET)
		return named_qp_reset(qp);
	return endpoint_set_state(&qp->ep, IBV_QPS_ERR);
}

static const struct param_type service_type = CHOICES("TYPE", "rc", "uc", "ud");
static const struct param_type receives_type =
	CHOICES("KIND", [RECEIVES_POSTED] = "posted", [RECEIVES_REFILLED] = "refill",
		[RECEIVES_MBUFS] = "mbufs");
static const struct param_type mtu_type = CHOICES("BYTES", "256", "512", "1024", "2048", "4096");
static const struct param_type state_type =
	CHOICES("STATE", [WANT_ERROR] = "error", [WANT_RESET] = "reset");

/* clang-format off */
#define CONNECTION_PARAMS \
	{"psn", &integer_type, "the first PSN to send", "0", 0, MAX_24_BITS}, \
	{"gid", &integer_type, "the GID to send from, if not the first that suits", .most = UINT8_MAX}, \
	{"mtu", &mtu_type, "the path MTU, if not the port's"}, \
	ACK_TIMEOUT, \
	{"retry", &integer_type, "resends after a timeout", "7", 0, 7}, \
	{"rnr-retry", &integer_type, "resends when the peer has no receive; 7 is for ever", "7", 0, 7}

static const struct command commands[] = {
	{"create qp", create_qp, "Make a QP, with a CQ and a buffer of its own", {
		{"NAME", &text_type, "what to call it", .most = PRDMA_NAME_SIZE - 1},
		DEVICE,
		{"lane", &integer_type, "its lane, if not the next in turn", .most = UINT16_MAX},
		{"owner", &text_type, "the owner to list, if not this process", .most = PRDMA_NAME_SIZE - 1},
		{"type", &service_type, "its transport", "rc"},
		{"qpn", &integer_type, "its number, if not the next", .most = MAX_24_BITS},
		{"rkey", &integer_type, "its buffer's key, if not random", .most = UINT32_MAX},
		{"address", &integer_type, "where that key has the buffer; with rkey, 0"},
		{"qkey", &integer_type, "for UD, at both ends", "0x11111111", 0, UINT32_MAX},
		{"receives", &receives_type, "posted, or a queue that fills itself", "posted"},
	}},
	{"connect local", connect_local, "Connect two QPs of this process", {
		QP,
		{"PEER", &qp_type},
		CONNECTION_PARAMS,
	}},
	{"connect remote", connect_remote, "Connect a QP to one elsewhere, which must do likewise", {
		QP,
		{"ADDRESS", &address_type, "the peer's IPv4 or IPv6 address"},
		{"QPN", &integer_type, "the peer's QP number", .most = MAX_24_BITS},
		{"peer-psn", &integer_type, "the first PSN to expect", "0", 0, MAX_24_BITS},
		CONNECTION_PARAMS,
	}},
	{"modify qp", modify_qp, "Move a QP to the error or the reset state", {
		QP,
		{"STATE", &state_type},
	}},
	{"destroy qp", destroy_qp, "Destroy a QP and all that came with it", {QP}},
	{NULL},
};
/* clang-format on */

const struct topic qp_topic = {"Queue pairs", commands};
