// HIP copies and fills with kernels of its own. They come without source, so each has a twin here.
#pragma once

#include <string>

namespace standin {

// A BuiltinKernel does the work of a whole launch.
using BuiltinKernel = void (*)(const char* arguments);

// find_builtin returns null if there is no twin of that name.
BuiltinKernel find_builtin(const std::string& name);

}  // namespace standin
