# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# Compiled against the public headers alone. Each program brings the library that it links.
traffic_suite_dep = declare_dependency(
        link_with: static_library('traffic_suite',
                files(
                        'connect.c',
                        'counting.c',
                        'mbufs.c',
                        'pair.c',
                        'reliable.c',
                        'restart.c',
                        'rig.c',
                        'suite.c',
                        'unreliable.c',
                ),
                include_directories: app_includes,
                dependencies: prdma_dep.partial_dependency(compile_args: true, includes: true)),
        include_directories: '.',
        dependencies: app_common_dep)

traffic = executable('traffic', 'main.c', dependencies: [traffic_suite_dep, prdma_dep])
test('traffic.rings', traffic, args: '--rings', suite: 'programs', timeout: 120)

# tests/programs/test_netns.py gives it its namespaces.
traffic_udp = executable('traffic-udp', 'udp.c',
        link_args: ['-Wl,--wrap=udp_open_sender', '-Wl,--wrap=udp_find_route'],
        dependencies: [traffic_suite_dep, prdma_internal_dep])
