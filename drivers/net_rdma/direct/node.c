/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <rte_bitops.h>
#include <rte_pause.h>

#include "base/seccomp.h"
#include "direct/direct.h"

enum {
	GUARD_TRIES = 8,
	PROC_TEXT_SIZE = 64,
	SPINS_BEFORE_LOOKING = 2000,
	NAP_NS = 50 * 1000,
	/* For a thread whose state we cannot see, and which never copies. */
	NAPS_FOR_A_STRANGER = 200,
};

/* These go straight to the kernel, since the caller may be inside munmap() or malloc(). */

static void
unmap_guard(uintptr_t guard)
{
	if (guard != 0)
		syscall(SYS_munmap, guard, getpagesize());
}

/*
 * Between a quarter and a half of the way to the stack, where the kernel puts nothing by itself.
 * ThreadSanitizer takes all of that for its own, but leaves the lowest 256th.
 */
static uintptr_t
map_guard(void)
{
	uintptr_t top = rte_align64pow2((uintptr_t)__builtin_frame_address(0)), random;

	for (unsigned int i = 0; i < GUARD_TRIES; i++) {
		uintptr_t least = i < GUARD_TRIES / 2 ? top / 4 : top / 512, wanted, got;

		if (syscall(SYS_getrandom, &random, sizeof(random), 0) != sizeof(random))
			break;
		wanted = RTE_ALIGN_FLOOR(least + random % least, (uintptr_t)getpagesize());
		got = syscall(SYS_mmap, wanted, getpagesize(), PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
		if (got == wanted) {
			syscall(SYS_madvise, got, getpagesize(), MADV_DONTFORK);
			return got;
		}
		if (got != (uintptr_t)MAP_FAILED)
			unmap_guard(got);
	}
	return 0;
}

/* Each of several callers unmaps the old one itself, so that none goes on before it has gone. */
static void
replace_guard(struct direct_header *header)
{
	uintptr_t old = header->guard, fresh;

	if (old == 0)
		return;
	unmap_guard(old);
	fresh = map_guard();
	if (!atomic_compare_exchange_strong(&header->guard, &old, fresh))
		unmap_guard(fresh);
}

/* Returns how many bytes it has read of one of a thread's files, and ends them with a 0. */
static size_t
read_about(pid_t thread, const char *file, char text[PROC_TEXT_SIZE])
{
	long fd, length = 0;

	snprintf(text, PROC_TEXT_SIZE, "/proc/%d/%s", thread, file);
	fd = syscall(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		length = syscall(SYS_read, fd, text, PROC_TEXT_SIZE - 1);
		syscall(SYS_close, fd);
	}
	length = RTE_MAX(length, 0L);
	text[length] = '\0';
	return length;
}

/* Its letter in /proc; or 'X' if it has gone, and 'R' if that cannot be told just now. */
static char
thread_state(pid_t thread)
{
	char text[PROC_TEXT_SIZE];
	const char *name_end;
	size_t length;

	if (thread == 0)
		return 'R';
	length = read_about(thread, "stat", text);
	name_end = memrchr(text, ')', length);
	if (name_end == NULL || name_end + 2 >= text + length)
		return syscall(SYS_tkill, thread, 0) != 0 && errno == ESRCH ? 'X' : 'R';
	if (name_end[2] != 'D')
		return name_end[2];
	/* The freezer of cgroup v1 stops a thread as a signal would, but shows it as 'D'. */
	read_about(thread, "wchan", text);
	return strstr(text, "refrigerator") != NULL ? 'T' : 'D';
}

/* Thread ids mean the same to two processes if this does, and then /proc shows them. */
static uint64_t
pid_namespace(void)
{
	char self[16] = "";
	struct stat status;

	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid() || stat("/proc/self/ns/pid", &status) != 0)
		return 0;
	return status.st_ino;
}

static int
init_robust_mutex(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attr;
	int error;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	error = pthread_mutex_init(mutex, &attr);
	pthread_mutexattr_destroy(&attr);
	return -error;
}

struct direct_node *
direct_node_create(struct direct_host *host, bool may_copy)
{
	unsigned int forbidden =
		seccomp_find_forbidden(CALLS_SYSV_SHM | (may_copy ? CALLS_PROCESS_VM : 0));
	struct direct_node *node;
	int ret;

	if ((forbidden & CALLS_SYSV_SHM) != 0)
		return REFUSE_NULL(EPERM,
				   "no direct path, so all requests go as frames: under this "
				   "seccomp filter, System V shared memory cannot be used");
	if ((forbidden & CALLS_PROCESS_VM) != 0) {
		PRDMA_LOG(NOTICE, "more requests go as frames: under this seccomp filter, "
				  "process_vm_readv() and process_vm_writev() cannot be used");
	}
	node = prdma_mem_alloc("the direct path", sizeof(*node), PRDMA_OUTSIDE_EAL_HEAP);
	if (node == NULL)
		return NULL;
	node->host = host;
	node->may_alias = may_copy;
	node->may_copy = may_copy && (forbidden & CALLS_PROCESS_VM) == 0;
	node->self.node = node;
	node->self.shares_pids = true;
	node->self.refuses_copies = !node->may_copy;
	pthread_mutex_init(&node->lock, NULL);
	ret = arena_open(node);
	if (ret == 0)
		ret = init_robust_mutex(&node->self.header->alive);
	if (ret == 0)
		ret = event_sender_open(&node->event_sender);
	if (ret != 0) {
		direct_node_destroy(node);
		return REFUSE_NULL(-ret, "no direct path, so all requests go as frames: %s",
				   strerror(-ret));
	}
	node->self.header->pid_namespace = pid_namespace();
	if (may_copy && node->self.header->pid_namespace != 0)
		node->self.header->guard = map_guard();
	seccomp_listen(sandbox_obey, node);
	return node;
}

void
direct_node_destroy(struct direct_node *node)
{
	seccomp_unlisten(node);
	direct_peers_prune(node, true);
	if (node->self.header != NULL)
		unmap_guard(node->self.header->guard);
	arena_detach(&node->self);
	kept_fd_close(&node->event_sender);
	pthread_mutex_destroy(&node->lock);
	prdma_mem_free(node);
}

void
direct_node_arrive(struct direct_node *node, unsigned int member)
{
	struct direct_header *header = node->self.header;
	struct direct_card *card = &node->host->cards[member];

	pthread_mutex_lock(&header->alive);
	copier_allow(node);
	node->self.member = member;
	card->segment = header->segments[0];
	card->life = header->life;
}

void
direct_node_depart(struct direct_node *node)
{
	copier_forbid(node);
	if (direct_peer_thread(&node->self) == gettid())
		pthread_mutex_unlock(&node->self.header->alive);
}

static bool
is_still_at(const struct direct_slot *slot, uint32_t serial)
{
	return slot->marks != 0 && slot->serial == serial;
}

/* Neither sign is enough: an exec keeps the thread's id, and a newcomer may have the number. */
static bool
has_died(struct direct_node *node, unsigned int member, char state)
{
	return state == 'X' || state == 'Z' || !node->host->is_alive(node->host, member);
}

/*
 * A thread that is stopped, or asleep in a signal's handler, is not inside a copy, and with the
 * guard replaced it can start none. Any other will soon have finished.
 */
static bool
await_slot(struct direct_node *node, const struct direct_slot *slot, unsigned int member)
{
	uint32_t serial = slot->serial;
	pid_t thread = slot->thread;
	bool is_guarded = false;

	for (unsigned int i = 0; i < SPINS_BEFORE_LOOKING && is_still_at(slot, serial); i++)
		rte_pause();
	for (unsigned int naps = 0; is_still_at(slot, serial); naps++) {
		char state = thread_state(thread);

		if (member == node->self.member && state != 'X') {
			/* It copies by itself, so only a handler that has interrupted it cannot
			 * wait. */
			if (thread == direct_thread_id(node))
				return false;
		} else if (has_died(node, member, state)) {
			return true;
		} else if (thread == 0 && naps == NAPS_FOR_A_STRANGER) {
			return false;
		} else if (state != 'R' && state != 'D') {
			if (is_guarded)
				return !is_still_at(slot, serial);
			replace_guard(node->self.header);
			is_guarded = true;
			continue;
		}
		syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
	}
	return true;
}

/* Goes through the slots that have ever been used. *index starts at 0. */
static struct direct_slot *
next_slot(struct direct_header *header, unsigned int *index)
{
	while (*index < DIRECT_LANES * DIRECT_MEMBERS) {
		unsigned int lane = *index / DIRECT_MEMBERS, member = *index % DIRECT_MEMBERS;
		uint64_t later;

		if (header->lanes_used >> lane == 0)
			break;
		later = header->slots_used[lane][member / 64] >> member % 64;
		if (later == 0) {
			*index += 64 - member % 64;
			continue;
		}
		*index += rte_bsf64(later) + 1;
		return &header->slots[lane][member + rte_bsf64(later)];
	}
	return NULL;
}

static unsigned int
member_before(unsigned int index)
{
	return (index - 1) % DIRECT_MEMBERS;
}

bool
direct_quiesce(struct direct_node *node, uint64_t marks)
{
	const struct direct_slot *slot;
	int saved_errno = errno;
	unsigned int index = 0;
	bool is_clean = true;

	while ((slot = next_slot(node->self.header, &index)) != NULL)
		if ((slot->marks & marks) != 0)
			is_clean &= await_slot(node, slot, member_before(index));
	errno = saved_errno;
	return is_clean;
}

void
direct_expel(struct direct_node *node, unsigned int lane, unsigned int member)
{
	int saved_errno = errno;

	node->self.header->revocations++;
	await_slot(node, &node->self.header->slots[lane][member], member);
	errno = saved_errno;
}

bool
direct_watch(struct direct_node *node)
{
	struct direct_header *header = node->self.header;
	bool is_owed = atomic_exchange(&header->is_alerted, false);
	struct direct_slot *slot;
	unsigned int index = 0;

	while ((slot = next_slot(header, &index)) != NULL) {
		uint32_t serial = slot->serial;
		uint64_t marks = slot->marks;

		if (marks != 0 &&
		    has_died(node, member_before(index), thread_state(slot->thread)) &&
		    is_still_at(slot, serial))
			is_owed |= atomic_compare_exchange_strong(&slot->marks, &marks, 0);
	}
	copier_watch(node);
	direct_peers_prune(node, false);
	direct_peers_note_counts(node);
	return is_owed;
}

bool
direct_member_is_busy(const struct direct_node *node, unsigned int member)
{
	const struct direct_slot *slot;
	unsigned int index = 0;

	while ((slot = next_slot(node->self.header, &index)) != NULL)
		if (member_before(index) == member && slot->marks != 0)
			return true;
	return false;
}

void
direct_sum_counts(const struct direct_node *node, uint64_t counts[DIRECT_COUNTS])
{
	const struct direct_slot *slot;
	unsigned int index = 0;

	memset(counts, 0, DIRECT_COUNTS * sizeof(*counts));
	while ((slot = next_slot(node->self.header, &index)) != NULL)
		for (unsigned int i = 0; i < DIRECT_COUNTS; i++)
			counts[i] += atomic_load_explicit(&slot->counts[i], memory_order_relaxed);
}
