# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# Ordinary programs of libibverbs, for test_run_direct.py.
direct_families = files(
        'aliases.c',
        'counters.c',
        'dead.c',
        'errors.c',
        'events.c',
        'isolation.c',
        'long_copies.c',
        'mid_copy.c',
        'placement.c',
        'reused_pid.c',
        'sandbox.c',
        'stopped.c',
        'waits.c',
)
direct_end = static_library('direct-end', 'end.c', dependencies: dependency('libibverbs'))
foreach name, sources : {'cases': ['cases.c', 'rig.c', direct_families], 'stress': ['stress.c']}
    preload_users += executable('direct-' + name, sources,
            link_with: direct_end,
            dependencies: [dependency('libibverbs'), threads])
endforeach
