# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

app_includes = include_directories('.')

# Each program finds its libraries and helpers from where it is, so an installed tree may be moved.
libexec_dir = get_option('libexecdir') / 'prdma'
relative = {}
foreach name, ends : {
        'bin_to_lib': [get_option('bindir'), get_option('libdir')],
        'bin_to_libexec': [get_option('bindir'), libexec_dir],
        'bin_to_preload': [get_option('bindir'), preload_dir],
        'libexec_to_lib': [libexec_dir, get_option('libdir')],
}
    relative += {name: run_command('realpath', '--canonicalize-missing', '--no-symlinks',
            '--relative-to', get_option('prefix') / ends[0], get_option('prefix') / ends[1],
            check: true).stdout().strip()}
endforeach

# Compiled against the public headers alone. Each program brings the library that it links.
app_common = static_library('app_common',
        files(
                'common/counters.c',
                'common/endpoint.c',
                'common/failure.c',
                'common/failure_library.c',
                'common/histogram.c',
                'common/lcore_pair.c',
                'common/loopback.c',
                'common/parse.c',
                'common/private_eal.c',
                'common/ring_pair.c',
                'common/traffic.c',
                'common/traffic_data.c',
        ),
        dependencies: prdma_dep.partial_dependency(compile_args: true, includes: true))
app_common_dep = declare_dependency(link_with: app_common,
        include_directories: app_includes,
        dependencies: cc.find_library('rte_net_ring',
                dirs: dpdk.get_variable(pkgconfig: 'libdir')))

prdma_demo = executable('prdma-demo',
        'demo/main.c',
        dependencies: [app_common_dep, prdma_dep, dependency('libpcap')],
        install: true,
        install_dir: libexec_dir,
        install_rpath: '$ORIGIN' / relative['libexec_to_lib'])

# It times an ICRC kernel, which libprdma.so hides, so it links the objects and is not installed.
isal = dependency('libisal', required: false, disabler: true)
prdma_bench = executable('prdma-bench',
        files(
                'bench/allocations.c',
                'bench/churn.c',
                'bench/connect.c',
                'bench/cycles.c',
                'bench/floor.c',
                'bench/kernel.c',
                'bench/lanes.c',
                'bench/main.c',
                'bench/output.c',
                'bench/passing.c',
                'bench/qp_set.c',
                'bench/queries.c',
                'bench/receiving.c',
                'bench/rows.c',
                'bench/scale.c',
                'bench/sender.c',
                'bench/streams.c',
                'bench/wire.c',
        ),
        dependencies: [app_common_dep, prdma_internal_dep, isal, dependency('dl'),
                dependency('jansson'), cc.find_library('m')],
        build_by_default: tests_wanted)

plain_benches = []
foreach name : ['allocator', 'idle']
    plain_benches += executable('prdma-bench-' + name, 'bench' / name + '.c',
            include_directories: app_includes,
            dependencies: [dependency('libibverbs'), threads])
endforeach
foreach name : ['all_to_all', 'dm', 'pingpong', 'reconnect', 'register', 'sends', 'threads']
    plain_benches += executable('prdma-bench-' + name.replace('_', '-'),
            'bench' / name + '.c', 'bench/plain_pair.c',
            include_directories: app_includes,
            link_with: app_common,
            dependencies: [dependency('libibverbs'), dependency('librdmacm'), threads,
                    dpdk.partial_dependency(compile_args: true)])
endforeach
mpi = dependency('ompi-c', required: false, include_type: 'system')
if mpi.found()
    plain_benches += executable('prdma-bench-allreduce', 'bench/allreduce.c', dependencies: mpi)
endif
alias_target('plain-benches', plain_benches)

# The sample is for copying, so it uses nothing else of this directory.
prdma_pipeline = executable('prdma-pipeline',
        files('pipeline/main.c', 'pipeline/mirror.c', 'pipeline/options.c', 'pipeline/port.c'),
        dependencies: [prdma_dep, dependency('libpcap')],
        install: true,
        install_rpath: '$ORIGIN' / relative['bin_to_lib'])
prdma_collector = executable('prdma-collector', 'pipeline/collector.c',
        dependencies: [dependency('libibverbs'), dependency('librdmacm'), dependency('libpcap')],
        install: true)

prdma_testrdma = executable('prdma-testrdma',
        files(
                'testrdma/cmd_capture.c',
                'testrdma/cmd_cm.c',
                'testrdma/cmd_counters.c',
                'testrdma/cmd_device.c',
                'testrdma/cmd_mad.c',
                'testrdma/cmd_post.c',
                'testrdma/cmd_qp.c',
                'testrdma/cmd_session.c',
                'testrdma/cmd_status.c',
                'testrdma/cmd_traffic.c',
                'testrdma/command.c',
                'testrdma/connection.c',
                'testrdma/devices.c',
                'testrdma/format.c',
                'testrdma/lanes.c',
                'testrdma/main.c',
                'testrdma/named_qp.c',
                'testrdma/param_types.c',
                'testrdma/prompt.c',
                'testrdma/script.c',
                'testrdma/session.c',
        ),
        dependencies: [app_common_dep, prdma_dep],
        install: true,
        install_rpath: '$ORIGIN' / relative['bin_to_lib'])

prdma_serve = executable('prdma-serve', 'serve/main.c',
        dependencies: host_dep,
        install: true,
        install_dir: libexec_dir)

mnl = dependency('libmnl')

# A launcher, and a client of the telemetry socket: it links neither libprdma nor DPDK.
prdma_command = executable('prdma',
        files(
                'prdma/args.c',
                'prdma/canvas.c',
                'prdma/cmd_capture.c',
                'prdma/cmd_device.c',
                'prdma/cmd_doctor.c',
                'prdma/cmd_metrics.c',
                'prdma/cmd_res.c',
                'prdma/cmd_run.c',
                'prdma/cmd_stat.c',
                'prdma/cmd_stat_qp.c',
                'prdma/cmd_top.c',
                'prdma/cmd_why.c',
                'prdma/devlink.c',
                'prdma/doctor_direct.c',
                'prdma/doctor_rules.c',
                'prdma/doctor_system.c',
                'prdma/executable.c',
                'prdma/filter.c',
                'prdma/inventory.c',
                'prdma/launch.c',
                'prdma/launch_addresses.c',
                'prdma/launch_options.c',
                'prdma/launch_port.c',
                'prdma/main.c',
                'prdma/output.c',
                'prdma/process.c',
                'prdma/terminal.c',
                'prdma/top_sample.c',
                'prdma/top_view.c',
                '../lib/telemetry/client.c',
        ),
        c_args: ['-DINSTALLED_PRELOAD_DIR="@0@"'.format(relative['bin_to_preload']),
                '-DINSTALLED_LIBEXEC_DIR="@0@"'.format(relative['bin_to_libexec'])],
        include_directories: [app_includes, lib_includes],
        link_with: app_common,
        dependencies: [dependency('jansson'), dependency('dl'), mnl,
                dpdk.partial_dependency(compile_args: true)],
        install: true)

public_programs = [prdma_command, prdma_testrdma, prdma_pipeline, prdma_collector]

# bash-completion loads the file that is named after the program.
completion_dir = get_option('datadir') / 'bash-completion/completions'
install_data('completion.sh', rename: 'prdma', install_dir: completion_dir)
foreach program : public_programs
    if program.name() != 'prdma'
        install_symlink(program.name(), pointing_to: 'prdma', install_dir: completion_dir)
    endif
endforeach
