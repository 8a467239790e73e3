# shellcheck shell=sh disable=SC2034
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# The host's kernel carries prdma's datagrams over IPv6, as under "prdma run --udp".

suites='udp'
server_address=2001:db8:18::1
leader_address=2001:db8:18::2
routers=0
netdev=udp6
devargs=udp=$netdev

host_up() {
	add_kernel_link "$netdev" lan
	ip addr add "$leader_address/64" dev "$netdev" nodad
}

guest_up() {
	ip addr add "$1/64" dev eth1 nodad
}
