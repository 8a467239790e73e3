# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

examples = []
example_sources = ['echo.h']
foreach name : ['echo_client', 'echo_server', 'hello', 'receiver']
    examples += executable(name, name + '.c', dependencies: prdma_dep)
    example_sources += name + '.c'
endforeach

# Beside the manual, whose tutorial links to them.
install_data(example_sources, install_dir: get_option('datadir') / 'doc/prdma/examples',
        install_tag: 'doc')
