// Whether a function that is called through our declaration gets what it expects.
#include <type_traits>

[[gnu::error("a pointer constant differs from the vendor's")]] void differs();

template <class Ours, class Theirs>
constexpr bool passes_as() {
  using O = std::remove_cv_t<Ours>;
  using T = std::remove_cv_t<Theirs>;
  if constexpr (std::is_void_v<O> || std::is_void_v<T>) {
    return true;  // behind a pointer, where we do not look
  } else if constexpr (std::is_function_v<O> || std::is_function_v<T>) {
    return std::is_function_v<O> && std::is_function_v<T>;  // a callback, which has its own check
  } else if constexpr (std::is_pointer_v<O> && std::is_pointer_v<T>) {
    return passes_as<std::remove_pointer_t<O>, std::remove_pointer_t<T>>();
  } else {
    // We hold handles as integers and enums as ints, but a pointer of ours must be a pointer.
    return sizeof(O) == sizeof(T) && !std::is_pointer_v<O> && std::is_class_v<O> == std::is_class_v<T> &&
           std::is_floating_point_v<O> == std::is_floating_point_v<T>;
  }
}

template <class R, class... Ours, class S, class... Theirs>
constexpr bool same_abi(R (*)(Ours...), S (*)(Theirs...)) {
  if constexpr (sizeof...(Ours) != sizeof...(Theirs)) {
    return false;
  } else {
    return passes_as<R, S>() && (passes_as<Ours, Theirs>() && ...);
  }
}
