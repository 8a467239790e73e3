/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Memory that a peer has from a file in memory, or from System V, we can map too, and then copy
 * with no system call. The peer takes no part: /proc says what it has mapped.
 *
 * A region is mapped once copies to it have cost about a millisecond (more above 4 MiB), or at the
 * start of a stream if it has up to 128 MiB.
 *
 * This runs within a post, so its calls go straight to the kernel, where none is a cancellation
 * point, and none meets a hook that is meant for the program.
 */

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <rte_bitops.h>

#include "base/fault_guard.h"
#include "base/mappings.h"
#include "base/seccomp.h"
#include "direct/direct.h"
#include "direct/restartable.h"

enum {
	/* In microseconds, roughly: a copy by the kernel costs one, and one more for so many bytes.
	 */
	BYTES_PER_COST = 8 << 10,
	/* Looking costs far less than this, and faulting an alias in about one for each page. */
	LEAST_COST = 1024,
	PAGE = 4096,
	MOST_ALIASES = 4096, /* of the 65,530 mappings that a process may have */
	PATH_SIZE = 64 + RTE_SIZEOF_FIELD(struct mapping, name),
};

#define HAS_BEEN_TRIED UINT32_MAX

/* Threads may lose each other's counts, which only delays it. */
bool
alias_is_due(struct direct_peer *peer, const struct extent *extent, uint32_t length)
{
	struct alias_place *place = &peer->aliases[extent->serial % ALIAS_PLACES];
	uint64_t spent = atomic_load_explicit(&place->spent, memory_order_relaxed);
	bool is_due;

	if (place->candidate != (uint32_t)extent->serial) {
		atomic_store_explicit(&place->candidate, extent->serial, memory_order_relaxed);
		spent = 0;
	}
	if (likely(spent == HAS_BEEN_TRIED))
		return false;
	spent += 1 + length / BYTES_PER_COST;
	is_due = spent >= RTE_MAX(extent->length / PAGE, (size_t)LEAST_COST);
	atomic_store_explicit(&place->spent, is_due ? HAS_BEEN_TRIED : spent, memory_order_relaxed);
	return is_due;
}

/* Finding the file. */

/* Opening any other kind of file might do something, or wait. */
static bool
is_file_of(const char *path, const struct mapping *mapping, struct statfs *system)
{
	struct stat file;

	return syscall(SYS_newfstatat, AT_FDCWD, path, &file, 0) == 0 && S_ISREG(file.st_mode) &&
	       file.st_dev == mapping->device && file.st_ino == mapping->inode &&
	       syscall(SYS_statfs, path, system) == 0 &&
	       (system->f_type == TMPFS_MAGIC || system->f_type == HUGETLBFS_MAGIC);
}

/* A memfd or a deleted file has no name, but its process may have it open still. */
static bool
find_among_descriptors(pid_t thread, const struct mapping *mapping, char path[PATH_SIZE],
		       struct statfs *system)
{
	int prefix = snprintf(path, PATH_SIZE, "/proc/%d/fd/", thread);
	long list = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), length;
	alignas(struct dirent64) char entries[1024];
	bool found = false;

	if (list < 0)
		return false;
	while (!found && (length = syscall(SYS_getdents64, list, entries, sizeof(entries))) > 0) {
		for (long at = 0; !found && at < length;) {
			const struct dirent64 *entry = RTE_PTR_ADD(entries, at);

			snprintf(path + prefix, PATH_SIZE - prefix, "%s", entry->d_name);
			found = is_file_of(path, mapping, system);
			at += entry->d_reclen;
		}
	}
	syscall(SYS_close, list);
	return found;
}

/* Closing a file drops the record locks that our program has on it. So that one stays open. */
static void
close_unless_locked(struct direct_node *node, long fd)
{
	struct flock lock = {.l_type = F_WRLCK};

	if (syscall(SYS_fcntl, fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK)
		syscall(SYS_close, fd);
	else
		node->spares_files = true;
}

/* Mapping it. These leave the file's offset of what they have mapped in *offset. */

static struct iovec
map_file(struct direct_node *node, pid_t thread, const struct mapping *mapping, size_t length,
	 uint64_t *offset)
{
	struct iovec mapped = {MAP_FAILED};
	char path[PATH_SIZE];
	struct statfs system;
	struct stat file;
	uint64_t end;
	long fd;

	snprintf(path, sizeof(path), "/proc/%d/root%s", thread, mapping->name);
	if (node->spares_files || (!is_file_of(path, mapping, &system) &&
				   !find_among_descriptors(thread, mapping, path, &system)))
		return mapped;
	fd = syscall(SYS_openat, AT_FDCWD, path,
		     (mapping->is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK |
			     O_NOCTTY);
	if (fd < 0)
		return mapped;
	end = RTE_ALIGN_CEIL(*offset + length, (uint64_t)system.f_bsize);
	*offset = RTE_ALIGN_FLOOR(*offset, (uint64_t)system.f_bsize);
	mapped.iov_len = end - *offset;
	/* The name may have changed hands. */
	if (syscall(SYS_fstat, fd, &file) == 0 && file.st_dev == mapping->device &&
	    file.st_ino == mapping->inode)
		mapped.iov_base =
			(void *)syscall(SYS_mmap, NULL, mapped.iov_len,
					PROT_READ | (mapping->is_writable ? PROT_WRITE : 0),
					MAP_SHARED, fd, *offset);
	close_unless_locked(node, fd);
	return mapped;
}

/* Its id stands where a file's inode would. */
static struct iovec
map_segment(const struct mapping *mapping, uint64_t *offset)
{
	struct iovec mapped = {MAP_FAILED};
	struct mapping ours;

	*offset = 0;
	if (!seccomp_enter(CALLS_SYSV_SHM))
		return mapped;
	mapped.iov_base = shmat((int)mapping->inode, NULL, mapping->is_writable ? 0 : SHM_RDONLY);
	if (mapping_find(gettid(), pages_of((uintptr_t)mapped.iov_base, 1), &ours) &&
	    ours.device == mapping->device && strcmp(ours.name, mapping->name) == 0) {
		mapped.iov_len = ours.range.end - ours.range.start;
	} else if (mapped.iov_base != MAP_FAILED) {
		shmdt(mapped.iov_base);
		mapped.iov_base = MAP_FAILED;
	}
	seccomp_leave();
	return mapped;
}

static bool
map_extent(struct alias *alias, const struct extent *extent)
{
	struct address_range pages = pages_of(extent->start, extent->length);
	pid_t thread = direct_peer_thread(alias->peer);
	uint64_t wanted, offset;
	struct mapping mapping;

	if (!mapping_find(thread, pages, &mapping) || !mapping.is_shared)
		return false;
	offset = wanted = mapping.offset + (pages.start - mapping.range.start);
	alias->mapped = strncmp(mapping.name, "/SYSV", strlen("/SYSV")) == 0 ?
				map_segment(&mapping, &offset) :
				map_file(alias->peer->node, thread, &mapping,
					 pages.end - pages.start, &offset);
	if (alias->mapped.iov_base == MAP_FAILED)
		return false;
	syscall(SYS_madvise, alias->mapped.iov_base, alias->mapped.iov_len, MADV_DONTFORK);
	syscall(SYS_madvise, alias->mapped.iov_base, alias->mapped.iov_len, MADV_DONTDUMP);
	alias->shift = (uintptr_t)alias->mapped.iov_base + (wanted - offset) - pages.start;
	return wanted - offset + (pages.end - pages.start) <= alias->mapped.iov_len;
}

/* Keeping it. */

static bool
is_stale(const struct alias *alias)
{
	return *alias->published_serial != alias->serial || direct_peer_thread(alias->peer) == 0;
}

static void
destroy(struct alias *alias)
{
	if (alias->mapped.iov_base != MAP_FAILED)
		syscall(SYS_munmap, alias->mapped.iov_base, alias->mapped.iov_len);
	prdma_mem_free(alias);
}

/* That it is not stale also shows that what /proc said was about this extent. */
static bool
keep(struct alias *alias)
{
	struct alias_place *place = &alias->peer->aliases[alias->place];
	struct direct_node *node = alias->peer->node;
	unsigned int member = node->self.member;
	bool is_kept;

	/* Sequentially consistent: either we see the withdrawal, or the peer sees this. */
	alias->peer->header->mappers[member / 64] |= direct_mark(member);
	pthread_mutex_lock(&node->lock);
	is_kept = place->alias == NULL && node->alias_count < MOST_ALIASES && !is_stale(alias);
	if (is_kept) {
		LIST_INSERT_HEAD(&node->aliases, alias, link);
		node->alias_count++;
		place->alias = alias;
	}
	pthread_mutex_unlock(&node->lock);
	return is_kept;
}

bool
alias_create(struct direct_peer *peer, const struct extent *extent)
{
	int saved_errno = errno;
	struct alias *alias;
	bool is_made;

	/* The guard is how the peer stops a copy, and a file that shrinks makes one fault. */
	if (!peer->shares_pids || peer->header->guard == 0 || !peer->node->may_alias ||
	    !restartable_is_available() || !fault_guard_is_on())
		return false;
	alias = prdma_mem_alloc("an alias", sizeof(*alias), PRDMA_OUTSIDE_EAL_HEAP);
	if (alias == NULL)
		return false;
	*alias = (struct alias){
		.serial = extent->serial,
		.mapped = {MAP_FAILED},
		.peer = peer,
		.place = extent->serial % ALIAS_PLACES,
		.published_serial = extent->published_serial,
	};
	is_made = map_extent(alias, extent) && keep(alias);
	if (!is_made)
		destroy(alias);
	errno = saved_errno;
	return is_made;
}

void
alias_alert_holders(struct direct_node *node)
{
	for (unsigned int word = 0; word < DIRECT_MEMBERS / 64; word++)
		for (uint64_t left = node->self.header->mappers[word]; left != 0; left &= left - 1)
			node->host->alert(node->host, word * 64 + rte_bsf64(left));
}

static void
take_out(struct alias *alias, struct alias_list *into)
{
	alias->peer->aliases[alias->place].alias = NULL;
	alias->peer->node->alias_count--;
	LIST_REMOVE(alias, link);
	LIST_INSERT_HEAD(into, alias, link);
}

void
alias_collect_stale(struct direct_node *node, struct alias_list *stale)
{
	pthread_mutex_lock(&node->lock);
	for (struct alias *alias = LIST_FIRST(&node->aliases), *next; alias != NULL; alias = next) {
		next = LIST_NEXT(alias, link);
		if (is_stale(alias))
			take_out(alias, stale);
	}
	pthread_mutex_unlock(&node->lock);
}

void
alias_destroy_all(struct alias_list *list)
{
	for (struct alias *alias = LIST_FIRST(list), *next; alias != NULL; alias = next) {
		next = LIST_NEXT(alias, link);
		destroy(alias);
	}
	LIST_INIT(list);
}

void
alias_forget_peer(struct direct_peer *peer)
{
	struct alias_list all = LIST_HEAD_INITIALIZER(all);

	for (unsigned int i = 0; i < ALIAS_PLACES; i++)
		if (peer->aliases[i].alias != NULL)
			take_out(peer->aliases[i].alias, &all);
	alias_destroy_all(&all);
}
