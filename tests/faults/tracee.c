#include "tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "base/file.h"
#include "base/scoped.h"
#include "base/text.h"

#ifndef __x86_64__
#error "The injector knows only the registers of x86-64."
#endif

/* Deeper than the C library's own frames go. */
#define STACK_WORDS 512

struct range {
	uint64_t start, end;
};

bool tracee_read(pid_t pid, struct tracee *ret)
{
	struct user_regs_struct r;

	if (ptrace(PTRACE_GETREGS, pid, NULL, &r) < 0)
		return false;
	*ret = (struct tracee){
		pid, (long)r.orig_rax, { r.rdi, r.rsi, r.rdx, r.r10 }, r.rsp, (long)r.rax == -ENOSYS
	};
	return true;
}

void tracee_fail(const struct tracee *tracee, int code)
{
	ptrace(PTRACE_POKEUSER, tracee->pid, offsetof(struct user_regs_struct, orig_rax), -1L);
	ptrace(PTRACE_POKEUSER, tracee->pid, offsetof(struct user_regs_struct, rax), (long)-code);
}

/* What cannot be read is left as it is. */
static void read_memory(pid_t pid, uint64_t address, void *buffer, size_t size)
{
	struct iovec ours = { buffer, size }, its = { .iov_len = size };

	memcpy(&its.iov_base, &address, sizeof(address));
	process_vm_readv(pid, &ours, 1, &its, 1, 0);
}

void tracee_read_string(const struct tracee *tracee, uint64_t address, char ret[SUBJECT_MAX])
{
	memset(ret, 0, SUBJECT_MAX);
	read_memory(tracee->pid, address, ret, SUBJECT_MAX - 1);
}

static void read_link(const char *path, char ret[SUBJECT_MAX])
{
	ssize_t length = readlink(path, ret, SUBJECT_MAX - 1);

	ret[length < 0 ? 0 : length] = '\0';
}

void tracee_read_fd(const struct tracee *tracee, uint64_t fd, char ret[SUBJECT_MAX])
{
	char path[64];

	text_format(path, "/proc/%d/fd/%d", tracee->pid, (int)fd);
	read_link(path, ret);
}

bool tracee_fd_blocks(const struct tracee *tracee, uint64_t fd)
{
	char path[64], fdinfo[256];

	text_format(path, "/proc/%d/fdinfo/%d", tracee->pid, (int)fd);

	const char *flags = file_read(AT_FDCWD, path, fdinfo, sizeof(fdinfo)) > 0
				    ? strstr(fdinfo, "flags:")
				    : NULL;

	return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

bool tracee_runs(pid_t pid, const char *name)
{
	char path[64], program[SUBJECT_MAX];

	text_format(path, "/proc/%d/exe", pid);
	read_link(path, program);
	return strcmp(basename(program), name) == 0;
}

/* The program's code comes first in the map. */
static void find_code(pid_t pid, struct range *ret_program, struct range *ret_driver)
{
	char path[64], line[512], *rest;

	text_format(path, "/proc/%d/maps", pid);

	FILE *maps = fopen(path, "re");

	if (!maps)
		return;
	while (fgets(line, sizeof(line), maps)) {
		struct range range = { .start = strtoull(line, &rest, 16) };

		range.end = strtoull(rest + 1, &rest, 16);
		if (!text_after(rest, " r-x"))
			continue;
		if (!ret_program->end)
			*ret_program = range;
		else if (strstr(rest, "/libnvidia-ml."))
			*ret_driver = range;
	}
	fclose(maps);
}

static bool includes(struct range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}

bool tracee_is_in_driver(const struct tracee *tracee)
{
	struct range program = { 0 }, driver = { 0 };
	uint64_t words[STACK_WORDS] = { 0 };

	find_code(tracee->pid, &program, &driver);
	read_memory(tracee->pid, tracee->stack, words, sizeof(words));
	for (size_t i = 0; i < STACK_WORDS && !includes(program, words[i]); i++)
		if (includes(driver, words[i]))
			return true;
	return false;
}
