# shellcheck shell=sh disable=SC2034
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# One IPv4 subnet, with a round trip in which even an emulated guest takes more than 128 packets.

suites='long'
server_address=198.19.2.1
leader_address=198.19.2.2
routers=0
netdev=prdma-long
devargs=addr=$leader_address/24,mtu=4200,force_mtu=1,delay=100000

host_up() {
	add_prdma_link "$netdev" lan
}

guest_up() {
	ip addr add "$1/24" dev eth1
}
