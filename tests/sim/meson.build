# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

unit_sources += files(
        'bottleneck.c',
        'endpoint.c',
        'lossy_model.c',
        'model.c',
        'network.c',
        'pollers.c',
        'script.c',
        'test_incast.c',
        'test_random.c',
)

# The unit tests run a few of its seeds, and so do their sanitizers.
soak_sources = files(
        'soak/area.c',
        'soak/connection.c',
        'soak/host.c',
        'soak/mishap.c',
        'soak/requests.c',
        'soak/test_soak.c',
        'soak/verdict.c',
)
soak_dep = declare_dependency(link_whole: static_library('soak', soak_sources,
        include_directories: '..',
        c_pch: '../../lib/pch/intrinsics.h',
        override_options: 'optimization=2',
        dependencies: [prdma_internal_dep.partial_dependency(compile_args: true, includes: true),
                criterion]))
