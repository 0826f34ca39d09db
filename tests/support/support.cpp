#include "support/support.hpp"

#include <cmath>
#include <fstream>
#include <limits>
#include <random>
#include <sstream>

#include "core/shape.hpp"
#include "refcnn/error.hpp"

namespace refcnn::test {

std::filesystem::path source_path(std::string_view relative) {
  return std::filesystem::path(REFCNN_SOURCE_DIR) / relative;
}

std::filesystem::path fixture(std::string_view relative) {
  return source_path("tests/fixtures") / relative;
}

TemporaryFolder::TemporaryFolder() {
  std::random_device random;
  do {
    path_ = std::filesystem::temp_directory_path() / ("refcnn-" + std::to_string(random()));
  } while (!std::filesystem::create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(std::string_view name,
                                             std::string_view content) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

Tensor random_tensor(const Shape& shape, unsigned seed, float low, float high) {
  std::mt19937 random(seed);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = low + (high - low) * (float(random() >> 8) * 0x1p-24F);
  return {shape, std::move(values)};
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.shape() != expected.shape()) return kInfinity;
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> want = expected.to_vector<double>();
  double error = 0;
  double largest = std::numeric_limits<double>::min();
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isnan(got[i]) != std::isnan(want[i])) return kInfinity;
    if (std::isfinite(want[i])) largest = std::max(largest, std::abs(want[i]));
    if (got[i] != want[i] && !std::isnan(want[i])) {
      error = std::max(error, std::abs(got[i] - want[i]));
    }
  }
  return error / largest;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace refcnn::test
