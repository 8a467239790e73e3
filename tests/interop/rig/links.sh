# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# The links of the rig's network namespace. There are two bridges: "control", where the kernels
# talk TCP, and "lan", which is under test and where the host's kernel asks for multicast
# groups.

link_mtu=4200

# bring_up NAME [SETTING...]. Without a link-local address the host sends nothing on it.
bring_up() {
	ip link set "$1" addrgenmode none
	ip link set "$@" up
}

add_bridge() {
	ip link add "$1" type bridge mcast_snooping 0
	bring_up "$1"
}

# add_tap NAME BRIDGE. Its queue is long enough for the answer to the largest READ.
add_tap() {
	ip tuntap add "$1" mode tap
	bring_up "$1" master "$2" mtu "$link_mtu" txqueuelen 10000
}

# add_prdma_link NAME BRIDGE: an interface for net_af_packet. All have the address $prdma_mac.
prdma_mac=02:00:00:00:00:02
add_prdma_link() {
	ip link add "$1" address "$prdma_mac" mtu "$link_mtu" type veth \
		peer name "$1-br" mtu "$link_mtu"
	bring_up "$1-br" master "$2"
	# The kernel sees prdma's frames too, and must neither answer nor forward them.
	echo 1 >"/proc/sys/net/ipv6/conf/$1/disable_ipv6"
	ip link set "$1" arp off up
}

# add_kernel_link NAME BRIDGE: an interface of the host's kernel. Several are on one bridge, so each
# answers ARP only for its own addresses.
add_kernel_link() {
	ip link add "$1" mtu "$link_mtu" type veth peer name "$1-br" mtu "$link_mtu"
	echo 1 >"/proc/sys/net/ipv4/conf/$1/arp_ignore"
	bring_up "$1-br" master "$2"
	bring_up "$1"
}

add_bridges() {
	add_bridge control
	add_bridge lan
	ip addr add 198.51.100.254/24 dev control
	# A bridge that queries passes a group only to its members. MLD needs an address to ask from.
	ip addr add fe80::fe/64 dev lan nodad
	# Hundredths of a second.
	ip link set lan type bridge mcast_query_interval 200 mcast_startup_query_interval 200 \
		mcast_query_response_interval 100 mcast_last_member_interval 10
	ip link set lan type bridge mcast_snooping 1 mcast_querier 1
}
