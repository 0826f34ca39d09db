#include "refcnn/inputs.hpp"

#include "api/loaded_model.hpp"
#include "api/values.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "loaders/pictures.hpp"
#include "tasks/input_files.hpp"

namespace refcnn {
namespace {

/// Lets a sample without its batch axis, or flat data of the right length, stand for the input.
Tensor fitted(const Tensor& tensor, const Shape& usual) {
  if (tensor.rank() == std::ssize(usual)) return tensor;
  if (tensor.rank() == 1 && is_sized(usual) && tensor.size() == element_count(usual)) {
    return tensor.reshaped(usual);
  }
  if (tensor.rank() + 1 != std::ssize(usual)) return tensor;
  Shape shape = tensor.shape();
  shape.insert(shape.begin(), 1);
  return tensor.reshaped(shape);
}

/// Reads the elements now, so that damage is reported with the name of the file.
Tensor already_read(const Tensor& tensor) {
  tensor.bytes();
  return tensor;
}

std::vector<InputData> inputs_by_name(const Checkpoint& file,
                                      const std::vector<TensorInfo>& wanted) {
  std::vector<InputData> inputs;
  for (const TensorInfo& input : wanted) {
    const Tensor* tensor = file.find(input.name);
    if (tensor == nullptr && wanted.size() == 1) tensor = file.find("input");
    if (tensor == nullptr) {
      std::vector<std::string> held;
      for (const NamedTensor& entry : file) held.push_back(entry.name);
      fail("it has no tensor for the input '{}'; it holds {}", input.name,
           held.empty() ? "none" : listed(held));
    }
    inputs.emplace_back(already_read(*tensor));
  }
  return inputs;
}

}  // namespace

std::vector<InputData> load_inputs(const Model& model,
                                   const std::vector<std::filesystem::path>& files) {
  return read_inputs(model, files,
                     [](const std::filesystem::path& path) { return read_file(path); });
}

std::vector<InputData> read_inputs(const Model& model,
                                   const std::vector<std::filesystem::path>& files,
                                   const std::function<Bytes(const std::filesystem::path&)>& open) {
  const std::vector<TensorInfo>& wanted = model.inputs();
  const bool one_each = files.size() == wanted.size();
  if (!one_each && files.size() != 1) {
    fail("the model has {} inputs, but {} files were given", wanted.size(), files.size());
  }
  std::vector<InputData> inputs;
  for (const std::filesystem::path& path : files) {
    in_file(path_text(path), [&] {
      const Bytes content = open(path);
      if (is_picture(content)) {
        if (!one_each) fail("the model has {} inputs: give a file for each", wanted.size());
        inputs.emplace_back(load_image(content, model.options().image_load));
        return;
      }
      const Checkpoint file = within("it is neither a picture nor a tensor file",
                                     [&] { return load_checkpoint(content); });
      if (file.size() == 1 && one_each) {
        inputs.emplace_back(already_read(file.begin()->tensor));
        return;
      }
      if (files.size() > 1) fail("it must hold one tensor, for one of the model's inputs");
      inputs = inputs_by_name(file, wanted);
    });
  }
  return inputs;
}

std::vector<Tensor> fit_inputs(const Model& model, const std::vector<InputData>& inputs) {
  const std::vector<TensorInfo>& wanted = model.inputs();
  if (inputs.size() != wanted.size()) {
    fail("the model has {} inputs, but {} were given", wanted.size(), inputs.size());
  }
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto fit = [&] {
      if (const Image* picture = std::get_if<Image>(&inputs[i])) {
        return model.prepare(picture->view(), i);
      }
      return stored_as(fitted(std::get<Tensor>(inputs[i]), wanted[i].shape),
                       state_of(model).network.inputs[i].element);
    };
    tensors.push_back(inputs.size() > 1 ? within(fmt::format("input '{}'", wanted[i].name), fit)
                                        : fit());
  }
  return tensors;
}

}  // namespace refcnn
