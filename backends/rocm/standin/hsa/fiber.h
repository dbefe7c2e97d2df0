// A fiber is a function with a stack of its own, which can pause and later go on. It lets one host thread run all the
// threads of a block. The C library's swapcontext would make a system call at every switch.
#pragma once

namespace standin {

class Fiber {
 public:
  Fiber();
  Fiber(const Fiber&) = delete;
  ~Fiber();

  // start readies the fiber to call `body` when it is next resumed.
  void start(void (*body)());
  // resume runs the fiber until it pauses or its body returns.
  void resume();
  // pause returns from resume. It is called on the fiber.
  static void pause();

  bool finished() const { return !body; }

 private:
  static void enter();

  char* stack;
  void (*body)() = nullptr;
  void* own_stack_pointer = nullptr;
  void* caller_stack_pointer = nullptr;
};

}  // namespace standin
