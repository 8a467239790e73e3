/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The teardowns of connections to other hosts. A member keeps its own in journals, which it takes
 * as it needs them and writes without a lock. When it has gone, the server or a member with a UDP
 * socket becomes their owner and executes them, and if it goes in turn leaves the rest to the next.
 * There may be nobody, so a member that sees its death coming also sends its own.
 */

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <infiniband/umad_types.h>

#include "ports/fabric/fabric.h"

/* Nobody waits for answers to those, so they go twice, in bursts that a small socket buffer holds.
 */
enum {
	LAST_ROUNDS = 2,
	LAST_BURST = 32,
	LAST_PAUSE_US = 1000,
	LAST_MOST = 1000 * LAST_BURST,
};

union handle {
	uint64_t bits;
	struct {
		uint32_t life;
		uint16_t journal;
		uint8_t index;
		bool is_set;
	};
};

static_assert(FABRIC_RECORDS_PER_JOURNAL <= UINT8_MAX, "a handle has one byte for the index");

static union handle
handle_of(const struct fabric *fabric, unsigned int journal, unsigned int index)
{
	return (union handle){
		.life = fabric->journals.life, .journal = journal, .index = index, .is_set = true};
}

static struct prdma_teardown *
record_of(const struct fabric *fabric, union handle handle)
{
	if (!handle.is_set || handle.life != fabric->journals.life)
		return NULL;
	return &fabric->journals.mapped[handle.journal][handle.index];
}

/* The owner is entered first, so that if we die here, whoever reaps us frees the slot. */
static int
take_journal_locked(struct fabric *fabric)
{
	for (unsigned int number = 0; number < FABRIC_JOURNALS; number++) {
		struct fabric_journal *journal = &fabric->directory->journals[number];
		struct prdma_teardown *records;

		if (journal->owner != JOURNAL_FREE)
			continue;
		journal->count = 0;
		journal->owner = fabric->tag;
		records = fabric_take_slots(fabric, fabric_journal_number(number), FABRIC_SLOT,
					    &journal->slot);
		if (records == NULL) {
			journal->owner = JOURNAL_FREE;
			return -rte_errno;
		}
		fabric->journals.mapped[number] = memset(records, 0, FABRIC_SLOT);
		fabric->journals.count++;
		return (int)number;
	}
	return REFUSE(ENOSPC, "fabric %s: it has %d connections to other hosts", fabric->name,
		      FABRIC_JOURNALS * FABRIC_RECORDS_PER_JOURNAL);
}

/* The connection works without, so no call fails for this. It is said once, and loudly. */
static int
take_journal(struct fabric *fabric)
{
	int ret = -EBUSY;

	log_hush_refusals(true);
	/* Having failed once, it does not wait again for one who is stopped with the lock. */
	if (fabric->journals.logged_full ? fabric_trylock(fabric) : fabric_lock(fabric) == 0) {
		ret = take_journal_locked(fabric);
		fabric_unlock(fabric);
	}
	log_hush_refusals(false);
	if (ret < 0 && !fabric->journals.logged_full)
		PRDMA_LOG(CRIT, "some peers will not be told if this process is killed: %s",
			  prdma_last_error());
	fabric->journals.logged_full |= ret < 0;
	return ret;
}

static int
journal_with_room(struct fabric *fabric)
{
	for (int number = 0; number < FABRIC_JOURNALS; number++)
		if (fabric->journals.mapped[number] != NULL &&
		    fabric->directory->journals[number].count < FABRIC_RECORDS_PER_JOURNAL)
			return number;
	return take_journal(fabric);
}

static union handle
take_record(struct fabric *fabric)
{
	int number = fabric->state != FABRIC_JOINED ? -1 : journal_with_room(fabric);

	for (unsigned int index = 0; number >= 0 && index < FABRIC_RECORDS_PER_JOURNAL; index++) {
		if (fabric->journals.mapped[number][index].kind == PRDMA_TEARDOWN_NONE) {
			fabric->directory->journals[number].count++;
			fabric->directory->journals[number].is_opened = false;
			return handle_of(fabric, number, index);
		}
	}
	return (union handle){0};
}

uint64_t
fabric_record_teardown(struct prdma_sharing *sharing, uint64_t bits,
		       const struct prdma_teardown *teardown)
{
	struct fabric *fabric = fabric_of_sharing(sharing);
	union handle handle = {bits};
	struct prdma_teardown *record;

	if (record_of(fabric, handle) == NULL)
		handle = take_record(fabric);
	record = record_of(fabric, handle);
	if (record == NULL)
		return 0;
	/* The kind comes last, since we may be killed at any point. Nobody reads it before then. */
	memcpy(record, teardown, offsetof(struct prdma_teardown, kind));
	atomic_signal_fence(memory_order_seq_cst);
	record->kind = teardown->kind;
	return handle.bits;
}

static void
free_journal(struct fabric *fabric, unsigned int number)
{
	fabric_free_slots(fabric, fabric_journal_number(number));
	fabric->directory->journals[number].owner = JOURNAL_FREE;
}

static void
unmap_journal(struct journals *journals, unsigned int number)
{
	journals->count -= journals->mapped[number] != NULL;
	fabric_unmap(journals->mapped[number], FABRIC_SLOT);
	journals->mapped[number] = NULL;
}

/* Our last is kept, or connections that come one at a time would each take a journal. */
static void
count_one_less(struct fabric *fabric, unsigned int number)
{
	struct fabric_journal *journal = &fabric->directory->journals[number];

	if (--journal->count != 0 || (fabric->journals.count == 1 && !journal->is_opened) ||
	    !fabric_trylock(fabric))
		return;
	unmap_journal(&fabric->journals, number);
	free_journal(fabric, number);
	fabric_unlock(fabric);
}

void
fabric_erase_teardown(struct prdma_sharing *sharing, uint64_t bits)
{
	struct fabric *fabric = fabric_of_sharing(sharing);
	union handle handle = {bits};
	struct prdma_teardown *record = record_of(fabric, handle);

	if (record == NULL)
		return;
	record->kind = PRDMA_TEARDOWN_NONE;
	count_one_less(fabric, handle.journal);
}

void
fabric_close_journals(struct fabric *fabric)
{
	for (unsigned int number = 0; number < FABRIC_JOURNALS; number++)
		unmap_journal(&fabric->journals, number);
	fabric->journals.life++;
}

void
fabric_orphan_journals(struct fabric *fabric, unsigned int tag)
{
	bool had_socket = fabric->directory->members[tag].udp_place != 0;

	for (unsigned int number = 0; number < FABRIC_JOURNALS; number++) {
		struct fabric_journal *journal = &fabric->directory->journals[number];

		if (journal->owner == tag && journal->count == 0)
			free_journal(fabric, number);
		else if (journal->owner == tag)
			journal->owner = had_socket ? JOURNAL_ORPHANED_UDP : JOURNAL_ORPHANED;
	}
}

struct tags
fabric_journal_owners(const struct fabric *fabric)
{
	struct tags owners = {0};

	for (unsigned int number = 0; number < FABRIC_JOURNALS; number++) {
		unsigned int owner = fabric->directory->journals[number].owner;

		if (owner != JOURNAL_FREE && owner < FABRIC_TAGS && owner != fabric->tag)
			tags_add(&owners, owner);
	}
	return owners;
}

static bool
some_member_has_socket(const struct fabric *fabric)
{
	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		if (fabric_is_live(fabric, tag) && fabric->directory->members[tag].udp_place != 0)
			return true;
	return false;
}

/* The server may lack the addresses of one who had a socket, so it is the second choice. */
static bool
is_ours_to_adopt(const struct fabric *fabric, unsigned int owner)
{
	if (owner == JOURNAL_ORPHANED_UDP)
		return fabric->uplink != NULL || !some_member_has_socket(fabric);
	return owner == JOURNAL_ORPHANED && fabric->uplink == NULL;
}

void
fabric_adopt_journals(struct fabric *fabric)
{
	for (unsigned int number = 0; number < FABRIC_JOURNALS; number++) {
		if (is_ours_to_adopt(fabric, fabric->directory->journals[number].owner)) {
			fabric->directory->journals[number].owner = fabric->tag;
			fabric->journals.has_adopted = true;
		}
	}
}

/* Returns false if it has to wait. */
static bool
open_journal(struct fabric *fabric, unsigned int number, struct prdma_device *core)
{
	struct fabric_journal *journal = &fabric->directory->journals[number];
	struct prdma_teardown *records;
	unsigned int count = 0;

	if (!prdma_can_run_teardowns(core, FABRIC_RECORDS_PER_JOURNAL))
		return false;
	records = fabric_map(fabric, fabric_slot_offset(journal->slot), FABRIC_SLOT);
	if (records == NULL)
		return false;
	fabric->journals.mapped[number] = records;
	fabric->journals.count++;
	for (unsigned int index = 0; index < FABRIC_RECORDS_PER_JOURNAL; index++)
		count += records[index].kind != PRDMA_TEARDOWN_NONE;
	/* One more, so that the journal stays while we read it. */
	journal->count = count + 1;
	journal->is_opened = true;
	for (unsigned int index = 0; index < FABRIC_RECORDS_PER_JOURNAL; index++) {
		struct prdma_teardown teardown = records[index];

		if (teardown.kind != PRDMA_TEARDOWN_NONE)
			prdma_run_teardown(core, 1, &teardown,
					   handle_of(fabric, number, index).bits);
	}
	count_one_less(fabric, number);
	return true;
}

void
fabric_run_teardowns(struct fabric *fabric, struct prdma_device *core)
{
	fabric->journals.has_adopted = false;
	for (unsigned int number = 0; number < FABRIC_JOURNALS && fabric->state == FABRIC_JOINED;
	     number++) {
		if (fabric->directory->journals[number].owner == fabric->tag &&
		    fabric->journals.mapped[number] == NULL &&
		    !open_journal(fabric, number, core)) {
			fabric->journals.has_adopted = true;
			return;
		}
	}
}

static bool
send_teardown(struct uplink *uplink, struct prdma_teardown record)
{
	struct envelope envelope = {.source = ip_from_bytes(record.sgid.raw),
				    .destination = ip_from_bytes(record.dgid.raw),
				    .traffic_class = record.traffic_class,
				    .hop_limit = DEFAULT_HOP_LIMIT};
	struct umad_packet mad;

	if (!prdma_compose_teardown(&mad, &record))
		return false;
	uplink->send_mad(uplink, &envelope, &mad);
	return true;
}

void
fabric_send_teardowns(struct prdma_sharing *sharing)
{
	struct fabric *fabric = fabric_of_sharing(sharing);
	unsigned int sent = 0;

	if (fabric->uplink == NULL || fabric->state != FABRIC_JOINED)
		return;
	for (unsigned int turn = 0; turn < LAST_ROUNDS * FABRIC_JOURNALS && sent < LAST_MOST;
	     turn++) {
		const struct prdma_teardown *records =
			fabric->journals.mapped[turn % FABRIC_JOURNALS];

		for (unsigned int i = 0; records != NULL && i < FABRIC_RECORDS_PER_JOURNAL; i++)
			if (send_teardown(fabric->uplink, records[i]) && ++sent % LAST_BURST == 0)
				syscall(SYS_nanosleep, &(struct timespec){0, LAST_PAUSE_US * 1000L},
					NULL);
	}
}
