# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

project('parent', 'c')

executable('shared-user', 'user.c', dependencies: dependency('prdma'))
executable('static-user', 'user.c', dependencies: dependency('prdma', static: true))
