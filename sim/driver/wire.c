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

static int no_answer(int code, struct error *error)
{
	return error_set(error, code,
			 "the simulated driver does not answer: %s; either the machine has "
			 "ended or it has reached its limit of %d processes",
			 strerror(-code), CLIENT_MAX);
}

int wire_ask(int fd, const struct request *request, int64_t *ret_visible_ns, struct error *error)
{
	struct reply reply = { 0 };

	if (TEMP_FAILURE_RETRY(send(fd, request, sizeof(*request), MSG_NOSIGNAL)) < 0)
		return no_answer(-errno, error);
	if (TEMP_FAILURE_RETRY(recv(fd, &reply, sizeof(reply), 0)) != sizeof(reply))
		return no_answer(-ECONNRESET, error);
	if (reply.result < 0) {
		*error = reply.error;
		return reply.result;
	}

	*ret_visible_ns = reply.visible_ns;
	return 0;
}

int wire_call(int dir_fd, const struct request *request, int64_t *ret_visible_ns,
	      struct error *error)
{
	struct sockaddr_un address = address_in(dir_fd);
	scoped_fd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return no_answer(-errno, error);
	return wire_ask(fd, request, ret_visible_ns, error) ?: take_fd(&fd);
}

void wire_hang_up(int fd)
{
	char nothing;

	shutdown(fd, SHUT_WR);
	TEMP_FAILURE_RETRY(recv(fd, &nothing, sizeof(nothing), 0));
}
