/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_CAPTURE_PCAPNG_H
#define PRDMA_CAPTURE_PCAPNG_H

/*
 * The pcapng blocks that a capture writes, in the host's byte order. DPDK's own library for the
 * format takes only mbufs of an ethdev, and a link need have neither.
 */

#include <stdint.h>

enum {
	PCAPNG_SECTION_BLOCK = 0x0a0d0d0a,
	PCAPNG_INTERFACE_BLOCK = 1,
	PCAPNG_STATISTICS_BLOCK = 5,
	PCAPNG_PACKET_BLOCK = 6,
	PCAPNG_BYTE_ORDER = 0x1a2b3c4d,
	PCAPNG_ETHERNET = 1,

	PCAPNG_IF_NAME = 2,
	PCAPNG_IF_TSRESOL = 9,
	PCAPNG_NANOSECONDS = 9,
	PCAPNG_PACKET_FLAGS = 2,
	PCAPNG_INBOUND = 1,
	PCAPNG_OUTBOUND = 2,
	PCAPNG_STATISTICS_OS_DROP = 7,

	PCAPNG_NAME_SIZE = 36,
};

struct pcapng_option {
	uint16_t code;
	uint16_t length;
};

struct pcapng_section {
	uint32_t type;
	uint32_t length;
	uint32_t byte_order;
	uint16_t major;
	uint16_t minor;
	uint32_t section_length[2];
	uint32_t length_again;
};

/* It is followed by the name, padded, and by pcapng_end. */
struct pcapng_interface {
	uint32_t type;
	uint32_t length;
	uint16_t link_type;
	uint16_t reserved;
	uint32_t snaplen;
	struct pcapng_option resolution_option;
	uint8_t resolution[4];
	struct pcapng_option name_option;
};

struct pcapng_end {
	struct pcapng_option no_more_options;
	uint32_t length_again;
};

/* It is followed by the frame, padded, and by pcapng_packet_end. */
struct pcapng_packet {
	uint32_t type;
	uint32_t length;
	uint32_t interface;
	uint32_t time_high;
	uint32_t time_low;
	uint32_t captured_length;
	uint32_t original_length;
};

struct pcapng_packet_end {
	struct pcapng_option flags_option;
	uint32_t flags;
	struct pcapng_end end;
};

struct pcapng_statistics {
	uint32_t type;
	uint32_t length;
	uint32_t interface;
	uint32_t time_high;
	uint32_t time_low;
	struct pcapng_option missed_option;
	uint64_t missed;
	struct pcapng_end end;
};

#endif /* PRDMA_CAPTURE_PCAPNG_H */
