# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# Booting a guest. It runs from an initramfs made of the host's own programs, and sees none of the
# host's files.

# rxe asks the crypto API for crc32 at run time, which modules.dep does not show.
rxe_modules=(crc32_generic rdma_rxe rdma_ucm)
guest_programs=(rping udaddy ibv_rc_pingpong ib_{write,read,send,atomic}_{bw,lat})
guest_seconds=1800

# what_rxe_guest_lacks [TOOL:PACKAGE...]: prints why this machine cannot boot a guest with
# Soft-RoCE, or lacks one of those tools. It prints nothing if all is well.
what_rxe_guest_lacks() {
	local tool

	if [[ $(uname -m) != x86_64 ]]; then
		echo "the guest runs the host's programs, so it needs x86-64"
		return
	fi
	for tool in qemu-system-x86_64:qemu-system-x86 busybox:busybox-static cpio:cpio \
		{ip,rdma}:iproute2 apt-get:apt {unshare,setpriv}:util-linux "$@"; do
		command -v "${tool%:*}" >/dev/null && continue
		echo "${tool%:*} is missing; install ${tool#*:}"
		return
	done
	if ldd "$(command -v busybox)" &>/dev/null; then
		echo "busybox is linked dynamically; install busybox-static"
	elif [[ ! -f /etc/libibverbs.d/rxe.driver ]]; then
		echo "libibverbs has no rxe provider; install ibverbs-providers"
	fi
}

# copy_libraries ROOT FILE: copies the shared libraries that FILE needs, each to its own path.
copy_libraries() {
	ldd "$2" | grep -o '/[^ ]* (0x' | cut -d ' ' -f 1 | xargs cp --parents -L -t "$1"
}

# copy_modules ROOT KERNEL MODULE...: with those that they need. It lists them in ROOT/modules.
copy_modules() {
	local root=$1 kernel=$2 modules file

	printf '%s\n' "${@:3}" >"$root/modules"
	modules=lib/modules/$(ls "$kernel/lib/modules")
	mkdir -p "$root/$modules"
	cp "$kernel/$modules/modules.dep" "$root/$modules/"
	for file in "${@:3}"; do
		grep "^[^:]*/$file\.ko:" "$kernel/$modules/modules.dep"
	done | tr -d : | tr ' ' '\n' | sort -u | while read -r file; do
		install -D -m 644 "$kernel/$modules/$file" "$root/$modules/$file"
	done
}

# copy_programs ROOT PROGRAM...: each is a path, or the name of a command.
copy_programs() {
	local program file

	for program in "${@:2}"; do
		file=$(command -v "$program")
		cp -L "$file" "$1/usr/bin/"
		copy_libraries "$1" "$file"
	done
}

# make_rxe_root ROOT KERNEL MODULE...: all but /job and /links of a guest that runs ./init.
make_rxe_root() {
	local root=$1 kernel=$2 provider

	mkdir -p "$root"/{bin,dev,usr/bin}
	cp "$(command -v busybox)" "$root/bin/"
	ln -s /usr/bin/dash "$root/bin/sh"
	cp "$(dirname "${BASH_SOURCE[0]}")/init" "$root/"
	# Busybox provides the rest. Its own shell would prefer its own, lesser, ip.
	copy_programs "$root" dash ip rdma
	# glibc loads libgcc_s when a thread exits, as those of rping do.
	cp --parents -L -t "$root" /usr/lib/x86_64-linux-gnu/libgcc_s.so.1
	provider=(/usr/lib/x86_64-linux-gnu/libibverbs/librxe-rdmav*.so)
	cp --parents -L -t "$root" "${provider[@]}" /etc/libibverbs.d/rxe.driver
	copy_modules "$root" "$kernel" "${@:3}" "${rxe_modules[@]}"
}

# make_guest_root ROOT KERNEL PROGRAM SOURCE: the files that all guests of the interop tests have.
make_guest_root() {
	local root=$1 kernel=$2 program=$3 source=$4

	make_rxe_root "$root" "$kernel" virtio_pci virtio_net 8021q \
		ifb sch_netem sch_ingress cls_u32 act_mirred
	cp "$source/rig/guest-links.sh" "$root/links"
	cp -r "$source/networks" "$root/"
	copy_programs "$root" "$program" "${program%/*}/../../apps/prdma-collector" \
		tc "${guest_programs[@]}"
	install -D -t "$root/prdma" "${program%/*}"/../../lib/preload/libprdma-{preload,engine}.so \
		"$source/rig/beside-rxe"
	copy_libraries "$root" "$root/prdma/libprdma-engine.so"
}

# start_guest ROOT KERNEL ROLE [OPTION...]: starts QEMU in the background, in the working directory.
# The output of the guest's job goes to ROLE.out, and the kernel's to ROLE.console.
start_guest() {
	local root=$1 kernel=$2 role=$3

	(cd "$root" && find . | cpio --quiet -o -H newc) >"$role.initrd"
	: >"$role.out"
	# The guest goes with this shell even if that is killed. -nodefaults keeps QEMU from adding
	# its user-mode network. DPDK needs those extensions of the CPU.
	setpriv --pdeathsig TERM timeout -k 5 "$guest_seconds" qemu-system-x86_64 \
		-nodefaults -display none -no-reboot -accel tcg -m 512 \
		-cpu qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt \
		-kernel "$kernel"/boot/vmlinuz-* -initrd "$role.initrd" \
		-append 'console=ttyS0 quiet oops=panic panic=-1 mitigations=off cryptomgr.notests no_timer_check' \
		-serial "file:$role.console" -serial "file:$role.out" "${@:4}" \
		</dev/null 2>"$role.qemu" &
}

# boot_guest ROOT KERNEL ROLE NUMBER JOB: starts a guest that is on both bridges. It is
# 198.51.100.NUMBER on the control network, and runs the shell text JOB.
boot_guest() {
	local root=$1 kernel=$2 role=$3 number=$4 job=$5 bridge nics=() index=0

	printf 'control_address=198.51.100.%s role=%s mtu=%s rxe_netdev=eth1\njob() {\n%s\n}\n' \
		"$number" "$role" "${link_mtu:?}" "$job" >"$root/job"
	for bridge in control lan; do
		add_tap "$bridge$number" "$bridge"
		nics+=(-netdev "tap,id=$bridge,ifname=$bridge$number,script=no,downscript=no"
			-device "virtio-net-pci,netdev=$bridge,mac=52:54:00:00:0$((index++)):0$number,romfile=")
	done
	start_guest "$root" "$kernel" "$role" "${nics[@]}"
}
