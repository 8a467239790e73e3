# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# Only clang links this, and "./dev fuzz" has the options for the library.

if not cc.has_header('sanitizer/lsan_interface.h')
    subdir_done()
endif

# Calls to these go to engine.c, isolation.c, fabric_file.c, stage.c and target_netlink.c.
fuzz_wraps = []
foreach function : [
        'getrandom', 'getentropy', 'rte_eal_alarm_set',
        'fabric_open_file', 'fabric_release_file', 'fabric_close_file',
        'fabric_lock', 'fabric_trylock', 'fabric_unlock', 'fabric_hold_tag', 'fabric_tag_is_held',
        'fabric_allocate', 'fabric_deallocate', 'fabric_map', 'fabric_unmap', 'fabric_free_space',
        'fabric_end_leases', 'pool_free',
        'netlink_open', 'netlink_send', 'netlink_receive', 'netlink_describe_interface',
        'getifaddrs', 'kernel_has_address', 'kernel_has_route_to', 'kernel_allows_port',
        'kernel_binds_ipv6_only', 'kernel_read_port_range',
]
    fuzz_wraps += '-Wl,--wrap=' + function
endforeach

# Apart from the targets, so that their branches steer the fuzzer too.
fuzzed_parsers = static_library('fuzzed_parsers', preload_parsers, '../../apps/prdma/executable.c',
        include_directories: app_includes,
        dependencies: [prdma_internal_dep.partial_dependency(compile_args: true, includes: true), mnl],
        build_by_default: false)

executable('fuzz',
        files(
                'engine.c',
                'fabric_file.c',
                'guarded.c',
                'host_frames.c',
                'isolation.c',
                'mads.c',
                'main.c',
                'packets.c',
                'peer.c',
                'queue_pair.c',
                'stage.c',
                'steps.c',
                'target_cm.c',
                'target_devargs.c',
                'target_fabric.c',
                'target_host.c',
                'target_launch.c',
                'target_mad.c',
                'target_netlink.c',
                'target_nldev.c',
                'target_paths.c',
                'target_telemetry.c',
                'target_transports.c',
                'target_ucm.c',
                'target_udp.c',
                'target_umad.c',
                '../drivers/net_rdma/frames.c',
                '../sim/endpoint.c',
                '../sim/network.c',
                '../sim/script.c',
                '../support/alloc_faults.c',
                '../support/eal.c',
                '../support/eal_shortcuts.c',
                '../support/log.c',
        ),
        include_directories: '..',
        # Only the library's branches steer the fuzzer.
        c_args: cc.get_supported_arguments('-fno-sanitize=fuzzer-no-link'),
        c_pch: '../../lib/pch/intrinsics.h',
        # Where the kernel randomises more bits, this ASan cannot start a PIE.
        link_args: ['-fsanitize=fuzzer', '-no-pie', fuzz_wraps, wrap_allocators, link_drivers],
        link_with: fuzzed_parsers,
        dependencies: [prdma_internal_dep, zlib, mnl],
        build_by_default: false)
