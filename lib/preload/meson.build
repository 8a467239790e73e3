# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

shim_sources = files(
        'shim/loader.c',
)
engine_sources = files(
        'engine/host.c',
)

preload_dir = get_option('libdir') / 'prdma'
engine_map = meson.current_source_dir() / 'engine/exports.map'

prdma_engine = shared_module('prdma-engine', engine_sources,
        dependencies: prdma_internal_dep,
        link_args: '-Wl,--version-script=' + engine_map,
        link_depends: engine_map,
        gnu_symbol_visibility: 'hidden',
        install: true,
        install_dir: preload_dir)

prdma_preload = shared_library('prdma-preload', shim_sources,
        include_directories: lib_includes,
        dependencies: [dependency('libibverbs'), dependency('dl'), threads],
        gnu_symbol_visibility: 'hidden',
        build_rpath: '$ORIGIN',
        install_rpath: '$ORIGIN',
        install: true,
        install_dir: preload_dir)
