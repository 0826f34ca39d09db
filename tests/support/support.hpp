// What most tests need: files, seeded tensors and the text of an error.
#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <functional>
#include <ostream>
#include <string>
#include <string_view>

#include "refcnn/tensor.hpp"

namespace refcnn::test {

/// Unoptimised and instrumented code is about 100 times slower, so it gets fewer random cases.
#ifdef REFCNN_SANITIZED
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif
constexpr unsigned seeds(unsigned count) { return kSanitized ? count / 4 : count; }

/// For the tests of links, signals and devices, which Windows lacks or has in other forms.
#ifdef _WIN32
constexpr bool kWindows = true;
#else
constexpr bool kWindows = false;
#endif

/// A path relative to the root of the source tree.
std::filesystem::path source_path(std::string_view relative);

/// A path relative to tests/fixtures.
std::filesystem::path fixture(std::string_view relative);

/// A new folder that is removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }
  std::filesystem::path write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

/// Runs a POSIX shell's commands in a folder, and gives their exit status.
int run_shell(const std::filesystem::path& folder, const std::string& commands);
/// The path as a quoted word of that shell.
std::string for_shell(const std::filesystem::path& path);

/// Uniform float32 values, the same for a seed on every platform.
Tensor random_tensor(const Shape& shape, unsigned seed, float low = -1, float high = 1);

/// The largest difference as a share of the largest expected magnitude; infinite where the shapes
/// or the places of NaN differ.
double relative_error(const Tensor& actual, const Tensor& expected);

/// The message of the refcnn::Error that `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace refcnn::test

/// Checks that an expression throws a refcnn::Error whose message holds `part`.
#define CHECK_ERROR(expression, part)                                                \
  do {                                                                               \
    const std::string message = refcnn::test::error_of([&] { (void)(expression); }); \
    CHECK_MESSAGE(refcnn::test::contains(message, part), message);                   \
  } while (false)
