// What every part of the stand-in uses.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <mutex>
#include <string>

namespace standin {

using Lock = std::unique_lock<std::mutex>;

// Settings describes the machine. Each field comes from an environment variable.
struct Settings {
  int gpus;                  // STANDIN_GPUS
  std::string architecture;  // STANDIN_ARCH
  int max_lag_us;            // STANDIN_LAG_US
  bool pcie_atomics;         // STANDIN_PCIE_ATOMICS
  bool cooperative;          // STANDIN_COOPERATIVE
  bool trace;                // STANDIN_TRACE
};

const Settings& settings();

// lag sleeps for a random time, up to STANDIN_LAG_US. Without it most missing waits go unnoticed.
void lag();

void trace(const char* format, ...) __attribute__((format(printf, 1, 2)));
[[noreturn]] void die(const char* format, ...) __attribute__((format(printf, 1, 2)));

// unknown_attribute reports a query that the stand-in cannot answer.
hsa_status_t unknown_attribute(const char* kind, int attribute);

// spawn starts a detached thread. It has a signal stack, which Go's signal handlers require.
void spawn(std::function<void()> body);

// leaked returns an object that is never destroyed, because detached threads run on past the static destructors.
template <class T>
T& leaked() {
  return *new T;
}

// answer stores the result of a query.
template <class T>
hsa_status_t answer(void* out, const T& value) {
  memcpy(out, &value, sizeof value);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t answer_text(void* out, const std::string& text);

}  // namespace standin
