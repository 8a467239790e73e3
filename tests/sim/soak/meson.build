# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# The suite "soak" of the unit tests alone, on an optimised simulator.
executable('soak', simulator,
        include_directories: '../..',
        c_pch: '../../../lib/pch/intrinsics.h',
        override_options: 'optimization=2',
        link_args: [wrap_allocators, wrap_alarms, link_drivers],
        dependencies: [soak_dep, prdma_internal_dep, criterion],
        build_by_default: false)
