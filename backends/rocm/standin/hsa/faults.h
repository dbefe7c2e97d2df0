// A bad address in the device's work is reported as AMD's runtime reports it.
#pragma once

#include "support.h"

namespace standin {

// While a DeviceWork exists, a segmentation fault on its thread is a fault of that agent's. Any other goes to the
// process's own handler.
class DeviceWork {
 public:
  DeviceWork(hsa_agent_t agent, const char* name);
  ~DeviceWork();

  const hsa_agent_t agent;
  const char* const name;
};

}  // namespace standin
