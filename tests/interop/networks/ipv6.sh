# shellcheck shell=sh disable=SC2034
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# Both ends on one IPv6 subnet. The bridge passes a solicitation only to a port that has reported
# its group.

suites='neighbour ip rc uc ud multicast rping udaddy'
server_address=2001:db8::1
leader_address=2001:db8::2
routers=0
netdev=prdma1
devargs=addr=$leader_address/64,mtu=4200,force_mtu=1

host_up() {
	add_prdma_link "$netdev" lan
}

guest_up() {
	ip addr add "$1/64" dev eth1 nodad
}
