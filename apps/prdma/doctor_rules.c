/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What prdma doctor checks, and the commands that mend each. */

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <mntent.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <linux/capability.h>
#include <net/if_arp.h>

#include "common/text.h"
#include "prdma/doctor.h"

#define LEAST_HUGE_MIB 64
#define SUGGESTED_HUGE_MIB 512
#define ROCE_OVERHEAD 96
#define LEAST_PATH_MTU 256
#define MOST_PATH_MTU 4096
#define SUGGESTED_MTU 4200
#define CPU_LIST_CHARACTERS "0123456789,-"
#define YAMA_LOCKED 3

#define SUBJECT_PCI (SUBJECT_SHARED | SUBJECT_VFIO | SUBJECT_UIO | SUBJECT_MISBOUND)
#define SUBJECT_KERNEL (SUBJECT_SHARED | SUBJECT_INTERFACE)

static __rte_format_printf(3, 4) void set_verdict(struct finding *finding, enum verdict verdict,
						  const char *format, ...)
{
	finding->verdict = verdict;
	FORMAT_ARGUMENTS(finding->text, format);
}

static __rte_format_printf(2, 3) void add_command(struct finding *finding, const char *format, ...)
{
	FORMAT_ARGUMENTS(finding->commands[finding->command_count], format);
	finding->command_count++;
}

static const char *
sudo(void)
{
	return geteuid() == 0 ? "" : "sudo ";
}

/*
 * An interface's name as one word of a shell's, in printable ASCII. It is the only part of a
 * command that is not a number or a constant. The next call reuses the result's storage.
 */
static const char *
quoted_interface(const struct subject *nic)
{
	static char word[sizeof("$''") + IF_NAMESIZE * sizeof("\\000")];
	bool plain = true, printable = true;
	char *end;

	for (const char *c = nic->interface; *c != '\0'; c++) {
		plain &= isascii(*c) && (isalnum(*c) || strchr("_-.", *c) != NULL);
		printable &= isascii(*c) && isprint(*c) && *c != '\'';
	}
	if (plain)
		return nic->interface;
	end = stpcpy(word, printable ? "'" : "$'");
	for (const char *c = nic->interface; *c != '\0'; c++)
		end += printable || (isascii(*c) && isalnum(*c)) ?
			       sprintf(end, "%c", *c) :
			       sprintf(end, "\\%03o", (unsigned char)*c);
	stpcpy(end, "'");
	return word;
}

static void
check_hugepages(const struct subject *subject, struct finding *finding)
{
	char directory[64] = "sys/kernel/mm", where[32] = "", pattern[128];
	/* Only a NIC needs them, and each NIC is checked for itself. */
	enum verdict lack = subject->kind == SUBJECT_HOST ? VERDICT_WARN : VERDICT_FAIL;
	long free_mib = 0, smallest_kib = LONG_MAX;
	glob_t sizes = {0};

	if (subject->node >= 0 && count_paths("sys/devices/system/node/node%d", subject->node)) {
		snprintf(directory, sizeof(directory), "sys/devices/system/node/node%d",
			 subject->node);
		snprintf(where, sizeof(where), " on node %d", subject->node);
	}
	snprintf(pattern, sizeof(pattern), "%s/hugepages/hugepages-[1-9]*kB", directory);
	glob(pattern, 0, NULL, &sizes);
	for (size_t i = 0; i < sizes.gl_pathc; i++) {
		long kib = strtol(strrchr(sizes.gl_pathv[i], '-') + 1, NULL, 10);
		long pages = read_number("%s/free_hugepages", sizes.gl_pathv[i]);

		if (kib < 1024 || kib > INT_MAX || pages < 0)
			continue;
		free_mib += pages * (kib / 1024);
		smallest_kib = RTE_MIN(smallest_kib, kib);
	}
	globfree(&sizes);

	if (free_mib >= LEAST_HUGE_MIB)
		return set_verdict(finding, VERDICT_OK, "%ld MiB are free%s", free_mib, where);
	if (smallest_kib == LONG_MAX)
		return set_verdict(finding, lack, "the kernel offers none%s", where);
	set_verdict(finding, lack, "%ld MiB are free%s, and a device on a NIC needs about %d",
		    free_mib, where, LEAST_HUGE_MIB);
	snprintf(pattern, sizeof(pattern), "%s/hugepages/hugepages-%ldkB/nr_hugepages", directory,
		 smallest_kib);
	add_command(finding, "echo %ld | %stee /%s",
		    RTE_MAX(read_number("%s", pattern), 0L) +
			    RTE_MAX(SUGGESTED_HUGE_MIB * 1024L / smallest_kib, 1L),
		    sudo(), pattern);
}

static void
check_hugetlbfs(const struct subject *host __rte_unused, struct finding *finding)
{
	FILE *mounts = setmntent("proc/mounts", "re");
	const struct mntent *mount = NULL;

	while (mounts != NULL && (mount = getmntent(mounts)) != NULL)
		if (strcmp(mount->mnt_type, "hugetlbfs") == 0)
			break;
	if (mount != NULL) {
		set_verdict(finding, VERDICT_OK, "mounted on %s", mount->mnt_dir);
	} else {
		set_verdict(finding, VERDICT_WARN,
			    "it is not mounted, so the EAL needs --in-memory");
		add_command(finding, "%smkdir -p /dev/hugepages", sudo());
		add_command(finding, "%smount -t hugetlbfs nodev /dev/hugepages", sudo());
	}
	if (mounts != NULL)
		endmntent(mounts);
}

#define RINGS_ONLY "prdma run cannot use the direct path, and sends packets instead: "
#define NO_COPIES \
	"prdma run cannot copy between processes, so only SENDs of up to 4 KiB go directly: "

static bool
has_seccomp_filter(void)
{
	char mode[DOCTOR_LINE_SIZE];

	return read_line(mode, "Seccomp:", "proc/self/status") && strcmp(mode, "0") != 0;
}

static void
explain_no_shared_memory(int error, struct finding *finding)
{
	const char *remedy = "the kernel or its sandbox must offer it";

	if (error == ENOSPC || error == EINVAL)
		remedy = "raise kernel.shmmni, kernel.shmall or kernel.shmmax";
	else if (has_seccomp_filter())
		remedy = "have the seccomp filter allow shmget, shmat and shmctl";
	set_verdict(finding, VERDICT_WARN, RINGS_ONLY "there is no System V shared memory (%s); %s",
		    strerror(error), remedy);
}

static void
explain_no_calls(int error, struct finding *finding)
{
	if (has_seccomp_filter())
		return set_verdict(finding, VERDICT_WARN,
				   NO_COPIES
				   "a seccomp filter refuses the calls (%s); have the container "
				   "or service allow process_vm_readv and process_vm_writev",
				   strerror(error));
	set_verdict(finding, VERDICT_WARN,
		    NO_COPIES
		    "the kernel lacks the calls (%s); it needs CONFIG_CROSS_MEMORY_ATTACH",
		    strerror(error));
}

static void
explain_fatal_filter(enum trial_step step, struct finding *finding)
{
	if (step == TRIAL_SHARED_MEMORY)
		return set_verdict(finding, VERDICT_WARN,
				   RINGS_ONLY "a seccomp filter would kill it for System V shared "
					      "memory; have it allow shmget, shmat and shmctl");
	set_verdict(finding, VERDICT_WARN,
		    NO_COPIES "a seccomp filter would kill it for trying; have the container or "
			      "service allow process_vm_readv and process_vm_writev");
}

/* The kernel gives one error for all of these, and asks in this order. */
static void
explain_no_access(int error, struct finding *finding)
{
	long scope = read_number("proc/sys/kernel/yama/ptrace_scope");

	if (prctl(PR_GET_DUMPABLE) != 1)
		return set_verdict(finding, VERDICT_WARN,
				   NO_COPIES
				   "this process is not dumpable; a program's file must be "
				   "readable, and it must not change its user or group");
	if (scope >= YAMA_LOCKED)
		return set_verdict(finding, VERDICT_WARN,
				   NO_COPIES "Yama's ptrace_scope is %ld; set it to 0 in "
					     "/etc/sysctl.d, and reboot",
				   scope);
	if (scope <= 0)
		return set_verdict(finding, VERDICT_WARN,
				   NO_COPIES
				   "one process may not reach another (%s); have SELinux, "
				   "AppArmor or the sandbox allow ptrace between them",
				   strerror(error));
	set_verdict(finding, VERDICT_WARN,
		    NO_COPIES "Yama's ptrace_scope is %ld; 0 lets all of a user's processes trace "
			      "each other",
		    scope);
	add_command(finding, "%ssysctl kernel.yama.ptrace_scope=0", sudo());
}

static void
check_direct(const struct subject *host, struct finding *finding)
{
	struct trial trial;

	if (!host->live)
		return set_verdict(finding, VERDICT_SKIP,
				   "this needs a running kernel, not a copy of its files");
	trial = try_direct_path();
	if (trial.signal == SIGSYS)
		return explain_fatal_filter(trial.step, finding);
	if (trial.signal != 0)
		return set_verdict(finding, VERDICT_SKIP, "the test process was killed: %s",
				   strsignal(trial.signal));
	switch (trial.step) {
	case TRIAL_START:
		return set_verdict(finding, VERDICT_SKIP,
				   "cannot start two processes to try it: %s",
				   strerror(trial.error));
	case TRIAL_SHARED_MEMORY:
		return explain_no_shared_memory(trial.error, finding);
	case TRIAL_PROC:
		set_verdict(finding, VERDICT_WARN,
			    NO_COPIES "/proc is missing, or is another pid namespace's");
		return add_command(finding,
				   "%smount -t proc proc /proc  # in a mount namespace of its own",
				   sudo());
	case TRIAL_CALLS:
		return explain_no_calls(trial.error, finding);
	case TRIAL_COPIES:
		return explain_no_access(trial.error, finding);
	case TRIAL_PASSED:
		return set_verdict(finding, VERDICT_OK,
				   "prdma run can copy directly between processes");
	}
}

static void
check_driver(const struct subject *nic, struct finding *finding)
{
	const char *present = nic->driver[0] != '\0' ? nic->driver : "no driver";
	bool has_iommu = count_paths(PCI_DEVICES "/%s/iommu_group", nic->address) > 0;
	const char *wanted = has_iommu ? "vfio-pci" : "uio_pci_generic";

	if (nic->kind == SUBJECT_INTERFACE)
		return set_verdict(finding, VERDICT_OK,
				   "not a PCI NIC: use net_af_packet or net_af_xdp");
	if (nic->kind == SUBJECT_UNASKED)
		return set_verdict(finding, VERDICT_SKIP,
				   "it has %s, so it was skipped: name it to have it checked",
				   present);
	if (nic->kind == SUBJECT_SHARED &&
	    count_paths(PCI_DEVICES "/%s/infiniband_verbs/uverbs*", nic->address) == 0) {
		set_verdict(finding, VERDICT_FAIL,
			    "%s has made no verbs device for the PMD to open", present);
		return add_command(finding, "%smodprobe -a ib_uverbs %s", sudo(),
				   nic->shared->verbs_module);
	}
	if (nic->kind != SUBJECT_MISBOUND)
		return set_verdict(finding, VERDICT_OK, "%s", present);

	if (nic->shared != NULL)
		wanted = nic->shared->name;
	set_verdict(finding, VERDICT_FAIL, "it has %s, and its PMD needs %s%s%s", present, wanted,
		    nic->shared == NULL && !has_iommu ? " (there is no IOMMU)" : "",
		    nic->interface[0] != '\0' ? "; the kernel will lose the interface" : "");
	add_command(finding, "%smodprobe %s", sudo(), wanted);
	add_command(finding, "%sdpdk-devbind.py --bind=%s %s", sudo(), wanted, nic->address);
}

static void
check_vfio_group(const struct subject *nic, struct finding *finding)
{
	char path[PATH_MAX], *group;
	unsigned long number;

	snprintf(path, sizeof(path), PCI_DEVICES "/%s/iommu_group", nic->address);
	group = realpath(path, NULL);
	if (group == NULL)
		return set_verdict(finding, VERDICT_SKIP, "it is in no IOMMU group");
	number = strtoul(basename(group), NULL, 10);
	free(group);
	snprintf(path, sizeof(path), "dev/vfio/%s%lu",
		 count_paths("dev/vfio/noiommu-%lu", number) > 0 ? "noiommu-" : "", number);
	if (access(path, R_OK | W_OK) == 0)
		return set_verdict(finding, VERDICT_OK, "/%s can be opened", path);
	if (errno == ENOENT)
		return set_verdict(finding, VERDICT_FAIL,
				   "there is no /%s: pass it into this container", path);
	set_verdict(finding, VERDICT_FAIL, "/%s cannot be opened", path);
	add_command(finding, "%schown %u /%s", sudo(), getuid(), path);
}

static const struct capability {
	unsigned int kinds;
	unsigned int bit;
	const char *name;
	enum verdict without;
	const char *purpose;
} capabilities[] = {
	{SUBJECT_KERNEL, CAP_NET_RAW, "net_raw", VERDICT_FAIL, "to open queues"},
	{SUBJECT_SHARED, CAP_NET_ADMIN, "net_admin", VERDICT_WARN, "for the MTU and neighbours"},
	{SUBJECT_SHARED, CAP_SYS_RAWIO, "sys_rawio", VERDICT_WARN, "to steer by QP"},
	{SUBJECT_SHARED | SUBJECT_VFIO, CAP_IPC_LOCK, "ipc_lock", VERDICT_WARN,
	 "to pin memory beyond ulimit -l"},
	{SUBJECT_UIO, CAP_SYS_ADMIN, "sys_admin", VERDICT_FAIL, "for physical addresses"},
};

static uint64_t
read_capabilities(const char *set)
{
	char line[DOCTOR_LINE_SIZE];

	read_line(line, set, "proc/self/status");
	return strtoull(line, NULL, 16);
}

static void
check_capabilities(const struct subject *nic, struct finding *finding)
{
	char limit[DOCTOR_LINE_SIZE], lacks[256] = "", wanted[128] = "";
	char *lacks_end = lacks, *wanted_end = wanted;
	uint64_t held = read_capabilities("CapEff:"), missing = 0;
	enum verdict worst = VERDICT_OK;

	read_line(limit, "Max locked memory", "proc/self/limits");
	if (strncmp(limit, "unlimited", strlen("unlimited")) == 0)
		held |= UINT64_C(1) << CAP_IPC_LOCK;
	for (const struct capability *c = capabilities; c < capabilities + RTE_DIM(capabilities);
	     c++) {
		if ((c->kinds & nic->kind) == 0)
			continue;
		wanted_end += sprintf(wanted_end, ",+%s", c->name);
		if ((held >> c->bit & 1) != 0)
			continue;
		lacks_end += sprintf(lacks_end, ", cap_%s (%s)", c->name, c->purpose);
		missing |= UINT64_C(1) << c->bit;
		worst = RTE_MAX(worst, c->without);
	}
	if (missing == 0)
		return set_verdict(finding, VERDICT_OK, "this shell has all that are needed");
	if ((missing & ~read_capabilities("CapBnd:")) != 0)
		return set_verdict(
			finding, worst,
			"this shell lacks%s; only its container or service can grant that",
			lacks + 1);
	set_verdict(finding, worst, "this shell lacks%s", lacks + 1);
	add_command(finding,
		    "%ssetpriv --reuid=%u --regid=%u --init-groups --inh-caps=%s --ambient-caps=%s "
		    "\"$SHELL\"",
		    sudo(), getuid(), getgid(), wanted + 1, wanted + 1);
}

/* Takes the next of a list such as "0-3,8". */
static bool
next_range(char **list, unsigned long range[2])
{
	if (!isdigit((unsigned char)**list))
		return false;
	range[0] = strtoul(*list, list, 10);
	range[1] = **list == '-' ? strtoul(*list + 1, list, 10) : range[0];
	*list += **list == ',';
	return true;
}

static bool
lists_meet(char *first, char *second)
{
	unsigned long a[2], b[2];

	while (next_range(&first, a))
		for (char *rest = second; next_range(&rest, b);)
			if (a[0] <= b[1] && b[0] <= a[1])
				return true;
	return false;
}

static void
check_numa(const struct subject *nic, struct finding *finding)
{
	char near[DOCTOR_LINE_SIZE], allowed[DOCTOR_LINE_SIZE];

	if (count_paths("sys/devices/system/node/node[0-9]*") < 2)
		return set_verdict(finding, VERDICT_OK, "there is only one node");
	if (nic->node < 0)
		return set_verdict(
			finding, VERDICT_WARN,
			"the firmware does not say which node it is on, so neither can DPDK");
	read_line(near, "", "sys/devices/system/node/node%d/cpulist", nic->node);
	near[strspn(near, CPU_LIST_CHARACTERS)] = '\0';
	read_line(allowed, "Cpus_allowed_list:", "proc/self/status");
	if (near[0] == '\0')
		return set_verdict(finding, VERDICT_WARN, "it is on node %d, which has no CPU",
				   nic->node);
	if (lists_meet(near, allowed))
		return set_verdict(finding, VERDICT_OK,
				   "it is on node %d: poll its lanes from CPUs %s", nic->node,
				   near);
	set_verdict(finding, VERDICT_WARN, "it is on node %d, but this shell may use only CPUs %s",
		    nic->node, allowed);
	add_command(finding, "taskset -cp %s $$", near);
}

static bool
lacks_interface(const struct subject *nic, struct finding *finding)
{
	if (read_number("sys/class/net/%s/mtu", nic->interface) >= 0)
		return false;
	set_verdict(finding, VERDICT_SKIP, "it has no interface in this network namespace");
	return true;
}

static void
check_link(const struct subject *nic, struct finding *finding)
{
	if (lacks_interface(nic, finding))
		return;
	if (read_number("sys/class/net/%s/type", nic->interface) == ARPHRD_INFINIBAND) {
		set_verdict(finding, VERDICT_FAIL, "the port is set to InfiniBand, not Ethernet");
		if (nic->shared != NULL)
			add_command(finding,
				    "%smstconfig -d %s set LINK_TYPE_P%c=ETH  # and reboot", sudo(),
				    nic->address, strrchr(nic->address, '.')[1] + 1);
	} else if ((read_number("sys/class/net/%s/flags", nic->interface) & IFF_UP) == 0) {
		set_verdict(finding, VERDICT_FAIL, "the interface is down");
		add_command(finding, "%sip link set dev %s up", sudo(), quoted_interface(nic));
	} else if (read_number("sys/class/net/%s/carrier", nic->interface) != 1) {
		set_verdict(finding, VERDICT_FAIL,
			    "there is no carrier: check the cable and the far end");
	} else {
		set_verdict(finding, VERDICT_OK, "up");
	}
}

static void
check_mtu(const struct subject *nic, struct finding *finding)
{
	long mtu = read_number("sys/class/net/%s/mtu", nic->interface), path_mtu = MOST_PATH_MTU;

	if (lacks_interface(nic, finding))
		return;
	while (path_mtu >= LEAST_PATH_MTU && path_mtu + ROCE_OVERHEAD > mtu)
		path_mtu /= 2;
	if (path_mtu == MOST_PATH_MTU)
		return set_verdict(finding, VERDICT_OK, "%ld gives a path MTU of %ld", mtu,
				   path_mtu);
	if (path_mtu < LEAST_PATH_MTU)
		set_verdict(finding, VERDICT_FAIL, "%ld is too small for RoCE, which needs %d", mtu,
			    LEAST_PATH_MTU + ROCE_OVERHEAD);
	else
		set_verdict(
			finding, VERDICT_WARN,
			"%ld gives a path MTU of %ld; %d needs %d here, on the switches and at the "
			"peer",
			mtu, path_mtu, MOST_PATH_MTU, MOST_PATH_MTU + ROCE_OVERHEAD);
	add_command(finding, "%sip link set dev %s mtu %d", sudo(), quoted_interface(nic),
		    SUGGESTED_MTU);
}

static void
check_roce(const struct subject *nic, struct finding *finding)
{
	const char *const harm = "the NIC's own RoCE is on, and may keep UDP port 4791 from DPDK";
	int by_devlink = nic->live ? devlink_read_switch(nic->address, "enable_roce") : -ENODEV;
	/* NVIDIA's own driver has this file. */
	long by_sysfs = read_number(PCI_DEVICES "/%s/roce_enable", nic->address);
	/* devlink shows what the next reload will do. Only a port that speaks RoCE has GIDs now. */
	bool has_gids = count_paths(PCI_DEVICES "/%s/infiniband/*/ports/*/gids/0", nic->address);

	if (by_devlink == 1) {
		set_verdict(finding, VERDICT_FAIL, "%s", harm);
		add_command(finding,
			    "%sdevlink dev param set pci/%s name enable_roce value false cmode "
			    "driverinit",
			    sudo(), nic->address);
		add_command(finding, "%sdevlink dev reload pci/%s", sudo(), nic->address);
	} else if (by_devlink == 0 && has_gids) {
		set_verdict(finding, VERDICT_WARN,
			    "enable_roce is false, but the port still has GIDs");
		add_command(finding, "%sdevlink dev reload pci/%s", sudo(), nic->address);
	} else if (by_devlink < 0 && by_sysfs == 1) {
		set_verdict(finding, VERDICT_FAIL, "%s", harm);
		add_command(finding, "echo 0 | %stee /" PCI_DEVICES "/%s/roce_enable", sudo(),
			    nic->address);
	} else if (by_devlink == 0 || by_sysfs == 0) {
		set_verdict(finding, VERDICT_OK, "the NIC's own RoCE is off");
	} else if (has_gids) {
		set_verdict(finding, VERDICT_WARN, "%s; no setting for it was found (devlink: %s)",
			    harm, strerror(-by_devlink));
	} else {
		set_verdict(finding, VERDICT_OK,
			    "it has no RoCE GIDs and no RoCE setting (devlink: %s)",
			    strerror(-by_devlink));
	}
}

/* An address may have a label, as in "eth0:1". */
static bool
is_address_of(const struct ifaddrs *entry, const char *interface)
{
	const struct sockaddr_in6 *address = (const void *)entry->ifa_addr;
	size_t length = strcspn(entry->ifa_name, ":");

	if (address == NULL || length != strlen(interface) ||
	    memcmp(entry->ifa_name, interface, length) != 0)
		return false;
	return address->sin6_family == AF_INET ||
	       (address->sin6_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&address->sin6_addr));
}

static void
check_isolation(const struct subject *nic, struct finding *finding)
{
	struct ifaddrs *all;
	bool found = false;

	if (lacks_interface(nic, finding))
		return;
	if (!nic->live)
		return set_verdict(finding, VERDICT_SKIP,
				   "only a running kernel can list addresses");
	if (getifaddrs(&all) < 0)
		return set_verdict(finding, VERDICT_SKIP, "cannot list addresses: %s",
				   strerror(errno));
	for (const struct ifaddrs *entry = all; entry != NULL; entry = entry->ifa_next)
		found |= is_address_of(entry, nic->interface);
	freeifaddrs(all);
	if (found)
		return set_verdict(
			finding, VERDICT_OK,
			"the interface has an address: give prdma the same, to share the port");
	set_verdict(finding, VERDICT_WARN,
		    "the interface has no address, so prdma will take the port's traffic from the "
		    "kernel");
	add_command(finding, "%sip address add ADDRESS/PREFIX dev %s  # the one given to prdma",
		    sudo(), quoted_interface(nic));
}

const struct rule doctor_rules[] = {
	{"driver", SUBJECT_PCI | SUBJECT_UNASKED | SUBJECT_INTERFACE, check_driver},
	{"hugepages", SUBJECT_HOST | SUBJECT_PCI, check_hugepages},
	{"hugetlbfs", SUBJECT_HOST, check_hugetlbfs},
	{"direct", SUBJECT_HOST, check_direct},
	{"capabilities", SUBJECT_KERNEL | SUBJECT_VFIO | SUBJECT_UIO, check_capabilities},
	{"vfio", SUBJECT_VFIO, check_vfio_group},
	{"numa", SUBJECT_PCI, check_numa},
	{"link", SUBJECT_KERNEL, check_link},
	{"mtu", SUBJECT_KERNEL, check_mtu},
	{"roce", SUBJECT_SHARED, check_roce},
	{"isolation", SUBJECT_SHARED, check_isolation},
	{},
};
