#include "support.h"

#include <signal.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

namespace standin {
namespace {

const char* variable(const char* name, const char* fallback) {
  const char* value = getenv(name);
  return value ? value : fallback;
}

void print(const char* format, va_list arguments) {
  char line[1024];
  vsnprintf(line, sizeof line, format, arguments);
  fprintf(stderr, "HIP stand-in: %s\n", line);
}

}  // namespace

const Settings& settings() {
  static const Settings* const read = new Settings{
      .gpus = atoi(variable("STANDIN_GPUS", "1")),
      .architecture = variable("STANDIN_ARCH", "gfx942"),
      .max_lag_us = atoi(variable("STANDIN_LAG_US", "0")),
      .pcie_atomics = atoi(variable("STANDIN_PCIE_ATOMICS", "1")) != 0,
      .cooperative = atoi(variable("STANDIN_COOPERATIVE", "0")) != 0,
      .trace = atoi(variable("STANDIN_TRACE", "0")) != 0,
  };
  return *read;
}

void lag() {
  if (settings().max_lag_us <= 0) return;
  thread_local std::minstd_rand random(std::random_device{}());
  usleep(random() % settings().max_lag_us);
}

void trace(const char* format, ...) {
  if (!settings().trace) return;
  va_list arguments;
  va_start(arguments, format);
  print(format, arguments);
  va_end(arguments);
}

void die(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print(format, arguments);
  va_end(arguments);
  // Not abort, which conformance would take for a kernel's fault.
  _exit(EXIT_FAILURE);
}

hsa_status_t unknown_attribute(const char* kind, int attribute) {
  fprintf(stderr, "HIP stand-in: %s attribute %#x is unknown\n", kind, attribute);
  return HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

void spawn(std::function<void()> body) {
  std::thread([body = std::move(body)] {
    std::vector<char> memory(64 << 10);
    stack_t signal_stack{.ss_sp = memory.data(), .ss_flags = 0, .ss_size = memory.size()};
    sigaltstack(&signal_stack, nullptr);
    body();
    signal_stack.ss_flags = SS_DISABLE;
    sigaltstack(&signal_stack, nullptr);
  }).detach();
}

hsa_status_t answer_text(void* out, const std::string& text) {
  memcpy(out, text.c_str(), text.size() + 1);
  return HSA_STATUS_SUCCESS;
}

}  // namespace standin
