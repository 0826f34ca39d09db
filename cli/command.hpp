// How a command declares its arguments. It keeps CLI11, which is slow to compile, in main.cpp.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

namespace refcnn::cli {

enum ExitStatus { kDone = 0, kMismatch = 1, kBadInput = 2 };

struct Argument {
  /// "--top" or "-o,--output" for an option; "MODEL" for a positional argument, which is required.
  std::string names;
  /// A bool is a flag. An option that fills a list may be repeated.
  std::variant<bool*, int*, std::string*, std::vector<std::string>*> target;
  /// What --help calls the value.
  std::string value_name;
  std::string help;
  /// The values allowed, where they are few.
  std::vector<std::string> choices;
  std::string group = "Options";
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Argument> arguments;
  /// Called once the arguments' targets are filled. It keeps them alive.
  std::function<ExitStatus()> run;
};

Command run_command();
Command verify_command();
Command inspect_command();
Command convert_command();
Command emit_c_command();
Command bench_command();

}  // namespace refcnn::cli
