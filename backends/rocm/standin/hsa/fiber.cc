#include "fiber.h"

#include <sys/mman.h>

#include "support.h"

using namespace standin;

#ifndef __x86_64__
#error "the stand-in's fibers are written for x86-64"
#endif

// standin_switch_stack saves the registers that a call must preserve, stores the stack pointer in `from`, and restores
// the same registers from the stack at `to`.
extern "C" void standin_switch_stack(void** from, void* to);
asm(R"(
  .pushsection .text
  .hidden standin_switch_stack
standin_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace {

constexpr int saved_registers = 6;
constexpr size_t stack_bytes = 64 << 10;
constexpr size_t guard_bytes = 4 << 10;

thread_local Fiber* running __attribute__((tls_model("initial-exec")));

}  // namespace

Fiber::Fiber() {
  stack = (char*)mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (stack == MAP_FAILED) die("there is no memory for a thread's stack");
  mprotect(stack, guard_bytes, PROT_NONE);
}

Fiber::~Fiber() { munmap(stack, stack_bytes); }

void Fiber::start(void (*function)()) {
  body = function;
  // Lay the stack out so that the first switch to it returns into enter, aligned as after a call.
  void** return_address = (void**)(stack + stack_bytes) - 2;
  *return_address = (void*)enter;
  own_stack_pointer = return_address - saved_registers;
}

void Fiber::enter() {
  running->body();
  running->body = nullptr;
  pause();
}

void Fiber::resume() {
  running = this;
  standin_switch_stack(&caller_stack_pointer, own_stack_pointer);
}

void Fiber::pause() { standin_switch_stack(&running->own_stack_pointer, running->caller_stack_pointer); }
