#include "proc/connector.h"

#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/scoped.h"

#define BUFFER_BYTES (4 << 20)
/* 30,000 messages a second, each of which the kernel counts as 800 bytes. */
#define STORM_NS_PER_BYTE INT64_C(40)
#define PAYLOAD_AT (NLMSG_HDRLEN + sizeof(struct cn_msg))

static int command(int fd, enum proc_cn_mcast_op operation)
{
	char message[PAYLOAD_AT + sizeof(operation)];
	struct nlmsghdr outer = { .nlmsg_len = sizeof(message), .nlmsg_type = NLMSG_DONE };
	struct cn_msg inner = { .id = { CN_IDX_PROC, CN_VAL_PROC }, .len = sizeof(operation) };

	memcpy(message, &outer, sizeof(outer));
	memcpy(message + NLMSG_HDRLEN, &inner, sizeof(inner));
	memcpy(message + PAYLOAD_AT, &operation, sizeof(operation));
	return send(fd, message, sizeof(message), 0) < 0 ? -errno : 0;
}

/* A refusal can be silent, so we make some news and see whether it comes. */
static bool hears_us(int fd)
{
	struct notice notice;
	char name[16];

	if (prctl(PR_GET_NAME, name) < 0 || prctl(PR_SET_NAME, name) < 0)
		return false;
	for (int i = 0; i < CONNECTOR_BACKLOG_MAX && connector_read(fd, &notice) == 0; i++)
		if (notice.kind == NOTICE_NAME && notice.pid == getpid() &&
		    strcmp(notice.name, name) == 0)
			return true;
	return false;
}

int connector_open(void)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC };
	scoped_fd int fd =
		socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_CONNECTOR);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ BUFFER_BYTES }, sizeof(int)) < 0)
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ BUFFER_BYTES }, sizeof(int));
	if (command(fd, PROC_CN_MCAST_LISTEN) < 0 || !hears_us(fd))
		return -ENOTSUP;
	return take_fd(&fd);
}

void connector_close(int *fd)
{
	/* Before Linux 6.6 the kernel would go on writing to nobody. */
	if (*fd >= 0)
		(void)command(*fd, PROC_CN_MCAST_IGNORE);
	close_fd(fd);
}

int64_t connector_patience_ns(int fd)
{
	int bytes = 0;

	getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, &(socklen_t){ sizeof(bytes) });
	return bytes * STORM_NS_PER_BYTE;
}

/* Returns false for noise. */
static bool translate(const struct proc_event *event, struct notice *ret)
{
	const typeof(event->event_data) *data = &event->event_data;

	*ret = (struct notice){ .at_ns = (int64_t)event->timestamp_ns };
	switch (event->what) {
	case PROC_EVENT_FORK:
		ret->kind = NOTICE_BIRTH;
		ret->pid = data->fork.child_tgid;
		ret->parent = data->fork.parent_tgid;
		return data->fork.child_pid == ret->pid;
	case PROC_EVENT_EXEC:
		ret->kind = NOTICE_NAME;
		ret->pid = data->exec.process_tgid;
		return true;
	case PROC_EVENT_COMM:
		ret->kind = NOTICE_NAME;
		ret->pid = data->comm.process_tgid;
		memcpy(ret->name, data->comm.comm, sizeof(ret->name) - 1);
		return data->comm.process_pid == ret->pid;
	case PROC_EVENT_EXIT:
		ret->pid = data->exit.process_tgid;
		ret->kind = data->exit.process_pid == ret->pid ? NOTICE_END : NOTICE_THREAD_FAILURE;
		ret->status = (int)data->exit.exit_code;
		return ret->kind == NOTICE_END || ret->status;
	default:
		return false;
	}
}

int connector_read(int fd, struct notice *ret)
{
	char message[PAYLOAD_AT + sizeof(struct proc_event)] = "";
	struct sockaddr_nl sender = { 0 };
	struct proc_event event;

	if (recvfrom(fd, message, sizeof(message), 0, (struct sockaddr *)&sender,
		     &(socklen_t){ sizeof(sender) }) < 0) {
		*ret = (struct notice){ .kind = NOTICE_GAP };
		return errno == ENOBUFS ? 0 : -EAGAIN;
	}
	memcpy(&event, message + PAYLOAD_AT, sizeof(event));
	if (sender.nl_pid != 0)
		event.what = PROC_EVENT_NONE;
	if (!translate(&event, ret))
		ret->kind = NOTICE_NOISE;
	return 0;
}
