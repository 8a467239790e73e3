# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

if not cc.has_header('valgrind/callgrind.h')
    subdir_done()
endif

built_with = '@0@ @1@ -O@2@'.format(cc.get_id(), cc.version().split('.')[0],
        get_option('optimization'))

# Under valgrind, loading every DPDK plugin would take longer than all of the cases.
executable('meter', 'meter.c', 'passing.c', 'verbs.c', '../support/eal_shortcuts.c',
        c_args: '-DBUILT_WITH="@0@"'.format(built_with),
        link_args: link_drivers,
        dependencies: [app_common_dep, prdma_internal_dep])
