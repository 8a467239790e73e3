# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# ./run starts it in a guest, so it is no Meson test.
executable('pci-checks', 'checks.c', dependencies: [traffic_suite_dep, prdma_dep, numa])
