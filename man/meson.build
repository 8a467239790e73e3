# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

install_man(configure_file(input: 'prdma.7.in', output: 'prdma.7',
        configuration: {'VERSION': meson.project_version()}))

# The manual, which these pages and some messages refer to.
doxygen = find_program('doxygen', native: true, required: get_option('api_reference'))
custom_target('manual', input: 'manual.py', output: 'prdma', depfile: 'manual.d',
        command: [find_program('python3'), '-B', '@INPUT@', '@OUTPUT@', '@DEPFILE@',
                doxygen.found() ? doxygen : []],
        install: true,
        install_dir: get_option('datadir') / 'doc',
        install_tag: 'doc')

if meson.is_cross_build()
    warning('In a cross build the programs get no manual pages, which are made by running them')
    subdir_done()
endif

foreach program : public_programs
    custom_target(input: program.name() + '.1.in', output: program.name() + '.1',
            command: [find_program('python3'), '-B', files('generate.py'),
                    meson.project_version(), '@INPUT@', program],
            # A program is not relinked for each change of the library, which must be whole.
            depends: [libprdma, public_programs],
            depend_files: 'helptext.py',
            capture: true,
            install: true,
            install_dir: get_option('mandir') / 'man1',
            install_tag: 'man')
endforeach
