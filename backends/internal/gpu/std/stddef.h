// <stddef.h> for a run-time compiler, which has size_t and ptrdiff_t built in.
#ifndef REPRISE_STD_STDDEF_H
#define REPRISE_STD_STDDEF_H

#ifndef NULL
#define NULL nullptr
#endif

#if !defined(offsetof) && defined(__clang__)
#define offsetof(type, member) __builtin_offsetof(type, member)
#elif !defined(offsetof)
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#endif

namespace std {
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
}  // namespace std

#endif
