# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

unit_sources += files(
        'cm/test_connect.c',
        'base/test_fault_guard.c',
        'base/test_mem.c',
        'capture/pcapng_reader.c',
        'capture/test_capture.c',
        'restrack/test_restrack.c',
        'stats/test_counter.c',
        'stats/test_port_stats.c',
        'telemetry/client.c',
        'telemetry/test_commands.c',
        'telemetry/test_socket.c',
        'telemetry/test_threads.c',
        'verbs/fixture.c',
        'verbs/test_arguments.c',
        'verbs/test_clients.c',
        'verbs/test_device.c',
        'verbs/test_events.c',
        'verbs/test_failures.c',
        'verbs/test_objects.c',
        'verbs/test_optional.c',
        'verbs/test_qp_state.c',
        'verbs/test_res.c',
        'verbs/test_threads.c',
)
