#include <utility>

#include "core/fail.hpp"

namespace refcnn {

Error::Error(std::string cause, std::string file)
    : std::runtime_error(file.empty() ? cause : file + ": " + cause),
      cause_(std::move(cause)),
      file_(std::move(file)) {}

void throw_formatted(fmt::string_view format, fmt::format_args arguments) {
  throw Error(fmt::vformat(format, arguments));
}

}  // namespace refcnn
