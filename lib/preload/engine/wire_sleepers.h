/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_PRELOAD_ENGINE_WIRE_SLEEPERS_H
#define PRDMA_PRELOAD_ENGINE_WIRE_SLEEPERS_H

/*
 * The program's threads that poll() the device's UDP socket. Each would keep its port bound after
 * it is closed.
 */

struct prdma_device;

void wire_sleepers_enter(void);
/* It suits pthread_cleanup_push(), and ignores its argument. */
void wire_sleepers_leave(void *arg);

/* Wakes them, and waits until they have left. The socket is then fit only to be closed. */
void wire_sleepers_dismiss(struct prdma_device *dev);

void wire_sleepers_forget_parent(void);

#endif /* PRDMA_PRELOAD_ENGINE_WIRE_SLEEPERS_H */
