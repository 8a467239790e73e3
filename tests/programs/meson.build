# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

test('verification',
        executable('verification', 'test_verification.c',
                dependencies: [app_common_dep, prdma_dep, criterion]),
        suite: 'programs',
        timeout: 120)

python = find_program('python3')
programs = [prdma_command, prdma_demo, prdma_testrdma, examples]
programs += [prdma_preload, prdma_engine, prdma_serve, plain_benches]
programs += [prdma_pipeline, prdma_collector, traffic_udp]
preload_users = []
preload_users += executable('visitor', 'visitor.c', dependencies: dependency('libibverbs'))
if mpi.found()
    programs += executable('allreduce', 'allreduce.c', dependencies: mpi)
endif
programs += executable('sink', 'sink.c', dependencies: [app_common_dep, prdma_dep])
programs += executable('scene', 'scene.c', dependencies: [app_common_dep, prdma_dep])
foreach name : ['secondary', 'sleeper']
    programs += executable(name, name + '.c', dependencies: [app_common_dep, prdma_dep, threads])
endforeach
preload_users += executable('cm_user', 'cm_user.c',
        dependencies: [dependency('librdmacm'), dependency('libibverbs'), threads])
foreach name : ['cm_crowd', 'cm_rules', 'idler']
    preload_users += executable(name, name + '.c',
            dependencies: [dependency('librdmacm'), dependency('libibverbs')])
endforeach
preload_users += executable('datagram_crowd', 'datagram_crowd.c',
        dependencies: [dependency('libibverbs'), threads])
preload_users += executable('hook_user', 'hook_user.c')
# test_run_checkers.py compiles it for each tool. This is for the warnings.
executable('checked_user', 'checked_user.c',
        dependencies: [dependency('librdmacm'), dependency('libibverbs'), threads])
preload_users += executable('tree_user', 'tree_user.c')
preload_users += executable('forbid', 'forbid.c')
programs += shared_module('fake_devlink', 'fake_devlink.c', dependencies: mnl)
preload_users += shared_module('fake_nldev', 'fake_nldev.c', dependencies: mnl)
preload_users += executable('umad_user', 'umad_user.c', dependencies: dependency('libibumad'))
programs += executable('ring_liar', 'ring_liar.c',
        include_directories: app_includes,
        dependencies: [dependency('librdmacm'), dependency('libibverbs')])
programs += executable('address_user', 'address_user.c',
        dependencies: [dependency('librdmacm'), dependency('libibverbs')])
programs += executable('unread_mads', 'unread_mads.c', dependencies: dependency('libibumad'))
subdir('direct')
subdir('ledger')
programs += ledger
subdir('verbs')
preload_users += [verbs_calls, verbs_host]
programs += preload_users
if isal.found()
    programs += prdma_bench
endif

# All that the suite "preload" runs of this build.
alias_target('preload-tests', prdma_command, prdma_preload, prdma_engine, preload_users)
sanitizer = get_option('b_sanitize').split(',')[0]
sanitizer = sanitizer in ['address', 'thread'] ? sanitizer : ''

foreach name, suite : {
        'bench': 'programs',
        'cm': 'programs',
        'commands': 'programs',
        'demo': 'programs',
        'dev': 'programs',
        'doctor': 'programs',
        'examples': 'programs',
        'glibc': 'programs',
        'loss': 'netns',
        'manual': 'doc',
        'memif': 'programs',
        'metrics': 'programs',
        'netns': 'netns',
        'pipeline': 'programs',
        'prdma': 'programs',
        'prdma_cm': 'programs',
        'prdma_stat': 'programs',
        'prompt': 'programs',
        'receiver_netns': 'netns',
        'reference': 'doc',
        'run_addresses': 'verbs',
        'run_bursts': 'verbs',
        'run_checkers': 'verbs',
        'run_cm': 'preload',
        'run_direct': 'preload',
        'run_datagrams': 'verbs',
        'run_files': 'preload',
        'run_harmless': 'preload',
        'run_hosts': 'verbs',
        'run_idle': 'preload',
        'run_launcher': 'preload',
        'run_netlink': 'preload',
        'run_paths': 'verbs',
        'run_pipeline': 'verbs',
        'run_linking': 'preload',
        'run_pyverbs': 'verbs',
        'run_rdmacm': 'verbs',
        'run_udp': 'verbs',
        'run_udp_sharing': 'verbs',
        'run_verbs': 'preload',
        'run_verbs_tools': 'verbs',
        'run_watching': 'verbs',
        'secondary': 'programs',
        'sleep': 'netns',
        'stress': 'stress',
        'top': 'programs',
        'why': 'programs',
}
    script = files('test_@0@.py'.format(name))
    listing = run_command(python, '-B', script, '--list', check: true).stdout()
    foreach line : listing.strip().split('\n')
        words = line.split()
        if 'not-under-' + sanitizer in words
            continue
        endif
        test('@0@.@1@'.format(name, words[0]), python,
                args: ['-B', '-u', script, words[0]],
                env: {'PRDMA_APPS': meson.project_build_root() / 'apps',
                        'PRDMA_SANITIZER': sanitizer},
                depends: programs,
                suite: 'heavy' in words ? 'verbs' : suite,
                is_parallel: words[1] == 'parallel',
                timeout: 120)
    endforeach
endforeach
