# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

public_includes = include_directories('.')
install_headers(
        'prdma.h',
        'prdma_capture.h',
        'prdma_cm.h',
        'prdma_common.h',
        'prdma_datagram.h',
        'prdma_device.h',
        'prdma_embed.h',
        'prdma_event.h',
        'prdma_mad.h',
        'prdma_memory.h',
        'prdma_net.h',
        'prdma_res.h',
        'prdma_srq.h',
        'prdma_stats.h',
        'prdma_status.h',
        'prdma_verbs.h',
)
