// <sys/types.h> for a run-time compiler: the short names that nvcc gets from the host's C library.
#ifndef REPRISE_STD_TYPES_H
#define REPRISE_STD_TYPES_H

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#endif
