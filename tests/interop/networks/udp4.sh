# shellcheck shell=sh disable=SC2034
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# The host's kernel carries prdma's datagrams over IPv4, as under "prdma run --udp".

suites='udp udp-pause'
server_address=198.18.0.1
leader_address=198.18.0.2
routers=0
netdev=udp4
devargs=udp=$netdev

host_up() {
	add_kernel_link "$netdev" lan
	ip addr add "$leader_address/24" dev "$netdev"
}

guest_up() {
	ip addr add "$1/24" dev eth1
}
