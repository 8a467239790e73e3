/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_PROGRESS_H
#define PRDMA_PROGRESS_H

/*
 * Progress for a program that knows nothing of lanes. Its own calls drive the device's one lane,
 * and a thread takes over when they stop. That thread sleeps while there is nothing to do.
 */

#include "verbs/driver.h"

/* The calls below stay harmless after a stop, since a program's threads may be slow to notice. */
int progress_start(struct prdma_device *dev);
void progress_stop(struct prdma_device *dev);

typedef void progress_exit_handler(struct prdma_device *dev);

/*
 * In place of progress_stop(), as the process ends: the thread runs "exit_handler" last, and this
 * waits a while for that. It takes no lock and no memory, so a signal handler may call it.
 */
void progress_finish(struct prdma_device *dev, progress_exit_handler *exit_handler,
		     uint64_t patience);

/* Runs the lane on the caller's thread: before a poll of a CQ. False if there was no need. */
bool progress_drive(struct prdma_device *dev);

/* Whether a poll of a CQ that has found something may do without a drive. */
bool progress_can_wait(struct prdma_device *dev);

/* Whether the program has shown that it keeps coming back, so that its posts may be held. */
bool progress_expects_return(const struct prdma_device *dev);

/* All that follows a post. */
void progress_posted(struct prdma_device *dev);

/*
 * Before a call that may stop a QP, which would take its unsent posts with it: those held for a
 * burst, and those whose drive found the lane taken.
 */
void progress_send_due(struct prdma_device *dev);

/* What the caller is likely to do next. One of these follows each drive. */
enum progress_outlook {
	PROGRESS_POLLING, /* its poll found nothing, so it will be back at once */
	PROGRESS_WORKING, /* it has posted or been given completions, and may or may not be */
	PROGRESS_WAITING, /* it has armed a CQ or made a control call, and may well sleep */
};

void progress_leave(struct prdma_device *dev, enum progress_outlook outlook);

static inline void
progress_prepare_sleep(struct prdma_device *dev)
{
	progress_drive(dev);
	progress_leave(dev, PROGRESS_WAITING);
}

/* Again and again while a thread busy-polls, which then takes the frames; and once afterwards. */
void progress_stand_in(struct prdma_device *dev);
void progress_stand_down(struct prdma_device *dev, enum progress_outlook outlook);

/* For a sleeper that has itself seen frames come. */
void progress_take_frames(struct prdma_device *dev);

/* After a sleep that was announced by that, when the next will be too. */
void progress_end_sleep(struct prdma_device *dev);

/* After any call that may have given the lane or the services something to do. */
void progress_kick(struct prdma_device *dev);

#endif /* PRDMA_PROGRESS_H */
