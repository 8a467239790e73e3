# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

mimic_wraps = []
foreach function : [
        'kernel_interface_has_roce', 'kernel_interface_with',
        'rte_eth_dev_configure', 'rte_eth_rx_queue_setup', 'rte_eth_tx_queue_setup',
        'rte_eth_dev_get_mtu', 'rte_eth_dev_set_mtu',
        'rte_eth_dev_info_get', 'rte_eth_dev_is_removed', 'rte_eth_link_get_nowait',
        'rte_eth_dev_rx_intr_ctl_q', 'rte_eth_dev_rx_intr_disable', 'rte_eth_dev_rx_intr_enable',
        'rte_eth_dev_start', 'rte_eth_dev_stop',
        'rte_eth_dev_tx_queue_start', 'rte_eth_dev_tx_queue_stop',
        'rte_eth_macaddr_get', 'rte_eth_dev_mac_addr_add', 'rte_eth_dev_mac_addr_remove',
        'rte_eth_xstats_get', 'rte_eth_xstats_get_names',
        'rte_flow_isolate', 'rte_flow_validate', 'rte_flow_create', 'rte_flow_destroy',
]
    mimic_wraps += '-Wl,--wrap=' + function
endforeach

mimic_dep = declare_dependency(
        link_whole: static_library('mimic',
                files('events.c', 'flow.c', 'port.c', 'queues.c', 'rx_interrupts.c', 'xstats.c',
                        '../support/fake_xstats.c'),
                include_directories: '..',
                dependencies: prdma_internal_dep.partial_dependency(compile_args: true,
                        includes: true)),
        include_directories: '..',
        link_args: mimic_wraps)

unit_sources += files('nodes.c', 'test_habits.c', 'test_pipeline_port.c',
        '../../apps/pipeline/port.c')

# The suite shares names with the simulator, so it cannot be in the unit program.
mimic_traffic = executable('mimic-traffic', 'traffic.c',
        dependencies: [mimic_dep, traffic_suite_dep, prdma_internal_dep])
foreach way : ['isolated', 'whole']
    test('traffic.mimic.' + way, mimic_traffic, args: way, suite: 'programs', timeout: 120)
endforeach
