# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

paths = executable('paths', 'test_paths.c', '../bottleneck.c', simulator,
        include_directories: '../..',
        c_pch: '../../../lib/pch/intrinsics.h',
        override_options: 'optimization=2',
        link_args: [wrap_allocators, wrap_alarms, link_drivers],
        dependencies: [prdma_internal_dep, criterion],
        build_by_default: false)
test('paths', paths, args: '--jobs=2', suite: 'paths', timeout: 900)
