/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <rte_common.h>

#include "base/mappings.h"

/* glibc has these from 2.35. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* Up to here it is quicker to fault all of a range in than to read the list of mappings. */
enum {
	POPULATED_WHOLE = 2 << 20
};

/* No stream: it is also read from inside malloc(), and by calls that are no cancellation points. */
struct mapping_list {
	int fd;
	long next, length;
	char text[1024];
};

static bool
open_list(struct mapping_list *list, const char *path)
{
	list->next = list->length = 0;
	list->fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	return list->fd >= 0;
}

/* The process's own directory has none once its main thread has ended. */
static bool
open_mappings(struct mapping_list *list)
{
	return open_list(list, "/proc/thread-self/maps");
}

static void
close_mappings(const struct mapping_list *list)
{
	syscall(SYS_close, list->fd);
}

/* What does not fit is dropped. */
static bool
read_line(struct mapping_list *list, char *line, size_t size)
{
	for (size_t used = 0;; used += used + 1 < size) {
		if (list->next == list->length) {
			list->next = 0;
			list->length = syscall(SYS_read, list->fd, list->text, sizeof(list->text));
		}
		if (list->length <= 0)
			return false;
		line[used] = list->text[list->next++];
		if (line[used] == '\n') {
			line[used] = '\0';
			return true;
		}
	}
}

/* A line is "start-end rwxp offset major:minor inode name". */
static bool
read_mapping(struct mapping_list *list, struct mapping *mapping)
{
	char line[128 + sizeof(mapping->name)] = "", *at;
	unsigned int major;

	if (!read_line(list, line, sizeof(line)))
		return false;
	mapping->range.start = strtoull(line, &at, 16);
	mapping->range.end = strtoull(at + 1, &at, 16);
	mapping->is_writable = at[2] == 'w';
	mapping->is_shared = at[4] == 's';
	mapping->offset = strtoull(at + 5, &at, 16);
	major = strtoul(at, &at, 16);
	mapping->device = makedev(major, strtoul(at + 1, &at, 16));
	mapping->inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	*(char *)mempcpy(mapping->name, at, strnlen(at, sizeof(mapping->name) - 1)) = '\0';
	return true;
}

bool
mapping_find(pid_t thread, struct address_range pages, struct mapping *mapping)
{
	struct mapping_list list;
	char path[32];
	bool is_read;

	snprintf(path, sizeof(path), "/proc/%d/maps", thread);
	if (!open_list(&list, path))
		return false;
	do
		is_read = read_mapping(&list, mapping);
	while (is_read && mapping->range.end <= pages.start);
	close_mappings(&list);
	return is_read && mapping->range.start <= pages.start && mapping->range.end >= pages.end;
}

struct address_range
pages_of(uintptr_t addr, size_t length)
{
	uintptr_t mask = (uintptr_t)getpagesize() - 1, last_page = ~mask;

	if (length == 0 || addr >= last_page)
		return (struct address_range){0};
	return (struct address_range){addr & ~mask, length < last_page - addr ?
							    (addr + length + mask) & ~mask :
							    last_page};
}

bool
pages_populate(struct address_range pages, bool for_writing)
{
	int advice = for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
	void *start = (void *)pages.start;

	if (madvise(start, pages.end - pages.start, advice) == 0)
		return true;
	/* Before Linux 5.14 the advice is refused even for no bytes, and only holes can be told. */
	return errno == EINVAL && madvise(start, 0, advice) != 0 &&
	       msync(start, pages.end - pages.start, MS_ASYNC) == 0;
}

/* A mapping has the same rights throughout, and if it passes its file's end, its last page does. */
bool
pages_are_usable(struct address_range pages, bool for_writing)
{
	struct mapping_list list;
	struct mapping mapping;
	bool usable = true;

	if (pages.end - pages.start <= POPULATED_WHOLE || !open_mappings(&list))
		return pages_populate(pages, for_writing);
	while (usable && pages.start < pages.end && read_mapping(&list, &mapping)) {
		uintptr_t end = RTE_MIN(mapping.range.end, pages.end);

		if (end <= pages.start)
			continue;
		usable = mapping.range.start <= pages.start &&
			 pages_populate(pages_of(end - 1, 1), for_writing);
		pages.start = end;
	}
	close_mappings(&list);
	return usable && pages.start >= pages.end;
}

/* With no list to read, any may be. */
static bool
may_have_writable(struct address_range pages, bool shared)
{
	struct mapping_list list;
	struct mapping mapping;
	bool found = false;

	if (!open_mappings(&list))
		return true;
	while (!found && read_mapping(&list, &mapping) && mapping.range.start < pages.end)
		found = mapping.range.end > pages.start && mapping.is_writable &&
			mapping.is_shared == shared;
	close_mappings(&list);
	return found;
}

bool
pages_may_be_copies(struct address_range pages)
{
	return may_have_writable(pages, false);
}

bool
pages_may_be_shared(struct address_range pages)
{
	return may_have_writable(pages, true);
}

static bool
is_mapped(uintptr_t start, size_t length)
{
	return syscall(SYS_msync, start, length, MS_ASYNC) == 0;
}

static uintptr_t
next_hole(uintptr_t start)
{
	for (size_t step = (size_t)1 << 46; step >= (size_t)getpagesize(); step /= 2)
		if (is_mapped(start, step))
			start += step;
	return start;
}

struct address_range
pages_unmapped_at_start(struct address_range pages)
{
	uintptr_t end = pages.start;

	while (end < pages.end && !is_mapped(end, 1))
		end += getpagesize();
	return (struct address_range){pages.start, end};
}

bool
segment_find(uintptr_t start, struct address_range *pages)
{
	struct mapping mapping, last = {{start, start}};
	struct mapping_list list;

	if (!open_mappings(&list)) {
		*pages = (struct address_range){start, next_hole(start)};
		return false;
	}
	/* mprotect() and munmap() may have cut it into pieces. */
	while (read_mapping(&list, &mapping))
		if (mapping.range.start == start + mapping.offset &&
		    (last.range.end == start || mapping.inode == last.inode))
			last = mapping;
	close_mappings(&list);
	*pages = (struct address_range){start, last.range.end};
	return true;
}
