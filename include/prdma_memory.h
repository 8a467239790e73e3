/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_MEMORY_H
#define PRDMA_MEMORY_H

/**
 * @file
 * Memory that peers and requests may use: regions, windows, and the device's own.
 */

#include <prdma_verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Registers a range of the process, or fails with EFAULT if it is not mapped with those rights.
 * Nothing is pinned. A request fails if it reaches a page that has been unmapped since.
 *
 * @param access
 *   Bits of enum ibv_access_flags. IBV_ACCESS_ON_DEMAND needs the fault guard, and with a NULL
 *   @p addr and a @p length of SIZE_MAX registers the whole address space.
 */
PRDMA_API struct prdma_mr *prdma_reg_mr(struct prdma_pd *pd, void *addr, size_t length,
					unsigned int access);

/** prdma_reg_mr(), for a region whose first byte is addressed as @p iova, by both of its keys. */
PRDMA_API struct prdma_mr *prdma_reg_mr_iova(struct prdma_pd *pd, void *addr, size_t length,
					     uint64_t iova, unsigned int access);

/**
 * prdma_reg_mr_iova(), with a chosen key as both lkey and rkey, for a peer that cannot be told one.
 * Any 32 bits will do, but whoever can reach a QP of the PD can also guess a simple key.
 *
 * A key that is in use gives EEXIST; a window has all 256 that start with its 24 high bits. A
 * device that shares its QP numbers with other processes gives EOPNOTSUPP.
 */
PRDMA_API struct prdma_mr *prdma_reg_mr_key(struct prdma_pd *pd, void *addr, size_t length,
					    uint64_t iova, unsigned int access, uint32_t key);

/**
 * Changes what @p flags names (enum ibv_rereg_mr_flags) in one step, or on failure nothing. The
 * keys stay. Gives -EBUSY while a window is bound to the region.
 */
PRDMA_API int prdma_rereg_mr(struct prdma_mr *mr, unsigned int flags, struct prdma_pd *pd,
			     void *addr, size_t length, unsigned int access);

/** Ends a region. Once this returns 0, prdma never touches the memory through it again. */
PRDMA_API int prdma_dereg_mr(struct prdma_mr *mr);

/** The key by which the program's own requests name the region. */
PRDMA_API uint32_t prdma_mr_lkey(const struct prdma_mr *mr);

/** The key by which a peer names the region. */
PRDMA_API uint32_t prdma_mr_rkey(const struct prdma_mr *mr);

/** The region as a work request names it, in bind_info.mr. Not for libibverbs' own calls. */
PRDMA_API struct ibv_mr *prdma_mr_for_wr(struct prdma_mr *mr);

/**
 * Turns a fault on registered memory into an access error for the request that met it.
 *
 * It installs, for the whole process and for good, a handler of SIGSEGV and SIGBUS that passes all
 * other faults to the handler before it. A handler that the program installs later must do the
 * same, and threads that poll lanes must not block the two signals.
 */
PRDMA_API int prdma_enable_fault_guard(void);

/** Brings in the pages of on-demand regions ahead of their use. It returns when that is done. */
PRDMA_API int prdma_advise_mr(struct prdma_pd *pd, enum ibv_advise_mr_advice advice,
			      const struct ibv_sge *list, uint32_t count);

/**
 * Makes a window, which grants nothing until it is bound. One of type 2 serves only the QP that
 * bound it.
 */
PRDMA_API struct prdma_mw *prdma_alloc_mw(struct prdma_pd *pd, enum ibv_mw_type type);

/** Unbinds a window, and destroys it. */
PRDMA_API int prdma_dealloc_mw(struct prdma_mw *mw);

/** The first key, or that of the last prdma_bind_mw(). A request that binds names its own. */
PRDMA_API uint32_t prdma_mw_rkey(const struct prdma_mw *mw);

/** The window as a work request names it, in bind_mw.mw. Not for libibverbs' own calls. */
PRDMA_API struct ibv_mw *prdma_mw_for_wr(struct prdma_mw *mw);

/** Posts the binding of a window of type 1, with a new key. A length of 0 unbinds it. */
PRDMA_API int prdma_bind_mw(struct prdma_qp *qp, struct prdma_mw *mw,
			    const struct ibv_mw_bind *bind);

/** Zeroed memory from the device's arena, on its NUMA node. ENOMEM when that is used up. */
PRDMA_API struct prdma_dm *prdma_alloc_dm(struct prdma_context *ctx,
					  const struct ibv_alloc_dm_attr *attr);

/** Frees device memory, or gives -EBUSY while a region lies in it. */
PRDMA_API int prdma_free_dm(struct prdma_dm *dm);

/** Copies into device memory, at any alignment. A range outside it gives -EINVAL. */
PRDMA_API int prdma_memcpy_to_dm(struct prdma_dm *dm, uint64_t offset, const void *from,
				 size_t length);

/** Copies out of device memory, at any alignment. A range outside it gives -EINVAL. */
PRDMA_API int prdma_memcpy_from_dm(void *to, struct prdma_dm *dm, uint64_t offset, size_t length);

/** Registers a range of device memory. @p access must have IBV_ACCESS_ZERO_BASED. */
PRDMA_API struct prdma_mr *prdma_reg_dm_mr(struct prdma_pd *pd, struct prdma_dm *dm,
					   uint64_t offset, size_t length, unsigned int access);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_MEMORY_H */
