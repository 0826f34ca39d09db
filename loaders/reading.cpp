#include "loaders/reading.hpp"

#include <utility>

#include "core/fail.hpp"

namespace refcnn {

Reading::Reading(size_t file_size, const Limits& limits, std::filesystem::path path)
    : limits_(limits), path_(std::move(path)), file_size_(static_cast<double>(file_size)) {}

void Reading::add(std::string name, Tensor tensor) {
  check_keys(result.size() + result.metadata.size() + 1);
  check_rank(tensor.rank());
  spend(name.size() + tensor.size() * dtype_size(tensor.dtype()));
  result.add(std::move(name), std::move(tensor));
}

void Reading::note(std::string name, std::string text) {
  check_keys(result.size() + result.metadata.size() + 1);
  spend(name.size() + text.size());
  result.metadata[std::move(name)] = std::move(text);
}

void Reading::spend(std::uint64_t bytes) { count(spent_, bytes); }

void Reading::unpack(std::uint64_t bytes) { count(unpacked_, bytes); }

void Reading::include(size_t file_size) { file_size_ += static_cast<double>(file_size); }

void Reading::count(double& total, std::uint64_t bytes) const {
  total += static_cast<double>(bytes);
  const double most = file_size_ * static_cast<double>(limits_.max_expansion) +
                      static_cast<double>(limits_.expansion_allowance);
  if (total > most) {
    fail(
        "the file expands from {:.0f} bytes to over {:.0f}, the limit (max_expansion), through "
        "compression, strides of 0 or shared references",
        file_size_, most);
  }
}

void Reading::check_rank(std::uint64_t rank) const {
  if (std::cmp_greater(rank, limits_.max_rank)) {
    fail("a shape of rank {} is over the limit of {} (max_rank)", rank, limits_.max_rank);
  }
}

void Reading::check_nesting(int64_t depth) const {
  if (depth > limits_.max_nesting) {
    fail("the content is nested deeper than the limit of {} (max_nesting)", limits_.max_nesting);
  }
}

void Reading::check_keys(std::uint64_t count) const {
  if (std::cmp_greater(count, limits_.max_keys)) {
    fail("the file has more keys than the limit of {} (max_keys)", limits_.max_keys);
  }
}

std::string joined(std::string_view parent, std::string_view child) {
  std::string name(parent);
  if (!name.empty()) name += '.';
  return name += child;
}

}  // namespace refcnn
