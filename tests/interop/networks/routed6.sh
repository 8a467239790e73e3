# shellcheck shell=sh disable=SC2034
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# The host's kernel routes IPv6, and prdma knows it by its link-local address.

suites='ip rc ud rping'
server_address=2001:db8:1::1
leader_address=2001:db8:2::2
routers=1
netdev=prdma4
devargs=addr=$leader_address/64,gateway=fe80::fe,mtu=4200,force_mtu=1

host_up() {
	add_bridge far6
	add_prdma_link "$netdev" far6
	ip addr add 2001:db8:1::fe/64 dev lan nodad
	ip addr add 2001:db8:2::fe/64 dev far6 nodad
	ip addr add fe80::fe/64 dev far6 nodad
	echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
}

guest_up() {
	ip addr add "$1/64" dev eth1 nodad
	ip route add 2001:db8:2::/64 via 2001:db8:1::fe
}
