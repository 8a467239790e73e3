/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <fcntl.h>
#include <inttypes.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

const uint32_t sizes[SIZES] = {1, 104, 105, 4096, 4097, 70000, SLOT};
const struct retries hasty = {1, 0, 0}, patient = {16, 7, 7};

pid_t target;
int partner;
struct ibv_comp_channel *channel;
struct ibv_mr *mr;
struct end end;

uint8_t *
slot(size_t index)
{
	return (uint8_t *)mr->addr + index * SLOT;
}

struct card
exchange(struct card card)
{
	CHECK(write(partner, &card, sizeof(card)) == sizeof(card));
	CHECK(read(partner, &card, sizeof(card)) == sizeof(card));
	return card;
}

void
meet(void)
{
	exchange((struct card){0});
}

/* ThreadSanitizer cannot see an order that passes through the other process, but sees this lock. */
void
meet_after_traffic(void)
{
	meet();
	CHECK(end.qp == NULL || ibv_query_qp(end.qp, &(struct ibv_qp_attr){0}, IBV_QP_STATE,
					     &(struct ibv_qp_init_attr){0}) == 0);
}

void
connect_end(struct end *which, const struct ibv_mr *region, int cq_size, struct retries retries)
{
	end_create(which, channel, cq_size);
	end_connect(
		which,
		exchange((struct card){(uintptr_t)region->addr, region->rkey, which->qp->qp_num}),
		retries);
	meet();
}

void
start(struct retries retries)
{
	connect_end(&end, mr, 2 * END_DEPTH, retries);
}

struct ibv_wc
expect_on(struct end *which, uint32_t id, enum ibv_wc_status status)
{
	uint64_t deadline = now_ms() + PATIENCE_MS;
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(which->cq, 1, &wc)) == 0 && now_ms() < deadline)
		usleep(50);
	if (count != 1)
		fail("request %u has no completion", id);
	if (wc.wr_id != id || wc.status != status)
		fail("wanted %u, \"%s\"; got %" PRIu64 ", \"%s\"", id, ibv_wc_status_str(status),
		     wc.wr_id, ibv_wc_status_str(wc.status));
	return wc;
}

struct ibv_wc
expect(uint32_t id, enum ibv_wc_status status)
{
	return expect_on(&end, id, status);
}

void
perform(enum ibv_wr_opcode opcode, size_t local_slot, uint32_t length, size_t remote_slot)
{
	post_request(&end, opcode, part_of(mr, local_slot * SLOT, length), remote_slot * SLOT, 0);
	expect(0, IBV_WC_SUCCESS);
}

void
warm_up(void)
{
	for (unsigned int i = 0; !target && i < WARM_UP; i++)
		post_receive(&end, part_of(mr, 0, 8), 0);
	meet();
	for (unsigned int i = 0; i < WARM_UP; i++)
		if (target)
			perform(IBV_WR_SEND, 0, 8, 0);
		else
			expect(0, IBV_WC_SUCCESS);
}

uint64_t
read_counter(const char *name)
{
	char text[128];
	FILE *file;

	snprintf(text, sizeof(text), "/sys/class/infiniband/prdma0/ports/1/hw_counters/%s", name);
	file = fopen(text, "r");
	CHECK(file != NULL && fgets(text, sizeof(text), file) != NULL);
	fclose(file);
	return strtoull(text, NULL, 10);
}

static void
trade(bool is_sender, uint32_t size, uint64_t stamp)
{
	if (!is_sender)
		post_receive(&end, part_of(mr, SLOT, size), 0);
	meet();
	if (is_sender) {
		fill(slot(0), size, stamp);
		perform(IBV_WR_SEND, 0, size, 0);
		perform(IBV_WR_RDMA_WRITE, 0, size, 2);
		perform(IBV_WR_RDMA_READ, 3, size, 2);
		CHECK(is_filled(slot(3), size, stamp));
	}
	meet_after_traffic();
	if (!is_sender) {
		CHECK(expect(0, IBV_WC_SUCCESS).byte_len == size);
		CHECK(is_filled(slot(1), size, stamp) && is_filled(slot(2), size, stamp));
	}
}

/* A process's own share is brought up to date when it reads a counter. */
static uint64_t
count_direct_requests(void)
{
	uint64_t count;

	read_counter("direct_requests");
	meet();
	count = read_counter("direct_requests");
	meet();
	return count;
}

uint64_t
trade_all_sizes(void)
{
	static uint64_t stamp;
	uint64_t before = count_direct_requests();

	for (unsigned int i = 0; i < 2 * SIZES; i++)
		trade(i % 2 == (target != 0), sizes[i / 2], ++stamp);
	return count_direct_requests() - before;
}

void
print_way(void)
{
	uint64_t direct = trade_all_sizes();

	CHECK(direct <= TRADED_SHORT_SENDS || direct == TRADED_REQUESTS);
	if (target)
		puts(direct == 0 ? "rings" : direct == TRADED_REQUESTS ? "copies" : "short SENDs");
}

bool
is_readable(int fd, int milliseconds)
{
	return poll(&(struct pollfd){fd, POLLIN}, 1, milliseconds) == 1;
}

void
stop_target(void)
{
	int status;

	CHECK(kill(target, SIGSTOP) == 0 && waitpid(target, &status, WUNTRACED) == target);
	CHECK(WIFSTOPPED(status));
}

int
reap_target(void)
{
	int status;

	CHECK(waitpid(target, &status, 0) == target);
	target = -1;
	return status;
}

struct __ptrace_syscall_info
step_to_next_call(pid_t thread)
{
	struct __ptrace_syscall_info info;
	int status;

	CHECK(ptrace(PTRACE_SYSCALL, thread, 0L, 0L) == 0);
	CHECK(waitpid(thread, &status, 0) == thread && WIFSTOPPED(status));
	CHECK(ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof(info), &info) > 0);
	return info;
}

struct __ptrace_syscall_info
hold_before_call(pid_t thread, unsigned int number)
{
	struct __ptrace_syscall_info info;

	CHECK(ptrace(PTRACE_SEIZE, thread, 0L, (long)PTRACE_O_TRACESYSGOOD) == 0);
	CHECK(ptrace(PTRACE_INTERRUPT, thread, 0L, 0L) == 0);
	CHECK(waitpid(thread, NULL, 0) == thread);
	CHECK(write(partner, "", 1) == 1);
	do
		info = step_to_next_call(thread);
	while (info.op != PTRACE_SYSCALL_INFO_ENTRY || info.entry.nr != number);
	return info;
}

void
open_all(void)
{
	open_device();
	channel = ibv_create_comp_channel(context);
	CHECK(channel != NULL && fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0);
	mr = map_region(MEMORY_SIZE, END_ACCESS);
}

void
close_all(void)
{
	if (end.cq != NULL)
		end_destroy(&end);
	unmap_region(mr);
	CHECK(ibv_destroy_comp_channel(channel) == 0);
	CHECK(ibv_dealloc_pd(pd) == 0 && ibv_close_device(context) == 0);
}

void
make_change(enum change change, struct ibv_mr **region)
{
	struct ibv_qp_attr attr = {.qp_access_flags = END_ACCESS & ~IBV_ACCESS_REMOTE_READ};

	if (change == DEREGISTER) {
		CHECK(ibv_dereg_mr(*region) == 0);
		*region = NULL;
	} else if (change == MAP_OVER) {
		CHECK(mmap((*region)->addr, (*region)->length, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
	} else if (change == DESTROY_QP) {
		CHECK(ibv_destroy_qp(end.qp) == 0);
		end.qp = NULL;
	} else {
		CHECK(ibv_modify_qp(end.qp, &attr, IBV_QP_ACCESS_FLAGS) == 0);
	}
}

_Noreturn void
post_into_trap(enum ibv_wr_opcode opcode, unsigned int system_call, void (*handler)(int))
{
	CHECK(sigaction(SIGSYS, &(struct sigaction){.sa_handler = handler}, NULL) == 0);
	filter_system_call(system_call, SECCOMP_RET_TRAP);
	post_request(&end, opcode, part_of(mr, 0, 8), 0, 0);
	fail("the request has not met the trap");
}
