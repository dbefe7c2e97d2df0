// <math.h> for a run-time compiler, which has the functions built in.
#ifndef REPRISE_STD_MATH_H
#define REPRISE_STD_MATH_H

#include <reprise/std/quiet.h>

// Both forms are constant expressions.
#if !defined(INFINITY) && defined(__CUDACC_RTC__)
#define INFINITY __INFINITY__
#elif !defined(INFINITY)
#define INFINITY __builtin_huge_valf()
#endif
#if !defined(NAN) && defined(__CUDACC_RTC__)
#define NAN __NAN__
#elif !defined(NAN)
#define NAN __builtin_nanf("")
#endif
#ifndef HUGE_VALF
#define HUGE_VALF INFINITY
#endif
#ifndef HUGE_VAL
#define HUGE_VAL ((double)INFINITY)
#endif

#define M_E 2.71828182845904523536
#define M_LOG2E 1.44269504088896340736
#define M_LOG10E 0.434294481903251827651
#define M_LN2 0.693147180559945309417
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.785398163397448309616
#define M_1_PI 0.318309886183790671538
#define M_2_PI 0.636619772367581343076
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.707106781186547524401

namespace std {
#define REPRISE_MATH(name) \
  using ::name;            \
  using ::name##f;
REPRISE_MATH(acos) REPRISE_MATH(acosh) REPRISE_MATH(asin) REPRISE_MATH(asinh) REPRISE_MATH(atan)
REPRISE_MATH(atan2) REPRISE_MATH(atanh) REPRISE_MATH(cbrt) REPRISE_MATH(ceil) REPRISE_MATH(copysign)
REPRISE_MATH(cos) REPRISE_MATH(cosh) REPRISE_MATH(erf) REPRISE_MATH(erfc) REPRISE_MATH(exp)
REPRISE_MATH(exp2) REPRISE_MATH(expm1) REPRISE_MATH(fabs) REPRISE_MATH(fdim) REPRISE_MATH(floor)
REPRISE_MATH(fma) REPRISE_MATH(fmax) REPRISE_MATH(fmin) REPRISE_MATH(fmod) REPRISE_MATH(frexp)
REPRISE_MATH(hypot) REPRISE_MATH(ilogb) REPRISE_MATH(ldexp) REPRISE_MATH(lgamma) REPRISE_MATH(llrint)
REPRISE_MATH(llround) REPRISE_MATH(log) REPRISE_MATH(log10) REPRISE_MATH(log1p) REPRISE_MATH(log2)
REPRISE_MATH(logb) REPRISE_MATH(lrint) REPRISE_MATH(lround) REPRISE_MATH(modf) REPRISE_MATH(nearbyint)
REPRISE_MATH(nextafter) REPRISE_MATH(pow) REPRISE_MATH(remainder) REPRISE_MATH(rint) REPRISE_MATH(round)
REPRISE_MATH(scalbn) REPRISE_MATH(sin) REPRISE_MATH(sinh) REPRISE_MATH(sqrt) REPRISE_MATH(tan)
REPRISE_MATH(tanh) REPRISE_MATH(tgamma) REPRISE_MATH(trunc)
#undef REPRISE_MATH
using ::abs;
using ::isfinite;
using ::isinf;
using ::isnan;
using ::signbit;
}  // namespace std

#endif
