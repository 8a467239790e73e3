# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

shim_sources = files(
        'shim/hook_closing.c',
        'shim/hook_descriptors.c',
        'shim/hook_directories.c',
        'shim/hook_exit.c',
        'shim/hook_opening.c',
        'shim/hook_paths.c',
        'shim/hook_searching.c',
        'shim/hook_seccomp.c',
        'shim/hook_signals.c',
        'shim/hook_sockets.c',
        'shim/hook_syscall.c',
        'shim/hook_waiting.c',
        'shim/hook_working_directory.c',
        'shim/libraries.c',
        'shim/loader.c',
        'shim/verbs.c',
        'shim/verbs_device.c',
        'shim/verbs_newer.c',
)
engine_sources = files(
        'engine/checkers.c',
        'engine/file.c',
        'engine/netlink_socket.c',
        'engine/process.c',
        'engine/restart.c',
        'engine/verbs_context.c',
        'engine/verbs_cq.c',
        'engine/verbs_datagram.c',
        'engine/verbs_events.c',
        'engine/verbs_memory.c',
        'engine/verbs_qp.c',
        'engine/verbs_query.c',
        'engine/verbs_srq.c',
        'engine/verbs_wr.c',
        'engine/waiting.c',
)
# The fuzzer links these too.
shim_parsers = files(
        'shim/descriptor.c',
        'shim/listing.c',
        'shim/place.c',
        'shim/working_directory.c',
)
engine_parsers = files(
        'engine/attributes.c',
        'engine/interface.c',
        'engine/members.c',
        'engine/netlink_replies.c',
        'engine/nldev.c',
        'engine/nldev_counters.c',
        'engine/nldev_device.c',
        'engine/nldev_resources.c',
        'engine/tree.c',
        'engine/ucm.c',
        'engine/ucm_commands.c',
        'engine/ucm_event.c',
        'engine/ucm_kernel.c',
        'engine/ucm_route.c',
        'engine/umad.c',
)
preload_parsers = [shim_parsers, engine_parsers, files('engine/settings.c')]

preload_dir = get_option('libdir') / 'prdma'
engine_map = meson.current_source_dir() / 'engine/exports.map'
verbs_map = meson.current_source_dir() / 'shim/verbs.map'
libc_map = meson.current_source_dir() / 'shim/libc.map'

# "prdma serve" is this part of the engine alone.
host_dep = declare_dependency(sources:
                files('engine/fatal_signals.c', 'engine/host.c', 'engine/own_eal.c',
                        'engine/settings.c', 'engine/wire_sleepers.c', 'engine/xdp.c'),
        dependencies: [prdma_internal_dep, dependency('libbpf', version: '>= 0.8')])

prdma_engine = shared_module('prdma-engine', engine_sources, engine_parsers,
        dependencies: [host_dep, dependency('libmnl')],
        link_args: '-Wl,--version-script=' + engine_map,
        link_depends: engine_map,
        gnu_symbol_visibility: 'hidden',
        install: true,
        install_dir: preload_dir)

# Its calls must be jumps, whatever the build's options.
linking_hooks = static_library('prdma_linking_hooks', 'shim/hook_linking.c',
        include_directories: lib_includes,
        c_args: ['-O2', '-fno-sanitize=all', cc.get_supported_arguments('-fno-profile-arcs')],
        gnu_symbol_visibility: 'hidden',
        pic: true)

prdma_preload = shared_library('prdma-preload', shim_sources, shim_parsers,
        include_directories: lib_includes,
        link_whole: linking_hooks,
        dependencies: [verbs_headers, threads],
        # One hook calls another directly, since a sanitizer's in front may lead back to the first.
        link_args: ['-Wl,-Bsymbolic-functions', '-Wl,--version-script=' + verbs_map,
                '-Wl,--version-script=' + libc_map],
        link_depends: [verbs_map, libc_map],
        gnu_symbol_visibility: 'hidden',
        install: true,
        install_dir: preload_dir)

# Without it, only --xdp is refused.
clang = find_program('clang', required: false)
if clang.found()
    # Where Debian keeps <asm/types.h>. A recent clang cannot be asked.
    multiarch = host_machine.cpu_family() + '-linux-gnu'
    custom_target(input: 'engine/xdp_filter.bpf.c', output: 'prdma-xdp-filter.o',
            command: [clang, '-target', 'bpf', '-O2', '-g', '-Wall',
                    '-idirafter', '/usr/include' / multiarch, '-c', '@INPUT@', '-o', '@OUTPUT@'],
            install: true,
            install_dir: preload_dir)
endif
