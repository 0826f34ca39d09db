// Reading the tensors that a model is run on.
#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "loaders/pictures.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

/// Lets a sample without its batch axis, or flat data of the right length, stand for the input.
Tensor fitted(const Tensor& tensor, const Shape& usual) {
  if (tensor.rank() == std::ssize(usual)) return tensor;
  const bool sized = std::count(usual.begin(), usual.end(), -1) == 0;
  if (tensor.rank() == 1 && sized && tensor.size() == element_count(usual)) {
    return tensor.reshaped(usual);
  }
  if (tensor.rank() + 1 != std::ssize(usual)) return tensor;
  Shape shape = tensor.shape();
  shape.insert(shape.begin(), 1);
  return tensor.reshaped(shape);
}

}  // namespace

std::vector<Tensor> read_inputs(const LoadedModel& model, const std::vector<std::string>& paths,
                                const ModelFlags& flags) {
  const std::vector<TensorInfo>& wanted = model.inputs();
  std::vector<Tensor> inputs;
  for (const std::string& path : paths) {
    in_file(path, [&] {
      const Bytes content = read_file(path);
      if (is_picture(content)) {
        return inputs.push_back(model.prepare(load_image(content, flags.picture_options()).view()));
      }
      const Checkpoint file = within("it is neither a picture nor a tensor file",
                                     [&] { return load_checkpoint(content); });
      if (file.size() == 1 && paths.size() == wanted.size()) {
        return inputs.push_back(fitted(file.begin()->tensor, wanted[inputs.size()].shape));
      }
      if (paths.size() > 1) fail("it must hold one tensor, for one of the model's inputs");
      for (const TensorInfo& input : wanted) {
        const Tensor* tensor = file.find(input.name);
        if (tensor == nullptr && wanted.size() == 1) tensor = file.find("input");
        if (tensor == nullptr) {
          std::vector<std::string> held;
          for (const NamedTensor& entry : file) held.push_back(entry.name);
          fail("it has no tensor for the input '{}'; it holds {}", input.name,
               held.empty() ? "none" : listed(held));
        }
        inputs.push_back(fitted(*tensor, input.shape));
      }
    });
  }
  return inputs;
}

}  // namespace refcnn::cli
