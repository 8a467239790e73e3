/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "ports/fabric/fabric.h"

#define SHM "/dev/shm"
#define LOCK_PATIENCE SECONDS(5)
#define WAIT_FOR_SERVER SECONDS(3600)

enum {
	DIRECTORY_BYTE = 0,
	PRESENCE_BYTE = FABRIC_TAGS,
	LOCK_RETRY_US = 100,
};

/*
 * A child would share its parent's locks on the file, and keep a dead parent looking alive. So no
 * fork comes between opening or mapping the file and keeping that from children.
 */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;

void
fabric_hold_off_forks(void)
{
	pthread_mutex_lock(&fork_lock);
}

void
fabric_allow_forks(void)
{
	pthread_mutex_unlock(&fork_lock);
}

/* Early, so that a fork takes this lock after those that are held while a device is made. */
RTE_INIT_PRIO(follow_forks, CLASS)
{
	pthread_atfork(fabric_hold_off_forks, fabric_allow_forks, fabric_allow_forks);
}

static bool
is_lost(struct kept_fd *file)
{
	USE_KEPT_FD(fd, file);

	return fd < 0;
}

/* If the program has closed it unseen, it is opened again. The mappings keep our locks. */
static struct kept_fd *
file_of(struct fabric *fabric)
{
	struct kept_fd *file = &fabric->file;
	struct stat found;

	if (likely(!is_lost(file)))
		return file;
	fabric_hold_off_forks();
	if (is_lost(file) && stat(fabric->path, &found) == 0 && found.st_dev == file->device &&
	    found.st_ino == file->inode) {
		kept_fd_close(file);
		kept_fd_hide(file, open(fabric->path, O_RDWR | O_NOFOLLOW | O_CLOEXEC));
	}
	fabric_allow_forks();
	return file;
}

static bool
set_lock(struct fabric *fabric, short type, off_t byte)
{
	struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
	USE_KEPT_FD(fd, file_of(fabric));

	return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

/* If that cannot be told, it is safer to take them for held. */
static bool
others_hold(struct fabric *fabric, off_t first, off_t count)
{
	struct flock lock = {
		.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = first, .l_len = count};
	USE_KEPT_FD(fd, file_of(fabric));

	return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

bool
fabric_hold_tag(struct fabric *fabric, unsigned int tag)
{
	if (!set_lock(fabric, F_WRLCK, tag))
		return false;
	fabric_open_beacon(fabric, tag);
	return true;
}

void
fabric_release_tag(struct fabric *fabric)
{
	if (fabric->tag != 0)
		set_lock(fabric, F_UNLCK, fabric->tag);
	kept_fd_close(&fabric->beacon);
}

bool
fabric_tag_is_held(struct fabric *fabric, unsigned int tag)
{
	return others_hold(fabric, tag, 1);
}

bool
fabric_trylock(struct fabric *fabric)
{
	if (pthread_mutex_trylock(&fabric->lock) != 0)
		return false;
	if (set_lock(fabric, F_WRLCK, DIRECTORY_BYTE))
		return true;
	pthread_mutex_unlock(&fabric->lock);
	return false;
}

int
fabric_lock(struct fabric *fabric)
{
	uint64_t limit = system_time(CLOCK_MONOTONIC) + LOCK_PATIENCE;

	while (!fabric_trylock(fabric)) {
		if (system_time(CLOCK_MONOTONIC) > limit)
			return REFUSE(
				ETIMEDOUT,
				"fabric %s: a process has held its lock for %u s: continue or "
				"end the one that is stopped, or use another fabric",
				fabric->name, (unsigned int)(LOCK_PATIENCE / SECONDS(1)));
		usleep(LOCK_RETRY_US);
	}
	return 0;
}

void
fabric_unlock(struct fabric *fabric)
{
	set_lock(fabric, F_UNLCK, DIRECTORY_BYTE);
	pthread_mutex_unlock(&fabric->lock);
}

/* The kernel would answer with SIGXFSZ, which kills. */
static bool
passes_size_limit(int fd, off_t end)
{
	struct rlimit limit;
	struct stat file;

	return getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)end > limit.rlim_cur &&
	       fstat(fd, &file) == 0 && end > file.st_size;
}

int
fabric_allocate(struct fabric *fabric, off_t offset, size_t size)
{
	int error;
	USE_KEPT_FD(fd, file_of(fabric));

	if (passes_size_limit(fd, offset + (off_t)size))
		return REFUSE(EFBIG,
			      "fabric %s: its file in " SHM
			      " must grow to %zu KiB: raise ulimit -f",
			      fabric->name, (offset + size) / 1024);
	do
		error = fallocate(fd, 0, offset, (off_t)size) == 0 ? 0 : errno;
	while (error == EINTR);
	if (error == 0)
		return 0;
	return REFUSE(
		error,
		"fabric %s: no %zu KiB more in " SHM ": %s; free some, or make it larger (a "
		"container's --shm-size): a fabric needs %zu KiB, and from %d KiB for each process "
		"that sends",
		fabric->name, size / 1024, strerror(error), FABRIC_DIRECTORY_SIZE / 1024,
		FABRIC_SLOT / 1024);
}

/* It reads as zeros afterwards. */
void
fabric_deallocate(struct fabric *fabric, off_t offset, size_t size)
{
	USE_KEPT_FD(fd, file_of(fabric));

	fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, (off_t)size);
}

uint64_t
fabric_free_space(struct fabric *fabric)
{
	struct statvfs space;
	USE_KEPT_FD(fd, file_of(fabric));

	return fstatvfs(fd, &space) == 0 ? (uint64_t)space.f_bavail * space.f_bsize : 0;
}

/* The system's pages may be larger than the file's parts are aligned to. */
static size_t
past_page(uintptr_t place)
{
	return place % (size_t)sysconf(_SC_PAGESIZE);
}

void *
fabric_map(struct fabric *fabric, off_t offset, size_t size)
{
	size_t before = past_page(offset);
	void *pages;
	int error;
	USE_KEPT_FD(fd, file_of(fabric));

	/* A child that inherited a mapping would share our locks too. */
	fabric_hold_off_forks();
	pages = mmap(NULL, before + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		     offset - (off_t)before);
	error = errno;
	if (pages != MAP_FAILED)
		madvise(pages, before + size, MADV_DONTFORK);
	fabric_allow_forks();
	if (pages == MAP_FAILED)
		return REFUSE_NULL(error, "fabric %s: cannot map it: %s", fabric->name,
				   strerror(error));
	return RTE_PTR_ADD(pages, before);
}

void
fabric_unmap(void *part, size_t size)
{
	size_t before = past_page((uintptr_t)part);

	if (part != NULL)
		munmap(RTE_PTR_SUB(part, before), before + size);
}

static bool
read_status(struct fabric *fabric, struct stat *status)
{
	USE_KEPT_FD(fd, file_of(fabric));

	return fstat(fd, status) == 0;
}

static int
open_descriptor(struct fabric *fabric)
{
	const mode_t mode = S_IRUSR | S_IWUSR;
	struct stat file;
	int ret;

	/* Its maker's umask may have taken those rights away. */
	if (lstat(fabric->path, &file) == 0 && S_ISREG(file.st_mode) && file.st_uid == geteuid() &&
	    (file.st_mode & mode) != mode)
		chmod(fabric->path, (file.st_mode & ALLPERMS) | mode);
	fabric_hold_off_forks();
	ret = kept_fd_hide(&fabric->file,
			   open(fabric->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, mode));
	fabric_allow_forks();
	if (ret != 0)
		return REFUSE(-ret, "fabric %s: cannot open %s: %s; %s", fabric->name, fabric->path,
			      strerror(-ret),
			      ret == -EMFILE ? "raise ulimit -n" :
			      access(fabric->path, F_OK) == 0 ?
					       "it is another user's: use another fabric" :
					       "it needs a writable " SHM);
	if (read_status(fabric, &file) && S_ISREG(file.st_mode) && file.st_uid == geteuid() &&
	    (file.st_mode & (S_IRWXG | S_IRWXO)) == 0)
		return 0;
	kept_fd_close(&fabric->file);
	return REFUSE(EACCES, "fabric %s: %s is not this user's alone: use another fabric",
		      fabric->name, fabric->path);
}

/* The last member to leave removes the file, perhaps between our opening and our locking it. */
static int
open_locked(struct fabric *fabric)
{
	for (;;) {
		struct stat file;
		int ret = open_descriptor(fabric);

		if (ret != 0)
			return ret;
		ret = fabric_lock(fabric);
		if (ret == 0 && read_status(fabric, &file) && file.st_nlink != 0)
			return 0;
		if (ret == 0)
			fabric_unlock(fabric);
		kept_fd_close(&fabric->file);
		if (ret != 0)
			return ret;
	}
}

static bool
clear(struct fabric *fabric)
{
	USE_KEPT_FD(fd, file_of(fabric));

	return ftruncate(fd, 0) == 0;
}

static int
check_layout(struct fabric *fabric)
{
	struct {
		char magic[RTE_SIZEOF_FIELD(struct fabric_directory, magic)];
		uint32_t layout;
	} head = {0};
	USE_KEPT_FD(fd, file_of(fabric));

	if (pread(fd, &head, sizeof(head), 0) == sizeof(head) &&
	    memcmp(head.magic, FABRIC_MAGIC, sizeof(FABRIC_MAGIC)) == 0 &&
	    head.layout == FABRIC_LAYOUT)
		return 0;
	return REFUSE(EPROTO,
		      "fabric %s has layout version %u, and this prdma has %d: end the other "
		      "version's processes, or use another fabric",
		      fabric->name, head.layout, FABRIC_LAYOUT);
}

/* The same for each life of a fabric, as a device's GUID should be. */
static struct rte_ether_addr
derive_mac(const struct fabric *fabric)
{
	struct rte_ether_addr mac;
	char text[sizeof(fabric->path) + HOST_NAME_MAX + 1] = "";
	uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */

	gethostname(stpcpy(text, fabric->path), HOST_NAME_MAX);
	for (const char *c = text; *c != '\0'; c++)
		hash = (hash ^ (uint8_t)*c) * 0x100000001b3;
	memcpy(&mac, &hash, sizeof(mac));
	mac.addr_bytes[0] = RTE_ETHER_LOCAL_ADMIN_ADDR;
	return mac;
}

static void
start_afresh(struct fabric *fabric)
{
	struct fabric_directory *directory = fabric->directory;
	uint8_t block = 0;

	memcpy(directory->magic, FABRIC_MAGIC, sizeof(FABRIC_MAGIC));
	directory->layout = FABRIC_LAYOUT;
	directory->mac = derive_mac(fabric);
	/* Other hosts take the QP numbers of the fabric's last life for stale. */
	if (getrandom(&block, sizeof(block), GRND_NONBLOCK) == sizeof(block))
		atomic_store(&directory->next_block, block);
}

/*
 * Whether a file that no process has is kept, for a server to execute its teardowns. The caller has
 * its lock, and holds off forks.
 */
static bool
awaits_server(int fd)
{
	uint64_t now = system_time(CLOCK_MONOTONIC);
	struct fabric_directory *directory;
	bool awaits = false;
	struct stat file;
	uint32_t layout;

	if (fstat(fd, &file) != 0 || file.st_size <= (off_t)FABRIC_DIRECTORY_SIZE ||
	    pread(fd, &layout, sizeof(layout), offsetof(struct fabric_directory, layout)) !=
		    sizeof(layout) ||
	    layout != FABRIC_LAYOUT)
		return false;
	directory = mmap(NULL, FABRIC_DIRECTORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (directory == MAP_FAILED)
		return false;
	for (const struct fabric_journal *journal = directory->journals;
	     journal < directory->journals + FABRIC_JOURNALS; journal++)
		awaits |= journal->owner != JOURNAL_FREE && journal->count != 0 &&
			  !journal->is_opened;
	if (directory->deserted_at == 0)
		directory->deserted_at = now;
	awaits &= now - directory->deserted_at < WAIT_FOR_SERVER;
	munmap(directory, FABRIC_DIRECTORY_SIZE);
	return awaits;
}

/* Under the lock: no other process has the file, and it holds nothing for a later one. */
static bool
is_spent(struct fabric *fabric)
{
	bool spent = !others_hold(fabric, 1, PRESENCE_BYTE);
	USE_KEPT_FD(fd, file_of(fabric));

	fabric_hold_off_forks();
	spent = spent && !awaits_server(fd);
	fabric_allow_forks();
	return spent;
}

/* The last member of a fabric may have been killed, and its name may never be used again. */
static void
remove_deserted_files(void)
{
	struct flock all = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = PRESENCE_BYTE + 1};
	DIR *listing = opendir(SHM);
	const struct dirent *entry;
	char prefix[32];
	int length = snprintf(prefix, sizeof(prefix), "prdma-%u-", geteuid());

	if (listing == NULL)
		return;
	fabric_hold_off_forks();
	while ((entry = readdir(listing)) != NULL) {
		char magic[sizeof(FABRIC_MAGIC)];
		struct stat file;
		int fd = -1;

		if (strncmp(entry->d_name, prefix, length) == 0)
			fd = openat(dirfd(listing), entry->d_name,
				    O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		if (fd < 0)
			continue;
		if (fcntl(fd, F_OFD_SETLK, &all) == 0 && fstat(fd, &file) == 0 &&
		    file.st_uid == geteuid() && file.st_nlink != 0 &&
		    pread(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
		    memcmp(magic, FABRIC_MAGIC, sizeof(magic)) == 0 && !awaits_server(fd))
			unlinkat(dirfd(listing), entry->d_name, 0);
		close(fd);
	}
	fabric_allow_forks();
	closedir(listing);
}

static void
name_file(struct fabric *fabric)
{
	struct stat network = {0};

	/* Without /proc, all namespaces are one. */
	stat("/proc/thread-self/ns/net", &network);
	snprintf(fabric->path, sizeof(fabric->path), SHM "/prdma-%u-%lu-%s", geteuid(),
		 (unsigned long)network.st_ino, fabric->name);
}

int
fabric_open_file(struct fabric *fabric)
{
	size_t size = FABRIC_DIRECTORY_SIZE;
	bool deserted;
	int ret;

	name_file(fabric);
	remove_deserted_files();
	ret = open_locked(fabric);
	if (ret != 0)
		return ret;

	deserted = is_spent(fabric);
	set_lock(fabric, F_RDLCK, PRESENCE_BYTE);
	if (!deserted)
		ret = check_layout(fabric);
	else if (clear(fabric))
		ret = fabric_allocate(fabric, 0, size);
	else
		ret = REFUSE(EIO, "fabric %s: cannot clear %s", fabric->name, fabric->path);
	if (ret == 0) {
		fabric->directory = fabric_map(fabric, 0, size);
		ret = fabric->directory != NULL ? 0 : -ENOMEM;
	}
	if (ret != 0) {
		fabric_release_file(fabric);
		fabric_close_file(fabric);
	} else if (deserted) {
		start_afresh(fabric);
	} else {
		fabric->directory->deserted_at = 0;
	}
	return ret;
}

void
fabric_release_file(struct fabric *fabric)
{
	if (is_spent(fabric))
		unlink(fabric->path);
	fabric_release_tag(fabric);
	set_lock(fabric, F_UNLCK, PRESENCE_BYTE);
	fabric_unlock(fabric);
}

void
fabric_close_file(struct fabric *fabric)
{
	fabric_unmap(fabric->directory, FABRIC_DIRECTORY_SIZE);
	kept_fd_close(&fabric->file);
	kept_fd_close(&fabric->beacon);
}
