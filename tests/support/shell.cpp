#include <cstdlib>

#include "support/support.hpp"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/wait.h>
#endif

namespace refcnn::test {

#ifdef _WIN32

// A Windows build is tested under Wine, which lends it the host's shell and C compiler.
namespace {

template <class Function>
Function* wine_function(const char* library, const char* name) {
  const FARPROC found = GetProcAddress(GetModuleHandleA(library), name);
  REQUIRE_MESSAGE(bool(found), "this test needs Wine, for a POSIX shell");
  return reinterpret_cast<Function*>(reinterpret_cast<void*>(found));
}

std::string shell_path(const std::filesystem::path& path) {
  char* name =
      wine_function<char*(const wchar_t*)>("kernel32", "wine_get_unix_file_name")(path.c_str());
  std::string copy = name;
  HeapFree(GetProcessHeap(), 0, name);
  return copy;
}

int shell_status(const std::string& line) {
  const char* const words[] = {"/bin/sh", "-c", line.c_str(), nullptr};
  return wine_function<LONG(const char* const*, int)>("ntdll", "__wine_unix_spawnvp")(words, TRUE);
}

}  // namespace

#else

namespace {

std::string shell_path(const std::filesystem::path& path) { return path.string(); }

int shell_status(const std::string& line) {
  const int status = std::system(line.c_str());
  return WEXITSTATUS(status);
}

}  // namespace

#endif

std::string for_shell(const std::filesystem::path& path) { return "'" + shell_path(path) + "'"; }

int run_shell(const std::filesystem::path& folder, const std::string& commands) {
  return shell_status("cd " + for_shell(folder) + " && " + commands);
}

}  // namespace refcnn::test
