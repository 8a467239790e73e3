# shellcheck shell=sh disable=SC2034
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# The host's kernel has the same interface and address as prdma, as is usual under "prdma run".

suites='run'
server_address=203.0.113.193
leader_address=203.0.113.194
routers=0
netdev=shared0
devargs=addr=$leader_address/26

host_up() {
	add_kernel_link "$netdev" lan
	ip addr add "$leader_address/26" dev "$netdev"
}

# $1 is the guest's address.
guest_up() {
	ip addr add "$1/26" dev eth1
}
