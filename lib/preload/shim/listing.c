/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What one of our directories holds. */

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/shim/place.h"

struct builder {
	struct listing *listing;
	const char *path;
	int result;
};

static void
add(void *arg, const char *name, mode_t mode)
{
	struct builder *builder = arg;
	struct listing *listing = builder->listing;
	char path[FILE_PATH_SIZE + sizeof(listing->entries->d_name)];
	struct dirent *entries, *entry;

	for (size_t i = 0; i < listing->count; i++)
		if (strcmp(listing->entries[i].d_name, name) == 0)
			return;
	entries = reallocarray(listing->entries, listing->count + 1, sizeof(*entries));
	if (entries == NULL) {
		builder->result = -ENOMEM;
		return;
	}
	listing->entries = entries;
	entry = &entries[listing->count++];
	snprintf(path, sizeof(path), "%s/%s", builder->path, name);
	*entry = (struct dirent){
		.d_ino = inode_of(path),
		.d_off = (off_t)listing->count,
		.d_reclen = sizeof(*entry),
		.d_type = IFTODT(mode),
	};
	snprintf(entry->d_name, sizeof(entry->d_name), "%s", name);
}

static void
add_kernel_entries(struct builder *builder)
{
	int fd = (int)syscall(SYS_openat, AT_FDCWD, builder->path,
			      O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;

	if (directory == NULL) {
		if (fd >= 0)
			close(fd);
		return;
	}
	for (const struct dirent *entry; (entry = readdir(directory)) != NULL;)
		add(builder, entry->d_name, DTTOIF(entry->d_type));
	closedir(directory);
}

int
listing_make(struct listing *listing, const struct place *place)
{
	struct builder builder = {listing, place->path};
	int error = errno;

	add(&builder, ".", S_IFDIR);
	add(&builder, "..", S_IFDIR);
	add_kernel_entries(&builder);
	place->engine->list(place->path, add, &builder);
	errno = error;
	return builder.result;
}
