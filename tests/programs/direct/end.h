/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_TESTS_DIRECT_END_H
#define PRDMA_TESTS_DIRECT_END_H

/* One end of an RC or UC connection between two processes of this host. */

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

enum {
	END_DEPTH = 64,
	END_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		     IBV_ACCESS_REMOTE_ATOMIC,
	PATIENCE_MS = 10000,
};

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define CHECK(condition) ((condition) ? (void)0 : fail("%s:%d: %s", __FILE__, __LINE__, #condition))
__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);

/* What the other end needs to know. */
struct card {
	uint64_t addr;
	uint32_t rkey;
	uint32_t qpn;
};

struct retries {
	uint8_t timeout;
	uint8_t count;
	uint8_t rnr_count;
};

struct end {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct card peer;
};

extern struct ibv_context *context;
extern struct ibv_pd *pd;
extern enum ibv_qp_type qp_type; /* of the ends to come; at first RC */

void open_device(void);

/* For the calling thread, with one of SECCOMP_RET_*. Like a kernel's refusal, prdma cannot see it.
 */
void filter_system_call(unsigned int number, uint32_t action);

/* From now on, the kernel fails process_vm_readv() and _writev() here and in any child. */
void forbid_copies(void);

/* Into a file of /proc, with one write. */
__attribute__((format(printf, 2, 3))) void put_text(const char *path, const char *format, ...);

uint64_t now_ms(void);

/* Of fresh pages. */
struct ibv_mr *map_region(size_t size, unsigned int access);
void unmap_region(struct ibv_mr *mr);

void end_create(struct end *end, struct ibv_comp_channel *channel, int cq_size);
void end_connect(struct end *end, struct card peer, struct retries retries);
void end_destroy(struct end *end);

static inline struct ibv_sge
part_of(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
	return (struct ibv_sge){(uintptr_t)mr->addr + offset, length, mr->lkey};
}

/* It is signalled. An atomic adds 1, and the immediate data is the id. */
void post_request(struct end *end, enum ibv_wr_opcode opcode, struct ibv_sge local,
		  size_t remote_offset, uint32_t id);
void post_receive(struct end *end, struct ibv_sge local, uint32_t id);

/* Bytes that depend on the stamp and on their place. */
void fill(void *to, size_t length, uint64_t stamp);
bool is_filled(const void *at, size_t length, uint64_t stamp);

#endif /* PRDMA_TESTS_DIRECT_END_H */
