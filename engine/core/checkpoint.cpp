#include "refcnn/checkpoint.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

namespace refcnn {

void Checkpoint::add(std::string name, Tensor tensor) {
  if (!index_.emplace(name, tensors_.size()).second) fail("two tensors are named '{}'", name);
  tensors_.push_back({std::move(name), std::move(tensor)});
}

const Tensor* Checkpoint::find(std::string_view name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &tensors_[found->second].tensor;
}

const Tensor& Checkpoint::at(std::string_view name) const {
  if (const Tensor* tensor = find(name)) return *tensor;
  std::vector<std::string> names;
  for (const NamedTensor& entry : tensors_) names.push_back(entry.name);
  fail("there is no tensor '{}'{}", name, suggestion(name, names));
}

}  // namespace refcnn
