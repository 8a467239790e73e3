/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef INTEROP_COMMAND_H
#define INTEROP_COMMAND_H

/**
 * @file
 * Shell commands, in the guest or on the host. Their output goes to that side's log, and they see:
 *
 *     $self $peer   the two IP addresses
 *     $self_gid     this side's address as sysfs shows a GID
 *     $dev          this side's interface
 *     $mac          the peer's Ethernet address, if its device is open
 *
 * and on the host, in a case that is CASE_WITHOUT_DEVICE:
 *
 *     $build        the build directory
 *     $user_prdma   the command "prdma", as an ordinary user
 *     $source       the directory tests/interop
 *     $cpus         the CPUs that may be used, as a list
 *     $vdev         the EAL's --vdev that makes net_af_packet0 on $dev
 *     $devargs      prdma's, all but the port
 *     $capture      a file name; frames that are left there are checked after the run
 *
 * If the case fails, each is killed with all its children.
 */

#include "connection.h"

/** Succeeds in the guest if a CM id listens there. */
#define GUEST_LISTENS "rdma resource show cm_id | grep -q LISTEN"

/** Runs a command to its end, which must be a success. */
void command_run(const struct side *side, const char *command);

/**
 * Runs @p client on the requester's side and @p server on the other. Both must succeed.
 *
 * There are two barriers. The first comes once @p ready, which is tried again and again beside the
 * server, has succeeded. The second comes when the client has ended, and closes the server's input.
 */
void command_meet(const struct side *side, const char *server, const char *ready,
		  const char *client);

#endif /* INTEROP_COMMAND_H */
