# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

driver_libraries = []
driver_sources += files('icrc.c', 'icrc_portable.c')
if host_machine.cpu_family() == 'x86_64'
    driver_sources += files('icrc_pclmul.c', 'icrc_weights.c')
    # Tuning for DPDK's -march=corei7, GCC would split every unaligned 256-bit access in two.
    driver_libraries += static_library('icrc_vpclmul', 'icrc_vpclmul.c', 'icrc_avx512.c',
            c_args: '-mtune=generic',
            include_directories: driver_includes,
            dependencies: dpdk.partial_dependency(compile_args: true, includes: true),
            gnu_symbol_visibility: 'hidden',
            pic: true)
elif host_machine.cpu_family() == 'aarch64'
    driver_sources += files('icrc_pmull.c', 'icrc_weights.c')
endif
