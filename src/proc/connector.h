/* The kernel's feed of every fork and exit. Some kernels keep it for root, and all for the host. */
#pragma once

#include "proc/notice.h"

/* More than the buffer holds. A reader that the machine outruns has to stop somewhere. */
#define CONNECTOR_BACKLOG_MAX 16384

/* Fails unless news really arrives, and with our pids. */
int connector_open(void);
void connector_close(int *fd);

/* How long the news of a busy machine can be left unread before some is lost. */
int64_t connector_patience_ns(int fd);

/* Reads one message. Returns 0 or -EAGAIN. */
int connector_read(int fd, struct notice *ret);
