# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

project('prdma', 'c',
        version: '0.1.0',
        license: 'BSD-3-Clause',
        meson_version: '>= 1.0',
        default_options: ['c_std=c11', 'buildtype=debugoptimized', 'optimization=3',
                'warning_level=2'])

cc = meson.get_compiler('c')

add_project_arguments('-D_GNU_SOURCE', '-DALLOW_EXPERIMENTAL_API',
        '-DPRDMA_VERSION="@0@"'.format(meson.project_version()),
        cc.get_supported_arguments('-Wshadow', '-Wmissing-prototypes', '-Wstrict-prototypes',
                '-Wformat=2', '-Wundef', '-Wwrite-strings', '-Wvla',
                '-Wno-missing-field-initializers', '-fno-strict-aliasing'),
        language: 'c')
if host_machine.cpu_family() == 'x86_64'
    # PREFETCHW, which x86-64 CPUs without it run as a no-op.
    add_project_arguments('-mprfchw', language: 'c')
endif
if get_option('b_sanitize').contains('thread')
    # Otherwise rte_ring orders memory with fences that ThreadSanitizer cannot see.
    add_project_arguments('-DRTE_USE_C11_MEM_MODEL', '-DRTE_FORCE_INTRINSICS', language: 'c')
endif

dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
threads = dependency('threads')
numa = dependency('numa')
jansson = dependency('jansson')
# Only headers are used of these: rdma-core's types and MAD layouts, and <bsd/sys/tree.h>.
verbs_headers = []
foreach name : ['libibverbs', 'librdmacm', 'libibumad']
    verbs_headers += dependency(name).partial_dependency(compile_args: true, includes: true)
endforeach
bsd_headers = dependency('libbsd').partial_dependency(compile_args: true, includes: true)

subdir('include')
subdir('lib')
subdir('drivers')

library_deps = [dpdk, threads, numa, jansson, verbs_headers, bsd_headers]
private_includes = [public_includes, lib_includes, driver_includes]

# The tests and the kernel benchmark link this, to reach what libprdma.so hides.
prdma_objects = static_library('prdma_internal', lib_sources, driver_sources,
        link_whole: driver_libraries,
        include_directories: private_includes,
        dependencies: library_deps,
        # Pairing neighbouring counters into vectors only makes their next scalar use wait.
        c_args: cc.get_supported_arguments('-fno-tree-slp-vectorize'),
        c_pch: 'lib/pch/intrinsics.h',
        gnu_symbol_visibility: 'hidden',
        pic: true)
prdma_internal_dep = declare_dependency(link_whole: prdma_objects,
        include_directories: private_includes,
        dependencies: library_deps)

libprdma = shared_library('prdma',
        link_whole: prdma_objects,
        # DPDK cannot forget a telemetry command or a trace point.
        link_args: '-Wl,-z,nodelete',
        dependencies: library_deps,
        version: meson.project_version(),
        install: true)
prdma_dep = declare_dependency(link_with: libprdma,
        include_directories: public_includes,
        dependencies: [dpdk, verbs_headers])
meson.override_dependency('prdma', prdma_dep)

import('pkgconfig').generate(libprdma,
        description: 'Poll-mode RDMA (RoCEv2) on DPDK',
        requires: 'libdpdk')

subdir('lib/preload')
subdir('apps')
subdir('examples')
if not get_option('tests').disabled()
    subdir('tests')
endif
