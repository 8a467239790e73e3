/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "case.h"

extern const struct suite neighbour_suite, ip_suite, ops_suite, streams_suite, errors_suite,
	loss_suite, reorder_suite, long_suite, rc_suite, uc_suite, ud_suite, multicast_suite,
	srq_suite, windows_suite, cm_suite, cm_bare_suite, rping_suite, rping_more_suite,
	udaddy_suite, probe_suite, programs_suite, run_suite, udp_suite, udp_pause_suite;

const struct suite *const suites[] = {
	&neighbour_suite, &ip_suite,	    &ops_suite,	       &streams_suite,	 &errors_suite,
	&loss_suite,	  &reorder_suite,   &long_suite,       &rc_suite,	 &uc_suite,
	&ud_suite,	  &multicast_suite, &srq_suite,	       &windows_suite,	 &cm_suite,
	&cm_bare_suite,	  &rping_suite,	    &rping_more_suite, &udaddy_suite,	 &probe_suite,
	&programs_suite,  &run_suite,	    &udp_suite,	       &udp_pause_suite, NULL,
};
