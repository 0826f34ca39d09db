#ifdef _WIN32
#include "windows.hpp"

// shellapi.h needs windows.h.
// clang-format off
#include <windows.h>
#include <shellapi.h>
// clang-format on
#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "loaders/file.hpp"

namespace refcnn::cli {

void use_utf8(int& argc, char**& argv) {
  static std::vector<std::string> words;
  static std::vector<char*> pointers;
  wchar_t** wide = CommandLineToArgvW(GetCommandLineW(), &argc);
  if (wide == nullptr) throw std::bad_alloc();
  for (int i = 0; i < argc; ++i) words.push_back(path_text(wide[i]));
  LocalFree(wide);
  for (std::string& word : words) pointers.push_back(word.data());
  argv = pointers.data();

  // The console is the shell's too, so it gets its own code page back.
  static const UINT code_page = GetConsoleOutputCP();
  if (SetConsoleOutputCP(CP_UTF8)) std::atexit([] { SetConsoleOutputCP(code_page); });
  for (std::FILE* stream : {stdout, stderr}) {
    // What is redirected has the same bytes as a file that -o writes.
    if (_isatty(_fileno(stream)) == 0) _setmode(_fileno(stream), _O_BINARY);
  }
  // The progress bar clears its line with an escape sequence.
  const HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
  if (DWORD mode = 0; GetConsoleMode(errors, &mode))
    SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

}  // namespace refcnn::cli
#endif
