#include "signals.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <list>

using namespace standin;

namespace {

bool meets(hsa_signal_value_t value, hsa_signal_condition_t condition, hsa_signal_value_t operand) {
  switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ: return value == operand;
    case HSA_SIGNAL_CONDITION_NE: return value != operand;
    case HSA_SIGNAL_CONDITION_LT: return value < operand;
    default: return value >= operand;
  }
}

// HIP may destroy a signal that a queue is still notifying. So signals are never freed, and are reused only after
// many others have been destroyed.
struct Recycler {
  static constexpr size_t delay = 8192;
  std::mutex mutex;
  std::deque<Signal*> destroyed;
};
Recycler& recycler = leaked<Recycler>();

struct Handler {
  Signal* signal;
  hsa_signal_condition_t condition;
  hsa_signal_value_t operand;
  hsa_amd_signal_handler function;
  void* argument;
};

// One thread calls all the handlers, as in AMD's runtime.
struct Handlers {
  std::once_flag started;
  std::mutex mutex;
  std::condition_variable changed;
  std::list<Handler> waiting;
};
Handlers& handlers = leaked<Handlers>();

void serve_handlers() {
  Lock lock(handlers.mutex);
  while (true) {
    hsa_signal_value_t value = 0;
    const auto due = std::ranges::find_if(handlers.waiting, [&](const Handler& handler) {
      value = handler.signal->value;
      return meets(value, handler.condition, handler.operand);
    });
    if (due == handlers.waiting.end()) {
      handlers.changed.wait(lock);
      continue;
    }
    lock.unlock();
    const bool keep = due->function(value, due->argument);
    lock.lock();
    if (!keep) handlers.waiting.erase(due);
  }
}

// Taking the mutex first means that no waiter is between its check and its sleep.
void wake_all(std::mutex& mutex, std::condition_variable& waiters) {
  mutex.lock();
  mutex.unlock();
  waiters.notify_all();
}

}  // namespace

void Signal::notify() {
  wake_all(mutex, changed);
  if (has_handler) wake_all(handlers.mutex, handlers.changed);
}

uint64_t standin::now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void standin::await(hsa_signal_t handle, hsa_signal_condition_t condition, hsa_signal_value_t operand,
                    hsa_signal_value_t mask) {
  if (!handle.handle) return;
  Signal& signal = Signal::of(handle);
  Lock lock(signal.mutex);
  signal.changed.wait(lock, [&] { return meets(signal.value & mask, condition, operand); });
}

void standin::complete(hsa_signal_t signal) {
  if (!signal.handle) return;
  Signal::of(signal).completed_ns = now_ns();
  hsa_signal_subtract_relaxed(signal, 1);
}

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t*, hsa_signal_t* out) {
  Lock lock(recycler.mutex);
  if (recycler.destroyed.size() <= Recycler::delay) recycler.destroyed.push_front(new Signal);
  Signal* signal = recycler.destroyed.front();
  recycler.destroyed.pop_front();
  signal->value = value;
  signal->has_handler = false;
  signal->completed_ns = now_ns();
  return answer(out, signal);
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t*, uint64_t,
                                   hsa_signal_t* out) {
  return hsa_signal_create(value, 0, nullptr, out);
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
  if (!signal.handle) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  Lock lock(recycler.mutex);
  recycler.destroyed.push_back(&Signal::of(signal));
  return HSA_STATUS_SUCCESS;
}

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) { return Signal::of(signal).value; }

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  Signal::of(signal).value = value;
  Signal::of(signal).notify();
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_store_relaxed(signal, value);
}

// A silent store raises no interrupt, but real hardware polls and so sees it too.
void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_store_relaxed(signal, value);
}

void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  Signal::of(signal).value += value;
  Signal::of(signal).notify();
}

void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_add_relaxed(signal, -value);
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t handle, hsa_signal_condition_t condition,
                                             hsa_signal_value_t operand, uint64_t timeout_ns, hsa_wait_state_t) {
  constexpr uint64_t longest_ns = 1ULL << 60;  // more would overflow the clock
  Signal& signal = Signal::of(handle);
  hsa_signal_value_t value = 0;
  Lock lock(signal.mutex);
  signal.changed.wait_for(lock, std::chrono::nanoseconds(std::min(timeout_ns, longest_ns)), [&] {
    value = signal.value;
    return meets(value, condition, operand);
  });
  return value;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t condition,
                                          hsa_signal_value_t operand, hsa_amd_signal_handler function, void* argument) {
  std::call_once(handlers.started, spawn, serve_handlers);
  Lock lock(handlers.mutex);
  Signal::of(signal).has_handler = true;
  handlers.waiting.push_back({&Signal::of(signal), condition, operand, function, argument});
  handlers.changed.notify_all();
  return HSA_STATUS_SUCCESS;
}
