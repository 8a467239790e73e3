/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <criterion/criterion.h>
#include <pcap/pcap.h>

#include "pcapng_reader.h"
#include "sim/script.h"

struct capture_summary
read_capture(int fd)
{
	struct capture_summary summary = {0};
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *pcap = pcap_fopen_offline(fdopen(fd, "r"), error);
	struct pcap_pkthdr *header;
	const uint8_t *bytes;
	int ret;

	cr_assert_not_null(pcap, "%s", error);
	cr_assert_eq(pcap_datalink(pcap), DLT_EN10MB);
	while ((ret = pcap_next_ex(pcap, &header, &bytes)) == 1) {
		if (header->caplen == header->len && !frame_icrc_holds(bytes))
			cr_assert_fail("frame %u is damaged", summary.frames);
		if (summary.frames++ == 0)
			summary.first_second = header->ts.tv_sec;
		summary.bytes += header->len;
		summary.longest_kept = RTE_MAX(summary.longest_kept, header->caplen);
	}
	cr_assert_eq(ret, PCAP_ERROR_BREAK, "%s", pcap_geterr(pcap));
	pcap_close(pcap);
	return summary;
}
