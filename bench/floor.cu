// The hardware's floor on the workloads of `reprise bench`, with the same data and JSON.
// Every path takes new inputs on each call, and writes outputs that the caller owns.
//
//   nvcc -O2 -arch=native floor.cu -o floor -lcuda    (CUDA 13)
#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

#define CHECK(call)                                                     \
  if (int code = (call)) {                                              \
    fprintf(stderr, "line %d: error %d\n", __LINE__, code);             \
    exit(1);                                                            \
  }

constexpr int MaxLanes = 8, Sets = 3, Threads = 256;

struct Workload {
  const char* name;
  int lanes, depth, elements;
  bool increment;
};

// A lane's two pointers are adjacent. The driver launches a patched graph up to 0.7 µs sooner if the bytes that
// changed in a node are close together.
struct Lane {
  const float* in;
  float* out;
};

struct Lanes {
  Lane of[MaxLanes];
};

// One kernel serves as the copy (Depth 0), as one step, and as a whole fused chain. Row y of
// the grid is lane y, and a thread takes four elements.
template <int Depth, bool Increment>
__global__ void apply(const __grid_constant__ Lanes lanes, const float4* weight) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  const int i = blockIdx.x * Threads + threadIdx.x;
  const float4* in = (const float4*)lanes.of[blockIdx.y].in;
  float4* out = (float4*)lanes.of[blockIdx.y].out;
  if (!in || !out || !weight) return;  // this has the parameters read before the wait
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  float4 x = in[i];
  const float4 w = Increment || Depth == 0 ? float4{1, 1, 1, 1} : weight[i];
  const float a = Increment ? 1 : 0.5f;
  for (int d = 0; d < Depth; d++) x = {a * x.x + w.x, a * x.y + w.y, a * x.z + w.z, a * x.w + w.w};
  out[i] = x;
}

using Kernel = void (*)(Lanes, const float4*);

static Kernel kernel_for(int depth, bool increment) {
  if (depth == 0) return apply<0, false>;
  if (increment) return apply<1, true>;
  return depth == 1 ? apply<1, false> : depth == 4 ? apply<4, false> : apply<32, false>;
}

static double micros() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// The timed calls use the driver's API, which is about 0.1 µs quicker than the runtime's.
struct Patchable {
  CUgraphNode node;
  CUDA_KERNEL_NODE_PARAMS params;
};

static Patchable patchable(cudaGraphNode_t node) {
  Patchable p = {node};
  CHECK(cuGraphKernelNodeGetParams(node, &p.params));
  return p;
}

class Bench {
 public:
  explicit Bench(Workload w) : w_(w) {
    CHECK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    weight_ = (float4*)upload([](int i) { return i % 32 / 32.f; });
    for (int lane = 0; lane < w.lanes; lane++) {
      for (int set = 0; set < Sets; set++) {
        sets_[set].of[lane].in = upload([=](int i) { return (7 * i + 13 * lane + 5 * set) % 64 / 64.f; });
        sets_[set].of[lane].out = upload([](int) { return -1.f; });
      }
      for (auto& scratch : scratch_) scratch[lane] = upload([](int) { return -1.f; });
    }
    CHECK(cudaDeviceSynchronize());
  }

  // A node for each step, between two copy kernels whose arguments are updated. If early,
  // each starts while the one before it is still running.
  void copies(bool early) {
    begin(early);
    Patchable in = patchable(add(0, inbound(0), w_.lanes));
    for (int lane = 0; lane < w_.lanes; lane++) {
      for (int d = 0; d < w_.depth; d++) add(1, Lanes{{{scratch_[d % 2][lane], scratch_[(d + 1) % 2][lane]}}}, 1);
    }
    Patchable out = patchable(add(0, outbound(0), w_.lanes));
    measure(early ? "copies-early" : "copies", [&](int set) {
      update(in, inbound(set));
      update(out, outbound(set));
    });
  }

  // One fused node, rebound to the caller's buffers.
  void rebound() {
    begin(false);
    Patchable node = patchable(add(w_.depth, sets_[0], w_.lanes));
    measure("rebound", [&](int set) { update(node, sets_[set]); });
  }

 private:
  float* upload(std::function<float(int)> value) {
    std::vector<float> host(w_.elements);
    for (int i = 0; i < w_.elements; i++) host[i] = value(i);
    float* device;
    CHECK(cudaMalloc(&device, 4 * host.size()));
    CHECK(cudaMemcpy(device, host.data(), 4 * host.size(), cudaMemcpyHostToDevice));
    return device;
  }

  Lanes inbound(int set) {
    Lanes lanes = sets_[set];
    for (int lane = 0; lane < w_.lanes; lane++) lanes.of[lane].out = scratch_[0][lane];
    return lanes;
  }

  Lanes outbound(int set) {
    Lanes lanes = sets_[set];
    for (int lane = 0; lane < w_.lanes; lane++) lanes.of[lane].in = scratch_[w_.depth % 2][lane];
    return lanes;
  }

  void begin(bool early) {
    early_ = early;
    CHECK(cudaGraphCreate(&graph_, 0));
    last_ = nullptr;
  }

  cudaKernelNodeParams params(int depth, int lanes, void** args) {
    return {(void*)kernel_for(depth, w_.increment), dim3(w_.elements / 4 / Threads, lanes), dim3(Threads), 0, args, nullptr};
  }

  cudaGraphNode_t add(int depth, Lanes lanes, int count) {
    void* args[] = {&lanes, &weight_};
    cudaKernelNodeParams p = params(depth, count, args);
    cudaGraphNode_t after = last_;
    CHECK(cudaGraphAddKernelNode(&last_, graph_, nullptr, 0, &p));
    cudaGraphEdgeData edge = {};
    if (early_) edge.from_port = cudaGraphKernelNodePortProgrammatic, edge.type = cudaGraphDependencyTypeProgrammatic;
    if (after) CHECK(cudaGraphAddDependencies(graph_, &after, &last_, &edge, 1));
    return last_;
  }

  void update(Patchable& p, Lanes lanes) {
    void* args[] = {&lanes, &weight_};
    p.params.kernelParams = args;
    CHECK(cuGraphExecKernelNodeSetParams(exec_, p.node, &p.params));
  }

  void measure(const char* mode, std::function<void(int)> aim) {
    CHECK(cudaGraphInstantiate(&exec_, graph_, 0));
    for (int lane = 0; lane < w_.lanes; lane++) CHECK(cudaMemsetAsync(sets_[0].of[lane].out, 0xff, 4 * w_.elements, stream_));
    int turn = 0;
    double host;
    auto burst = [&](int calls) {
      const double start = micros();
      for (int i = 0; i < calls; i++) {
        aim(turn++ % Sets);
        CHECK(cuGraphLaunch(exec_, stream_));
      }
      host = micros() - start;
      CHECK(cudaStreamSynchronize(stream_));
      return (micros() - start) / calls;
    };
    burst(200);
    std::vector<double> hosts, steadies;
    while (hosts.size() < 2000) burst(1), hosts.push_back(host);
    while (steadies.size() < 7) steadies.push_back(burst(500));

    static const char* separator = "";
    printf(R"(%s{"workload": "%s", "mode": "%s", "host_us": %.3f, "steady_us": %.3f, "checksum": %.17g})", separator, w_.name, mode,
           median(hosts), median(steadies), checksum());
    separator = ",\n";
  }

  double checksum() {
    double sum = 0;
    std::vector<float> host(w_.elements);
    for (int lane = 0; lane < w_.lanes; lane++) {
      CHECK(cudaMemcpy(host.data(), sets_[0].of[lane].out, 4 * host.size(), cudaMemcpyDeviceToHost));
      for (int i = 0; i < w_.elements; i++) sum += (double)host[i] * (1 + (i + lane) % 7);
    }
    return sum;
  }

  Workload w_;
  cudaStream_t stream_;
  float4* weight_;
  Lanes sets_[Sets] = {};
  float* scratch_[2][MaxLanes] = {};
  cudaGraph_t graph_;
  cudaGraphExec_t exec_;
  cudaGraphNode_t last_;
  bool early_;
};

int main() {
  cudaDeviceProp device;
  CHECK(cudaGetDeviceProperties(&device, 0));
  printf(R"({"backend": "c", "device": "%s", "results": [)", device.name);
  for (Workload w : {Workload{"single", 1, 1, 1024}, {"chain", 1, 32, 1024}, {"wide", 8, 4, 1024}, {"large", 1, 1, 16 << 20, true}}) {
    Bench bench(w);
    bench.copies(false);
    if (device.major >= 9) bench.copies(true);
    bench.rebound();
  }
  puts("]}");
}
