// How a command declares its arguments. It keeps CLI11, which is slow to compile, in main.cpp.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "core/fail.hpp"
#include "refcnn/options.hpp"

namespace refcnn::cli {

enum ExitStatus { kDone = 0, kMismatch = 1, kBadInput = 2, kIncomplete = 3 };

/// The flags that the library reads for itself, in the order in which they were declared.
using TextOptions = std::vector<TextOption>;

/// A flag that is passed on to the library under its own name.
struct Passed {
  enum Kind { kValue, kRepeated, kSwitch };
  TextOptions* options;
  Kind kind = kValue;
};

struct Argument {
  /// "--top" or "-o,--output" for an option; "MODEL" for a positional argument, which is required.
  std::string names;
  /// A bool is a flag. An option that fills a list may be repeated.
  std::variant<bool*, int*, std::filesystem::path*, std::vector<std::filesystem::path>*, Passed>
      target;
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

template <class Options>
Options parsed(const TextOptions& flags) {
  Options options;
  for (const TextOption& flag : flags) {
    within("--" + flag.key, [&] { set_option(options, flag); });
  }
  return options;
}

Command run_command();
Command eval_command();
Command verify_command();
Command inspect_command();
Command convert_command();
Command quantize_command();
Command emit_c_command();
Command bench_command();

}  // namespace refcnn::cli
