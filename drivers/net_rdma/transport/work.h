/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_WORK_H
#define NET_RDMA_TRANSPORT_WORK_H

/* Work requests as they are queued, and the queues. */

#include <infiniband/verbs.h>
#include <stdbool.h>

#include <rte_byteorder.h>

#include "transport/region.h"
#include "wire/headers.h"
#include "wire/opcode.h"

enum {
	ATOMIC_LEN = 8
};

#define SERVICE_BIT(service) (1U << ((service) >> 5))

/* How a request is done with. */
enum verb_kind {
	VERB_STREAM, /* it sends data, and is acknowledged if its service is reliable */
	VERB_FETCH,  /* it asks, and ends with a reply of its own */
	VERB_LOCAL,  /* it sends nothing */
};

/* What an enum ibv_wr_opcode stands for. */
struct verb {
	const char *name;
	uint8_t services; /* a SERVICE_BIT() for each that has it */
	enum ibv_wc_opcode completion;
	uint8_t kind;
	bool carries;		      /* its list holds data to send */
	uint8_t operation[POSITIONS]; /* of each of its packets */
};

enum {
	VERBS = IBV_WR_ATOMIC_WRITE + 1
};
extern const struct verb verb_table[VERBS];

/* What a request must give back when it ends. */
enum holding {
	HOLDS_NEXT_HOP = 1 << 0,
	HOLDS_MBUF = 1 << 1,
	HOLDS_LOAN = 1 << 2,
};

struct send_wqe {
	uint64_t wr_id;
	uint64_t psn;	  /* of its first packet; set when it is started */
	uint32_t packets; /* likewise: how many PSNs it takes */
	uint32_t length;
	uint64_t remote_addr;
	uint32_t rkey;
	rte_be32_t last_word;
	union {
		struct {
			uint8_t opcode; /* enum ibv_wr_opcode */
			uint8_t flags;	/* enum ibv_send_flags */
			uint8_t kind;	/* enum verb_kind */
			uint8_t holds;	/* enum holding; 0 in a free slot */
		};
		uint32_t manner; /* all four, to compare them at once */
	};
	uint32_t srq_num;
	union {
		struct {
			uint64_t swap_or_add;
			uint64_t compare;
		};
		struct window_binding binding;
		uint64_t newest_loan;
		struct {
			struct rte_mbuf *mbuf; /* follows the inline data */
			uint32_t inline_len;
		};
	};
	struct ibv_sge sge[]; /* or with IBV_SEND_INLINE, the data */
};

struct recv_wqe {
	uint64_t wr_id;
	uint64_t length;
	struct ibv_sge sge[];
};

static inline uint64_t
list_length(const struct ibv_sge *list, int count)
{
	uint64_t length = 0;

	if (likely(count == 1))
		return list->length;
	for (int i = 0; i < count; i++)
		length += list[i].length;
	return length;
}

static inline void
list_copy(struct ibv_sge *to, const struct ibv_sge *from, int count)
{
	if (likely(count == 1))
		*to = *from;
	else if (count != 0)
		memcpy(to, from, count * sizeof(*to));
}

static inline size_t
recv_wqe_size(uint32_t max_sge)
{
	return sizeof(struct recv_wqe) + max_sge * sizeof(struct ibv_sge);
}

static inline void
recv_wqe_fill(struct recv_wqe *wqe, const struct ibv_recv_wr *wr)
{
	wqe->wr_id = wr->wr_id;
	wqe->length = RTE_MIN(list_length(wr->sg_list, wr->num_sge), (uint64_t)NET_MAX_MESSAGE);
	list_copy(wqe->sge, wr->sg_list, wr->num_sge);
}

/* A ring of entries of one size. The indices run free. */
struct work_queue {
	uint8_t *slots;
	uint32_t stride;
	uint32_t mask;
	uint32_t depth;
	uint32_t posted;
	uint32_t completed;
};

int work_queue_init(struct work_queue *queue, const char *what, uint32_t depth, size_t entry_size,
		    int numa_node);
void work_queue_fini(struct work_queue *queue);

static inline void *
work_queue_at(const struct work_queue *queue, uint32_t index)
{
	return queue->slots + (size_t)(index & queue->mask) * queue->stride;
}

static inline bool
work_queue_empty(const struct work_queue *queue)
{
	return queue->posted == queue->completed;
}

static inline void *
work_queue_oldest(const struct work_queue *queue)
{
	return work_queue_at(queue, queue->completed);
}

#endif /* NET_RDMA_TRANSPORT_WORK_H */
