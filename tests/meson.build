# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

criterion = dependency('criterion', required: get_option('tests'))
zlib = dependency('zlib', required: get_option('tests'))
pcap = dependency('libpcap', required: get_option('tests'))
if not (criterion.found() and zlib.found() and pcap.found())
    subdir_done()
endif

# The unit tests have these of DPDK's drivers and no others: see support/eal_shortcuts.c.
unit_drivers = []
foreach name : ['mempool_ring', 'net_memif', 'net_ring']
    driver = cc.find_library('rte_' + name, dirs: dpdk.get_variable(pkgconfig: 'libdir'),
            required: get_option('tests'))
    if not driver.found()
        subdir_done()
    endif
    unit_drivers += '-lrte_' + name
endforeach
# A driver registers itself when it is loaded, so no symbol tells the linker to keep it.
link_drivers = ['-L' + dpdk.get_variable(pkgconfig: 'libdir'),
        '-Wl,--push-state,--no-as-needed,@0@,--pop-state'.format(','.join(unit_drivers))]

# Every Criterion test is in one program. Each directory adds its files to this list.
unit_sources = files(
        'support/alloc_faults.c',
        'support/eal.c',
        'support/eal_shortcuts.c',
        'support/log.c',
        'support/memory_cap.c',
        'support/sanitizers.c',
        'support/teardown.c',
        'support/test_support.c',
        'support/toy_driver.c',
        'support/toy_stats.c',
)
subdir('traffic')
subdir('mimic')
subdir('lib')
subdir('drivers')
subdir('sim')
subdir('bounds')

# Calls to these go through support/alloc_faults.c.
wrap_allocators = []
foreach function : [
        'prdma_mem_alloc', 'prdma_mem_free',
        'prdma_mem_alloc_array', 'prdma_mem_free_array',
        'rte_pktmbuf_pool_create', 'rte_mempool_create', 'rte_mempool_free',
        'rte_ring_create', 'rte_ring_free',
]
    wrap_allocators += '-Wl,--wrap=' + function
endforeach

unit_args = ['-DTEST_DATA_DIR="@0@"'.format(meson.current_source_dir() / 'data')]
foreach sanitizer, macro : {'address': 'TEST_WITH_ASAN', 'thread': 'TEST_WITH_TSAN'}
    if get_option('b_sanitize').contains(sanitizer)
        unit_args += '-D' + macro
    endif
endforeach

# See support/sanitizers.c.
wrap_alarms = get_option('b_sanitize').contains('thread') ? ['-Wl,--wrap=rte_eal_alarm_set'] : []

unit = executable('unit', unit_sources,
        c_args: unit_args,
        c_pch: '../lib/pch/intrinsics.h',
        # Optimising the tests themselves takes longer than it saves.
        override_options: ['optimization=0'],
        link_args: [wrap_allocators, wrap_alarms, link_drivers],
        dependencies: [mimic_dep, soak_dep, prdma_internal_dep, criterion, zlib, pcap])
# Each test spends a while asleep in the EAL's start-up, so two cores have room for six.
test('unit', unit, args: '--jobs=6', suite: 'unit', timeout: 900)

# For programs that need the simulator optimised.
simulator = files('sim/endpoint.c', 'sim/network.c', 'support/alloc_faults.c', 'support/eal.c',
        'support/eal_shortcuts.c', 'support/log.c', 'support/sanitizers.c')

subdir('sim/paths')
subdir('sim/soak')
subdir('programs')
subdir('interop')
subdir('differential')
subdir('pci')
subdir('instructions')
subdir('fuzz')
