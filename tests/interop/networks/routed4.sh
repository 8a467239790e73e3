# shellcheck shell=sh disable=SC2034
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# The host's kernel routes IPv4 between the guest's subnet and prdma's, which has its own bridge.

suites='ip rc ud rping'
server_address=203.0.113.65
leader_address=203.0.113.130
routers=1
netdev=prdma3
devargs=addr=$leader_address/26,gateway=203.0.113.190,mtu=4200,force_mtu=1

host_up() {
	add_bridge far4
	add_prdma_link "$netdev" far4
	ip addr add 203.0.113.126/26 dev lan
	ip addr add 203.0.113.190/26 dev far4
	# Not on every interface, or the kernel would also forward what arrives for prdma.
	echo 1 >/proc/sys/net/ipv4/conf/lan/forwarding
	echo 1 >/proc/sys/net/ipv4/conf/far4/forwarding
}

guest_up() {
	ip addr add "$1/26" dev eth1
	ip route add 203.0.113.128/26 via 203.0.113.126 src "$1"
}
