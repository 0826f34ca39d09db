#include "refcnn/inputs.hpp"

#include <algorithm>

#include "api/loaded_model.hpp"
#include "api/picture_input.hpp"
#include "api/values.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "loaders/npy.hpp"
#include "loaders/pictures.hpp"
#include "loaders/safetensors.hpp"
#include "loaders/zip.hpp"
#include "tasks/input_files.hpp"
#include "tasks/sensor_inputs.hpp"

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

std::vector<InputData> inputs_by_name(const Checkpoint& file, const std::vector<TensorInfo>& wanted,
                                      std::string& note) {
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
    inputs.emplace_back(typed_text(already_read(*tensor), input, note));
  }
  return inputs;
}

Checkpoint tensor_file(const Bytes& content) {
  try {
    return load_checkpoint(content);
  } catch (const Error& error) {
    // The loader's advice is about options that are the model's, and never reach an input.
    const bool is_unknown = error.cause().find(option::kRaw) != std::string::npos;
    fail("it is neither a picture nor a tensor file: {}",
         is_unknown ? "the format is not recognised. A file of bare numbers must be named *.bin"
                    : error.cause());
  }
}

/// What one file holds: the input `index`, or where there is no index every input by name.
std::vector<InputData> described_inputs(const Model& model, const Bytes& content,
                                        std::optional<size_t> index, std::string& note) {
  const std::vector<TensorInfo>& wanted = model.inputs();
  if (is_picture(content)) {
    if (!index) fail("the model has {} inputs: give a file for each", wanted.size());
    return {load_image(content, model.options().image_load)};
  }
  const Checkpoint file = tensor_file(content);
  if (file.size() != 1 || !index) {
    if (index && wanted.size() > 1) fail("it must hold one tensor, for one of the model's inputs");
    return inputs_by_name(file, wanted, note);
  }
  const Tensor tensor = typed_text(already_read(file.begin()->tensor), wanted[*index], note);
  const auto table = file.format == "text" ? fitted_table(tensor, model, *index) : std::nullopt;
  if (table && table->is_transposed) {
    note += fmt::format("{}a table of {} was transposed, because the input is {}",
                        note.empty() ? "" : "; ", shape_text(tensor.shape()),
                        shape_text(table->tensor.shape()));
  }
  return {table ? table->tensor : tensor};
}

}  // namespace

std::vector<InputData> load_inputs(const Model& model,
                                   const std::vector<std::filesystem::path>& files,
                                   std::vector<std::string>* notes) {
  return read_inputs(
      model, files, [](const std::filesystem::path& path) { return read_file(path); }, notes);
}

std::vector<InputData> read_inputs(const Model& model,
                                   const std::vector<std::filesystem::path>& files,
                                   const std::function<Bytes(const std::filesystem::path&)>& open,
                                   std::vector<std::string>* notes) {
  const std::vector<TensorInfo>& wanted = model.inputs();
  const bool one_each = files.size() == wanted.size();
  if (!one_each && files.size() != 1) {
    fail("the model has {} inputs, but {} files were given", wanted.size(), files.size());
  }
  std::vector<InputData> inputs;
  for (size_t i = 0; i < files.size(); ++i) {
    std::string note;
    in_file(path_text(files[i]), [&] {
      const Bytes content = open(files[i]);
      const std::string extension = extension_of(files[i]);
      try {
        for (InputData& input :
             described_inputs(model, content, one_each ? std::optional(i) : std::nullopt, note))
          inputs.push_back(std::move(input));
      } catch (const Error&) {
        const bool has_header = is_npy(content) || is_zip(content) || is_safetensors(content);
        if (!one_each || has_header || (extension != ".bin" && extension != ".raw")) throw;
        inputs.emplace_back(bare_input(content, wanted[i]));
      }
    });
    if (notes != nullptr && !note.empty() && std::ranges::count(*notes, note) == 0)
      notes->push_back(note);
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
        return picture_for_run(model, picture->view(), i);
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
