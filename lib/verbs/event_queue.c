/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <fcntl.h>
#include <linux/filter.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_byteorder.h>

#include "base/log.h"
#include "verbs/event_queue.h"

enum {
	/* Before a search asks whether the descriptor blocks, which takes a system call. */
	LOOKS_BEFORE_ASKING = 3
};

/* It is in the abstract namespace, so it leaves nothing behind. */
static socklen_t
spell_name(struct sockaddr_un *to, uint64_t name)
{
	static const char prefix[] = "\0prdma-events-";
	char *at = mempcpy(to->sun_path, prefix, sizeof(prefix) - 1);

	to->sun_family = AF_UNIX;
	for (unsigned int shift = 0; shift < 64; shift += 4)
		*at++ = "0123456789abcdef"[name >> shift & 0xf];
	return at - (char *)to;
}

int
event_sender_open(struct kept_fd *sender)
{
	return kept_fd_hide(sender, socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
}

static bool
send_message(struct kept_fd *sender, const struct event_address *address)
{
	USE_KEPT_FD(fd, sender);
	struct sockaddr_un to;
	socklen_t length = spell_name(&to, address->name);
	int saved_errno = errno;
	bool is_sent = syscall(SYS_sendto, fd, &address->message, sizeof(address->message),
			       MSG_DONTWAIT | MSG_NOSIGNAL, &to, length) > 0;

	errno = saved_errno;
	return is_sent;
}

bool
event_send(struct kept_fd *sender, struct event_outlet *outlet)
{
	enum handover awaited = HANDOVER_AWAITED;

	if (outlet->handover == awaited &&
	    atomic_compare_exchange_strong(&outlet->handover, &awaited, HANDOVER_GIVEN))
		return true;
	outlet->datagrams++;
	if (send_message(sender, &outlet->address))
		return true;
	outlet->datagrams--;
	return false;
}

/* Any user can send to such a name, so the kernel is to drop what lacks the secret. */
static bool
bind_privately(int fd, const struct event_address *address)
{
	uint64_t secret = rte_be_to_cpu_64(address->message.secret);
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, secret >> 32, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, sizeof(uint32_t)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)secret, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, sizeof(struct event_message)),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	struct sock_fprog filter = {.len = RTE_DIM(code), .filter = code};
	struct sockaddr_un name;
	socklen_t length = spell_name(&name, address->name);

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) == 0 &&
	       bind(fd, (struct sockaddr *)&name, length) == 0;
}

static int
open_socket(struct event_queue *queue)
{
	struct event_address *address = &queue->address;
	int ret;

	if (getentropy(address, offsetof(struct event_address, message.source)) != 0)
		return -errno;
	ret = kept_fd_lend(&queue->fd, socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	if (ret != 0)
		return ret;
	/* The random half keeps others from taking the name first, and this half makes it unique.
	 */
	address->name = address->name << 32 | (uint32_t)queue->fd.inode;
	if (!bind_privately(event_queue_fd(queue), address)) {
		ret = -errno;
		kept_fd_close(&queue->fd);
	}
	return ret;
}

int
event_queue_init(struct event_queue *queue, bool is_read)
{
	int ret = is_read ? open_socket(queue) : 0;

	if (ret != 0)
		return REFUSE(-ret, "no descriptor for events: %s", strerror(-ret));
	pthread_mutex_init(&queue->lock, NULL);
	TAILQ_INIT(&queue->runs);
	queue->users = 1;
	return 0;
}

static void
append(struct event_queue *queue, struct event_run *run)
{
	TAILQ_INSERT_TAIL(&queue->runs, run, in_queue);
	LIST_INSERT_HEAD(&run->source->runs, run, in_source);
	run->source->run_count++;
}

static void
detach(struct event_queue *queue, struct event_run *run)
{
	TAILQ_REMOVE(&queue->runs, run, in_queue);
	LIST_REMOVE(run, in_source);
	run->source->run_count--;
}

static void
discard(struct event_queue *queue, struct event_run *run)
{
	detach(queue, run);
	run->count = 0;
	if (run != &run->source->own_run)
		free(run);
}

/* The kernel may restart a wait, which must not then read from another file of that number. */
static void
put_queue(void *arg)
{
	struct event_queue *queue = arg;

	if (--queue->users != 0)
		return;
	kept_fd_close(&queue->fd);
	pthread_mutex_destroy(&queue->lock);
	free(queue->admitted);
}

static bool
get_queue(struct event_queue *queue)
{
	unsigned int users = queue->users;

	while (users != 0 && !atomic_compare_exchange_weak(&queue->users, &users, users + 1))
		;
	return users != 0;
}

/* Every source has been forgotten by now. */
void
event_queue_fini(struct event_queue *queue)
{
	put_queue(queue);
}

static struct event_run *
first_to_take(const struct event_queue *queue)
{
	struct event_run *run = TAILQ_FIRST(&queue->runs);

	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE() */
	while (run != NULL && run->source->withheld)
		run = TAILQ_NEXT(run, in_queue);
	return run;
}

static bool
can_join(const struct event_run *run, const struct event_source *source, struct event event)
{
	return run != NULL && run->source == source && run->event.type == event.type &&
	       run->event.port == event.port && run->count != UINT32_MAX;
}

/* The run that an event goes into, which is the queue's last; or NULL. */
static struct event_run *
run_for(struct event_queue *queue, struct event_source *source, struct event event)
{
	struct event_run *run = TAILQ_LAST(&queue->runs, event_runs), *like = NULL;

	if (can_join(run, source, event))
		return run;
	run = source->own_run.count == 0 ? &source->own_run : NULL;
	if (run == NULL && source->run_count < EVENT_RUNS_PER_SOURCE)
		run = malloc(sizeof(*run));
	if (run == NULL) {
		LIST_FOREACH(like, &source->runs, in_source)
			if (can_join(like, source, event))
				break;
		run = like != NULL ? like : malloc(sizeof(*run));
	}
	if (like != NULL)
		detach(queue, like);
	else if (run != NULL)
		*run = (struct event_run){.source = source, .event = event};
	if (run != NULL)
		append(queue, run);
	return run;
}

static bool
record(struct event_queue *queue, struct event_source *source, struct event event)
{
	struct event_run *run = run_for(queue, source, event);

	if (run != NULL)
		run->count++;
	else
		PRDMA_LOG(CRIT, "an event of type %u is lost: there is no memory for it",
			  event.type);
	return run != NULL;
}

static void
take_message(struct event_queue *queue, const struct event_message *message)
{
	uint32_t index = message->source;

	if (message->source == 0)
		queue->tokens--;
	else if (index < queue->admitted_room && queue->admitted[index] != NULL &&
		 queue->admitted[index]->id == message->source)
		record(queue, queue->admitted[index], (struct event){0});
}

static void
take_datagram(struct event_queue *queue, const struct event_message *message)
{
	struct event_outlet *outlet = queue->sole_outlet;

	if (outlet != NULL && message->source == outlet->address.message.source)
		outlet->datagrams--;
	take_message(queue, message);
}

/* Returns false if the socket is empty. */
static bool
read_message_from(struct event_queue *queue, int fd)
{
	struct event_message message;
	int saved_errno = errno;
	bool is_read = syscall(SYS_recvfrom, fd, &message, sizeof(message), MSG_DONTWAIT, NULL,
			       NULL) == sizeof(message);

	errno = saved_errno;
	if (is_read)
		take_datagram(queue, &message);
	return is_read;
}

static bool
read_message(struct event_queue *queue)
{
	USE_KEPT_FD(fd, &queue->fd);

	return read_message_from(queue, fd);
}

static void
read_all_messages(struct event_queue *queue)
{
	while (read_message(queue))
		;
}

static void
announce(struct event_queue *queue)
{
	bool is_sent = send_message(&queue->fd, &queue->address);

	if (!is_sent) {
		read_all_messages(queue);
		is_sent = send_message(&queue->fd, &queue->address);
	}
	queue->tokens += is_sent;
}

/* Leaves a token in the socket if, and only if, a record waits. */
static void
settle_tokens(struct event_queue *queue)
{
	if (first_to_take(queue) == NULL)
		while (queue->tokens != 0 && read_message(queue))
			;
	if (first_to_take(queue) != NULL && queue->tokens == 0)
		announce(queue);
}

static bool
make_room_to_admit(struct event_queue *queue)
{
	uint32_t room = 2 * queue->admitted_room + 1;
	struct event_source **admitted;

	while (queue->first_free < queue->admitted_room &&
	       queue->admitted[queue->first_free] != NULL)
		queue->first_free++;
	if (queue->first_free < queue->admitted_room)
		return true;
	admitted = reallocarray(queue->admitted, room, sizeof(struct event_source *));
	if (admitted == NULL)
		return false;
	while (queue->admitted_room < room)
		admitted[queue->admitted_room++] = NULL;
	queue->admitted = admitted;
	return true;
}

/* Leaves the sole outlet in that state, and records the event if one had been handed over. */
static void
change_handover(struct event_queue *queue, enum handover to)
{
	struct event_outlet *outlet = queue->sole_outlet;

	if (outlet != NULL && outlet->handover != to &&
	    atomic_exchange(&outlet->handover, to) == HANDOVER_GIVEN)
		take_message(queue, &outlet->address.message);
}

static void
set_sole_outlet(struct event_queue *queue, struct event_outlet *outlet)
{
	change_handover(queue, HANDOVER_NONE);
	queue->sole_outlet = outlet;
	settle_tokens(queue);
}

bool
event_queue_admit(struct event_queue *queue, struct event_source *source,
		  struct event_outlet *outlet)
{
	bool is_admitted;

	pthread_mutex_lock(&queue->lock);
	if (source->id == 0 && make_room_to_admit(queue)) {
		source->id = (uint64_t)(++queue->admissions | 1U << 31) << 32 | queue->first_free;
		queue->admitted[queue->first_free] = source;
		queue->admitted_count++;
	}
	is_admitted = source->id != 0;
	outlet->address = queue->address;
	outlet->address.message.source = source->id;
	if (is_admitted)
		set_sole_outlet(queue, queue->admitted_count == 1 ? outlet : NULL);
	pthread_mutex_unlock(&queue->lock);
	return is_admitted;
}

void
event_queue_close_outlet(struct event_queue *queue, const struct event_outlet *outlet)
{
	pthread_mutex_lock(&queue->lock);
	if (queue->sole_outlet == outlet)
		set_sole_outlet(queue, NULL);
	pthread_mutex_unlock(&queue->lock);
}

void
event_queue_raise(struct event_queue *queue, struct event_source *source, struct event event)
{
	if (!kept_fd_is_open(&queue->fd))
		return;
	pthread_mutex_lock(&queue->lock);
	if (record(queue, source, event) && !source->withheld)
		announce(queue);
	pthread_mutex_unlock(&queue->lock);
}

void
event_queue_forget(struct event_queue *queue, struct event_source *source)
{
	pthread_mutex_lock(&queue->lock);
	if (source->id != 0) {
		queue->admitted[(uint32_t)source->id] = NULL;
		queue->first_free = RTE_MIN(queue->first_free, (uint32_t)source->id);
		queue->admitted_count--;
		source->id = 0;
		read_all_messages(queue);
	}
	for (struct event_run *run = LIST_FIRST(&source->runs), *next; run != NULL; run = next) {
		next = LIST_NEXT(run, in_source);
		discard(queue, run);
	}
	settle_tokens(queue);
	pthread_mutex_unlock(&queue->lock);
}

uint32_t
event_queue_withhold(struct event_queue *queue, struct event_source *source)
{
	uint32_t unacknowledged;

	pthread_mutex_lock(&queue->lock);
	unacknowledged = source->unacknowledged;
	if (unacknowledged == 0) {
		source->withheld = true;
		settle_tokens(queue);
	}
	pthread_mutex_unlock(&queue->lock);
	return unacknowledged;
}

void
event_queue_restore(struct event_queue *queue, struct event_source *source)
{
	pthread_mutex_lock(&queue->lock);
	if (source->withheld && source->run_count != 0)
		announce(queue);
	source->withheld = false;
	pthread_mutex_unlock(&queue->lock);
}

bool
event_queue_try_take(struct event_queue *queue, struct prdma_object **object, struct event *event)
{
	struct event_run *run;
	bool found;

	pthread_mutex_lock(&queue->lock);
	run = first_to_take(queue);
	found = run != NULL;
	if (found) {
		*object = run->source->object;
		*event = run->event;
		run->source->unacknowledged++;
		if (--run->count == 0)
			discard(queue, run);
		/* As in a wait, the program vouches for the descriptor by asking. */
		if (queue->tokens != 0 && first_to_take(queue) == NULL)
			read_message_from(queue, event_queue_fd(queue));
		settle_tokens(queue);
	}
	pthread_mutex_unlock(&queue->lock);
	return found;
}

struct search {
	struct event_queue *queue;
	void (*meanwhile)(void *arg);
	void *arg;
	unsigned int looks;
};

static bool
has_event(struct event_queue *queue, enum handover handover)
{
	bool found;

	pthread_mutex_lock(&queue->lock);
	change_handover(queue, handover);
	found = first_to_take(queue) != NULL ||
		((queue->sole_outlet != NULL ? queue->sole_outlet->datagrams :
					       queue->admitted_count) != 0 &&
		 read_message_from(queue, event_queue_fd(queue)));
	pthread_mutex_unlock(&queue->lock);
	return found;
}

static bool
look(void *arg)
{
	struct search *search = arg;
	struct event_queue *queue = search->queue;

	search->meanwhile(search->arg);
	if (has_event(queue, HANDOVER_AWAITED))
		return true;
	if (++search->looks == LOOKS_BEFORE_ASKING)
		queue->was_nonblocking =
			(syscall(SYS_fcntl, event_queue_fd(queue), F_GETFL) & O_NONBLOCK) != 0;
	return queue->was_nonblocking;
}

enum search_result
event_queue_search(struct event_queue *queue, struct poll_settings settings,
		   void (*meanwhile)(void *arg), void *arg)
{
	enum search_result result = EVENT_WAS_THERE;

	if (queue->was_nonblocking || !get_queue(queue))
		return EVENT_NOT_AWAITED;
	if (!has_event(queue, HANDOVER_NONE)) {
		busy_poll(settings, look, &(struct search){queue, meanwhile, arg});
		result = has_event(queue, HANDOVER_NONE) ? EVENT_HAS_COME :
			 queue->was_nonblocking		 ? EVENT_NOT_AWAITED :
							   EVENT_IS_LATE;
	}
	put_queue(queue);
	return result;
}

static int
await_message(struct event_queue *queue)
{
	struct event_message message;

	if (recv(event_queue_fd(queue), &message, sizeof(message), 0) < 0)
		return errno;
	pthread_mutex_lock(&queue->lock);
	take_datagram(queue, &message);
	pthread_mutex_unlock(&queue->lock);
	return 0;
}

int
event_queue_wait(struct event_queue *queue)
{
	volatile int error = EBADF;

	if (get_queue(queue)) {
		pthread_cleanup_push(put_queue, queue);
		error = await_message(queue);
		pthread_cleanup_pop(true);
	}
	if (error == EAGAIN)
		return REFUSE_QUIETLY(EAGAIN, "no event is waiting");
	if (error == EINTR)
		return REFUSE_QUIETLY(EINTR, "a signal ended the wait for an event");
	return error == 0 ? 0 : REFUSE(error, "the descriptor for events has been closed");
}

int
event_queue_take(struct event_queue *queue, struct prdma_object **object, struct event *event)
{
	int ret = 0;

	while (ret == 0 && !event_queue_try_take(queue, object, event))
		ret = event_queue_wait(queue);
	return ret;
}

bool
event_queue_acknowledge(struct event_queue *queue, struct event_source *source, uint32_t count)
{
	bool enough;

	pthread_mutex_lock(&queue->lock);
	enough = count <= source->unacknowledged;
	if (enough)
		source->unacknowledged -= count;
	pthread_mutex_unlock(&queue->lock);
	return enough;
}
