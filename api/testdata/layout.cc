// A kernel that was compiled with the first release's reprise.h has that header's layouts built in. This file compiles
// only if today's header agrees with it on all that the host and a kernel exchange.
#include <cstddef>
#include <type_traits>

// Enough of CUDA's built-ins for a host compiler to parse the headers.
#define __device__
#define __shared__
extern struct Index { unsigned x, y, z; } threadIdx, blockIdx, blockDim, gridDim;
float __uint_as_float(unsigned);
unsigned __float_as_uint(float);
float __fadd_rn(float, float);
float __fsub_rn(float, float);
float __fmul_rn(float, float);
float __shfl_xor_sync(unsigned, float, int);
void __syncthreads();
void __threadfence_system();
unsigned long long atomicAdd(unsigned long long*, unsigned long long);
unsigned atomicCAS(unsigned*, unsigned, unsigned);

#define reprise release1
#include "release1/reprise.h"
#undef reprise
#undef REPRISE_H
#undef REPRISE_ASSERT
#include "../../platform/kernel/reprise.h"

#define SAME_VALUE(name) static_assert(int(release1::name) == int(reprise::name), #name " has a new value")
#define SAME_SIZE(type)                                                                                          \
  static_assert(sizeof(release1::type) == sizeof(reprise::type) && alignof(release1::type) == alignof(reprise::type), \
                #type " has a new size or alignment")
#define SAME_OFFSET(type, field) \
  static_assert(offsetof(release1::type, field) == offsetof(reprise::type, field), #type "::" #field " has moved")
#define SAME_FIELD(type, field)                                                                  \
  SAME_OFFSET(type, field);                                                                      \
  static_assert(std::is_same_v<decltype(release1::type::field), decltype(reprise::type::field)>, \
                #type "::" #field " has a new type")

SAME_VALUE(Float32);
SAME_VALUE(Float16);
SAME_VALUE(BFloat16);
SAME_VALUE(Int32);
SAME_VALUE(Int64);
SAME_VALUE(Uint8);
SAME_VALUE(MaxRank);

SAME_SIZE(View);
SAME_FIELD(View, data);
SAME_FIELD(View, dtype);
SAME_FIELD(View, rank);
SAME_FIELD(View, contiguous);
SAME_FIELD(View, shape);
SAME_FIELD(View, strides);

// Asserts, and all that a failing thread reaches through it.
SAME_SIZE(Asserts);
SAME_OFFSET(Asserts, route);

SAME_SIZE(Route);
SAME_OFFSET(Route, board);
SAME_FIELD(Route, tickets);
SAME_FIELD(Route, replays);
SAME_FIELD(Route, number);

SAME_SIZE(Board);
SAME_FIELD(Board, failed);
SAME_FIELD(Board, capacity);
SAME_FIELD(Board, shared);

SAME_SIZE(Record);
SAME_FIELD(Record, claimed);
SAME_FIELD(Record, complete);
SAME_FIELD(Record, released);
SAME_FIELD(Record, ticket);
SAME_FIELD(Record, node);
SAME_FIELD(Record, line);
SAME_FIELD(Record, thread);
SAME_FIELD(Record, block);
SAME_FIELD(Record, condition);
SAME_FIELD(Record, message);
SAME_FIELD(Record, file);
SAME_FIELD(Record, function);
