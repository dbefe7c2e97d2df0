#include "dispatch.h"

#include <algorithm>

#include "agents.h"
#include "block.h"
#include "executables.h"
#include "faults.h"

using namespace standin;

namespace {

// As in package driver, this byte makes a NaN of every float.
constexpr char poison = '\xff';

Thread geometry(const hsa_kernel_dispatch_packet_t& packet) {
  Thread launch{};
  launch.arguments = (const char*)packet.kernarg_address;
  launch.wave_size = wave_size();
  launch.block_size = {packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z};
  // The packet's grid counts threads.
  launch.grid_size = {packet.grid_size_x / packet.workgroup_size_x, packet.grid_size_y / packet.workgroup_size_y,
                      packet.grid_size_z / packet.workgroup_size_z};
  return launch;
}

// Machine code reads gridDim from hidden arguments after its own, so those must agree with the packet.
void check_hidden_arguments(const Kernel& kernel, const Thread& launch) {
  constexpr unsigned hidden_bytes = 256;
  const unsigned offset = (kernel.compiled->argument_bytes + 7) / 8 * 8;
  if (kernel.descriptor.argument_bytes != offset + hidden_bytes) return;  // the kernel uses none

  const Dim3& want = launch.grid_size;
  const Dim3& got = *(const Dim3*)(launch.arguments + offset);
  const bool agree = got.x == want.x && (want.y == 1 || got.y == want.y) && (want.z == 1 || got.z == want.z);
  if (!agree) die("the hidden arguments of %s give another grid than its launch", kernel.name.c_str());
}

// Dynamic shared memory is poisoned for each block, and the bytes after it must stay as they are.
void run_grid(const Kernel& kernel, Thread launch, unsigned dynamic_shared_bytes) {
  constexpr unsigned guard_bytes = 1024;
  char* const shared = kernel.compiled->dynamic_shared_memory();
  char* const guard = shared + dynamic_shared_bytes;
  char* const guard_end = std::min(guard + guard_bytes, shared + shared_memory_bytes);
  std::fill(guard, guard_end, poison);

  Dim3& index = launch.block_index;
  for (index.z = 0; index.z < launch.grid_size.z; index.z++) {
    for (index.y = 0; index.y < launch.grid_size.y; index.y++) {
      for (index.x = 0; index.x < launch.grid_size.x; index.x++) {
        std::fill(shared, guard, poison);
        run_block(*kernel.compiled, launch);
      }
    }
  }

  if (std::count(guard, guard_end, poison) != guard_end - guard) {
    die("%s wrote past its %u bytes of dynamic shared memory", kernel.name.c_str(), dynamic_shared_bytes);
  }
}

}  // namespace

void standin::dispatch(hsa_agent_t agent, const hsa_kernel_dispatch_packet_t& packet) {
  const Kernel kernel = find_kernel(packet.kernel_object);
  const char* name = kernel.name.c_str();
  if (kernel.agent.handle != agent.handle) die("%s was loaded on one GPU, and dispatched on another", name);
  if (packet.group_segment_size > shared_memory_bytes) die("%s needs more shared memory than there is", name);

  const DeviceWork work(agent, name);
  const Thread launch = geometry(packet);
  trace("%s, over %u × %u × %u blocks", name, launch.grid_size.x, launch.grid_size.y, launch.grid_size.z);
  if (kernel.builtin) return kernel.builtin(launch.arguments);
  if (!kernel.compiled) die("%s came as machine code, which the stand-in cannot run", name);
  check_hidden_arguments(kernel, launch);
  run_grid(kernel, launch, packet.group_segment_size - kernel.descriptor.static_shared_bytes);
}
