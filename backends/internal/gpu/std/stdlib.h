// <stdlib.h>, <stdio.h> and <string.h> for a run-time compiler. All that a GPU has of them is built in.
#ifndef REPRISE_STD_STDLIB_H
#define REPRISE_STD_STDLIB_H

#include <reprise/std/stddef.h>

namespace std {
using ::abs;
using ::free;
using ::labs;
using ::llabs;
using ::malloc;
using ::memcpy;
using ::memset;
using ::printf;
}  // namespace std

#endif
