// Throwing errors, and adding where they happened on the way up.
#pragma once

#include <string>
#include <string_view>

#include "core/format.hpp"
#include "refcnn/error.hpp"

namespace refcnn {

[[noreturn]] void throw_formatted(fmt::string_view format, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... arguments) {
#if FMT_VERSION >= 110000
  throw_formatted(format.get(), fmt::make_format_args(arguments...));
#else
  throw_formatted(format, fmt::make_format_args(arguments...));
#endif
}

/// Runs `action`. An Error from it gets "`place`: " before its cause.
template <class Action>
decltype(auto) within(std::string_view place, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", place, error.cause()), error.file());
  }
}

/// Runs `action`. An Error from it that names no file yet names `file`.
template <class Action>
decltype(auto) in_file(const std::string& file, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (!error.file().empty()) throw;
    throw Error(error.cause(), file);
  }
}

}  // namespace refcnn
