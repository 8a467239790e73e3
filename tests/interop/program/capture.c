/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <sys/time.h>
#include <unistd.h>

#include <pcap/pcap.h>

#include "capture.h"
#include "control.h"
#include "frame.h"

#define SAMPLE_FRAMES 200
/* Two stacks that answer each other without end must not fill the disk. */
#define MAX_FRAMES 50000

static pcap_t *pcap;
static pcap_dumper_t *dumper;
static unsigned int frames;
static long sample_bytes;

void
capture_open(const char *path)
{
	pcap = pcap_open_dead(DLT_EN10MB, UINT16_MAX);
	CHECK(pcap != NULL, "out of memory");
	dumper = pcap_dump_open(pcap, path);
	CHECK(dumper != NULL, "%s", pcap_geterr(pcap));
	sample_bytes = pcap_dump_ftell(dumper);
}

void
capture_add(const void *frame, uint32_t length)
{
	struct pcap_pkthdr header = {.caplen = length, .len = length};

	if (frames == MAX_FRAMES)
		return;
	gettimeofday(&header.ts, NULL);
	pcap_dump((u_char *)dumper, &header, frame);
	if (++frames <= SAMPLE_FRAMES || frame_mad_attribute(frame, length) != 0)
		sample_bytes = pcap_dump_ftell(dumper);
}

void
capture_keep_sample(void)
{
	CHECK(pcap_dump_flush(dumper) == 0 &&
		      ftruncate(fileno(pcap_dump_file(dumper)), sample_bytes) == 0,
	      "cannot write the capture");
	pcap_dump_close(dumper);
	pcap_close(pcap);
}
