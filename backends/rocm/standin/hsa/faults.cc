#include "faults.h"

#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

using namespace standin;

namespace {

// The model is fixed because the default one may allocate, which a signal handler must not.
thread_local const DeviceWork* running __attribute__((tls_model("initial-exec")));

struct sigaction earlier_action;
hsa_amd_system_event_callback_t event_handler;
void* event_argument;

// hip_accepts tells HIP of the fault, and reports whether HIP keeps the process alive. HIP 7 does.
bool hip_accepts(const DeviceWork& work, void* address) {
  hsa_amd_event_t event{};
  event.event_type = HSA_AMD_GPU_MEMORY_FAULT_EVENT;
  event.memory_fault = {work.agent, (uint64_t)address, HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT};
  return event_handler && event_handler(&event, event_argument) == HSA_STATUS_SUCCESS;
}

void on_fault(int number, siginfo_t* info, void* context) {
  if (!running) {
    if (earlier_action.sa_flags & SA_SIGINFO) return earlier_action.sa_sigaction(number, info, context);
    signal(number, SIG_DFL);  // the instruction then faults again
    return;
  }
  if (hip_accepts(*running, info->si_addr)) {
    while (true) pause();  // the queue stays halted
  }
  fprintf(stderr, "HIP stand-in: memory access fault in %s, at %p\n", running->name, info->si_addr);
  abort();
}

// Reprise puts Go's handler back whenever a library has replaced it, so ours is installed again for each piece of work.
void install_handler() {
  static std::mutex mutex;
  Lock lock(mutex);
  struct sigaction installed;
  sigaction(SIGSEGV, nullptr, &installed);
  if (installed.sa_sigaction == on_fault) return;
  earlier_action = installed;

  struct sigaction ours{};
  ours.sa_sigaction = on_fault;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigfillset(&ours.sa_mask);
  sigaction(SIGSEGV, &ours, nullptr);
}

}  // namespace

DeviceWork::DeviceWork(hsa_agent_t agent, const char* name) : agent(agent), name(name) {
  install_handler();
  running = this;
}

DeviceWork::~DeviceWork() { running = nullptr; }

hsa_status_t hsa_amd_register_system_event_handler(hsa_amd_system_event_callback_t handler, void* argument) {
  event_handler = handler;
  event_argument = argument;
  return HSA_STATUS_SUCCESS;
}
