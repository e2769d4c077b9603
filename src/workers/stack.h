/* A stack for signal handlers, which works when the thread's own has overflowed. */
#pragma once

/* Gives the calling thread one for life, unless it has one that is large enough. */
int stack_provide(void);
