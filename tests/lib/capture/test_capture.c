/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Captures, read back by libpcap. */

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_errno.h>

#include "drivers/net_rdma/shortcuts.h"
#include "pcapng_reader.h"
#include "sim/pollers.h"
#include "support/alloc_faults.h"

TestSuite(capture, .init = pair_connect, .fini = endpoints_stop, .timeout = 60);
TestSuite(threads_capture, .init = pollers_start, .fini = pollers_stop, .timeout = 120);

static int
new_file(void)
{
	return memfd_create("capture", MFD_CLOEXEC);
}

static struct capture_summary
read_file(int fd)
{
	cr_assert_eq(lseek(fd, 0, SEEK_SET), 0);
	return read_capture(fd);
}

static struct prdma_capture *
capture_to(int fd, uint32_t snaplen)
{
	return made(prdma_start_capture(a->node->dev, 1, fd, snaplen));
}

static void
write_bytes(uint32_t length)
{
	carry_out(request(a, b, IBV_WR_RDMA_WRITE, length), IBV_WC_SUCCESS);
}

static uint64_t
frames_moved(void)
{
	return endpoint_stat(a, "sent_pkts") + endpoint_stat(a, "rcvd_pkts");
}

static void
open_stream(bool is_socket, int ends[2])
{
	cr_assert_eq(is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends), 0);
}

Test(capture, a_file_gets_every_frame_at_the_time_of_day)
{
	int fd = new_file();
	struct prdma_capture *capture = capture_to(fd, 0);
	struct capture_summary summary;
	uint64_t missed = 1;

	for (uint32_t length = 0; length < 3000; length += 333)
		write_bytes(length);
	must(prdma_stop_capture(capture, &missed));
	summary = read_file(fd);
	cr_assert(missed == 0 && summary.frames == frames_moved());
	cr_assert_eq(summary.bytes,
		     endpoint_stat(a, "sent_bytes") + endpoint_stat(a, "rcvd_bytes"));
	cr_assert_lt(labs(summary.first_second - time(NULL)), 60);
}

Test(capture, pipes_and_sockets_get_them_too)
{
	for (int is_socket = 0; is_socket <= 1; is_socket++) {
		struct prdma_capture *capture;
		int ends[2];

		open_stream(is_socket, ends);
		capture = capture_to(ends[1], 0);
		write_bytes(9000);
		must(prdma_stop_capture(capture, NULL));
		close(ends[1]);
		cr_assert_eq(read_capture(ends[0]).frames, 9 + 1);
	}
}

Test(capture, several_run_at_once_each_with_its_snaplen)
{
	struct prdma_capture *captures[PRDMA_MAX_TAPS];
	int fds[PRDMA_MAX_TAPS];

	for (unsigned int i = 0; i < PRDMA_MAX_TAPS; i++) {
		fds[i] = new_file();
		captures[i] = capture_to(fds[i], 100 + i);
	}
	expect_null(prdma_start_capture(a->node->dev, 1, fds[0], 0), ENOSPC, "4 taps already");
	for (unsigned int i = 0; i < PRDMA_MAX_TAPS; i++) {
		struct capture_summary summary;

		write_bytes(1000);
		must(prdma_stop_capture(captures[i], NULL));
		summary = read_file(fds[i]);
		cr_assert(summary.frames == 2 * (i + 1) && summary.longest_kept == 100 + i);
	}
}

struct copy {
	int from, to;
};

static void *
copy_all(void *arg)
{
	const struct copy *copy = arg;
	char bytes[1 << 16];
	ssize_t length;

	do
		length = read(copy->from, bytes, sizeof(bytes));
	while (length > 0 && write(copy->to, bytes, length) == length);
	return NULL;
}

Test(capture, what_a_slow_reader_misses_is_counted_and_the_rest_is_whole)
{
	struct prdma_capture *capture;
	uint64_t missed, written;
	pthread_t reader;
	struct copy copy;
	int ends[2];

	open_stream(false, ends);
	copy = (struct copy){ends[0], new_file()};
	capture = capture_to(ends[1], 0);
	for (unsigned int i = 0; i < 5; i++)
		write_bytes(BUFFER_SIZE);
	cr_assert_eq(pthread_create(&reader, NULL, copy_all, &copy), 0);
	/* Once there is room again, these go round the end of the ring. */
	while (lseek(copy.to, 0, SEEK_CUR) < 4000000)
		usleep(1000);
	write_bytes(BUFFER_SIZE);
	must(prdma_stop_capture(capture, &missed));
	close(ends[1]);
	pthread_join(reader, NULL);

	/* The last block's count comes before its end of options and its length. */
	cr_assert_eq(pread(copy.to, &written, 8, lseek(copy.to, 0, SEEK_END) - 16), 8);
	cr_assert(missed > 0 && written == missed);
	cr_assert_eq(read_file(copy.to).frames + missed, frames_moved());
}

Test(capture, a_reader_that_takes_nothing_is_given_up)
{
	struct prdma_capture *capture;
	int ends[2];

	open_stream(true, ends);
	capture = capture_to(ends[1], 0);
	write_bytes(BUFFER_SIZE);
	expect_refusal(prdma_stop_capture(capture, NULL), ETIMEDOUT, "cut short");
}

Test(capture, a_reader_that_vanishes_raises_no_signal_and_stops_no_traffic)
{
	for (int is_socket = 0; is_socket <= 1; is_socket++) {
		struct prdma_capture *capture;
		int ends[2];

		open_stream(is_socket, ends);
		close(ends[0]);
		capture = capture_to(ends[1], 0);
		write_bytes(9000);
		expect_refusal(prdma_stop_capture(capture, NULL), EPIPE, "cut short");
	}
}

Test(capture, it_outlives_its_device)
{
	int fd = new_file();
	struct prdma_capture *capture = capture_to(fd, 0);

	write_bytes(8);
	must(prdma_close_device(a->node->ctx));
	must(prdma_net_destroy(a->node->dev));
	a->node->ctx = NULL;
	a->node->dev = NULL;
	must(prdma_stop_capture(capture, NULL));
	cr_assert_eq(read_file(fd).frames, 2);
}

Test(capture, a_start_that_fails_leaves_nothing)
{
	struct prdma_device *dev = sim_add_node(2, "")->dev;
	struct prdma_capture *capture;
	long live = alloc_live();
	int fd = new_file();

	expect_null(prdma_start_capture(dev, 1, -1, 0), EBADF, "not open");
	expect_null(prdma_start_capture(dev, 2, fd, 0), EINVAL, "no port 2");
	expect_null(prdma_start_capture(NULL, 1, fd, 0), EINVAL, "dev");
	expect_refusal(prdma_stop_capture(NULL, NULL), EINVAL, "capture");
	for (unsigned int n = 1; n <= 3; n++) {
		alloc_fail_nth(n);
		cr_assert(prdma_start_capture(dev, 1, fd, 0) == NULL && rte_errno == ENOMEM);
		cr_assert_eq(alloc_live(), live);
	}
	capture = made(prdma_start_capture(dev, 1, fd, 0));
	must(prdma_stop_capture(capture, NULL));
	cr_assert_eq(read_file(fd).frames, 0);
}

Test(threads_capture, captures_come_and_go_beside_two_busy_lanes)
{
	a = open_on_lane(0, NULL, NULL);
	b = open_on_lane(1, NULL, NULL);
	connect_both(a, b);
	for (unsigned int round = 0; round < 3; round++) {
		int fd = new_file();
		struct prdma_capture *capture = capture_to(fd, 0);

		post(a, request(a, b, IBV_WR_RDMA_WRITE, 20 * 1024));
		post(a, request(a, b, IBV_WR_RDMA_READ, 20 * 1024));
		cr_assert_eq(wait_for(a->cq).status, IBV_WC_SUCCESS);
		must(prdma_stop_capture(capture, NULL));
		cr_assert_eq(wait_for(a->cq).status, IBV_WC_SUCCESS);
		cr_assert_gt(read_file(fd).frames, 20);
	}
}
