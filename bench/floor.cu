// The hardware's floor on the workloads of `reprise bench`, with the same data and JSON.
// Every path takes new inputs on each call, and writes outputs that the caller owns.
//
//   nvcc -O2 -arch=native floor.cu -o floor    (CUDA 13)
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

#define CHECK(call)                                                     \
  if (cudaError_t code = (call)) {                                      \
    fprintf(stderr, "line %d: %s\n", __LINE__, cudaGetErrorName(code)); \
    exit(1);                                                            \
  }

constexpr int MaxLanes = 8, Sets = 3, Threads = 256;

struct Workload {
  const char* name;
  int lanes, depth, elements;
  bool increment;
};

struct Lanes {
  const float* in[MaxLanes];
  float* out[MaxLanes];
};

// One kernel serves as the copy (Depth 0), as one step, and as a whole fused chain. Row y of
// the grid is lane y, and a thread takes four elements.
template <int Depth, bool Increment>
__global__ void apply(const __grid_constant__ Lanes lanes, const float4* weight) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  const int i = blockIdx.x * Threads + threadIdx.x;
  const float4* in = (const float4*)lanes.in[blockIdx.y];
  float4* out = (float4*)lanes.out[blockIdx.y];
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

class Bench {
 public:
  explicit Bench(Workload w) : w_(w) {
    CHECK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    weight_ = (float4*)upload([](int i) { return i % 32 / 32.f; });
    for (int lane = 0; lane < w.lanes; lane++) {
      for (int set = 0; set < Sets; set++) {
        sets_[set].in[lane] = upload([=](int i) { return (7 * i + 13 * lane + 5 * set) % 64 / 64.f; });
        sets_[set].out[lane] = upload([](int) { return -1.f; });
      }
      for (auto& scratch : scratch_) scratch[lane] = upload([](int) { return -1.f; });
    }
    CHECK(cudaDeviceSynchronize());
  }

  // A node for each step, between two copy kernels whose arguments are updated. If early,
  // each starts while the one before it is still running.
  void copies(bool early) {
    begin(early);
    cudaGraphNode_t in = add(0, inbound(0), w_.lanes);
    for (int lane = 0; lane < w_.lanes; lane++) {
      for (int d = 0; d < w_.depth; d++) add(1, Lanes{{scratch_[d % 2][lane]}, {scratch_[(d + 1) % 2][lane]}}, 1);
    }
    cudaGraphNode_t out = add(0, outbound(0), w_.lanes);
    measure(early ? "copies-early" : "copies", [&](int set) {
      update(in, 0, inbound(set));
      update(out, 0, outbound(set));
    });
  }

  // One fused node, rebound to the caller's buffers.
  void rebound() {
    begin(false);
    cudaGraphNode_t node = add(w_.depth, sets_[0], w_.lanes);
    measure("rebound", [&](int set) { update(node, w_.depth, sets_[set]); });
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
    std::copy_n(scratch_[0], MaxLanes, lanes.out);
    return lanes;
  }

  Lanes outbound(int set) {
    Lanes lanes = sets_[set];
    std::copy_n(scratch_[w_.depth % 2], MaxLanes, lanes.in);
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

  void update(cudaGraphNode_t node, int depth, Lanes lanes) {
    void* args[] = {&lanes, &weight_};
    cudaKernelNodeParams p = params(depth, w_.lanes, args);
    CHECK(cudaGraphExecKernelNodeSetParams(exec_, node, &p));
  }

  void measure(const char* mode, std::function<void(int)> aim) {
    CHECK(cudaGraphInstantiate(&exec_, graph_, 0));
    for (int lane = 0; lane < w_.lanes; lane++) CHECK(cudaMemsetAsync(sets_[0].out[lane], 0xff, 4 * w_.elements, stream_));
    int turn = 0;
    double host;
    auto burst = [&](int calls) {
      const double start = micros();
      for (int i = 0; i < calls; i++) {
        aim(turn++ % Sets);
        CHECK(cudaGraphLaunch(exec_, stream_));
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
      CHECK(cudaMemcpy(host.data(), sets_[0].out[lane], 4 * host.size(), cudaMemcpyDeviceToHost));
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
