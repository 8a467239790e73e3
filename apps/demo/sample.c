/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <errno.h>
#include <string.h>
#include <sys/time.h>

#include <pcap/pcap.h>

#include "common/failure.h"
#include "demo/sample.h"

#define MESSAGES_PER_RUN 2
#define ONE_PACKET_SIZE 64
#define THREE_PACKET_SIZE 10001 /* and the last one is padded */

struct sample {
	struct loopback *loopback;
	pcap_dumper_t *file;
	int frames;
};

static void
save_frame(void *arg, const struct prdma_frame *frame)
{
	struct pcap_pkthdr header = {.caplen = frame->length, .len = frame->length};
	struct sample *sample = arg;

	gettimeofday(&header.ts, NULL);
	pcap_dump((u_char *)sample->file, &header, frame->data);
	sample->frames++;
}

/* What the two ends say to each other before and after a run is left out. */
static void
capture_while_flowing(void *arg, bool flowing)
{
	struct sample *sample = arg;

	(flowing ? prdma_add_tap : prdma_remove_tap)(sample->loopback->ends[0].dev, ENDPOINT_PORT,
						     save_frame, sample);
}

static int
save_run(struct sample *sample, enum traffic_op op, uint32_t size)
{
	const struct traffic_observer observer = {capture_while_flowing, sample};
	const struct traffic_spec spec = {
		.op = op,
		.mode = TRAFFIC_STREAM,
		.size = size,
		.count = MESSAGES_PER_RUN,
	};

	return loopback_run(sample->loopback, &spec, &observer, NULL);
}

static int
save_operations(struct sample *sample)
{
	for (enum traffic_op op = 0; op < TRAFFIC_OP_COUNT; op++) {
		if (traffic_ops[op].atomic) {
			if (save_run(sample, op, TRAFFIC_ATOMIC_SIZE) < 0)
				return -1;
		} else if (save_run(sample, op, ONE_PACKET_SIZE) < 0 ||
			   save_run(sample, op, THREE_PACKET_SIZE) < 0) {
			return -1;
		}
	}
	return 0;
}

int
sample_save(struct loopback *loopback, const char *path)
{
	pcap_t *pcap = pcap_open_dead(DLT_EN10MB, UINT16_MAX);
	struct sample sample = {.loopback = loopback};
	int result;

	if (pcap == NULL)
		return fail("no memory for a capture");
	sample.file = pcap_dump_open(pcap, path);
	if (sample.file == NULL) {
		result = fail("cannot write %s", pcap_geterr(pcap));
	} else {
		result = save_operations(&sample);
		if (pcap_dump_flush(sample.file) < 0 || ferror(pcap_dump_file(sample.file)))
			result = fail("cannot write %s: %s", path, strerror(errno));
		pcap_dump_close(sample.file);
	}
	pcap_close(pcap);
	return result < 0 ? -1 : sample.frames;
}
