// <stdint.h> for a run-time compiler. The types are those that libcu++ and hipRTC declare, so int64_t is long long.
#ifndef REPRISE_STD_STDINT_H
#define REPRISE_STD_STDINT_H

#include <reprise/std/quiet.h>

#define REPRISE_INTEGER(name, type) \
  typedef signed type name;         \
  typedef unsigned type u##name;    \
  namespace std {                   \
  using ::name;                     \
  using ::u##name;                  \
  }
#define REPRISE_INTEGERS(bits, type)        \
  REPRISE_INTEGER(int##bits##_t, type)      \
  REPRISE_INTEGER(int_fast##bits##_t, type) \
  REPRISE_INTEGER(int_least##bits##_t, type)
REPRISE_INTEGERS(8, char)
REPRISE_INTEGERS(16, short)
REPRISE_INTEGERS(32, int)
REPRISE_INTEGERS(64, long long)
REPRISE_INTEGER(intptr_t, long long)
REPRISE_INTEGER(intmax_t, long long)
#undef REPRISE_INTEGERS
#undef REPRISE_INTEGER

#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN (-32768)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT32_MIN (-INT32_MAX - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
#define INT64_MIN (-INT64_MAX - 1)
#define INT64_MAX 9223372036854775807LL
#define UINT64_MAX 18446744073709551615ULL
#define INTPTR_MIN INT64_MIN
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define INTMAX_MIN INT64_MIN
#define INTMAX_MAX INT64_MAX
#define UINTMAX_MAX UINT64_MAX
#define PTRDIFF_MIN INT64_MIN
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX 18446744073709551615UL

#define INT8_C(n) n
#define UINT8_C(n) n
#define INT16_C(n) n
#define UINT16_C(n) n
#define INT32_C(n) n
#define UINT32_C(n) n##U
#define INT64_C(n) n##LL
#define UINT64_C(n) n##ULL

#endif
