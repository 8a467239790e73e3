/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_WIRE_STATS_H
#define NET_RDMA_WIRE_STATS_H

/*
 * What is counted. Each lane has its own copy, changed under its lock. Where Soft-RoCE or mlx5
 * counts the same thing, the name is theirs. doc/reference/counters.md says what each one means.
 */

#include <stdint.h>

#include <stdbool.h>

/* clang-format off */

/* Each QP keeps these for itself too. The first seven, which count all the time, share a line. */
#define QP_STATS(X) \
	X(SENT_PKTS,			"sent_pkts") \
	X(SENT_BYTES,			"sent_bytes") \
	X(RCVD_PKTS,			"rcvd_pkts") \
	X(RCVD_BYTES,			"rcvd_bytes") \
	X(RDMA_SENDS,			"rdma_sends") \
	X(RDMA_RECVS,			"rdma_recvs") \
	X(RX_WRITE_REQUESTS,		"rx_write_requests") \
	X(RX_READ_REQUESTS,		"rx_read_requests") \
	X(RX_ATOMIC_REQUESTS,		"rx_atomic_requests") \
	X(RETRANSMITTED_PKTS,		"retransmitted_pkts") \
	X(LOSS_PROBES,			"loss_probes") \
	X(LOCAL_ACK_TIMEOUT_ERR,	"local_ack_timeout_err") \
	X(DUPLICATE_REQUEST,		"duplicate_request") \
	X(OUT_OF_SEQ_REQUEST,		"out_of_seq_request") \
	X(MISSED_PKTS,			"missed_pkts") \
	X(PEER_RESTARTS,		"peer_restarts") \
	X(PATH_MTU_ERR,			"path_mtu_err") \
	X(RCVD_SEQ_ERR,			"rcvd_seq_err") \
	X(IMPLIED_NAK_SEQ_ERR,		"implied_nak_seq_err") \
	X(SEND_RNR_ERR,			"send_rnr_err") \
	X(RCVD_RNR_ERR,			"rcvd_rnr_err") \
	X(RNR_WAIT_US,			"rnr_wait_us") \
	X(NP_ECN_MARKED_ROCE_PACKETS,	"np_ecn_marked_roce_packets") \
	X(NP_CNP_SENT,			"np_cnp_sent") \
	X(RP_CNP_HANDLED,		"rp_cnp_handled") \
	X(RP_CNP_IGNORED,		"rp_cnp_ignored") \
	X(RETRY_EXCEEDED_ERR,		"retry_exceeded_err") \
	X(RETRY_RNR_EXCEEDED_ERR,	"retry_rnr_exceeded_err") \
	X(QP_ERRORS,			"qp_errors")

#define PORT_STATS(X) \
	QP_STATS(X) \
	X(LINK_DOWNED,			"link_downed") \
	X(DIRECT_REQUESTS,		"direct_requests") \
	X(HANDED_OVER_PKTS,		"handed_over_pkts") \
	X(ZERO_COPY_PKTS,		"zero_copy_pkts") \
	X(HELD_PKTS,			"held_pkts") \
	X(KEPT_PKTS,			"kept_pkts") \
	X(HOLD_SHORTAGES,		"hold_shortages") \
	X(SELECTIVE_OFFERS,		"selective_offers") \
	X(SELECTIVE_REPORTS,		"selective_reports") \
	X(SELECTIVE_LOSSES,		"selective_losses") \
	X(TX_SHORTAGES,			"tx_shortages") \
	X(NEIGHBOUR_REQUESTS_SENT,	"neighbour_requests_sent") \
	X(NEIGHBOUR_REPLIES_SENT,	"neighbour_replies_sent") \
	X(NEIGHBOUR_UPDATES,		"neighbour_updates") \
	X(GROUP_REPORTS_SENT,		"group_reports_sent") \
	X(PING_REPLIES_SENT,		"ping_replies_sent") \
	X(SERVED_RX_PKTS,		"served_rx_pkts") \
	X(SERVED_TX_PKTS,		"served_tx_pkts") \
	X(UDP_FORWARDED_PKTS,		"udp_forwarded_pkts") \
	X(UDP_ID_QUERIES,		"udp_id_queries") \
	X(ICMP_PORT_CLOSED,		"icmp_port_closed") \
	X(ICMP_UNREACHABLE,		"icmp_unreachable") \
	X(INJECTED_REORDERS,		"injected_reorders") \
	X(INJECTED_CORRUPTIONS,		"injected_corruptions") \
	X(DROP_TRUNCATED,		"drop_truncated") \
	X(DROP_TOO_LONG,		"drop_too_long") \
	X(DROP_NOT_OURS,		"drop_not_ours") \
	X(DROP_OTHER_PROTOCOL,		"drop_other_protocol") \
	X(DROP_WRONG_MAC,		"drop_wrong_mac") \
	X(DROP_WRONG_VLAN,		"drop_wrong_vlan") \
	X(DROP_WRONG_UDP_PORT,		"drop_wrong_udp_port") \
	X(DROP_BAD_HEADER,		"drop_bad_header") \
	X(DROP_BAD_CHECKSUM,		"drop_bad_checksum") \
	X(DROP_FRAGMENT,		"drop_fragment") \
	X(DROP_BAD_OPCODE,		"drop_bad_opcode") \
	X(DROP_BAD_LENGTH,		"drop_bad_length") \
	X(DROP_BAD_ICRC,		"drop_bad_icrc") \
	X(DROP_BAD_PKEY,		"drop_bad_pkey") \
	X(DROP_BAD_QKEY,		"drop_bad_qkey") \
	X(DROP_NO_QP,			"drop_no_qp") \
	X(DROP_QP_STATE,		"drop_qp_state") \
	X(DROP_WRONG_SERVICE,		"drop_wrong_service") \
	X(DROP_WRONG_PEER,		"drop_wrong_peer") \
	X(DROP_WRONG_PORT,		"drop_wrong_port") \
	X(DROP_STALE_RESPONSE,		"drop_stale_response") \
	X(DROP_EARLY_RESPONSE,		"drop_early_response") \
	X(DROP_STALE_REQUEST,		"drop_stale_request") \
	X(DROP_NO_RECEIVE,		"drop_no_receive") \
	X(DROP_RECEIVE_TOO_SHORT,	"drop_receive_too_short") \
	X(DROP_BROKEN_MESSAGE,		"drop_broken_message") \
	X(DROP_INVALID_REQUEST,		"drop_invalid_request") \
	X(DROP_ACCESS_DENIED,		"drop_access_denied") \
	X(DROP_HANDOVER_FULL,		"drop_handover_full") \
	X(DROP_INPUT_FULL,		"drop_input_full") \
	X(DROP_NO_BUFFER,		"drop_no_buffer") \
	X(DROP_NO_NEIGHBOUR,		"drop_no_neighbour") \
	X(DROP_TX_STALLED,		"drop_tx_stalled") \
	X(DROP_PEER_STALLED,		"drop_peer_stalled") \
	X(DROP_NO_SHARED_MEMORY,	"drop_no_shared_memory") \
	X(DROP_NOT_SERVED,		"drop_not_served") \
	X(DROP_BAD_RING,		"drop_bad_ring") \
	X(DROP_SOCKET_FULL,		"drop_socket_full") \
	X(DROP_SOCKET_REFUSED,		"drop_socket_refused") \
	X(DROP_OVER_ROUTE_MTU,		"drop_over_route_mtu") \
	X(DROP_UNCONFIRMED_ID,		"drop_unconfirmed_id") \
	X(DROP_OWN_SOURCE,		"drop_own_source") \
	X(DROP_INJECTED_RX,		"drop_injected_rx") \
	X(DROP_INJECTED_TX,		"drop_injected_tx")

/* These belong to no port. */
#define DEVICE_STATS(X) \
	X(CQ_OVERRUNS,			"cq_overruns") \
	X(MEMORY_FAULTS,		"memory_faults")

#define NET_STATS(X) PORT_STATS(X) DEVICE_STATS(X)

/* Each follows one of QP_STATS() for as long as it is on. */
#define OPTIONAL_STATS(X) \
	X(SENT_PKTS,			"rdma_tx_packets") \
	X(SENT_BYTES,			"rdma_tx_bytes") \
	X(RCVD_PKTS,			"rdma_rx_packets") \
	X(RCVD_BYTES,			"rdma_rx_bytes") \
	X(NP_ECN_MARKED_ROCE_PACKETS,	"cc_rx_ce_pkts") \
	X(RP_CNP_HANDLED,		"cc_rx_cnp_pkts") \
	X(NP_CNP_SENT,			"cc_tx_cnp_pkts")

enum net_stat {
	STAT_NONE, /* what a check returns when it finds no reason to drop */
#define X(id, name) STAT_##id,
	NET_STATS(X)
#undef X
	STAT_COUNT,
	QP_STAT_COUNT = STAT_QP_ERRORS + 1,
	FIRST_DROP_STAT = STAT_DROP_TRUNCATED,
	PORT_STAT_COUNT = STAT_CQ_OVERRUNS,
};
/* clang-format on */

const char *net_stat_name(enum net_stat stat);
bool net_has_stat_named(const char *name);

#endif /* NET_RDMA_WIRE_STATS_H */
