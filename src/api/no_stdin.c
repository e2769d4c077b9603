#include <stdio.h>

/*
 * Debian's libjansson.a is built for programs. It mentions stdin, in a function that we never call,
 * in a way that no shared library can. So our copy of it is made to mention this instead.
 */
FILE *const no_stdin;
