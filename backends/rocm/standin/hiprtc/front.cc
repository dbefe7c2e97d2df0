// A front for the real hipRTC. It makes each code object carry its own source, headers and options, which the
// stand-in then compiles for the host.
#include <dlfcn.h>

#include <string>
#include <vector>

namespace {

template <class... Arguments>
int forward(const char* function, Arguments... arguments) {
  static void* const real = dlopen(STANDIN_REAL_HIPRTC, RTLD_NOW);
  return ((int (*)(Arguments...))dlsym(real, function))(arguments...);
}

// The real program is made only when it is compiled, since its source has to hold the options.
struct Program {
  std::string source, name;
  std::vector<std::string> header_names, headers, expressions;
  void* real = nullptr;
};

std::vector<const char*> pointers(const std::vector<std::string>& strings) {
  std::vector<const char*> list;
  for (const std::string& text : strings) list.push_back(text.c_str());
  return list;
}

// as_file returns C++ for the part of a string that holds a file: its name and its text, each ending in a zero.
std::string as_file(const std::string& name, const std::string& text) {
  return "R\"standin(" + name + ")standin\" \"\\0\" R\"standin(" + text + ")standin\" \"\\0\"\n";
}

// host_options returns, a line each, the options that bear on what the source means.
std::string host_options(int count, const char** options) {
  std::string lines;
  for (int i = 0; i < count; i++) {
    const std::string option = options[i];
    for (const std::string flag : {"-D", "-U", "-I", "-include", "-std=", "--std="}) {
      if (!option.starts_with(flag)) continue;
      lines += option + "\n";
      if (option == flag && i + 1 < count) lines += std::string(options[++i]) + "\n";
    }
  }
  return lines;
}

// files_variable returns C++ that defines a device variable holding all that g++ needs.
std::string files_variable(const Program& program, const std::string& options) {
  std::string files = as_file("kernel.cu", program.source) + as_file("options", options);
  for (size_t i = 0; i < program.headers.size(); i++) {
    // The host has a C library of its own, which Reprise's would contradict.
    const bool is_standard = program.header_names[i].starts_with("reprise/std/");
    files += as_file("include/" + program.header_names[i], is_standard ? "" : program.headers[i]);
  }
  return "\nextern \"C\" { __device__ __attribute__((used)) char standin_files[] = " + files + "; }";
}

}  // namespace

extern "C" {

int hiprtcCreateProgram(Program** program, const char* source, const char* name, int header_count, const char** headers,
                        const char** header_names) {
  *program = new Program{source, name, {header_names, header_names + header_count}, {headers, headers + header_count}};
  return 0;
}

int hiprtcAddNameExpression(Program* program, const char* expression) {
  program->expressions.push_back(expression);
  return 0;
}

int hiprtcCompileProgram(Program* program, int option_count, const char** options) {
  const std::string text = program->source + files_variable(*program, host_options(option_count, options));
  int result = forward("hiprtcCreateProgram", &program->real, text.c_str(), program->name.c_str(),
                       (int)program->headers.size(), pointers(program->headers).data(),
                       pointers(program->header_names).data());
  for (const std::string& expression : program->expressions) {
    if (result == 0) result = forward("hiprtcAddNameExpression", program->real, expression.c_str());
  }
  return result != 0 ? result : forward(__func__, program->real, option_count, options);
}

int hiprtcDestroyProgram(Program** program) {
  const int result = (*program)->real ? forward(__func__, &(*program)->real) : 0;
  delete *program;
  return result;
}

int hiprtcGetLoweredName(Program* program, const char* expression, const char** name) {
  return forward(__func__, program->real, expression, name);
}

int hiprtcVersion(int* major, int* minor) { return forward(__func__, major, minor); }
int hiprtcGetProgramLogSize(Program* program, size_t* size) { return forward(__func__, program->real, size); }
int hiprtcGetProgramLog(Program* program, char* log) { return forward(__func__, program->real, log); }
int hiprtcGetCodeSize(Program* program, size_t* size) { return forward(__func__, program->real, size); }
int hiprtcGetCode(Program* program, char* code) { return forward(__func__, program->real, code); }

}  // extern "C"
