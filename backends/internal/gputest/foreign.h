// Calling a function of any library, if it takes only integers and pointers.
#ifndef REPRISE_GPUTEST_FOREIGN_H
#define REPRISE_GPUTEST_FOREIGN_H

#include <stdint.h>

enum { GPUTEST_MAX_ARGS = 8 };

// gputest_call returns the function's code, or -1 if the library or the function is missing.
int gputest_call(const char *library, const char *function, const uint64_t args[GPUTEST_MAX_ARGS]);

#endif
