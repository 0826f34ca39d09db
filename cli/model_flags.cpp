#include "model_flags.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>

#include "console.hpp"
#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "loaders/file.hpp"

namespace refcnn::cli {
namespace {

void add_group(std::vector<Argument>& arguments, const std::string& group,
               std::vector<Argument> added) {
  for (Argument& argument : added) {
    argument.group = group;
    arguments.push_back(std::move(argument));
  }
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; !text.empty() && start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return parts;
}

/// "0.5" or "1/255".
double parse_number(std::string_view text) {
  if (const size_t slash = text.find('/'); slash != std::string_view::npos) {
    const double divisor = parse_number(text.substr(slash + 1));
    if (divisor == 0) fail("'{}' divides by 0", text);
    return parse_number(text.substr(0, slash)) / divisor;
  }
  while (text.starts_with(' ')) text.remove_prefix(1);
  double value = 0;
  const auto parsed = fast_float::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size() ||
      !std::isfinite(value)) {
    fail("'{}' is not a number", text);
  }
  return value;
}

std::vector<double> parse_numbers(std::string_view flag, std::string_view text) {
  std::vector<double> values;
  for (const std::string_view part : split(text, ',')) {
    values.push_back(within(flag, [&] { return parse_number(part); }));
  }
  return values;
}

Shape parse_sizes(std::string_view flag, std::string text) {
  std::replace(text.begin(), text.end(), ',', 'x');
  return text.empty() ? Shape() : within(flag, [&] { return parse_shape(text); });
}

std::vector<TensorLayout> parse_layout(std::string_view text) {
  std::vector<TensorLayout> layout;
  for (const std::string_view entry : split(text, ',')) {
    const size_t colon = entry.rfind(':');
    if (colon == std::string_view::npos) fail("--layout: '{}' is not NAME:SHAPE", entry);
    layout.push_back({std::string(entry.substr(0, colon)),
                      within("--layout", [&] { return parse_shape(entry.substr(colon + 1)); })});
  }
  return layout;
}

bool is_description(const std::string& path) {
  if (!std::filesystem::is_regular_file(path)) return false;
  const Bytes content = read_file(path);
  const std::string_view text = as_text(content.view);
  return text.substr(0, 8).find('{') != text.npos && text.substr(0, 8).find('\0') == text.npos &&
         text.find("\"refcnn\"") != text.npos;
}

}  // namespace

void ModelFlags::declare_model(std::vector<Argument>& arguments) {
  add_group(
      arguments, "The model",
      {{"--graph", &graph_, "FILE.json", "A description of the checkpoint's layers"},
       {"--arch", &architecture_, "NAME", "The architecture of a bare state dict"},
       {"--weights-key", &weights_key_, "KEY", "Which set of weights, such as state_dict_ema"},
       {"--input-shape", &input_shapes_, "1x3x224x224", "Repeat it for each input"}});
  add_group(arguments, "A file with no header",
            {{"--raw", &raw_, "TYPE", "Bare numbers, such as float32 or float64"},
             {"--layout", &layout_, "weight:2x2,bias:2", "The tensors in a --raw file"},
             {"--format", &format_, "", "A format that content cannot reveal", {"tensor-map"}}});
}

void ModelFlags::declare_running(std::vector<Argument>& arguments) {
  add_group(
      arguments, "Running",
      {{"--backend", &backend_, "", "float32 (the default) or float64", {"fast", "reference"}},
       {"--threads", &threads_, "N", "1 by default; 0 is one for each core"},
       {"--isa", &isa_, "NAME", "An instruction set in place of the best, such as avx2"}});
}

void ModelFlags::declare_picture(std::vector<Argument>& arguments) {
  add_group(arguments, "A picture (these override the model's own settings)",
            {{"--resize", &resize_, "N|HxW", "The shorter side, or height and width"},
             {"--crop", &crop_, "N|HxW", "A centre crop"},
             {"--interpolation", &interpolation_, "", "", {"nearest", "bilinear", "bicubic"}},
             {"--bgr", &bgr_, "", "The model takes blue first"},
             {"--scale", &scale_, "X", "The factor on 8-bit values; 1/255 by default"},
             {"--mean", &mean_, "R,G,B", "Subtracted after scaling"},
             {"--mean-file", &mean_file_, "FILE", "A CxHxW mean picture, in place of --mean"},
             {"--std", &std_, "R,G,B", "Divides after the mean is subtracted"},
             {"--no-exif", &no_exif_, "", "Ignore the EXIF orientation"}});
}

ModelOptions ModelFlags::options() const {
  ModelOptions options{.graph = graph_, .architecture = architecture_, .weights_key = weights_key_};
  for (const std::string& shape : input_shapes_) {
    options.input_shapes.push_back(parse_sizes("--input-shape", shape));
  }
  if (!raw_.empty() && !(options.load.raw = dtype_from_name(raw_))) {
    fail("--raw: '{}' is not an element type such as float32 or float64", raw_);
  }
  options.load.layout = parse_layout(layout_);
  options.load.format = format_;
  options.backend = backend_ == "fast" ? Backend::kFast : Backend::kReference;
  options.threads = threads_;
  options.isa = isa_;

  ImageSettings& image = options.image;
  image.resize = parse_sizes("--resize", resize_);
  image.crop = parse_sizes("--crop", crop_);
  if (interpolation_ == "nearest") image.interpolation = Interpolation::kNearest;
  if (interpolation_ == "bilinear") image.interpolation = Interpolation::kBilinear;
  if (interpolation_ == "bicubic") image.interpolation = Interpolation::kBicubic;
  if (bgr_) image.bgr = true;
  if (!scale_.empty()) image.scale = within("--scale", [&] { return parse_number(scale_); });
  image.mean = parse_numbers("--mean", mean_);
  image.std = parse_numbers("--std", std_);
  if (!mean_file_.empty()) {
    if (!mean_.empty()) fail("give --mean or --mean-file, not both");
    const Checkpoint file = load_checkpoint(mean_file_);
    if (file.size() != 1) throw Error("a mean file must hold exactly one tensor", mean_file_);
    image.mean_image = file.begin()->tensor;
  }
  return options;
}

std::unique_ptr<LoadedModel> ModelFlags::open(const std::string& path) const {
  const ModelOptions chosen = options();
  auto model = std::make_unique<LoadedModel>(open_network(path, chosen), chosen);
  for (const std::string& text : model->network().notes) note(text);
  return model;
}

ModelFlags::Opened ModelFlags::open_any(const std::string& path) const {
  const ModelOptions chosen = options();
  // A pipe can be read only once.
  std::error_code ignored;
  const std::optional<Bytes> piped =
      std::filesystem::is_other(path, ignored) ? std::optional(read_file(path)) : std::nullopt;
  std::optional<Checkpoint> tensors;
  try {
    Network network = piped ? open_network(*piped, chosen) : open_network(path, chosen, &tensors);
    return {network.checkpoint, std::move(network)};
  } catch (const Error& error) {
    if (!graph_.empty() || !architecture_.empty() || !weights_key_.empty() ||
        is_description(path)) {
      throw;
    }
    const auto load = [&] {
      return piped ? load_checkpoint(*piped, chosen.load) : load_checkpoint(path, chosen.load);
    };
    return {tensors ? std::move(*tensors) : in_file(path, load), std::nullopt, error.cause()};
  }
}

}  // namespace refcnn::cli
