# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

driver_sources += files('icrc.c', 'icrc_portable.c')
if host_machine.cpu_family() == 'x86_64'
    driver_sources += files('icrc_pclmul.c', 'icrc_vpclmul.c', 'icrc_weights.c')
elif host_machine.cpu_family() == 'aarch64'
    driver_sources += files('icrc_pmull.c', 'icrc_weights.c')
endif
