/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_RES_H
#define PRDMA_RES_H

/**
 * @file
 * Listing a device's objects and their owners, safely beside threads that create and destroy them.
 */

#include <prdma_device.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The types of object that a device tracks. */
enum prdma_res_type {
	PRDMA_RES_CTX,
	PRDMA_RES_PD,
	PRDMA_RES_CQ,
	PRDMA_RES_QP,
	PRDMA_RES_MR,
	PRDMA_RES_SRQ,
	PRDMA_RES_AH,
	PRDMA_RES_MW,
	PRDMA_RES_XRCD,
	PRDMA_RES_DM,
	PRDMA_RES_COMP_CHANNEL,
	PRDMA_RES_COUNTER,
	PRDMA_RES_MAD_AGENT,
	PRDMA_RES_CM_CHANNEL,
	PRDMA_RES_CM_ID,
};

/** One object, as it was at one moment. Members that it lacks are 0, which no id but a QP's is. */
struct prdma_res_info {
	enum prdma_res_type type;
	uint32_t id;		     /**< Unique in its device and type. See qp_num. */
	int32_t pid;		     /**< Of the owning task; 0 if the owner is a component. */
	char owner[PRDMA_NAME_SIZE]; /**< Any bytes: escape it before showing it. */
	uint32_t users;		     /**< How many references from other objects keep it busy. */
	uint32_t ctx_id;
	uint32_t pd_id;

	uint32_t cqe;	 /**< CQ */
	uint64_t length; /**< MR, DM */

	enum ibv_qp_type qp_type; /**< QP, as are the members that follow. */
	enum ibv_qp_state qp_state;
	uint32_t port; /**< 0 until one is assigned. */
	uint32_t lane;
	uint32_t dest_qp_num;
	uint32_t sq_psn;
	uint32_t rq_psn;
	uint32_t qp_num; /**< Its id too, but that of QP 0 or 1 has the port in its top byte. */
	uint32_t send_cq_id;
	uint32_t recv_cq_id; /**< Also of an XRC SRQ. */
	uint32_t srq_id;
	uint32_t counter_id;

	uint32_t max_wr;  /**< SRQ */
	uint32_t srq_num; /**< SRQ, if it is XRC */

	uint32_t counter_flags; /**< Counter, which also has a port and may have a qp_type. */

	char name[PRDMA_NAME_SIZE]; /**< MAD agent, which also has a port. Any bytes. */
	uint32_t mgmt_class;
	uint32_t class_version;
	uint32_t oui;
	uint32_t pending; /**< Its sends; or a listening CM id's untaken requests. */
	uint64_t methods[2];

	char cm_state[16]; /**< CM id, which also has a port, a qp_type and both QP numbers. */
	char cm_step[16];  /**< Where its exchange with the peer stands, if it has one. */
	uint32_t port_space;
	uint16_t source_port;
	uint16_t destination_port;
	union ibv_gid source;
	union ibv_gid destination;
};

/** A type's short name, such as "qp"; NULL past the last type. */
PRDMA_API const char *prdma_res_type_str(enum prdma_res_type type);

/** How many objects of a type a listing would show, or -EINVAL. */
PRDMA_API int prdma_res_count(struct prdma_device *dev, enum prdma_res_type type);

/**
 * Describes the next object in the order of ids. An object that lives through a whole walk is
 * seen exactly once.
 *
 * @param cursor
 *   The least id to consider: 0 to start. It is moved past the object.
 * @param size
 *   sizeof(*info)
 * @return
 *   0, -ENOENT after the last, or another negative errno.
 */
PRDMA_API int prdma_res_next(struct prdma_device *dev, enum prdma_res_type type, uint64_t *cursor,
			     struct prdma_res_info *info, size_t size);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_RES_H */
