/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What a port has lost, in words: a row for each counter that a healthy network leaves at 0. */

#include <inttypes.h>
#include <stdio.h>

#include <rte_string_fns.h>

#include "counters.h"
#include "losses.h"
#include "transport/qp.h"

#define OF_PMD(drop) ((unsigned int)PORT_STAT_COUNT + PMD_DROP_##drop)

enum evidence {
	BY_COUNTER, /* every rise is a loss */
	BY_RECORD,  /* foreign or harmless frames raise it too, and leave no record */
};

struct finding {
	struct net_port *port;
	struct drop_record last;
	char detail[128]; /* what was wrong with that packet */
	struct prdma_loss_status *status;
};

#define DETAIL(finding, ...) snprintf((finding)->detail, sizeof((finding)->detail), __VA_ARGS__)
#define ADVISE(finding, ...) \
	snprintf((finding)->status->advice, sizeof((finding)->status->advice), __VA_ARGS__)

static void
tell_mac(struct finding *finding)
{
	DETAIL(finding, ", to " RTE_ETHER_ADDR_PRT_FMT, RTE_ETHER_ADDR_BYTES(&finding->last.mac));
	ADVISE(finding,
	       "have the sender use " RTE_ETHER_ADDR_PRT_FMT
	       ", or give the port mac=" RTE_ETHER_ADDR_PRT_FMT,
	       RTE_ETHER_ADDR_BYTES(&finding->port->base.netif.mac),
	       RTE_ETHER_ADDR_BYTES(&finding->last.mac));
}

static void
tell_vlan(struct finding *finding)
{
	struct netif *netif = &finding->port->base.netif;
	const struct local_address *ours;
	unsigned int theirs = finding->last.vlan;
	char sender[32] = "send untagged", port[64] = "take the @VLAN off";

	netif_lock(netif);
	ours = address_table_find_on(&netif->addresses, &finding->last.destination, 0);
	if (ours != NULL && ours->vlan != 0)
		snprintf(sender, sizeof(sender), "use VLAN %u", ours->vlan);
	netif_unlock(netif);
	if (theirs != 0) {
		DETAIL(finding, ", on VLAN %u", theirs);
		snprintf(port, sizeof(port), "put @%u after", theirs);
	} else {
		DETAIL(finding, ", untagged");
	}
	ADVISE(finding, "have the sender %s, or %s the addr devarg of %s", sender, port,
	       IP_TEXT(&finding->last.destination));
}

static void
tell_udp_port(struct finding *finding)
{
	DETAIL(finding, ", to port %u", finding->last.udp_port);
}

/* In decimal, as is the next: telemetry hides what is in hexadecimal, since it may be a key. */
static void
tell_pkey(struct finding *finding)
{
	DETAIL(finding, ", with P_Key %u", finding->last.pkey);
}

static void
tell_opcode(struct finding *finding)
{
	DETAIL(finding, ", with opcode %u", finding->last.opcode);
}

static void
tell_length(struct finding *finding)
{
	DETAIL(finding, ", of %u bytes where the port's MTU is %u", finding->last.ip_len,
	       (unsigned int)finding->port->base.netif.mtu);
}

static void
tell_error(struct finding *finding)
{
	DETAIL(finding, ": %s", strerror((int)finding->last.detail));
}

static void
tell_route_mtu(struct finding *finding)
{
	if (finding->last.detail != 0)
		DETAIL(finding, ", whose route has an MTU of %u", finding->last.detail);
}

/* clang-format off */
static const struct kind {
	unsigned int stat; /* an enum net_stat, or OF_PMD() */
	enum evidence evidence;
	const char *fate;
	const char *advice;
	void (*tell)(struct finding *finding);
} kinds[] = {
	{STAT_DROP_WRONG_MAC, BY_RECORD, "dropped for a wrong destination MAC", "", tell_mac},
	{STAT_DROP_WRONG_VLAN, BY_RECORD, "dropped for a wrong VLAN", "", tell_vlan},
	{STAT_DROP_NOT_OURS, BY_RECORD, "sent to an IP address that the port does not have",
	 "correct the sender's destination address, or give the port that addr"},
	{STAT_DROP_WRONG_UDP_PORT, BY_RECORD, "dropped for a wrong UDP port",
	 "have the sender use UDP port 4791", tell_udp_port},
	{STAT_DROP_NO_QP, BY_RECORD, "dropped for naming a QP that does not exist",
	 "check the sender's dest_qp_num, and that this end's QP outlives the sender's"},
	{STAT_DROP_WRONG_PORT, BY_RECORD, "dropped for naming a QP of another port",
	 "have the sender use the address of that QP's port, or change the QP's port_num"},
	{STAT_DROP_BAD_ICRC, BY_RECORD, "dropped for a wrong ICRC", ADVICE_FOR_BAD_ICRC},
	{STAT_DROP_BAD_CHECKSUM, BY_COUNTER, "dropped for a wrong checksum", "look for a bad link"},
	{STAT_DROP_TRUNCATED, BY_RECORD, "dropped for being cut short",
	 "give both ends and the switches the same MTU", tell_length},
	{STAT_DROP_TOO_LONG, BY_COUNTER, "dropped for exceeding the MTU",
	 "raise the mtu devarg, or send less", tell_length},
	{STAT_DROP_FRAGMENT, BY_RECORD, "dropped for being IP fragments",
	 "lower the sender's path MTU"},
	{STAT_DROP_BAD_HEADER, BY_RECORD, "dropped for a malformed header",
	 "check the sender's IP length, and that its BTH has version 0"},
	{STAT_DROP_BAD_OPCODE, BY_RECORD, "dropped for an unknown opcode",
	 "have the sender use an opcode of RC, UC or UD", tell_opcode},
	{STAT_DROP_BAD_LENGTH, BY_RECORD, "dropped for a length that does not suit their headers",
	 "check the sender's UDP length and padding; if it appends no ICRC, give icrc=absent",
	 tell_opcode},
	{STAT_DROP_QP_STATE, BY_COUNTER, "dropped for a QP in RESET, INIT or ERR",
	 "modify QPs to RTR before their peers send"},
	{STAT_DROP_WRONG_PEER, BY_COUNTER, "dropped for not coming from their QP's peer",
	 "check dgid and sgid_index at both ends"},
	{STAT_DROP_WRONG_SERVICE, BY_COUNTER, "dropped for being of another transport than their QP",
	 "check the sender's QP type and dest_qp_num"},
	{STAT_DROP_BAD_PKEY, BY_COUNTER, "dropped for being of another partition",
	 "have the sender use the default P_Key, 65535", tell_pkey},
	{STAT_DROP_BAD_QKEY, BY_COUNTER, "dropped for a wrong Q_Key", "give the sender the QP's qkey"},
	{STAT_DROP_NO_RECEIVE, BY_COUNTER, "dropped for a UC or UD QP with no receive posted",
	 "post receives sooner, or more of them"},
	{STAT_DROP_RECEIVE_TOO_SHORT, BY_COUNTER, "dropped for not fitting their receives",
	 "post larger receives; on UD they need 40 bytes more"},
	{STAT_DROP_INVALID_REQUEST, BY_COUNTER, "dropped as invalid UC requests",
	 "compare the two ends' path MTUs, and see the process's log"},
	{STAT_DROP_ACCESS_DENIED, BY_RECORD, "dropped for a bad rkey, range or access right",
	 "check the sender's rkey and address"},
	{STAT_DROP_BROKEN_MESSAGE, BY_RECORD, "dropped with UC messages that were incomplete",
	 ADVICE_FOR_BROKEN_MESSAGE},
	{STAT_MISSED_PKTS, BY_COUNTER, "missed on UC", ADVICE_FOR_GAP},
	{STAT_PEER_RESTARTS, BY_COUNTER, "taken for duplicates after a sender's restart",
	 ADVICE_FOR_RESTART},
	{STAT_DROP_HANDOVER_FULL, BY_COUNTER, "dropped on the way to another lane",
	 "poll every lane more often"},
	{STAT_DROP_INPUT_FULL, BY_COUNTER, "dropped between prdma_net_input() and their lane",
	 "run every lane more often"},
	{STAT_DROP_NO_BUFFER, BY_COUNTER, "dropped because no mbuf was free", "raise the mbufs devarg"},
	{STAT_DROP_NO_NEIGHBOUR, BY_COUNTER, "dropped because the next hop never answered",
	 "run \"prdma neighbour\" to find it, and check its address and VLAN"},
	{STAT_DROP_TX_STALLED, BY_COUNTER, "dropped because the port stopped transmitting",
	 "check that the port transmits"},
	{STAT_ICMP_PORT_CLOSED, BY_COUNTER, "refused by a host whose UDP port 4791 is closed",
	 "start the peer first, with \"prdma run --udp\", and open that port in its firewall"},
	{STAT_ICMP_UNREACHABLE, BY_COUNTER, "returned as undeliverable",
	 "check the peer's address, the routes, and the firewalls for UDP port 4791", tell_error},
	{STAT_DROP_OVER_ROUTE_MTU, BY_COUNTER, "dropped for exceeding their route's MTU",
	 "lower the QP's path MTU to 96 less than that, or raise the MTU of the whole path",
	 tell_route_mtu},
	{STAT_DROP_SOCKET_REFUSED, BY_COUNTER, "refused by this host's kernel",
	 "check this host's routes and firewall", tell_error},
	{STAT_DROP_SOCKET_FULL, BY_COUNTER, "dropped by the kernel, because the socket was full",
	 "raise net.core.rmem_max, or lower the senders' window devarg"},
	{STAT_DROP_UNCONFIRMED_ID, BY_COUNTER, "dropped because their IPv4 ID could not be confirmed",
	 "look for a bad link or a NAT; if the sender's IDs are random, use IPv6"},
	{STAT_DROP_OWN_SOURCE, BY_COUNTER, "dropped for coming by UDP from this host itself",
	 "run both programs as one user on one fabric, or in different network namespaces"},
	{STAT_DROP_INJECTED_RX, BY_COUNTER, "dropped on purpose, on arrival",
	 "set the drop_rx devarg to 0"},
	{STAT_DROP_INJECTED_TX, BY_COUNTER, "dropped on purpose, before sending",
	 "set the drop_tx devarg to 0"},
	{OF_PMD(MISSED), BY_COUNTER, "dropped by the port, whose Rx ring was full",
	 "poll more often, make the ring larger (the rxd devarg), or slow the sender"},
	{OF_PMD(NO_MBUF), BY_COUNTER, "dropped because the Rx queue's pool was empty",
	 "make that pool larger (the mbufs devarg), or hold fewer of its mbufs"},
	{OF_PMD(ERROR), BY_COUNTER, "dropped by the port as damaged or too long",
	 "give the port an MTU of at least the sender's path MTU plus 96, or look for a bad link"},
};

static const char *const pmd_names[PMD_DROPS] = {
	[PMD_DROP_MISSED] = "rx_missed_errors",
	[PMD_DROP_NO_MBUF] = "rx_mbuf_allocation_errors",
	[PMD_DROP_ERROR] = "rx_errors",
};
/* clang-format on */

static const char *
counter_name(unsigned int stat)
{
	return stat < PORT_STAT_COUNT ? net_stat_name(stat) : pmd_names[stat - PORT_STAT_COUNT];
}

/* They come from the port's set, whose totals survive a reset of the PMD's. */
static int
read_pmd_drops(struct net_port *port, uint64_t *counts)
{
	unsigned int room = PORT_STAT_COUNT + port->own_stat_count;
	struct prdma_stat *stats;
	int count;

	memset(counts, 0, PMD_DROPS * sizeof(*counts));
	if (port->own_stat_count == 0)
		return 0;
	stats = calloc(room, sizeof(*stats));
	if (stats == NULL)
		return REFUSE(ENOMEM, "no memory to read the port's counters");
	/* If the PMD does not answer, its last totals will do. */
	prdma_refresh_port_stats(port_core(port), port->base.number);
	count = prdma_query_port_stats(port_core(port), port->base.number, stats, room);
	for (int i = 0; i < RTE_MIN(count, (int)room); i++)
		for (unsigned int drop = 0; drop < PMD_DROPS; drop++)
			if (strcmp(stats[i].name, pmd_names[drop]) == 0)
				counts[drop] = stats[i].value;
	free(stats);
	return RTE_MIN(count, 0);
}

/*
 * A router, or a kernel that shares our MAC, gets RoCE for other addresses too. It is meant for us
 * if it comes from the peer of the QP that it names, and that QP hears nothing meanwhile.
 */
static bool
is_awaited(struct transport *transport, const struct drop_record *record)
{
	const struct net_qp *qp;
	struct id_entry *entry;
	bool awaited = false;

	transport_lock_lanes(transport);
	entry = id_table_find(&transport->qps, record->qpn);
	qp = entry != NULL ? container_of(entry, struct net_qp, entry) : NULL;
	if (qp != NULL && !lane_is_side(qp->lane) && qp->service == SERVICE_UD) {
		awaited = qp->heard_at == 0;
	} else if (qp != NULL && !lane_is_side(qp->lane) && qp->path.header.ip_offset != 0) {
		struct ip_address peer = template_destination(&qp->path.header);

		awaited = ip_equal(&peer, &record->source) &&
			  (qp->heard_at == 0 || qp->heard_at + SECONDS(1) < record->at);
	}
	transport_unlock_lanes(transport);
	return awaited;
}

/* When it last happened, or 0. What leaves no record is dated from when it is first found. */
static uint64_t
date(struct finding *finding, const struct kind *kind, uint64_t count, uint64_t now)
{
	struct drop_log *log = &finding->port->base.drops;
	struct drop_level *level = &log->levels[kind->stat];
	uint64_t at;

	fair_lock(&log->lock);
	finding->last = (struct drop_record){0};
	if (kind->stat < PORT_STAT_COUNT)
		finding->last = log->records[kind->stat];
	if (count > level->count)
		*level = (struct drop_level){
			count, finding->last.at > level->rose_at ? finding->last.at : now};
	at = RTE_MAX(finding->last.at, kind->evidence == BY_COUNTER ? level->rose_at : 0);
	fair_unlock(&log->lock);
	return at;
}

static void
describe(struct finding *finding, const struct kind *kind)
{
	struct prdma_loss_status *status = finding->status;
	const struct drop_record *last = &finding->last;
	char amount[48] = "frames have", qp[24] = "";
	size_t used;

	rte_strscpy(status->counter, counter_name(kind->stat), sizeof(status->counter));
	rte_strscpy(status->advice, kind->advice, sizeof(status->advice));
	/* These two do not count the frames that the sentence is about. */
	if (kind->stat != STAT_DROP_NOT_OURS && kind->stat != STAT_PEER_RESTARTS)
		snprintf(amount, sizeof(amount), "so far %" PRIu64 " %s", status->count,
			 status->count == 1 ? "frame has" : "frames have");
	used = snprintf(status->reason, sizeof(status->reason), "%s been %s (%s)", amount,
			kind->fate, status->counter);
	if (last->at == 0)
		return;
	if (kind->tell != NULL)
		kind->tell(finding);
	if (last->is_of_socket) {
		memcpy(status->source.raw, &last->source, sizeof(status->source));
		snprintf(status->reason + used, sizeof(status->reason) - used,
			 "; the last peer was %s%s", IP_TEXT(&last->source), finding->detail);
		return;
	}
	if (last->has_bth)
		snprintf(qp, sizeof(qp), "QP %u at ", last->qpn);
	status->qp_num = last->qpn;
	memcpy(status->source.raw, &last->source, sizeof(status->source));
	snprintf(status->reason + used, sizeof(status->reason) - used,
		 "; the last was from %s for %s%s%s", IP_TEXT(&last->source), qp,
		 IP_TEXT(&last->destination), finding->detail);
}

int
net_next_loss(struct prdma_device *core, uint8_t number, uint64_t *cursor,
	      struct prdma_loss_status *status)
{
	struct finding finding = {.port = net_port_of(core, number), .status = status};
	uint64_t totals[STAT_COUNT], of_pmd[PMD_DROPS], now;
	int ret = read_pmd_drops(finding.port, of_pmd);

	if (ret != 0)
		return ret;
	net_sum_lanes(finding.port->base.lanes, finding.port->base.lane_count, totals);
	prdma_query_clock(core, &now);
	while (*cursor < RTE_DIM(kinds)) {
		const struct kind *kind = &kinds[(*cursor)++];
		uint64_t count = kind->stat < PORT_STAT_COUNT ?
					 totals[kind->stat] :
					 of_pmd[kind->stat - PORT_STAT_COUNT];
		uint64_t at = date(&finding, kind, count, now);

		if (at == 0 || (kind->stat == STAT_DROP_NOT_OURS &&
				!is_awaited(transport_of(core), &finding.last)))
			continue;
		status->count = count;
		status->age_ns = now - RTE_MIN(at, now);
		status->troubled = status->age_ns <= LOSS_REMEMBERED;
		describe(&finding, kind);
		return 0;
	}
	return -ENOENT;
}
