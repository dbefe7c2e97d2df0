// HSA's signals: counters that the host, queues and copy engines wait on.
#pragma once

#include <atomic>
#include <condition_variable>

#include "support.h"

namespace standin {

struct Signal {
  std::atomic<hsa_signal_value_t> value;
  std::atomic<bool> has_handler;
  std::atomic<uint64_t> completed_ns;  // when work last reported to it, or else when it was made
  std::mutex mutex;
  std::condition_variable changed;

  static Signal& of(hsa_signal_t handle) { return *(Signal*)handle.handle; }

  // notify wakes whatever waits on the signal.
  void notify();
};

// now_ns reads the runtime's clock.
uint64_t now_ns();

// await blocks until the signal's value, masked, meets the condition. It ignores a null signal.
void await(hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t operand,
           hsa_signal_value_t mask = -1);

// complete reports finished work by decrementing its signal. It ignores a null signal.
void complete(hsa_signal_t signal);

}  // namespace standin
