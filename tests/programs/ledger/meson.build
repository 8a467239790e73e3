# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

ledger = executable('ledger', 'book.c', 'main.c', 'round.c',
        dependencies: [dependency('librdmacm'), dependency('libibverbs')])
