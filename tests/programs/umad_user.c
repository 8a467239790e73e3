/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What libibumad offers and Debian's tools do not use. It exits with 0 if all of it works. */

#include <err.h>
#include <errno.h>
#include <string.h>

#include <infiniband/umad.h>
#include <infiniband/umad_sm.h>

enum {
	PATIENCE_MS = 30000,
	VENDOR_CLASS = 0x09,
	TID = 77,
};

#define CHECK(condition)                                                    \
	do {                                                                \
		if (!(condition))                                           \
			err(1, "line %d: %s; errno", __LINE__, #condition); \
	} while (0)

static struct {
	ib_user_mad_t user;
	struct umad_smp mad;
} packet;

static int
send_get(int port, int agent, uint8_t class, int lid, int timeout_ms)
{
	memset(&packet, 0, sizeof(packet));
	packet.mad = (struct umad_smp){
		.base_version = UMAD_BASE_VERSION,
		.mgmt_class = class,
		.class_version = 1,
		.method = UMAD_METHOD_GET,
		.tid = htobe64(TID),
		.attr_id = htobe16(UMAD_SM_ATTR_NODE_DESC),
	};
	umad_set_addr(&packet, lid, class != UMAD_CLASS_SUBN_LID_ROUTED, 0, UMAD_QKEY);
	return umad_send(port, agent, &packet, sizeof(packet.mad), timeout_ms, 0);
}

static int
receive(int port, int timeout_ms)
{
	int length = sizeof(packet.mad);

	memset(&packet, 0, sizeof(packet));
	return umad_recv(port, &packet, &length, timeout_ms);
}

int
main(void)
{
	long gets[16 / sizeof(long)] = {1 << UMAD_METHOD_GET};
	int port = umad_open_port("prdma0", 1), subnet, client, server;

	CHECK(port >= 0 && receive(port, 0) < 0 && errno == EAGAIN);
	subnet = umad_register(port, UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, NULL);
	CHECK(subnet >= 0 &&
	      send_get(port, subnet, UMAD_CLASS_SUBN_LID_ROUTED, 0, PATIENCE_MS) == 0);
	CHECK(receive(port, PATIENCE_MS) == subnet && umad_status(&packet) == 0);
	CHECK(packet.mad.mgmt_class == UMAD_CLASS_SUBN_LID_ROUTED && packet.mad.status == 0);
	CHECK(strcmp((char *)packet.mad.data, "prdma prdma0") == 0);
	CHECK(send_get(port, subnet, UMAD_CLASS_SUBN_LID_ROUTED, 5, PATIENCE_MS) < 0);

	/* A request that is taken and not answered comes back to its sender. */
	client = umad_register(port, VENDOR_CLASS, 1, 0, NULL);
	server = umad_register(port, VENDOR_CLASS, 1, 0, gets);
	CHECK(client >= 0 && server >= 0 && send_get(port, client, VENDOR_CLASS, 0, 500) == 0);
	CHECK(receive(port, PATIENCE_MS) == server && packet.user.addr.grh_present);
	CHECK(receive(port, PATIENCE_MS) == client && umad_status(&packet) == ETIMEDOUT);
	CHECK((uint32_t)be64toh(packet.mad.tid) == TID);

	CHECK(umad_unregister(port, client) == 0 && send_get(port, client, VENDOR_CLASS, 0, 0) < 0);
	CHECK(send_get(port, server, VENDOR_CLASS, 0, PATIENCE_MS) == 0);
	return umad_close_port(port);
}
