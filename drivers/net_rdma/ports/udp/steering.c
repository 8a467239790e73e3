/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The members' sockets are one SO_REUSEPORT group, and a classic BPF program gives the place in it
 * of each packet's owner. A packet that reaches another member is passed on through the fabric, so
 * a wrong program only costs time.
 *
 * A new socket comes last. When one closes, the kernel moves the last into its place, and tells
 * nobody. So a member that may have been moved sends a probe to each place, and whoever gets one
 * knows where it is.
 */

#include <linux/filter.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include <infiniband/umad_cm.h>

#include "ports/udp/udp.h"

#define FIRST_PROBE_GAP MILLISECONDS(2)
#define LAST_PROBE_GAP SECONDS(1)
#define PROBE_LIFE MILLISECONDS(100)

/* No BTH starts so, since the opcode and the version do not exist. */
#define PROBE_MAGIC UINT32_C(0xffff7072)

struct probe {
	rte_be32_t magic;
	rte_be32_t place;
	uint64_t secret;
	uint64_t sent_at;
};

/* Where the program finds things in a datagram. A CM message's data follows the MAD's header. */
enum {
	AT_QPN = offsetof(struct bth, qpn),
	AT_MAD = sizeof(struct bth) + sizeof(struct deth),
	AT_CLASS = AT_MAD + offsetof(struct umad_hdr, mgmt_class),
	AT_TID_TAG = AT_MAD + offsetof(struct umad_hdr, tid),
	AT_ATTRIBUTE = AT_MAD + offsetof(struct umad_hdr, attr_id),
	AT_REQUEST_ID_TAG = AT_MAD + sizeof(struct umad_hdr),
	AT_RECIPIENT_ID_TAG = AT_REQUEST_ID_TAG + 4,
	AT_SERVICE_PORT = AT_REQUEST_ID_TAG + 14,
};

#define LOAD(size, at) BPF_STMT(BPF_LD | BPF_##size | BPF_ABS, at)
#define COMPUTE(operation, with) BPF_STMT(BPF_ALU | BPF_##operation | BPF_K, with)
#define SKIP(equal, if_so, if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, equal, if_so, if_not)
#define GO(past) BPF_STMT(BPF_JMP | BPF_JA, past)

/* It leaves a tag in A, or a CM port above the tags. prdma_mad_addressee() has the whole truth. */
static const struct sock_filter prologue[] = {
	LOAD(W, 0),
	SKIP(PROBE_MAGIC, 0, 2),
	LOAD(W, offsetof(struct probe, place)),
	BPF_STMT(BPF_RET | BPF_A, 0),

	LOAD(W, AT_QPN),
	COMPUTE(AND, QPN_MASK),
	SKIP(1, 3, 0),
	COMPUTE(DIV, FABRIC_QPN_BLOCK),
	COMPUTE(MOD, FABRIC_TAGS),
	GO(14),

	LOAD(B, AT_CLASS),
	SKIP(UMAD_CLASS_CM, 2, 0),
	LOAD(B, AT_TID_TAG),
	GO(10),

	LOAD(H, AT_ATTRIBUTE),
	SKIP(UMAD_CM_ATTR_REQ, 1, 0),
	SKIP(UMAD_CM_ATTR_SIDR_REQ, 0, 3),
	LOAD(H, AT_SERVICE_PORT),
	COMPUTE(ADD, FABRIC_TAGS),
	GO(4),

	SKIP(UMAD_CM_ATTR_SIDR_REP, 0, 2),
	LOAD(B, AT_REQUEST_ID_TAG),
	GO(1),
	LOAD(B, AT_RECIPIENT_ID_TAG),
};

struct program {
	unsigned int length;
	struct sock_filter code[RTE_DIM(prologue) + 4 * (size_t)FABRIC_TAGS + 8];
};

static void
append(struct program *program, struct sock_filter instruction)
{
	program->code[program->length++] = instruction;
}

static void
append_rule(struct program *program, uint32_t key, unsigned int place)
{
	append(program, (struct sock_filter)SKIP(key, 0, 1));
	append(program, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, place));
}

static void
write_program(const struct fabric *fabric, struct program *program)
{
	unsigned int count = 0;

	memset(program, 0, sizeof(*program));
	memcpy(program->code, prologue, sizeof(prologue));
	program->length = RTE_DIM(prologue);
	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++) {
		const struct fabric_member *member = &fabric->directory->members[tag];
		unsigned int place = member->udp_place, port = member->listening_port;

		if (place == 0 || !fabric_is_live(fabric, tag))
			continue;
		count++;
		append_rule(program, tag, place - 1);
		if (port != 0)
			append_rule(program, FABRIC_TAGS + port, place - 1);
	}
	/* A QP's packets must keep their order. A MAD's retry should try another, who is not
	 * stopped. */
	append(program, (struct sock_filter)LOAD(W, AT_QPN));
	append(program, (struct sock_filter)COMPUTE(AND, QPN_MASK));
	append(program, (struct sock_filter)SKIP(1, 1, 0));
	append(program, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0));
	append(program, (struct sock_filter)LOAD(W, SKF_AD_OFF + SKF_AD_RANDOM));
	append(program, (struct sock_filter)COMPUTE(MOD, RTE_MAX(count, 1U)));
	append(program, (struct sock_filter)BPF_STMT(BPF_RET | BPF_A, 0));
}

/* It takes no lock. So it looks again, lest it have replaced the program of one who knew better. */
void
udp_steer(struct udp_port *udp)
{
	USE_KEPT_FD(fd, &udp->uplink.socket);
	struct program attached, wanted;

	write_program(udp->fabric, &wanted);
	do {
		struct sock_fprog filter = {wanted.length, wanted.code};

		if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &filter, sizeof(filter)) !=
		    0)
			PRDMA_LOG(WARNING,
				  "udp: the kernel will not steer packets to their processes, so "
				  "they pass them on: %s",
				  strerror(errno));
		attached = wanted;
		write_program(udp->fabric, &wanted);
	} while (memcmp(&attached, &wanted, sizeof(wanted)) != 0);
}

static unsigned int
count_members(const struct fabric *fabric)
{
	unsigned int count = 0;

	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		count += udp_has_member(fabric, tag);
	return count;
}

static int
join_locked(struct udp_port *udp, const char *scope)
{
	struct fabric *fabric = udp->fabric;
	struct fabric_directory *directory = fabric->directory;
	unsigned int others;
	int ret;

	fabric_reap_the_dead(fabric);
	others = count_members(fabric);
	if (others == 0) {
		rte_strscpy(directory->udp_scope, scope, sizeof(directory->udp_scope));
		if (getentropy(&directory->udp_secret, sizeof(directory->udp_secret)) != 0)
			return REFUSE(errno, "udp: no random numbers: %s", strerror(errno));
	} else if (strncmp(directory->udp_scope, scope, sizeof(directory->udp_scope)) != 0) {
		return REFUSE(EBUSY,
			      "udp: the other processes of fabric %s have udp=%.63s: give the "
			      "same, or use another fabric",
			      fabric->name, directory->udp_scope);
	}
	ret = udp_open_receiver(udp, others == 0);
	if (ret != 0)
		return ret;
	directory->members[fabric->tag].udp_place = others + 1;
	udp_steer(udp);
	/* Any of their deaths may move any of us. */
	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		if (udp_has_member(fabric, tag))
			fabric_meet(fabric, tag);
	return 0;
}

int
udp_join_group(struct udp_port *udp)
{
	int ret = fabric_lock(udp->fabric);

	if (ret != 0)
		return ret;
	ret = join_locked(udp, udp->fabric->port->config->udp);
	fabric_unlock(udp->fabric);
	return ret;
}

/* An address of ours that the group hears on. */
static struct ip_address
own_address(const struct udp_port *udp, uint32_t *interface)
{
	const struct address_table *table = &udp->lane->netif->addresses;

	for (unsigned int i = 0; i < table->count; i++) {
		const struct local_address *address = address_table_at(table, i);

		if (address != NULL && !address->tentative && udp_serves(&udp->router, address)) {
			*interface = address->interface;
			return address->ip;
		}
	}
	return ip_loopback(true);
}

static void
send_probes(struct udp_port *udp)
{
	uint32_t interface = 0;
	struct ip_address us = own_address(udp, &interface);
	union socket_address to = udp_socket_address(udp, &us, ROCE_UDP_PORT, interface);
	struct probe probe = {RTE_BE32(PROBE_MAGIC), 0, udp->fabric->directory->udp_secret,
			      system_time(CLOCK_MONOTONIC)};
	USE_KEPT_FD(fd, &udp->uplink.socket);

	for (unsigned int place = count_members(udp->fabric); place-- != 0;) {
		probe.place = rte_cpu_to_be_32(place);
		syscall(SYS_sendto, fd, &probe, sizeof(probe), 0, &to, sizeof(to));
	}
}

/* The place of a member that is stopped may stay wrong, so probes come ever more seldom. */
void
udp_doubt_places(struct udp_port *udp, uint64_t now)
{
	if (now < udp->probe_at)
		return;
	udp->probe_gap = now - udp->probe_at > LAST_PROBE_GAP ?
				 FIRST_PROBE_GAP :
				 RTE_MIN(2 * udp->probe_gap + FIRST_PROBE_GAP, LAST_PROBE_GAP);
	udp->probe_at = now + udp->probe_gap;
	send_probes(udp);
}

/* Only those at the end are moved, and a newcomer may have taken that place before they look. */
static bool
may_have_moved(const struct fabric *fabric)
{
	const struct fabric_member *members = fabric->directory->members;
	unsigned int place = members[fabric->tag].udp_place;

	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		if (tag != fabric->tag && udp_has_member(fabric, tag) &&
		    members[tag].udp_place == place)
			return true;
	return place > count_members(fabric);
}

void
udp_check_place(struct udp_port *udp, uint64_t now)
{
	struct fabric *fabric = udp->fabric;

	if (!may_have_moved(fabric))
		return;
	udp_doubt_places(udp, now);
	time_lower(fabric->watch_at, udp->probe_at);
}

bool
udp_take_probe(struct udp_port *udp, const uint8_t *data, uint32_t len)
{
	struct fabric *fabric = udp->fabric;
	struct probe probe;
	uint8_t place;

	if (len != sizeof(probe))
		return false;
	memcpy(&probe, data, sizeof(probe));
	if (probe.magic != RTE_BE32(PROBE_MAGIC) || probe.secret != fabric->directory->udp_secret)
		return false;
	place = rte_be_to_cpu_32(probe.place) + 1;
	if (system_time(CLOCK_MONOTONIC) - probe.sent_at < PROBE_LIFE &&
	    atomic_exchange(&fabric->directory->members[fabric->tag].udp_place, place) != place)
		udp_steer(udp);
	return true;
}
