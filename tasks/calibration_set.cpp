#include "tasks/calibration_set.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "api/loaded_model.hpp"
#include "api/picture_input.hpp"
#include "core/fail.hpp"
#include "core/shape.hpp"
#include "loaders/file.hpp"
#include "tasks/input_files.hpp"

namespace refcnn {
namespace {

bool takes_batch_of_one(const Model& model) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : model.inputs()) shapes.push_back(input.shape);
  const auto starts_with_one = [](const Shape& shape) { return shape.empty() || shape[0] <= 1; };
  if (std::ranges::all_of(shapes, starts_with_one)) return true;
  for (Shape& shape : shapes) {
    if (shape.size() < 2) return false;
    shape[0] = 1;
  }
  try {
    model.outputs(shapes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// For a model of several inputs: whether these are a file for each, and not files of them all.
bool is_file_for_each_input(const Model& model, const std::vector<CalibrationData>& data) {
  const auto is_file = [](const CalibrationData& item) {
    const auto* path = std::get_if<std::filesystem::path>(&item);
    std::error_code error;
    return path != nullptr && !std::filesystem::is_directory(*path, error);
  };
  if (data.size() < 2 || data.size() != model.inputs().size() ||
      !std::ranges::all_of(data, is_file)) {
    return false;
  }
  try {
    load_inputs(model, {std::get<std::filesystem::path>(data[0])});
    return false;
  } catch (const Error&) {
    return true;
  }
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// A copy of one sample. Where it lies in one of `files` as it is, only that part is read.
Tensor part_of(const Tensor& tensor, const Shape& shape, size_t index,
               const std::vector<Bytes>& files) {
  const size_t size = element_count(shape) * dtype_size(tensor.dtype());
  Bytes part{tensor.bytes().subspan(index * size, size)};
  for (const Bytes& file : files) {
    const std::less_equal<> in_order;
    if (in_order(file.view.data(), part.view.data()) &&
        in_order(part.view.data() + size, file.view.data() + file.view.size())) {
      part = snapshot({part.view, file.owner});
    }
  }
  const auto copy = std::make_shared<std::vector<std::byte>>(part.view.begin(), part.view.end());
  return {tensor.dtype(), shape, Bytes{*copy, copy}};
}

}  // namespace

CalibrationSet::CalibrationSet(const Model& model, const std::vector<CalibrationData>& data)
    : model_(model), takes_single_samples_(takes_batch_of_one(model)) {
  if (is_file_for_each_input(model, data)) {
    Source source;
    for (const CalibrationData& item : data) source.files.push_back(std::get<0>(item));
    add(std::move(source));
    return;
  }
  for (const CalibrationData& item : data) {
    const auto* path = std::get_if<std::filesystem::path>(&item);
    if (std::error_code error; path == nullptr) {
      add({.data = &std::get<std::vector<InputData>>(item)});
    } else if (std::filesystem::is_directory(*path, error)) {
      add_folder(*path);
    } else {
      add({.files = {*path}});
    }
  }
  if (size_ == 0) fail("there are no samples to calibrate on");
}

void CalibrationSet::add(Source source) {
  const std::string file = source.files.empty() ? "" : path_text(source.files[0]);
  source.first_sample = size_;
  sources_.push_back(std::move(source));
  in_file(file, [&] {
    const std::vector<InputData>& data = open(sources_.size() - 1);
    if (data.size() != model_.inputs().size()) {
      fail("the model has {} inputs, but {} were given", model_.inputs().size(), data.size());
    }
    if (const auto* tensor = std::get_if<Tensor>(&data[0]);
        tensor != nullptr && tensor->dtype() == DType::kUInt8) {
      const NetworkInput& input = state_of(model_).network.inputs[0];
      const ImageSettings& image = input.image;
      const bool takes_levels =
          image.scale == 1.0 && image.mean.empty() && image.std.empty() && !image.mean_image;
      has_bytes_for_scaled_input_ |=
          input.element.is_real() && !lacks_picture_settings(input) && !takes_levels;
    }
    const size_t count = sample_count(data[0], 0);
    for (size_t i = 1; i < data.size(); ++i) {
      if (sample_count(data[i], i) == count) continue;
      fail("input '{}' has {} samples, but '{}' has {}", model_.inputs()[0].name, count,
           model_.inputs()[i].name, sample_count(data[i], i));
    }
    size_ += count;
  });
}

void CalibrationSet::add_folder(const std::filesystem::path& folder) {
  const FoundPictures found = find_inputs(folder);
  if (!found.failures.empty()) throw Error(found.failures.front());
  if (found.files.empty())
    throw Error("the folder holds no pictures or tensor files", path_text(folder));
  if (found.skipped > 0) {
    notes_.push_back(fmt::format("{}: skipped {} other files", path_text(folder), found.skipped));
  }
  for (const std::filesystem::path& file : found.files) add({.files = {file}});
}

const std::vector<InputData>& CalibrationSet::open(size_t source) {
  if (sources_[source].data == nullptr && opened_source_ != source) {
    opened_source_.reset();
    opened_.clear();
    contents_.clear();
    opened_ = read_inputs(
        model_, sources_[source].files,
        [&](const std::filesystem::path& path) {
          // Under another owner the content counts as memory, of which a tensor makes no copy.
          const Bytes& content = contents_.emplace_back(read_file(path));
          return Bytes{content.view, std::make_shared<Bytes>(content)};
        },
        &notes_);
    opened_source_ = source;
  }
  const std::vector<InputData>& data =
      sources_[source].data != nullptr ? *sources_[source].data : opened_;
  const auto is_image = [](const InputData& input) { return std::holds_alternative<Image>(input); };
  if (std::ranges::any_of(data, is_image) && !std::exchange(met_picture_, true)) {
    notes_.insert(notes_.end(), model_.picture_notes().begin(), model_.picture_notes().end());
  }
  return data;
}

Shape CalibrationSet::sample_shape(const Tensor& tensor, size_t input) const {
  const Shape& usual = model_.inputs()[input].shape;
  Shape shape = tensor.shape();
  if (tensor.size() == 0) fail("the tensor is {}, which holds no samples", shape_text(shape));
  if (shape.empty()) return shape;
  Shape rest(shape.begin() + 1, shape.end());
  if (rest.size() == usual.size()) return rest;
  if (shape.size() == usual.size()) {
    if (usual[0] > 0) shape[0] = takes_single_samples_ ? 1 : usual[0];
    // A lone free axis is the signal itself.
    if (usual[0] < 0 && shape.size() > 1) shape[0] = 1;
    if (tensor.shape()[0] % shape[0] != 0) {
      fail("the tensor is {}, but the model takes samples {} at a time", shape_text(tensor.shape()),
           shape[0]);
    }
    return shape;
  }
  // Gray pictures are often kept without their channel axis, and any sample may be kept flat.
  const bool is_flat =
      rest.size() == 1 && std::ranges::count(usual, -1) == 0 && rest[0] == element_count(usual);
  return is_flat || without_ones(rest) == without_ones(usual) ? usual : shape;
}

size_t CalibrationSet::sample_count(const InputData& data, size_t input) const {
  const auto* tensor = std::get_if<Tensor>(&data);
  if (tensor == nullptr) return 1;
  const Shape shape = sample_shape(*tensor, input);
  return tensor->size() / element_count(shape);
}

size_t CalibrationSet::batch() const {
  const Shape& usual = model_.inputs()[0].shape;
  return takes_single_samples_ || usual.empty() ? 1 : std::max<int64_t>(usual[0], 1);
}

std::vector<Tensor> CalibrationSet::read(size_t index) {
  const auto source = std::ranges::upper_bound(sources_, index, {}, &Source::first_sample) - 1;
  const size_t within_source = index - source->first_sample;
  return in_file(source->files.empty() ? "" : path_text(source->files[0]), [&] {
    const std::vector<InputData>& data = open(source - sources_.begin());
    std::vector<InputData> sample;
    for (size_t i = 0; i < data.size(); ++i) {
      const auto* tensor = std::get_if<Tensor>(&data[i]);
      if (tensor != nullptr && within_source >= sample_count(data[i], i)) {
        fail("it changed while it was being read");
      }
      sample.push_back(tensor != nullptr
                           ? part_of(*tensor, sample_shape(*tensor, i), within_source, contents_)
                           : data[i]);
    }
    std::vector<Tensor> tensors = fit_inputs(model_, sample);
    std::vector<Shape> shapes;
    for (size_t i = 0; i < tensors.size(); ++i) {
      shapes.push_back(tensors[i].shape());
      if (model_.inputs()[i].dtype != DType::kFloat32) continue;
      tensors[i] = tensors[i].cast(DType::kFloat32);
      if (!std::ranges::all_of(tensors[i].values<float>(),
                               [](float x) { return std::isfinite(x); })) {
        fail("sample {} holds NaN or infinity", within_source);
      }
    }
    try {
      model_.outputs(shapes);
    } catch (const Error& error) {
      throw Error(error.cause());  // The size is the sample's fault, not the model's.
    }
    return tensors;
  });
}

std::vector<std::filesystem::path> CalibrationSet::files() const {
  std::vector<std::filesystem::path> all;
  for (const Source& source : sources_)
    all.insert(all.end(), source.files.begin(), source.files.end());
  return all;
}

}  // namespace refcnn
