/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "ports/fabric/fabric.h"
#include "wire/build.h"
#include "wire/stats.h"

/* How long we read a peer's frames in search of an answer, if they never end. */
#define LONGEST_ANSWER_SEARCH MILLISECONDS(20)
/* Of a longer time between two looks, we may have had no CPU. */
#define LONGEST_GAP_IN_SEARCH MILLISECONDS(1)

/* A reader takes a poll for each, so by the second it has sent even the ACKs that it put off. */
enum {
	MARKS_PER_TICKET = 2
};

static inline struct fabric *
fabric_of(struct link *link)
{
	return container_of(link, struct fabric, link);
}

/* Receiving. */

/* Returns whether there is a new sender. */
static __rte_noinline bool
read_directory(struct fabric *fabric, uint32_t generation)
{
	unsigned int senders_before = fabric->sender_count;

	fabric->seen_generation = generation;
	fabric_adopt_addresses(fabric);
	for (unsigned int from = 1; from < FABRIC_TAGS; from++) {
		if (fabric->in[from].home != NULL || !fabric->directory->open[fabric->tag][from])
			continue;
		if (fabric_open_reader(fabric, from))
			fabric->senders[fabric->sender_count++] = from;
		else
			fabric->seen_generation = generation - 1;
	}
	atomic_store_explicit(fabric->watch_at, 0, memory_order_relaxed);
	return fabric->sender_count != senders_before;
}

/* Returns how far to read: in this ring, or if that is all read, in the next. */
static __rte_noinline uint32_t
head_in_left_ring(struct fabric *fabric, unsigned int from, uint32_t head)
{
	struct ring_reader *reader = &fabric->in[from];

	if (head != (reader->end.at | RING_LEFT))
		return head & ~RING_LEFT;
	if (fabric_follow_writer(fabric, from))
		return ring_head(reader) & ~RING_LEFT;
	fabric->link.stats[STAT_DROP_BAD_RING]++;
	return reader->end.at = head;
}

static inline unsigned int
read_sender(struct fabric *fabric, unsigned int from, struct frame *frames, unsigned int room)
{
	struct ring_reader *reader = &fabric->in[from];
	uint32_t head = ring_head(reader);
	unsigned int count;
	bool damaged = false;

	if (head == reader->end.at)
		return 0;
	if (unlikely((head & RING_LEFT) != 0))
		head = head_in_left_ring(fabric, from, head);
	count = ring_read(reader, head, frames, room, &damaged);
	fabric->link.stats[STAT_DROP_BAD_RING] += damaged;
	if (count != 0)
		tags_add(&fabric->unreleased, from);
	else
		ring_release(reader);
	return count;
}

/* A burst starts with the sender after the one that filled the last. */
static inline unsigned int
read_senders(struct fabric *fabric, struct frame *frames)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < fabric->sender_count && count < LINK_BURST; i++) {
		if (fabric->next_sender >= fabric->sender_count)
			fabric->next_sender = 0;
		count += read_sender(fabric, fabric->senders[fabric->next_sender++], frames + count,
				     LINK_BURST - count);
	}
	return count;
}

/* The directory is read after the frames, so that we know every address that their senders knew. */
static unsigned int
receive(struct link *link, struct frame *frames)
{
	struct fabric *fabric = fabric_of(link);
	unsigned int count;
	uint32_t generation;

	if (unlikely(fabric_xrc_has_news(fabric)))
		fabric_xrc_take_news(fabric);
	/* Any poll may count something. That which follows a watch was made only for the watch. */
	if (unlikely(atomic_load_explicit(&fabric->sharing.is_at_rest, memory_order_relaxed)) &&
	    *link->now > fabric->watched_at)
		fabric_end_rest(&fabric->sharing);
	do {
		count = read_senders(fabric, frames);
		/* Pairs with whoever raises it, after opening a ring or changing the addresses. */
		generation =
			atomic_load_explicit(&fabric->directory->generation, memory_order_acquire);
	} while (unlikely(generation != fabric->seen_generation) &&
		 read_directory(fabric, generation) && count == 0);
	return count;
}

static void
release(struct link *link, struct frame *frames __rte_unused, unsigned int count __rte_unused)
{
	struct fabric *fabric = fabric_of(link);
	unsigned int from;

	while ((from = tags_take(&fabric->unreleased)) != 0)
		ring_release(&fabric->in[from]);
}

static uint64_t
due(struct link *link)
{
	struct fabric *fabric = fabric_of(link);

	if (atomic_load(&fabric->directory->generation) != fabric->seen_generation ||
	    fabric_xrc_has_news(fabric))
		return 0;
	for (unsigned int i = 0; i < fabric->sender_count; i++) {
		const struct ring_reader *reader = &fabric->in[fabric->senders[i]];

		if (ring_head(reader) != reader->end.at)
			return 0;
	}
	return UINT64_MAX;
}

/* Sending. */

static uint8_t *
lose(struct fabric *fabric, enum net_stat cause)
{
	struct direct_node *direct = fabric->port->base.transport->direct;

	if (cause == STAT_DROP_NO_SHARED_MEMORY && direct != NULL)
		direct->self.header->losses++;
	fabric->link.stats[cause]++;
	return fabric->sink;
}

static __rte_noinline uint8_t *
place_slowly(struct fabric *fabric, unsigned int to, uint32_t len)
{
	enum net_stat loss;
	uint8_t *place = fabric_make_room(fabric, to, len, &loss);

	return loss != STAT_NONE ? lose(fabric, loss) : place;
}

/* Room for a frame to a member; the sink if it is to be lost; or NULL if it must wait. */
static inline uint8_t *
place_for(struct fabric *fabric, unsigned int to, uint32_t len)
{
	uint8_t *place = ring_place(&fabric->out[to], len);

	if (unlikely(place == NULL))
		place = place_slowly(fabric, to, len);
	if (likely(place != NULL && place != fabric->sink))
		tags_add(&fabric->unpublished, to);
	return place;
}

void
fabric_publish(struct fabric *fabric)
{
	unsigned int to;

	while ((to = tags_take(&fabric->unpublished)) != 0) {
		ring_publish(&fabric->out[to]);
		doorbell_ring(&fabric->directory->members[to].doorbell);
	}
}

void
fabric_copy_to(struct fabric *fabric, struct tags *targets, const void *data, uint32_t len)
{
	struct tags left = {0};
	unsigned int to;

	while ((to = tags_take(targets)) != 0) {
		uint8_t *place = place_for(fabric, to, len);

		if (place != NULL)
			memcpy(place, data, len);
		else
			tags_add(&left, to);
	}
	*targets = left;
}

struct tags
fabric_everybody_else(const struct fabric *fabric)
{
	struct tags tags = {0};

	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		if (tag != fabric->tag && fabric_is_live(fabric, tag))
			tags_add(&tags, tag);
	return tags;
}

struct tags
fabric_addressees(const struct fabric *fabric, const struct packet *pkt)
{
	uint32_t qpn = packet_qpn(pkt);
	struct tags tags = {0};
	unsigned int owner;

	if (qpn == PRDMA_MULTICAST_QPN) {
		for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
			if (atomic_load_explicit(&fabric->directory->has_groups[tag],
						 memory_order_relaxed))
				tags_add(&tags, tag);
		return tags;
	}
	if (qpn == 1) {
		struct ip_address destination = packet_destination(pkt);
		struct prdma_mad_addressee mad;
		union ibv_gid to;

		memcpy(to.raw, &destination, sizeof(to.raw));
		mad = prdma_mad_addressee(pkt->payload, pkt->payload_len, &to);
		if (mad.everybody) {
			tags = fabric_everybody_else(fabric);
			tags_add(&tags, fabric->tag);
			return tags;
		}
		tags = fabric_agents_for(fabric, &mad.agents);
		if (!tags_are_none(&tags))
			return tags;
		owner = mad.tag != 0 ? mad.tag : fabric_listener(fabric, &mad.request);
	} else {
		owner = fabric_qpn_owner(fabric, qpn);
	}
	/* Whoever finds no owner answers for the host, as by refusing a connection. */
	tags_add(&tags, fabric_is_live(fabric, owner) ? owner : fabric->tag);
	return tags;
}

static inline unsigned int
server_of(const struct fabric *fabric)
{
	return atomic_load_explicit(&fabric->directory->server, memory_order_relaxed) % FABRIC_TAGS;
}

static bool
reserve(struct link *link, struct frame *frame)
{
	struct fabric *fabric = fabric_of(link);
	uint32_t qpn = rte_be_to_cpu_32(frame->dest_qpn);
	unsigned int to;

	frame->buffer = NULL;
	if (unlikely(qpn == PRDMA_MULTICAST_QPN ||
		     (qpn == 1 && (frame->flags & FRAME_TO_SELF) != 0))) {
		struct staged_frame *staged = &fabric->staged[fabric->staged_end % FABRIC_STAGED];

		if (fabric->staged_end - fabric->staged_first == FABRIC_STAGED)
			return false;
		fabric->staged_end++;
		frame->buffer = staged;
		frame->data = staged->data;
		return true;
	}

	if (likely(frame->flags & FRAME_TO_SELF)) {
		to = fabric_qpn_owner(fabric, qpn) % FABRIC_TAGS;
		frame->data = likely(to != 0) ? place_for(fabric, to, frame->len) :
						lose(fabric, STAT_DROP_NO_QP);
	} else if ((to = server_of(fabric)) != 0) {
		frame->data = place_for(fabric, to, frame->len);
	} else {
		/* A group is announced whether or not there is a network to hear of it. */
		frame->data = qpn != 0 ? lose(fabric, STAT_DROP_NOT_SERVED) : fabric->sink;
	}
	return frame->data != NULL;
}

static __rte_noinline void
address_staged(struct fabric *fabric, const struct frame *frame)
{
	struct staged_frame *staged = frame->buffer;
	unsigned int server = server_of(fabric);
	struct packet pkt;

	staged->len = frame->len;
	staged->targets = (struct tags){0};
	if (packet_parse(&pkt, frame) != STAT_NONE)
		return;
	staged->targets = fabric_addressees(fabric, &pkt);
	if ((frame->flags & FRAME_TO_SELF) == 0 && server != 0)
		tags_add(&staged->targets, server);
}

/* They keep their order, so one that must wait holds up those behind it. */
static __rte_noinline void
send_staged(struct fabric *fabric)
{
	for (; fabric->staged_first != fabric->staged_end; fabric->staged_first++) {
		struct staged_frame *staged = &fabric->staged[fabric->staged_first % FABRIC_STAGED];

		fabric_copy_to(fabric, &staged->targets, staged->data, staged->len);
		if (!tags_are_none(&staged->targets))
			break;
	}
	fabric->link.has_backlog = fabric->staged_first != fabric->staged_end;
}

static void
transmit(struct link *link, struct frame *frames, unsigned int count)
{
	struct fabric *fabric = fabric_of(link);

	for (unsigned int i = 0; i < count; i++) {
		if (unlikely(frames[i].buffer != NULL))
			address_staged(fabric, &frames[i]);
		else if (unlikely(frames[i].len == 0) && frames[i].data != fabric->sink)
			ring_discard(frames[i].data);
	}
	if (unlikely(fabric->staged_first != fabric->staged_end))
		send_staged(fabric);
	fabric_publish(fabric);
}

/* Judging a peer's silence. */

static bool
put_mark(struct fabric *fabric, unsigned int to)
{
	struct ring_writer *writer = &fabric->out[to];
	uint8_t *place = ring_place(writer, 0);
	enum net_stat loss;

	if (place == NULL)
		place = fabric_make_room(fabric, to, 0, &loss);
	if (place == NULL)
		return false;
	((uint16_t *)place)[-1] = RECORD_MARK;
	writer->marks++;
	tags_add(&fabric->unpublished, to);
	return true;
}

/* What a reader answered before it came to a mark may itself be unread, by us. */
static void
count_answered_marks(struct fabric *fabric, unsigned int to)
{
	const struct ring_reader *answers = &fabric->in[to];
	struct ring_writer *writer = &fabric->out[to];
	uint64_t now = *fabric->link.now;

	writer->searched += RTE_MIN(now - writer->searched_at, LONGEST_GAP_IN_SEARCH);
	writer->searched_at = now;
	if (writer->known_marks_read == writer->marks_answered) {
		writer->known_marks_read = writer->home->marks_read;
		writer->searched = 0;
	} else if (writer->searched >= LONGEST_ANSWER_SEARCH ||
		   (answers->home != NULL ? ring_head(answers) == answers->end.at :
					    !fabric->directory->open[fabric->tag][to])) {
		writer->marks_answered = writer->known_marks_read;
	}
}

/* The home of a shared XRC QP may have read our frames, and passed them on to their SRQ's owner. */
static bool
waits_for_srq_owner(struct fabric *fabric, uint32_t qpn)
{
	const struct xrc_entry *entry = &fabric->directory->xrc.qps[qpn % XRC_QPS];
	unsigned int turn = entry->turn;

	return xrc_is_shared_qpn(qpn) && entry->qpn == qpn && turn != entry->home &&
	       turn != entry->unable && fabric_seems_alive(fabric, turn, *fabric->link.now);
}

/* A ticket has the reader's tag, and the number of the marks that it must have read. */
static bool
peer_is_behind(struct link *link, uint32_t qpn, uint64_t *ticket)
{
	struct fabric *fabric = fabric_of(link);
	unsigned int to = fabric_qpn_owner(fabric, qpn) % FABRIC_TAGS;
	struct ring_writer *writer = &fabric->out[to];

	if (writer->home == NULL || !fabric_seems_alive(fabric, to, *link->now))
		return false;
	if (fabric->directory->members[to].lacks_memory)
		return true;
	if (waits_for_srq_owner(fabric, qpn)) {
		/* The home has yet to deal with what is left when the turn comes back. */
		*ticket = 0;
		return true;
	}
	count_answered_marks(fabric, to);
	if (*ticket >> 32 == to && (int32_t)(writer->marks - (uint32_t)*ticket) >= 0)
		return (int32_t)((uint32_t)*ticket - writer->marks_answered) > 0;
	for (unsigned int i = 0; i < MARKS_PER_TICKET; i++)
		if (!put_mark(fabric, to))
			return true;
	*ticket = (uint64_t)to << 32 | writer->marks;
	return true;
}

/* There is one lane, so nothing is ever handed over. */
const struct link_ops fabric_link_ops = {
	.receive = receive,
	.release = release,
	.reserve = reserve,
	.transmit = transmit,
	.due = due,
	.peer_is_behind = peer_is_behind,
};

/* Parting. */

bool
fabric_close_rings_with(struct fabric *fabric, unsigned int tag)
{
	struct ring_reader *reader = &fabric->in[tag];
	unsigned int kept = 0;

	if (atomic_load(&fabric->directory->generation) != fabric->seen_generation ||
	    !tags_are_none(&fabric->unreleased) ||
	    (reader->home != NULL && ring_head(reader) != reader->end.at))
		return false;
	for (unsigned int i = 0; i < fabric->sender_count; i++)
		if (fabric->senders[i] != tag)
			fabric->senders[kept++] = fabric->senders[i];
	fabric->sender_count = kept;
	fabric_unmap_pairs_with(fabric, tag);
	fabric_close_pair(fabric, tag, fabric->tag);
	fabric_close_pair(fabric, fabric->tag, tag);
	return true;
}

void
fabric_unmap_rings(struct fabric *fabric)
{
	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		fabric_unmap_pairs_with(fabric, tag);
	fabric->sender_count = 0;
	fabric->unreleased = (struct tags){0};
	fabric->staged_first = fabric->staged_end;
	fabric->link.has_backlog = false;
}
