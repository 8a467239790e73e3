/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../qp_states.h"
#include "end.h"

struct ibv_context *context;
struct ibv_pd *pd;
enum ibv_qp_type qp_type = IBV_QPT_RC;

void
fail(const char *format, ...)
{
	int error = errno;
	va_list args;

	dprintf(STDERR_FILENO, "process %d failed: ", getpid());
	va_start(args, format);
	vdprintf(STDERR_FILENO, format, args);
	va_end(args);
	dprintf(STDERR_FILENO, " (errno: %s)\n", strerror(error));
	_exit(EXIT_FAILURE);
}

void
open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	CHECK(devices != NULL && devices[0] != NULL);
	CHECK(strcmp(ibv_get_device_name(devices[0]), "prdma0") == 0);
	context = ibv_open_device(devices[0]);
	ibv_free_device_list(devices);
	CHECK(context != NULL);
	pd = ibv_alloc_pd(context);
	CHECK(pd != NULL);
}

void
filter_system_call(unsigned int number, uint32_t action)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {COUNT_OF(code), code};
	__typeof__(prctl) *unhooked = dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), "prctl");

	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(unhooked(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

void
forbid_copies(void)
{
	filter_system_call(SYS_process_vm_readv, SECCOMP_RET_ERRNO | EPERM);
	filter_system_call(SYS_process_vm_writev, SECCOMP_RET_ERRNO | EPERM);
	CHECK(syscall(SYS_process_vm_readv, getpid(), NULL, 0, NULL, 0, 0) < 0 && errno == EPERM);
}

void
put_text(const char *path, const char *format, ...)
{
	int fd = open(path, O_WRONLY);
	va_list args;

	va_start(args, format);
	CHECK(fd >= 0 && vdprintf(fd, format, args) > 0 && close(fd) == 0);
	va_end(args);
}

uint64_t
now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000) + now.tv_nsec / 1000000;
}

struct ibv_mr *
map_region(size_t size, unsigned int access)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr;

	CHECK(memory != MAP_FAILED);
	mr = ibv_reg_mr(pd, memory, size, access);
	CHECK(mr != NULL);
	return mr;
}

void
unmap_region(struct ibv_mr *mr)
{
	struct ibv_mr was = *mr;

	CHECK(ibv_dereg_mr(mr) == 0 && munmap(was.addr, was.length) == 0);
}

void
end_create(struct end *end, struct ibv_comp_channel *channel, int cq_size)
{
	struct ibv_qp_init_attr init = {.qp_type = qp_type, .cap = {END_DEPTH, END_DEPTH, 1, 1}};

	init.send_cq = init.recv_cq = end->cq = ibv_create_cq(context, cq_size, end, channel, 0);
	CHECK(end->cq != NULL);
	end->qp = ibv_create_qp(pd, &init);
	CHECK(end->qp != NULL);
}

void
end_connect(struct end *end, struct card peer, struct retries retries)
{
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = END_ACCESS,
		.ah_attr = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1},
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer.qpn,
		/* They soon wrap. */
		.rq_psn = 0xffffc0,
		.sq_psn = 0xffffc0,
		.max_dest_rd_atomic = 8,
		.max_rd_atomic = 8,
		.min_rnr_timer = 8,
		.timeout = retries.timeout,
		.retry_cnt = retries.count,
		.rnr_retry = retries.rnr_count,
	};

	end->peer = peer;
	CHECK(ibv_query_gid(context, 1, 0, &attr.ah_attr.grh.dgid) == 0);
	CHECK(move_qp_to_rts(end->qp, attr) == 0);
}

void
end_destroy(struct end *end)
{
	CHECK(end->qp == NULL || ibv_destroy_qp(end->qp) == 0);
	CHECK(ibv_destroy_cq(end->cq) == 0);
	*end = (struct end){0};
}

void
post_request(struct end *end, enum ibv_wr_opcode opcode, struct ibv_sge local, size_t remote_offset,
	     uint32_t id)
{
	struct ibv_send_wr wr = {id, NULL, &local, 1, opcode, IBV_SEND_SIGNALED, .imm_data = id};
	struct ibv_send_wr *bad;

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = end->peer.addr + remote_offset;
		wr.wr.atomic.rkey = end->peer.rkey;
		wr.wr.atomic.compare_add = 1;
	} else {
		wr.wr.rdma.remote_addr = end->peer.addr + remote_offset;
		wr.wr.rdma.rkey = end->peer.rkey;
	}
	CHECK(ibv_post_send(end->qp, &wr, &bad) == 0);
}

void
post_receive(struct end *end, struct ibv_sge local, uint32_t id)
{
	struct ibv_recv_wr wr = {id, NULL, &local, 1}, *bad;

	CHECK(ibv_post_recv(end->qp, &wr, &bad) == 0);
}

static uint64_t
word_at(size_t offset, uint64_t stamp)
{
	return (stamp + 1) * UINT64_C(0x9e3779b97f4a7c15) + offset * UINT64_C(0x0101010101010101);
}

void
fill(void *to, size_t length, uint64_t stamp)
{
	size_t whole = length - length % sizeof(uint64_t);

	for (size_t at = 0; at < whole; at += sizeof(uint64_t))
		((uint64_t *)to)[at / sizeof(uint64_t)] = word_at(at, stamp);
	memcpy((char *)to + whole, &(uint64_t){word_at(whole, stamp)}, length - whole);
}

bool
is_filled(const void *at, size_t length, uint64_t stamp)
{
	size_t whole = length - length % sizeof(uint64_t);

	for (size_t i = 0; i < whole; i += sizeof(uint64_t))
		if (((const uint64_t *)at)[i / sizeof(uint64_t)] != word_at(i, stamp))
			return false;
	return memcmp((const char *)at + whole, &(uint64_t){word_at(whole, stamp)},
		      length - whole) == 0;
}
