// <assert.h> for a run-time compiler. NVRTC has its own assert, which stays. It has no guard, as the standard asks.
#if defined(NDEBUG)
#undef assert
#define assert(condition) ((void)0)
#elif !defined(assert)
#define assert(condition) ((condition) ? (void)0 : __builtin_trap())
#endif
