// The C peer of request_test.go: a 4 KiB request, from ordinary memory to ordinary memory through a one-kernel graph.
// It times each way to move the data with each way to wait, and prints JSON. request.py takes the quickest wait.
//
//   nvcc -O2 -arch=native request.cu -o request -lcuda && ./request 4000    (CUDA 13)
#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "request_kernel.cu"

#define CHECK(call)                                         \
  if (int code = (call)) {                                  \
    fprintf(stderr, "line %d: error %d\n", __LINE__, code); \
    exit(1);                                                \
  }

constexpr int Length = 1024, Kinds = 3, WarmUp = 500;
constexpr size_t Bytes = Length * sizeof(float);

enum Way { Copies, InPlace };
const char* const WayNames[] = {"copies", "in-place"};

// With Flag, the stream writes a number to mapped memory behind its work, and the host spins on that.
enum Wait { StreamSync, StreamQuery, EventQuery, Flag };
const char* const WaitNames[] = {"cuStreamSynchronize", "cuStreamQuery", "cuEventQuery", "cuStreamWriteValue32"};

static double micros() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Pinned is mapped memory, with its address on each side.
struct Pinned {
  void* host;
  CUdeviceptr device;

  explicit Pinned(size_t size) {
    CHECK(cuMemHostAlloc(&host, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    CHECK(cuMemHostGetDevicePointer(&device, host, 0));
    memset(host, 0, size);
  }
};

// The timed calls use the driver's API, which is a little quicker than the runtime's.
class Service {
 public:
  explicit Service(Way way) : way_(way), in_(Bytes), out_(Bytes), flag_(sizeof(unsigned)) {
    CHECK(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
    CHECK(cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING));
    x_ = in_.device;
    y_ = out_.device;
    if (way == Copies) {
      CHECK(cuMemAlloc(&x_, Bytes));
      CHECK(cuMemAlloc(&y_, Bytes));
    }
    launch();  // this loads the kernel ahead of the capture
    drain();
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    launch();
    CHECK(cudaStreamEndCapture(stream_, &graph));
    CHECK(cudaGraphInstantiate(&exec_, graph, 0));
  }

  // Some machines have stream memory operations turned off.
  bool can(Wait how) {
    return how != Flag || cuStreamWriteValue32(stream_, flag_.device, serial_, 0) == CUDA_SUCCESS;
  }

  void serve(const float* request, float* response, Wait how) {
    memcpy(in_.host, request, Bytes);
    if (way_ == Copies) CHECK(cuMemcpyHtoDAsync(x_, in_.host, Bytes, stream_));
    CHECK(cuGraphLaunch(exec_, stream_));
    if (way_ == Copies) CHECK(cuMemcpyDtoHAsync(out_.host, y_, Bytes, stream_));
    wait(how);
    memcpy(response, out_.host, Bytes);
  }

  void drain() { CHECK(cuStreamSynchronize(stream_)); }

 private:
  void launch() {
    respond<<<1, Length / 4, 0, stream_>>>((Four*)y_, (const Four*)x_);
    CHECK(cudaGetLastError());
  }

  void wait(Wait how) {
    CUresult status = CUDA_ERROR_NOT_READY;
    switch (how) {
      case StreamSync:
        status = cuStreamSynchronize(stream_);
        break;
      case StreamQuery:
        while (status == CUDA_ERROR_NOT_READY) status = cuStreamQuery(stream_);
        break;
      case EventQuery:
        CHECK(cuEventRecord(event_, stream_));
        while (status == CUDA_ERROR_NOT_READY) status = cuEventQuery(event_);
        break;
      case Flag:
        status = wait_for_flag();
        break;
    }
    CHECK(status);
  }

  CUresult wait_for_flag() {
    serial_++;
    CHECK(cuStreamWriteValue32(stream_, flag_.device, serial_, 0));
    const volatile unsigned* flag = (const volatile unsigned*)flag_.host;
    for (int reads = 0; *flag != serial_; reads++) {
      if (reads == 1 << 24) return cuStreamSynchronize(stream_);  // a failed stream would never write it
    }
    std::atomic_thread_fence(std::memory_order_acquire);
    return CUDA_SUCCESS;
  }

  Way way_;
  Pinned in_, out_, flag_;
  CUdeviceptr x_, y_;  // what the kernel reads and writes
  CUstream stream_;
  CUevent event_;
  cudaGraphExec_t exec_;
  unsigned serial_ = 0;
};

struct Result {
  double median, p99, checksum;
};

// measure checks every response. The checksum is of the last response of each kind.
static Result measure(Service& service, Wait how, int count) {
  static float requests[Kinds][Length], responses[Kinds][Length];
  for (int kind = 0; kind < Kinds; kind++) {
    for (int i = 0; i < Length; i++) requests[kind][i] = (7 * i + 5 * kind) % 64 / 64.f;
  }
  std::vector<double> times(count);
  for (int turn = 0; turn < count; turn++) {
    const int kind = turn % Kinds;
    memset(responses[kind], 0, Bytes);
    const double start = micros();
    service.serve(requests[kind], responses[kind], how);
    times[turn] = micros() - start;
    for (int i = 0; i < Length; i++) CHECK(responses[kind][i] != 0.5f * requests[kind][i] + 1);
  }
  service.drain();

  double checksum = 0;
  for (int kind = 0; kind < Kinds; kind++) {
    for (int i = 0; i < Length; i++) checksum += (double)responses[kind][i] * (1 + (i + kind) % 7);
  }
  std::sort(times.begin(), times.end());
  return {times[(count - 1) / 2], times[(int)(0.99 * (count - 1))], checksum};
}

int main(int argc, char** argv) {
  const int count = argc == 2 ? atoi(argv[1]) : 0;
  if (count < Kinds) {
    fprintf(stderr, "usage: request COUNT, of at least %d requests\n", Kinds);
    return 2;
  }
  CHECK(cudaSetDevice(0));  // this makes the primary context current
  CHECK(cudaSetDeviceFlags(cudaDeviceScheduleSpin));

  const char* separator = "";
  printf("[");
  for (Way way : {Copies, InPlace}) {
    Service service(way);
    for (Wait how : {StreamSync, StreamQuery, EventQuery, Flag}) {
      if (!service.can(how)) {
        fprintf(stderr, "%s does not work here\n", WaitNames[how]);
        continue;
      }
      measure(service, how, WarmUp);
      const Result result = measure(service, how, count);
      printf(R"(%s{"way": "%s", "wait": "%s", "median_us": %.3f, "p99_us": %.3f, "checksum": %.17g})", separator,
             WayNames[way], WaitNames[how], result.median, result.p99, result.checksum);
      separator = ",\n";
    }
  }
  puts("]");
}
