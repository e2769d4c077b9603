#include "driver/wire.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/scoped.h"
#include "base/text.h"

/* By way of the descriptor, because the directory's own path may be too long for an address. */
static struct sockaddr_un address_in(int dir_fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	text_format(address.sun_path, "/proc/self/fd/%d/driver", dir_fd);
	return address;
}

int wire_listen(int dir_fd)
{
	struct sockaddr_un address = address_in(dir_fd);
	scoped_fd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, CLIENT_MAX) < 0)
		return -errno;
	return take_fd(&fd);
}

static int exchange(int dir_fd, const struct request *request, struct reply *ret)
{
	struct sockaddr_un address = address_in(dir_fd);
	scoped_fd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    send(fd, request, sizeof(*request), MSG_NOSIGNAL) < 0)
		return -errno;
	if (TEMP_FAILURE_RETRY(recv(fd, ret, sizeof(*ret), 0)) != sizeof(*ret))
		return -ECONNRESET;
	return take_fd(&fd);
}

int wire_call(int dir_fd, const struct request *request, int64_t *ret_visible_ns,
	      struct error *error)
{
	struct reply reply = { 0 };
	scoped_fd int fd = exchange(dir_fd, request, &reply);

	if (fd < 0)
		return error_set(error, fd,
				 "the simulated driver does not answer: %s; either the machine has "
				 "ended or it has reached its limit of %d processes",
				 strerror(-fd), CLIENT_MAX);
	if (reply.result < 0) {
		*error = reply.error;
		return reply.result;
	}

	*ret_visible_ns = reply.visible_ns;
	return take_fd(&fd);
}

void wire_hang_up(int fd)
{
	char nothing;

	shutdown(fd, SHUT_WR);
	TEMP_FAILURE_RETRY(recv(fd, &nothing, sizeof(nothing), 0));
}
