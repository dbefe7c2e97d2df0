// A hardware queue is a ring of packets, which HIP fills. A thread runs them in order.
#include <memory>
#include <vector>

#include "dispatch.h"
#include "signals.h"

using namespace standin;

namespace {

// Every kind of packet has the same size, and its header and its completion signal in the same places.
union alignas(64) Packet {
  hsa_kernel_dispatch_packet_t dispatch;
  hsa_barrier_and_packet_t barrier;
  hsa_amd_barrier_value_packet_t value_barrier;

  std::atomic_ref<uint16_t> header() { return std::atomic_ref(dispatch.header); }
  int type() { return header() & 0xff; }
};

struct Queue : hsa_queue_t {
  hsa_agent_t agent;
  std::vector<Packet> ring;
  std::atomic<uint64_t> write_index, read_index;
  bool destroyed;  // guarded by the doorbell's mutex

  static Queue& of(const hsa_queue_t* handle) { return *(Queue*)handle; }
};

// next_packet waits for one, and returns null once the queue has been destroyed.
Packet* next_packet(Queue& queue) {
  Packet& packet = queue.ring[queue.read_index % queue.size];
  Signal& doorbell = Signal::of(queue.doorbell_signal);
  Lock lock(doorbell.mutex);
  doorbell.changed.wait(lock, [&] {
    return queue.destroyed || (queue.read_index < queue.write_index && packet.type() != HSA_PACKET_TYPE_INVALID);
  });
  return queue.destroyed ? nullptr : &packet;
}

void run(const Queue& queue, Packet& packet) {
  const int type = packet.type();
  const hsa_amd_barrier_value_packet_t& value = packet.value_barrier;
  trace("queue %lu has a packet of type %d", queue.id, type);
  if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
    lag();
    dispatch(queue.agent, packet.dispatch);
  } else if (type == HSA_PACKET_TYPE_BARRIER_AND) {
    for (hsa_signal_t dependency : packet.barrier.dep_signal) await(dependency, HSA_SIGNAL_CONDITION_EQ, 0);
  } else if (type == HSA_PACKET_TYPE_VENDOR_SPECIFIC && value.header.AmdFormat == HSA_AMD_PACKET_TYPE_BARRIER_VALUE) {
    await(value.signal, hsa_signal_condition_t(value.cond), value.value, value.mask);
  } else {
    die("a packet has the unknown header %#x", packet.dispatch.header);
  }
}

// serve owns the queue, and frees it.
void serve(Queue* handle) {
  const std::unique_ptr<Queue> queue(handle);
  while (Packet* packet = next_packet(*queue)) {
    run(*queue, *packet);
    const hsa_signal_t completion = packet->dispatch.completion_signal;
    packet->header() = HSA_PACKET_TYPE_INVALID;
    queue->read_index++;
    complete(completion);
  }
  hsa_signal_destroy(queue->doorbell_signal);
}

}  // namespace

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (*)(hsa_status_t, hsa_queue_t*, void*), void*, uint32_t, uint32_t,
                              hsa_queue_t** out) {
  static std::atomic<uint64_t> next_id;
  Packet empty{};
  empty.dispatch.header = HSA_PACKET_TYPE_INVALID;

  Queue* queue = new Queue();
  queue->agent = agent;
  queue->ring.assign(size, empty);
  queue->type = type;
  queue->features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH;
  queue->base_address = queue->ring.data();
  queue->size = size;
  queue->id = next_id++;
  hsa_signal_create(0, 0, nullptr, &queue->doorbell_signal);
  spawn([queue] { serve(queue); });
  *out = queue;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t* queue) {
  Signal& doorbell = Signal::of(queue->doorbell_signal);
  Lock lock(doorbell.mutex);
  Queue::of(queue).destroyed = true;
  doorbell.changed.notify_all();
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_queue_set_priority(hsa_queue_t*, hsa_amd_queue_priority_t) { return HSA_STATUS_SUCCESS; }

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t* queue, uint64_t count) {
  return Queue::of(queue).write_index.fetch_add(count);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t* queue) { return Queue::of(queue).write_index; }
uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t* queue) { return Queue::of(queue).read_index; }
uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t* queue) { return Queue::of(queue).read_index; }
