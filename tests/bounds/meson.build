# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

unit_sources += files(
        'flood.c',
        'test_fabric.c',
        'test_mad.c',
        'test_port.c',
        'test_qp.c',
)
