/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_EMBED_H
#define PRDMA_EMBED_H

/**
 * @file
 * prdma inside an application that has its own ports, queues and main loop. doc/guides/embedding.md
 * is the guide.
 *
 * Configure the port, and make the device with "embed=1". prdma then touches none of the port's
 * queues, and each lane is driven in one of three ways:
 *
 * - by prdma_net_input() and prdma_net_output(), from the application's loop;
 * - by an Rx callback, with no change to that loop;
 * - by a service core, with either of the other two to bring it its frames.
 */

#include <time.h>

#include <prdma_verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rte_flow;
struct rte_flow_attr;
struct rte_mbuf;

/**
 * Takes prdma's own frames out of a received burst, and queues them for a lane of that port. Any
 * of its lanes will do for any frame.
 *
 * @return
 *   How many packets are left at the start of @p pkts: all the others, untouched and in order.
 *   For a lane that is not embedded that is all of them, and prdma_last_error() says so.
 */
PRDMA_API uint16_t prdma_net_input(struct prdma_device *dev, unsigned int lane,
				   struct rte_mbuf **pkts, uint16_t count);

/**
 * Runs a lane, and gives the caller the frames to transmit on its port. It takes the place of
 * prdma_poll_lane(), so call it in every turn of the loop, even one that received nothing.
 *
 * A frame that the caller frees unsent is lost, and costs a retransmission. So ask for no more
 * than there is room to keep: what is not taken waits, and holds back the QPs.
 *
 * @return
 *   How many were stored in @p pkts.
 */
PRDMA_API uint16_t prdma_net_output(struct prdma_device *dev, unsigned int lane,
				    struct rte_mbuf **pkts, uint16_t room);

/** In place of a Tx queue, for something that transmits nothing. */
#define PRDMA_NO_QUEUE UINT16_MAX

/**
 * Makes each rte_eth_rx_burst() on a queue of the lane's port do prdma_net_input(), and then run
 * the lane and transmit its frames.
 *
 * @param tx_queue
 *   A queue of the same port on which only the thread that polls @p rx_queue transmits. A program
 *   like l2fwd, where another lcore does, must add one. With PRDMA_NO_QUEUE
 *   the callback only takes frames, and something else runs the lane.
 * @return
 *   0, or -EEXIST if the Rx queue has prdma's callback already.
 */
PRDMA_API int prdma_net_add_rx_callback(struct prdma_device *dev, unsigned int lane,
					uint16_t rx_queue, uint16_t tx_queue);

/**
 * Undoes prdma_net_add_rx_callback(). As with any ethdev callback, no thread may be polling the
 * queue. prdma_net_destroy() removes those that are left, on the same condition.
 */
PRDMA_API int prdma_net_remove_rx_callback(struct prdma_device *dev, unsigned int lane,
					   uint16_t rx_queue);

/**
 * Registers a service that runs a lane, embedded or not. Map it to a service core, and start it
 * with rte_service_runstate_set().
 *
 * @param tx_queue
 *   For an embedded lane, a queue that only the service uses: stop the service before the port.
 *   For another lane, PRDMA_NO_QUEUE.
 */
PRDMA_API int prdma_net_add_service(struct prdma_device *dev, unsigned int lane, uint16_t tx_queue,
				    uint32_t *service_id);

/** Stops a lane's service, waits for it, and unregisters it. So does prdma_net_destroy(). */
PRDMA_API int prdma_net_remove_service(struct prdma_device *dev, unsigned int lane);

/**
 * Prepares for a sleep in place of polling a lane. Call it once a poll has moved nothing and the
 * CQs are empty. Then wait until the descriptor is readable or the timeout has passed, call
 * prdma_net_disarm_lane(), and poll again. One thread at a time may sleep for a lane.
 *
 * The descriptor becomes readable when the lane needs a poll sooner: for a frame from its Rx queue,
 * from another lane or from prdma_net_input(), or for another thread's post or control call.
 * Nothing is missed that came before this call or comes after it. A wake may be needless.
 *
 * A port of prdma's own needs "rx_intr=1". The Rx queues of an embedded port are the application's,
 * which waits for their interrupts too.
 *
 * @param timeout
 *   Gets the time until the next timer, which is at most an hour; or 0 if there is work now.
 * @return
 *   The descriptor, which is always the same for a lane, and is not to be read or closed. Or
 *   -ENOTSUP for a lane that nothing could wake when a frame comes.
 */
PRDMA_API int prdma_net_arm_lane(struct prdma_device *dev, unsigned int lane,
				 struct timespec *timeout);

/** Ends a sleep, so that frames and posts cost no interrupt or system call while it is polled. */
PRDMA_API int prdma_net_disarm_lane(struct prdma_device *dev, unsigned int lane);

/** What a flow rule tells a QP's packets by, besides the local address and UDP port 4791. */
enum prdma_steer_by {
	PRDMA_STEER_BY_QPN,  /**< The BTH's destination QP. It needs DPDK 23.07. */
	PRDMA_STEER_BY_PEER, /**< The peer's IP address, and so takes all of that peer's QPs. */
};

/**
 * Creates the flow rule that brings a QP's packets to an Rx queue of its embedded port. Name the
 * queue whose bursts go to prdma_qp_lane(), and no lane need hand them over.
 *
 * The QP must have reached RTR. For a UD QP, the rule is for the port's first address.
 *
 * @param attr
 *   The rule's group and priority, with ingress set; or NULL for the first of each. mlx5 matches
 *   a QP's number only in a group above 0, to which a rule of the application's must jump.
 * @return
 *   The rule, which is the caller's to give to rte_flow_destroy(). Or NULL, with the PMD's reason
 *   in prdma_last_error(): the QP then works as before.
 */
PRDMA_API struct rte_flow *prdma_net_steer_qp(struct prdma_qp *qp, enum prdma_steer_by by,
					      const struct rte_flow_attr *attr, uint16_t rx_queue);

/** The most segments that a posted mbuf may have. */
#define PRDMA_MAX_MBUF_SEGMENTS 31

/**
 * prdma_post_send(), with an mbuf for each request of the list. No memory need be registered.
 *
 * The payload of a SEND or WRITE is what its sg_list names, which is copied now as inline data
 * is, and then all of its mbuf. So a header can go before a packet. A request whose mbuf is NULL is
 * an ordinary one.
 *
 * prdma takes over the mbuf of each request that is queued, as rte_eth_tx_burst() does, and frees
 * it when the request ends in any way. It never changes it, so one that is also forwarded needs
 * only another reference to each segment. A port may send straight from the mbuf and free it some
 * time after the completion: do not write to one whose reference count is above 1.
 *
 * @param bad_wr
 *   On failure, the first request whose mbuf is still the caller's. NULL only for a single request.
 */
PRDMA_API int prdma_post_send_mbufs(struct prdma_qp *qp, struct ibv_send_wr *wr,
				    struct rte_mbuf *const *mbufs, struct ibv_send_wr **bad_wr);

/** In a completion's wc_flags: its wr_id is an mbuf. */
#define PRDMA_WC_WITH_MBUF (1U << 30)

/**
 * The message of a completion, if that is a SEND received by a QP with PRDMA_QP_INIT_MBUFS; or
 * NULL. The mbuf is the caller's once the completion is polled. Until then it is the CQ's, which
 * frees it if it overruns or is destroyed.
 *
 * It holds just the payload, in a segment for each packet. Those are the mbufs that the port
 * received, unless they were shared, for a group, or delayed by an impairment, and so were copied.
 * On UD there is no GRH: the frame's headers lie before the data, and l2_len, l3_len and l4_len
 * give their lengths.
 */
static inline struct rte_mbuf *
prdma_wc_mbuf(const struct ibv_wc *wc)
{
	return (wc->wc_flags & PRDMA_WC_WITH_MBUF) != 0 ? (struct rte_mbuf *)(uintptr_t)wc->wr_id :
							  NULL;
}

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_EMBED_H */
