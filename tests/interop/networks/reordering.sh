# shellcheck shell=sh disable=SC2034
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# One IPv4 subnet, on which the guest's netem lets some frames be overtaken in each direction.

suites='reorder loss'
server_address=198.19.1.1
leader_address=198.19.1.2
routers=0
netdev=prdma-late
devargs=addr=$leader_address/24,mtu=4200,force_mtu=1

host_up() {
	add_prdma_link "$netdev" lan
}

guest_up() {
	ip addr add "$1/24" dev eth1
	ip link add late up type ifb
	# The share that netem calls reordered is the one that it does not delay.
	tc qdisc add dev late root netem delay 500us reorder 95% limit 10000
	tc qdisc add dev eth1 clsact
	for direction in ingress egress; do
		tc filter add dev eth1 "$direction" protocol ip u32 match ip dst "${1%.*}.0/24" \
			action mirred egress redirect dev late
	done
}
