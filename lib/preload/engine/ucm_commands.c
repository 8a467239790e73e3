/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "cm/cm.h"
#include "preload/engine/ucm.h"

enum {
	SELECT_EXACTLY = 2,
	PACKET_LIFETIME = 16, /* what the default ACK timeout of 17 implies */
};

#define SOCKADDR(address) ((const struct sockaddr *)(address))

static bool
has_twin(const struct ucm_call *call)
{
	return call->object->kernel_handle != UCM_NO_HANDLE;
}

/* After a command that suits both sides. One that the kernel refuses leaves the id to us. */
static int
repeat_for_twin(struct ucm_call *call, int ret)
{
	int refusal = ret == 0 && has_twin(call) ? ucm_forward(call) : 0;

	if (refusal != 0) {
		PRDMA_LOG(NOTICE, "an id will not use the kernel's devices, which refused it: %s",
			  strerror(-refusal));
		ucm_kernel_destroy(call->object);
	}
	return ret;
}

int
ucm_create_id(struct ucm_call *call)
{
	const struct rdma_ucm_create_id *in = &call->in.create_id;
	struct ucm_object *object = ucm_object_create(call->file, NULL);
	int ret = -EPROTONOSUPPORT;

	if (object == NULL)
		return -ENOMEM;
	object->uid = in->uid;
	object->ps = in->ps;
	/* librdmacm always tries RDMA_PS_IB, which is not worth a line in the log. */
	if (in->ps == RDMA_PS_TCP || in->ps == RDMA_PS_UDP) {
		object->id = prdma_cm_create_id(call->file->channel, object->ps, object);
		ret = -rte_errno;
	}
	ucm_kernel_create(object, in->qp_type);
	if (object->id == NULL && object->kernel_handle == UCM_NO_HANDLE) {
		ucm_object_destroy(object);
		return ret;
	}
	call->out.created.id = object->handle;
	return 0;
}

int
ucm_destroy(struct ucm_call *call)
{
	call->out.destroyed.events_reported = call->object->events_reported;
	ucm_object_destroy(call->object);
	return 0;
}

int
ucm_migrate_id(struct ucm_call *call)
{
	struct ucm_object *object = call->object;
	int ret = 0;

	if (has_twin(call)) {
		call->in.migrate_id.fd = object->file->file.kernel_fd;
		ret = ucm_forward(call);
	}
	if (ret == 0 && object->id != NULL)
		ret = prdma_cm_migrate_id(object->id, call->file->channel);
	if (ret != 0)
		return ret;
	LIST_REMOVE(object, link);
	LIST_INSERT_HEAD(&call->file->ids, object, link);
	object->file = call->file;
	call->out.migrated.events_reported = object->events_reported;
	return 0;
}

int
ucm_bind(struct ucm_call *call)
{
	struct sockaddr_in6 *address = &call->in.bind_ip.addr;
	struct prdma_cm_route route;
	int ret;

	ucm_choose_side(call->object, address, NULL);
	if (call->object->id == NULL)
		return ucm_forward(call);
	ret = prdma_cm_bind_addr(call->object->id, SOCKADDR(address));
	/* The twin of a wildcard takes the same port, which may have been ours to choose. */
	prdma_cm_query_route(call->object->id, &route, sizeof(route));
	memcpy(address, &route.source, sizeof(*address));
	return repeat_for_twin(call, ret);
}

int
ucm_resolve_addr(struct ucm_call *call)
{
	const struct rdma_ucm_resolve_ip *in = &call->in.resolve_ip;

	ucm_choose_side(call->object, &in->src_addr, &in->dst_addr);
	if (call->object->id == NULL)
		return ucm_forward(call);
	return prdma_cm_resolve_addr(call->object->id, SOCKADDR(&in->src_addr),
				     SOCKADDR(&in->dst_addr), in->timeout_ms);
}

int
ucm_resolve_route(struct ucm_call *call)
{
	return prdma_cm_resolve_route(call->object->id);
}

int
ucm_query_route(struct ucm_call *call)
{
	struct rdma_ucm_query_route_resp *out = &call->out.route;
	struct ib_user_path_rec *path = &out->ib_route[0];
	const struct ibv_global_route *grh;
	struct prdma_cm_route route;

	prdma_cm_query_route(call->object->id, &route, sizeof(route));
	memcpy(&out->src_addr, &route.source, sizeof(out->src_addr));
	memcpy(&out->dst_addr, &route.destination, sizeof(out->dst_addr));
	out->ibdev_index = UCM_NO_HANDLE; /* so librdmacm goes by the GUID */
	if (route.port_num == 0)
		return 0;

	grh = &route.ah_attr.grh;
	out->node_guid = call->file->file.dev->attr.node_guid;
	out->port_num = route.port_num;
	out->num_paths = call->object->id->state >= ID_ROUTE_RESOLVED;
	*path = (struct ib_user_path_rec){
		.flow_label = htobe32(grh->flow_label),
		.reversible = 1,
		.mtu = route.path_mtu,
		.pkey = htobe16(CM_DEFAULT_PKEY),
		.hop_limit = grh->hop_limit,
		.traffic_class = grh->traffic_class,
		.numb_path = 1,
		.mtu_selector = SELECT_EXACTLY,
		.rate_selector = SELECT_EXACTLY,
		.packet_life_time_selector = SELECT_EXACTLY,
		.packet_life_time = PACKET_LIFETIME,
	};
	memcpy(path->sgid, route.sgid.raw, sizeof(path->sgid));
	memcpy(path->dgid, grh->dgid.raw, sizeof(path->dgid));
	return 0;
}

int
ucm_listen(struct ucm_call *call)
{
	return repeat_for_twin(call, prdma_cm_listen(call->object->id, call->in.listen.backlog));
}

static struct rdma_conn_param
read_param(const struct rdma_ucm_conn_param *in)
{
	return (struct rdma_conn_param){
		.private_data = in->private_data,
		.private_data_len = in->private_data_len,
		.responder_resources = in->responder_resources,
		.initiator_depth = in->initiator_depth,
		.flow_control = in->flow_control,
		.retry_count = in->retry_count,
		.rnr_retry_count = in->rnr_retry_count,
		.srq = in->srq,
		.qp_num = in->qp_num,
	};
}

int
ucm_connect(struct ucm_call *call)
{
	struct rdma_conn_param param = read_param(&call->in.connect.conn_param);

	/*
	 * perftest and qperf tell their client to connect just before their server listens, and
	 * count on connecting being the slower. Here it often is not.
	 */
	call->object->id->awaits_listener = true;
	return call->in.connect.conn_param.valid ? prdma_cm_connect(call->object->id, &param) :
						   -EINVAL;
}

/* Without parameters, it comes from the side that connected, whose QP is now ready. */
int
ucm_accept(struct ucm_call *call)
{
	struct rdma_ucm_accept *in = &call->in.accept;
	struct rdma_conn_param param = read_param(&in->conn_param);
	struct ucm_object *object = call->object;
	uint64_t uid = in->uid;
	int ret;

	in->uid = (uintptr_t)object;
	if (object->id == NULL)
		ret = ucm_forward(call);
	else if (in->conn_param.valid)
		ret = prdma_cm_accept(object->id, &param);
	else
		ret = prdma_cm_establish(object->id);
	if (ret == 0 && in->conn_param.valid)
		object->uid = uid;
	return ret;
}

int
ucm_reject(struct ucm_call *call)
{
	return prdma_cm_reject(call->object->id, call->in.reject.private_data,
			       call->in.reject.private_data_len);
}

int
ucm_disconnect(struct ucm_call *call)
{
	return prdma_cm_disconnect(call->object->id);
}

struct ib_uverbs_ah_attr
ucm_ah_attr(const struct ibv_ah_attr *attr)
{
	struct ib_uverbs_ah_attr out = {
		.grh.flow_label = attr->grh.flow_label,
		.grh.sgid_index = attr->grh.sgid_index,
		.grh.hop_limit = attr->grh.hop_limit,
		.grh.traffic_class = attr->grh.traffic_class,
		.sl = attr->sl,
		.is_global = attr->is_global,
		.port_num = attr->port_num,
	};

	memcpy(out.grh.dgid, attr->grh.dgid.raw, sizeof(out.grh.dgid));
	return out;
}

int
ucm_init_qp_attr(struct ucm_call *call)
{
	struct ibv_qp_attr attr = {.qp_state = call->in.init_qp_attr.qp_state};
	int mask, ret = prdma_cm_init_qp_attr(call->object->id, &attr, &mask);

	if (ret != 0)
		return ret;
	call->out.qp_attr = (struct ib_uverbs_qp_attr){
		.qp_attr_mask = mask,
		.qp_state = attr.qp_state,
		.path_mtu = attr.path_mtu,
		.qkey = attr.qkey,
		.rq_psn = attr.rq_psn,
		.sq_psn = attr.sq_psn,
		.dest_qp_num = attr.dest_qp_num,
		.qp_access_flags = attr.qp_access_flags,
		.ah_attr = ucm_ah_attr(&attr.ah_attr),
		.max_rd_atomic = attr.max_rd_atomic,
		.max_dest_rd_atomic = attr.max_dest_rd_atomic,
		.min_rnr_timer = attr.min_rnr_timer,
		.port_num = attr.port_num,
		.timeout = attr.timeout,
		.retry_cnt = attr.retry_cnt,
		.rnr_retry = attr.rnr_retry,
	};
	return 0;
}

int
ucm_set_option(struct ucm_call *call)
{
	static const struct {
		enum prdma_cm_option ours;
		size_t size;
	} options[] = {
		[UCM_OPTION_TOS] = {PRDMA_CM_TOS, sizeof(uint8_t)},
		[UCM_OPTION_REUSEADDR] = {PRDMA_CM_REUSE_ADDRESS, sizeof(int)},
		[UCM_OPTION_AFONLY] = {PRDMA_CM_FAMILY_ONLY, sizeof(int)},
		[UCM_OPTION_ACK_TIMEOUT] = {PRDMA_CM_ACK_TIMEOUT, sizeof(uint8_t)},
	};
	const struct rdma_ucm_set_option *in = &call->in.set_option;
	const void *given = (const void *)(uintptr_t)in->optval;
	unsigned int value;

	if (in->level != UCM_OPTION_ID || in->optname >= RTE_DIM(options))
		return -ENOSYS;
	if (given == NULL || in->optlen != options[in->optname].size)
		return given == NULL ? -EFAULT : -EINVAL;
	value = in->optlen == sizeof(int) ? *(const int *)given != 0 : *(const uint8_t *)given;
	return repeat_for_twin(
		call, prdma_cm_set_option(call->object->id, options[in->optname].ours, value));
}

int
ucm_notify(struct ucm_call *call)
{
	return call->in.notify.event == IBV_EVENT_COMM_EST ? prdma_cm_notify(call->object->id) :
							     -EINVAL;
}

int
ucm_join(struct ucm_call *call)
{
	struct ucm_object *group = ucm_object_create(call->file, call->object);
	struct rdma_ucm_join_ip_mcast *in = &call->in.join_ip_mcast;
	struct prdma_cm_id *id = call->object->id;
	int ret;

	if (group == NULL)
		return -ENOMEM;
	group->uid = in->uid;
	in->uid = (uintptr_t)group;
	ret = id != NULL ? prdma_cm_join_multicast(id, SOCKADDR(&in->addr), 0, group) :
			   ucm_forward(call);
	if (ret != 0) {
		ucm_object_destroy(group);
		return ret;
	}
	if (id != NULL)
		group->group = in->addr;
	else
		group->kernel_handle = call->out.created.id;
	call->out.created.id = group->handle;
	return 0;
}
