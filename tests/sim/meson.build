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
