/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Sends MADs to an agent of its own, under a memory cap, and reads them only when it is told to.
 * Each line of its input is "COUNT LENGTH", to send, or empty, to read all that is waiting.
 */

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <infiniband/umad.h>
#include <infiniband/umad_types.h>

enum {
	LONGEST_MAD = 1 << 20,
	/* For what is unread, and for one transfer being sent and received. */
	HEADROOM = 16 << 20,
	VENDOR_CLASS = 0x30,
};

#define CHECK(condition) ((condition) ? (void)0 : err(1, "not so: %s; errno", #condition))

static uint8_t oui[3] = {0x02, 0x00, 0x01};

static struct {
	ib_user_mad_t user;
	union {
		struct umad_vendor_packet mad;
		uint8_t bytes[LONGEST_MAD];
	};
} packet;

static void
cap_memory(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	rlim_t cap;

	do
		CHECK(status != NULL && fgets(line, sizeof(line), status) != NULL);
	while (strncmp(line, "VmData:", strlen("VmData:")) != 0);
	fclose(status);
	cap = strtoul(line + strlen("VmData:"), NULL, 10) * 1024 + HEADROOM;
	CHECK(setrlimit(RLIMIT_DATA, &(struct rlimit){cap, cap}) == 0);
}

static void
send_mad(int port, int agent, int length)
{
	static uint32_t tid;

	memset(&packet.user, 0, sizeof(packet.user));
	packet.mad = (struct umad_vendor_packet){
		.mad_hdr = {UMAD_BASE_VERSION, VENDOR_CLASS, 1, UMAD_METHOD_SEND},
		.rmpp_hdr.rmpp_rtime_flags =
			length > (int)sizeof(packet.mad) ? UMAD_RMPP_FLAG_ACTIVE : 0,
	};
	packet.mad.mad_hdr.tid = htobe64(tid + 1);
	tid++;
	memcpy(packet.mad.oui, oui, sizeof(oui));
	umad_set_addr(&packet, 0, 1, 0, UMAD_QKEY);
	while (umad_send(port, agent, &packet, length, 0, 7) != 0) {
		CHECK(errno == ENOBUFS);
		usleep(1000);
	}
}

static unsigned int
read_all(int port)
{
	unsigned int count = 0;

	while (umad_recv(port, &packet, &(int){LONGEST_MAD}, 0) >= 0)
		count++;
	CHECK(errno == EAGAIN);
	return count;
}

int
main(void)
{
	long sends[16 / sizeof(long)] = {1 << UMAD_METHOD_SEND};
	int port = umad_open_port("prdma0", 1);
	int agent = umad_register_oui(port, VENDOR_CLASS, UMAD_RMPP_VERSION, oui, sends);
	char line[64], *length;

	CHECK(port >= 0 && agent >= 0);
	setlinebuf(stdout);
	cap_memory();
	puts("ready");
	while (fgets(line, sizeof(line), stdin) != NULL) {
		if (line[0] == '\n')
			printf("read %u\n", read_all(port));
		for (long left = strtol(line, &length, 10); left > 0; left--)
			send_mad(port, agent, (int)strtol(length, NULL, 10));
	}
	return umad_close_port(port);
}
