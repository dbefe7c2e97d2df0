// A front for the real hipRTC. It makes each code object carry its own source, which the stand-in then compiles
// for the host.
#include <dlfcn.h>

#include <string>

namespace {

template <class... Arguments>
int forward(const char* function, Arguments... arguments) {
  static void* const real = dlopen(STANDIN_REAL_HIPRTC, RTLD_NOW);
  return ((int (*)(Arguments...))dlsym(real, function))(arguments...);
}

// as_variable returns C++ that defines a device variable holding the text.
std::string as_variable(const std::string& name, const std::string& text) {
  const std::string literal = "R\"standin(" + text + ")standin\"";
  return "\nextern \"C\" { __device__ __attribute__((used)) char " + name + "[] = " + literal + "; }";
}

}  // namespace

extern "C" {

// Reprise offers one header, reprise.h.
int hiprtcCreateProgram(void** program, const char* source, const char* name, int header_count, const char** headers,
                        const char** header_names) {
  std::string text = source;
  text += as_variable("standin_source", source);
  text += as_variable("standin_header", header_count > 0 ? headers[0] : "");
  return forward(__func__, program, text.c_str(), name, header_count, headers, header_names);
}

int hiprtcCompileProgram(void* program, int option_count, const char** options) {
  return forward(__func__, program, option_count, options);
}

int hiprtcVersion(int* major, int* minor) { return forward(__func__, major, minor); }
int hiprtcDestroyProgram(void** program) { return forward(__func__, program); }
int hiprtcGetProgramLogSize(void* program, size_t* size) { return forward(__func__, program, size); }
int hiprtcGetProgramLog(void* program, char* log) { return forward(__func__, program, log); }
int hiprtcGetCodeSize(void* program, size_t* size) { return forward(__func__, program, size); }
int hiprtcGetCode(void* program, char* code) { return forward(__func__, program, code); }

}  // extern "C"
