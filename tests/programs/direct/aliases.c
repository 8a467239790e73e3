/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Memory that the target has from a file or from System V, which the initiator comes to map. */

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

enum {
	/* The region starts in the middle of a page, which is not the first of its mapping or file.
	 */
	FILE_OFFSET = 8192,
	LEAD = 4096 + 24,
	MAPPED = SLOT + 2 * 4096,
	REQUESTS_UNTIL_MAPPED = 1100,
};

#define NAME "prdma-test-alias"

enum kind {
	OPEN_MEMFD,
	CLOSED_FILE,
	SYSTEM_V,
	MAPPABLE_KINDS,
	CLOSED_MEMFD = MAPPABLE_KINDS,
	PRIVATE_VIEW, /* of a file, which must not get what is written to it */
	KINDS,
};

static struct {
	uint8_t *start;
	int fd;
	char path[64];
	struct ibv_mr *region;
} memory;

static void
open_memory(enum kind kind)
{
	memory.fd = -1;
	strcpy(memory.path, "/dev/shm/" NAME "-XXXXXX");
	if (kind == SYSTEM_V) {
		int id = shmget(IPC_PRIVATE, MAPPED, 0600);

		memory.start = shmat(id, NULL, 0);
		CHECK(shmctl(id, IPC_RMID, NULL) == 0);
	} else {
		memory.fd = kind == CLOSED_FILE ? mkstemp(memory.path) : memfd_create(NAME, 0);
		CHECK(ftruncate(memory.fd, FILE_OFFSET + MAPPED) == 0);
		memory.start = mmap(NULL, MAPPED, PROT_READ | PROT_WRITE,
				    kind == PRIVATE_VIEW ? MAP_PRIVATE : MAP_SHARED, memory.fd,
				    FILE_OFFSET);
	}
	CHECK(memory.start != MAP_FAILED);
	if (kind == CLOSED_FILE || kind == CLOSED_MEMFD) {
		close(memory.fd);
		memory.fd = -1;
	}
	memory.region = ibv_reg_mr(pd, memory.start + LEAD, SLOT, END_ACCESS);
	CHECK(memory.region != NULL);
}

static void
close_memory(void)
{
	CHECK(memory.region == NULL || ibv_dereg_mr(memory.region) == 0);
	CHECK(munmap(memory.start, MAPPED) == 0);
	CHECK(memory.fd < 0 || close(memory.fd) == 0);
	unlink(memory.path);
}

/* Those of our files, and all of System V's. */
static unsigned int
count_mappings(void)
{
	FILE *list = fopen("/proc/self/maps", "r");
	unsigned int count = 0;
	char line[512];

	CHECK(list != NULL);
	while (fgets(line, sizeof(line), list) != NULL)
		count += strstr(line, NAME) != NULL || strstr(line, "/SYSV") != NULL;
	fclose(list);
	return count;
}

static void
await_mappings(unsigned int count)
{
	uint64_t deadline = now_ms() + PATIENCE_MS;

	while (count_mappings() != count && now_ms() < deadline)
		usleep(1000);
	CHECK(count_mappings() == count);
}

static void
transfer(enum ibv_wr_opcode opcode, size_t local_slot, uint32_t length, size_t remote_offset)
{
	post_request(&end, opcode, part_of(mr, local_slot * SLOT, length), remote_offset, 0);
	expect(0, IBV_WC_SUCCESS);
}

/* Returns how many mappings the initiator had before. */
static unsigned int
connect_and_use(const struct ibv_mr *region, bool is_initiator, struct retries retries)
{
	unsigned int before;

	connect_end(&end, region, END_DEPTH, retries);
	before = count_mappings();
	for (unsigned int i = 0; is_initiator && i < REQUESTS_UNTIL_MAPPED; i++)
		transfer(IBV_WR_RDMA_WRITE, 0, 8, 0);
	meet();
	return before;
}

/* Each ends in a word of another size. The last leaves the whole region filled with stamp 1. */
static void
write_and_read_back(uint32_t room)
{
	for (unsigned int i = 0; i < SIZES; i++) {
		for (size_t offset = 0; offset < 8 && offset + sizes[i] <= room; offset++) {
			fill(slot(0), sizes[i], 2 + offset);
			transfer(IBV_WR_RDMA_WRITE, 0, sizes[i], offset);
			transfer(IBV_WR_RDMA_READ, 1, sizes[i], offset);
			CHECK(is_filled(slot(1), sizes[i], 2 + offset));
		}
	}
	fill(slot(0), room, 1);
	transfer(IBV_WR_RDMA_WRITE, 0, room, 0);
}

static bool
is_zero(const uint8_t *at, size_t length)
{
	return at[0] == 0 && memcmp(at, at + 1, length - 1) == 0;
}

/* Where the kernel makes no copies, only an alias can reach a target that is stopped. */
static void
use_kind(enum kind kind)
{
	bool is_mappable = kind < MAPPABLE_KINDS;
	unsigned int before;

	if (!target)
		open_memory(kind);
	before = connect_and_use(target ? mr : memory.region, target != 0, patient);
	if (target) {
		CHECK(count_mappings() == before + is_mappable);
		if (is_mappable)
			stop_target();
		write_and_read_back(SLOT);
		CHECK(kill(target, SIGCONT) == 0);
	}
	meet_after_traffic();
	if (!target) {
		uint64_t word = 0;

		CHECK(is_filled(memory.start + LEAD, SLOT, 1) && is_zero(memory.start, LEAD) &&
		      is_zero(memory.start + LEAD + SLOT, MAPPED - LEAD - SLOT));
		CHECK(kind != PRIVATE_VIEW ||
		      (pread(memory.fd, &word, sizeof(word), FILE_OFFSET + LEAD) > 0 && word == 0));
		close_memory();
	}
	meet();
	if (target)
		await_mappings(before);
	end_destroy(&end);
}

CASE(kinds_of_memory)
{
	for (enum kind kind = 0; kind < KINDS; kind++)
		use_kind(kind);
}

CASE(device_memory)
{
	const uint32_t size = 100000;
	struct ibv_dm *dm = ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){.length = size});
	struct ibv_mr *region;

	CHECK(dm != NULL);
	region = ibv_reg_dm_mr(pd, dm, 0, size, END_ACCESS | IBV_ACCESS_ZERO_BASED);
	CHECK(region != NULL);
	connect_and_use(&(struct ibv_mr){.rkey = region->rkey}, target != 0, patient);
	if (target) {
		stop_target();
		write_and_read_back(size);
		CHECK(kill(target, SIGCONT) == 0);
	}
	meet_after_traffic();
	CHECK(ibv_memcpy_from_dm(slot(2), dm, 0, size) == 0);
	CHECK(target ? is_zero(slot(2), size) : is_filled(slot(2), size, 1));
	CHECK(ibv_dereg_mr(region) == 0 && ibv_free_dm(dm) == 0);
}

CASE(alias_of_the_dead)
{
	unsigned int before;

	if (!target)
		open_memory(OPEN_MEMFD);
	before = connect_and_use(target ? mr : memory.region, target != 0, patient);
	if (!target)
		pause();
	CHECK(count_mappings() == before + 1);
	CHECK(kill(target, SIGKILL) == 0 && reap_target() == SIGKILL);
	await_mappings(before);
}

/* It stays so until it is killed: it has left the fabric, but none of its threads has ended. */
static _Noreturn void
exit_slowly(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
		      SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH |
			      SECCOMP_FILTER_FLAG_NEW_LISTENER,
		      &(struct sock_fprog){sizeof(code) / sizeof(code[0]), code}) >= 0);
	meet();
	_exit(EXIT_SUCCESS);
}

/* An idle process is woken once, as the other leaves, and not again when that has ended. */
CASE(alias_of_one_that_exits)
{
	unsigned int before;

	if (!target)
		open_memory(OPEN_MEMFD);
	before = connect_and_use(target ? mr : memory.region, target != 0, patient);
	if (!target)
		exit_slowly();
	CHECK(count_mappings() == before + 1);
	end_destroy(&end);
	meet();
	/* Its arena goes too. */
	await_mappings(before - 1);
	CHECK(kill(target, SIGKILL) == 0 && reap_target() == SIGKILL);
}

/* Without a device, a process hears of no deregistration and no death. */
CASE(alias_after_closing)
{
	unsigned int alone = count_mappings();

	for (unsigned int round = 0; round < 2; round++) {
		if (!target)
			open_memory(OPEN_MEMFD);
		connect_and_use(target ? mr : memory.region, target != 0, patient);
		if (target) {
			CHECK(count_mappings() == alone + 2);
			close_all();
			CHECK(count_mappings() == alone);
			open_all();
		}
		meet_after_traffic();
		if (!target) {
			close_memory();
			end_destroy(&end);
			await_mappings(alone);
		}
		meet();
	}
}

/* The child streams, so it is nearly always stopped inside a copy. */
static void
change_under_stopped_copy(enum change change)
{
	struct ibv_wc wc = {0};
	uint8_t *file_view;

	if (target)
		open_memory(OPEN_MEMFD);
	connect_and_use(target ? memory.region : mr, !target, (struct retries){8, 1, 7});
	while (!target && wc.status == IBV_WC_SUCCESS) {
		post_request(&end, IBV_WR_RDMA_WRITE, part_of(mr, 0, SLOT), 0, 0);
		while (ibv_poll_cq(end.cq, 1, &wc) == 0)
			sched_yield();
	}
	if (target) {
		file_view = mmap(NULL, MAPPED, PROT_READ | PROT_WRITE, MAP_SHARED, memory.fd,
				 FILE_OFFSET);
		CHECK(file_view != MAP_FAILED);
		usleep(3000);
		stop_target();
		if (change == MAP_OVER)
			CHECK(mmap(memory.start, MAPPED, PROT_NONE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
		else
			make_change(change, &memory.region);
		fill(file_view, MAPPED, 1);
		CHECK(kill(target, SIGCONT) == 0);
		meet();
		CHECK(is_filled(file_view, MAPPED, 1) && munmap(file_view, MAPPED) == 0);
		close_memory();
	} else {
		meet();
	}
	end_destroy(&end);
}

CASE(stopped_in_an_alias)
{
	for (unsigned int round = 0; round < 15; round++)
		change_under_stopped_copy(round % MODIFY_QP);
}

CASE(file_that_shrinks)
{
	if (!target)
		open_memory(OPEN_MEMFD);
	connect_and_use(target ? mr : memory.region, target != 0, patient);
	CHECK(target || ftruncate(memory.fd, 0) == 0);
	meet();
	if (target) {
		post_request(&end, IBV_WR_RDMA_WRITE, part_of(mr, 0, 8), 0, 0);
		expect(0, IBV_WC_REM_ACCESS_ERR);
	}
	meet_after_traffic();
	if (!target)
		close_memory();
}

/* A record lock goes with any descriptor of its file that its process closes. */
CASE(locked_file)
{
	struct flock lock = {.l_type = F_WRLCK};
	char path[64];
	int fd = -1;

	if (!target)
		open_memory(OPEN_MEMFD);
	snprintf(path, sizeof(path), "/proc/%d/fd/%u", target,
		 exchange((struct card){.qpn = memory.fd}).qpn);
	CHECK(!target || ((fd = open(path, O_RDWR)) >= 0 && fcntl(fd, F_SETLK, &lock) == 0));
	CHECK(connect_and_use(target ? mr : memory.region, target != 0, patient) + (target != 0) ==
	      count_mappings());
	CHECK(target || (fcntl(memory.fd, F_GETLK, &lock) == 0 && lock.l_pid == getppid()));
	meet_after_traffic();
	if (target)
		close(fd);
	else
		close_memory();
}
