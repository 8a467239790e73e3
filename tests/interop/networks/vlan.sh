# shellcheck shell=sh disable=SC2034
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# Both ends on VLAN 100. The bridge passes the tags as they are.

suites='neighbour ip rc ud rping udaddy'
server_address=203.0.113.1
leader_address=203.0.113.2
routers=0
netdev=prdma2
devargs=addr=$leader_address/26@100,mtu=4200,force_mtu=1

host_up() {
	add_prdma_link "$netdev" lan
}

guest_up() {
	ip link add link eth1 name eth1.100 up type vlan id 100
	ip addr add "$1/26" dev eth1.100
}
