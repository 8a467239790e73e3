# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

examples = []
foreach name : ['echo_client', 'echo_server', 'hello', 'receiver']
    examples += executable(name, name + '.c', dependencies: prdma_dep)
endforeach
