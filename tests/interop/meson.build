# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# The programs that ./run starts. They need QEMU and a network namespace, so they are no Meson test.

scenarios = static_library('interop_scenarios',
        files(
                'cases/cm.c',
                'cases/cm_bare.c',
                'cases/errors.c',
                'cases/ip.c',
                'cases/multicast.c',
                'cases/ops.c',
                'cases/paths.c',
                'cases/probe.c',
                'cases/programs.c',
                'cases/rc.c',
                'cases/rping.c',
                'cases/run.c',
                'cases/srq.c',
                'cases/streams.c',
                'cases/suites.c',
                'cases/uc.c',
                'cases/ud.c',
                'cases/udaddy.c',
                'cases/windows.c',
                'program/address.c',
                'program/command.c',
                'program/connection.c',
                'program/control.c',
                'program/endpoint.c',
                'program/grh.c',
                'program/mailbox.c',
                'program/main.c',
                'program/model.c',
                'program/play.c',
                'program/script.c',
                'program/window.c',
                'program/wire.c',
        ),
        include_directories: 'program',
        dependencies: verbs_headers)

executable('interop-verbs', 'program/backend_verbs.c', 'program/backend_verbs_cm.c',
        link_whole: scenarios,
        dependencies: [dependency('libibverbs'), dependency('librdmacm')])
executable('interop-prdma',
        'program/backend_prdma.c', 'program/backend_prdma_cm.c', 'program/capture.c',
        link_whole: scenarios,
        dependencies: [prdma_dep, pcap])
