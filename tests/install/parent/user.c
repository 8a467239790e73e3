/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Usage: user FABRIC. A device on a local fabric needs neither a port nor the EAL. */

#include <stdio.h>
#include <stdlib.h>

#include <prdma.h>

int
main(int argc, char **argv)
{
	struct prdma_device *dev;
	char devargs[64];

	snprintf(devargs, sizeof(devargs), "fabric=%s", argv[argc - 1]);
	dev = prdma_net_create(devargs);
	if (dev == NULL) {
		fprintf(stderr, "%s\n", prdma_last_error());
		return EXIT_FAILURE;
	}
	printf("prdma %s made %s\n", prdma_version(), prdma_device_name(dev));
	return prdma_net_destroy(dev) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
