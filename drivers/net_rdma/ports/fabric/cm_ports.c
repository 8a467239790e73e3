/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Who has which CM port on which address. A claim is one atomic word in an open hash table, so it
 * takes no lock, and a member that is stopped or killed leaves nothing half done.
 *
 * A claim is entered as pending, and then looks for rivals. Of two that are entered at once, at
 * least one sees the other, since all of this is sequentially consistent.
 */

#include <unistd.h>

#include <prdma_cm.h>

#include "ports/fabric/fabric.h"

enum {
	CLAIM_TRIES = 32
};

union claim_word {
	uint64_t bits; /* 0 in a free slot */
	struct {
		uint32_t address;
		uint16_t port;
		uint8_t tag;
		uint8_t flags : 5;
		uint8_t space : 2;
		uint8_t is_pending : 1;
	};
};

/* The first stands for any other, which nobody claims. */
static const uint64_t spaces[] = {0, RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB};

static union claim_word
pack(const struct prdma_port_claim *claim, unsigned int tag)
{
	union claim_word word = {0};

	word.address = claim->address;
	word.port = (uint16_t)claim->service_id;
	word.tag = tag;
	word.flags = claim->flags;
	for (unsigned int i = 0; i < RTE_DIM(spaces); i++)
		if (spaces[i] == claim->service_id >> 16)
			word.space = i;
	return word;
}

static struct prdma_port_claim
unpack(union claim_word word)
{
	return (struct prdma_port_claim){spaces[word.space] << 16 | word.port, word.address,
					 word.flags};
}

/* Each port goes round the whole table by a stride of its own, so a busy one crowds no other. */
static _Atomic uint64_t *
slot_of(const struct fabric *fabric, union claim_word word, uint32_t probe)
{
	uint32_t hash = (word.port + 1U) * UINT32_C(0x9e3779b1);
	uint32_t first = word.port + word.space * (FABRIC_CLAIMS / 2U);

	return &fabric->directory->claims[(first + probe * (hash >> 16 | 1)) % FABRIC_CLAIMS];
}

static _Atomic uint16_t *
last_probe_of(const struct fabric *fabric, union claim_word word)
{
	return &fabric->directory->last_probes[word.port % FABRIC_PORT_CLASSES];
}

/* NULL if the table is full. */
static _Atomic uint64_t *
enter(struct fabric *fabric, union claim_word word)
{
	_Atomic uint16_t *last_probe = last_probe_of(fabric, word);

	for (uint32_t probe = 0; probe < FABRIC_CLAIMS; probe++) {
		_Atomic uint64_t *slot = slot_of(fabric, word, probe);
		uint16_t last;

		if (atomic_load(slot) != 0 ||
		    !atomic_compare_exchange_strong(slot, &(uint64_t){0}, word.bits))
			continue;
		last = atomic_load(last_probe);
		while (last < probe && !atomic_compare_exchange_weak(last_probe, &last, probe))
			;
		return slot;
	}
	return NULL;
}

/* Its owner may have been killed, with nobody there to notice. */
static bool
is_alive(struct fabric *fabric, unsigned int tag)
{
	if (fabric_is_live(fabric, tag) && !fabric_tag_is_held(fabric, tag) &&
	    fabric_lock(fabric) == 0) {
		fabric_reap_if_dead(fabric, tag);
		fabric_unlock(fabric);
	}
	return fabric_is_live(fabric, tag);
}

/* What prdma_claims_clash() says of another member's claim; "may_pass" if that is only pending. */
static int
find_rival(struct fabric *fabric, union claim_word ours, bool *may_pass)
{
	struct prdma_port_claim claim = unpack(ours);
	uint32_t last = atomic_load(last_probe_of(fabric, ours));

	for (uint32_t probe = 0; probe <= last; probe++) {
		union claim_word word = {atomic_load(slot_of(fabric, ours, probe))};
		struct prdma_port_claim other = unpack(word);
		int clash = word.tag != fabric->tag ? prdma_claims_clash(&claim, &other) : 0;

		if (clash != 0 && is_alive(fabric, word.tag)) {
			*may_pass = word.is_pending;
			return clash;
		}
	}
	return 0;
}

/* A member that listened there before would get them first, and it may be stopped. */
static void
steer_requests_here(struct fabric *fabric, uint16_t port)
{
	struct fabric_member *members = fabric->directory->members;

	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		atomic_compare_exchange_strong(&members[tag].listening_port, &(uint16_t){port}, 0);
	members[fabric->tag].listening_port = port;
	fabric->uplink->note_listener(fabric->uplink);
}

int
fabric_claim_port(struct prdma_sharing *sharing, const struct prdma_port_claim *claim)
{
	struct fabric *fabric = fabric_of_sharing(sharing);
	union claim_word settled = pack(claim, fabric->tag), pending = settled;

	if (fabric->state != FABRIC_JOINED)
		return 0;
	pending.is_pending = true;
	for (unsigned int tries = 1;; tries++) {
		_Atomic uint64_t *slot = enter(fabric, pending);
		bool may_pass = false;
		int ret;

		if (slot == NULL)
			return REFUSE(ENOSPC, "fabric %s has its %d bound CM ids: destroy some",
				      fabric->name, FABRIC_CLAIMS);
		ret = find_rival(fabric, settled, &may_pass);
		atomic_store(slot, ret == 0 ? settled.bits : 0);
		if (ret == 0 && (claim->flags & PRDMA_CLAIM_LISTENING) != 0 &&
		    fabric->uplink != NULL)
			steer_requests_here(fabric, (uint16_t)claim->service_id);
		if (!may_pass || tries == CLAIM_TRIES)
			return ret;
		/* Both may have stood back, so each waits a time of its own. */
		usleep(fabric->tag * tries);
	}
}

void
fabric_release_port(struct prdma_sharing *sharing, const struct prdma_port_claim *claim)
{
	struct fabric *fabric = fabric_of_sharing(sharing);
	union claim_word word = pack(claim, fabric->tag);
	uint32_t last;

	if (fabric->state != FABRIC_JOINED)
		return;
	last = atomic_load(last_probe_of(fabric, word));
	for (uint32_t probe = 0; probe <= last; probe++) {
		_Atomic uint64_t *slot = slot_of(fabric, word, probe);

		if (atomic_load(slot) == word.bits &&
		    atomic_compare_exchange_strong(slot, &(uint64_t){word.bits}, 0))
			return;
	}
}

unsigned int
fabric_listener(const struct fabric *fabric, const struct prdma_port_claim *request)
{
	union claim_word wanted = pack(request, 0);
	uint32_t last = atomic_load(last_probe_of(fabric, wanted));

	for (uint32_t probe = 0; probe <= last; probe++) {
		union claim_word word = {atomic_load(slot_of(fabric, wanted, probe))};
		struct prdma_port_claim claim = unpack(word);

		if (!word.is_pending && prdma_claim_hears(&claim, request) &&
		    fabric_is_live(fabric, word.tag))
			return word.tag;
	}
	return 0;
}

void
fabric_release_ports_of(struct fabric *fabric, unsigned int tag)
{
	_Atomic uint64_t *claims = fabric->directory->claims;

	for (unsigned int i = 0; i < FABRIC_CLAIMS; i++) {
		union claim_word word = {atomic_load_explicit(&claims[i], memory_order_relaxed)};

		if (word.tag == tag)
			atomic_compare_exchange_strong(&claims[i], &word.bits, 0);
	}
}
