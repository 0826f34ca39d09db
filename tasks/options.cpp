#include "refcnn/options.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "loaders/file_log.hpp"
#include "refcnn/outputs.hpp"

namespace refcnn {
namespace {

using OptionValue = const std::string&;
using Setters = std::vector<std::pair<std::string, std::function<void(OptionValue)>>>;

void apply_setter(const Setters& setters, const TextOption& option) {
  std::vector<std::string> keys;
  for (const auto& [key, set] : setters) {
    if (key == option.key) return set(option.value);
    keys.push_back(key);
  }
  fail("there is no such option{}", suggestion(option.key, keys));
}

std::vector<std::string_view> comma_separated(std::string_view text) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; !text.empty() && start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(',', start) - start));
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

std::vector<double> parse_numbers(std::string_view text) {
  std::vector<double> values;
  for (const std::string_view part : comma_separated(text)) values.push_back(parse_number(part));
  return values;
}

int parse_count(std::string_view text) {
  int count = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), count);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) {
    fail("'{}' is not a count", text);
  }
  return count;
}

Shape parse_sizes(std::string text) {
  std::replace(text.begin(), text.end(), ',', 'x');
  return text.empty() ? Shape() : parse_shape(text);
}

/// `names` is in the order of the values of T.
template <class T>
T parse_choice(std::string_view text, std::vector<std::string> names) {
  const auto found = std::ranges::find(names, text);
  if (found != names.end()) return static_cast<T>(found - names.begin());
  const std::string last = names.back();
  names.pop_back();
  fail("'{}' is not {} or {}", text, listed(names), last);
}

bool parse_switch(std::string_view text) { return parse_choice<bool>(text, {"false", "true"}); }

DType parse_dtype(std::string_view text) {
  const std::optional<DType> dtype = dtype_from_name(text);
  if (!dtype) fail("'{}' is not an element type such as float32 or float64", text);
  return *dtype;
}

std::vector<TensorLayout> parse_layout(std::string_view text) {
  std::vector<TensorLayout> layout;
  for (const std::string_view entry : comma_separated(text)) {
    const size_t colon = entry.rfind(':');
    if (colon == std::string_view::npos) fail("'{}' is not NAME:SHAPE", entry);
    layout.push_back(
        {unescaped_bytes(entry.substr(0, colon), "\\x"), parse_shape(entry.substr(colon + 1))});
  }
  return layout;
}

void set_mean(ImageSettings& image, std::vector<double> mean, std::optional<Tensor> picture) {
  if (!mean.empty() || !picture) image.mean = std::move(mean);
  if (picture) image.mean_image = std::move(picture);
  if (!image.mean.empty() && image.mean_image) fail("give a mean or a mean file, not both");
}

Tensor load_mean_picture(OptionValue path) {
  const Checkpoint file = load_checkpoint(path_from_text(path));
  if (file.size() != 1) throw Error("a mean file must hold exactly one tensor", path);
  return file.begin()->tensor.cast(DType::kFloat64);
}

Setters load_setters(LoadOptions& load) {
  return {{"raw", [&](OptionValue text) { load.raw = parse_dtype(text); }},
          {"layout", [&](OptionValue text) { load.layout = parse_layout(text); }},
          {"format", [&](OptionValue text) { load.format = text; }}};
}

Setters picture_setters(ImageSettings& image) {
  const auto interpolation = [&](OptionValue text) {
    image.interpolation =
        parse_choice<Interpolation>(text, {"nearest", "bilinear", "bicubic", "area"});
  };
  const auto resizer = [&](OptionValue text) {
    image.resizer = parse_choice<Resizer>(text, {"pillow", "opencv"});
  };
  return {{"resize", [&](OptionValue text) { image.resize = parse_sizes(text); }},
          {"crop", [&](OptionValue text) { image.crop = parse_sizes(text); }},
          {"interpolation", interpolation},
          {"resizer", resizer},
          {"letterbox", [&](OptionValue text) { image.letterbox = parse_switch(text); }},
          {"fill", [&](OptionValue text) { image.fill = parse_count(text); }},
          {"bgr", [&](OptionValue text) { image.bgr = parse_switch(text); }},
          {"scale", [&](OptionValue text) { image.scale = parse_number(text); }},
          {"mean", [&](OptionValue text) { set_mean(image, parse_numbers(text), {}); }},
          {"mean-file", [&](OptionValue text) { set_mean(image, {}, load_mean_picture(text)); }},
          {"std", [&](OptionValue text) { image.std = parse_numbers(text); }}};
}

Setters task_setters(TaskSettings& task) {
  const auto set_kind = [&](Task kind) {
    if (task.kind && task.segments() != (kind == Task::kSegment)) {
      fail("give {} or {}, not both", option::kDetect, option::kSegment);
    }
    task.kind = kind;
  };
  const auto detect = [set_kind](OptionValue text) {
    set_kind(parse_choice<Task>(text, {"none", "yolov8", "yolov5", "ssd"}));
  };
  const auto segment = [set_kind](OptionValue text) {
    if (parse_switch(text)) set_kind(Task::kSegment);
  };
  return {{"detect", detect},
          {"segment", segment},
          {"confidence", [&](OptionValue text) { task.confidence = parse_number(text); }},
          {"iou", [&](OptionValue text) { task.iou = parse_number(text); }}};
}

}  // namespace

void set_option(LoadOptions& options, const TextOption& option) {
  apply_setter(load_setters(options), option);
}

void set_option(ModelOptions& options, const TextOption& option) {
  const auto backend = [&](OptionValue text) {
    options.backend = parse_choice<Backend>(text, {"fast", "reference"});
  };
  const auto rounding = [&](OptionValue text) {
    options.rounding =
        parse_choice<RoundingMode>(text, {"double", "double-up", "single", "float32", "float64"});
  };
  Setters setters = {
      {"graph", [&](OptionValue text) { options.graph = path_from_text(text); }},
      {"arch", [&](OptionValue text) { options.architecture = text; }},
      {"weights-key", [&](OptionValue text) { options.weights_key = text; }},
      {"input-shape", [&](OptionValue text) { options.input_shapes.push_back(parse_sizes(text)); }},
      {"backend", backend},
      {"rounding", rounding},
      {"threads", [&](OptionValue text) { options.threads = parse_count(text); }},
      {"isa", [&](OptionValue text) { options.isa = text; }},
      {"labels", [&](OptionValue text) { options.labels = load_labels(path_from_text(text)); }},
      {"layer", [&](OptionValue text) { options.layers.push_back(text); }},
      {"no-exif", [&](OptionValue text) { options.image_load.exif = !parse_switch(text); }}};
  for (const Setters& more :
       {load_setters(options.load), picture_setters(options.image), task_setters(options.task)}) {
    setters.insert(setters.end(), more.begin(), more.end());
  }
  const FileLog log;
  apply_setter(setters, option);
  options.source_files.insert(options.source_files.end(), log.files().begin(), log.files().end());
}

void set_option(ConvertOptions& options, const TextOption& option) {
  const auto kernel_order = [&](OptionValue text) {
    options.kernel_order = parse_choice<KernelOrder>(text, {"hwio", "ohwi"});
  };
  apply_setter({{"dtype", [&](OptionValue text) { options.dtype = parse_dtype(text); }},
                {"to", [&](OptionValue text) { options.format = text; }},
                {"kernel-order", kernel_order},
                {"fold", [&](OptionValue text) { options.fold = parse_switch(text); }},
                {"only", [&](OptionValue text) { options.only.push_back(text); }}},
               option);
}

void set_option(CSourceOptions& options, const TextOption& option) {
  apply_setter({{"name", [&](OptionValue text) { options.name = text; }},
                {"dtype", [&](OptionValue text) { options.dtype = parse_dtype(text); }},
                {"self-test", [&](OptionValue text) { options.self_test = parse_switch(text); }}},
               option);
}

void set_option(BenchmarkOptions& options, const TextOption& option) {
  apply_setter({{"runs", [&](OptionValue text) { options.runs = parse_count(text); }},
                {"profile", [&](OptionValue text) { options.profile = parse_switch(text); }}},
               option);
}

void set_option(QuantizeOptions& options, const TextOption& option) {
  apply_setter({{"integer-io", [&](OptionValue text) { options.integer_io = parse_switch(text); }},
                {"keep-float", [&](OptionValue text) { options.keep_float.push_back(text); }}},
               option);
}

std::string layout_text(const std::vector<TensorLayout>& layout) {
  std::string text;
  for (const auto& [name, shape] : layout) {
    if (!text.empty()) text += ',';
    for (const char letter : name) {
      // A dash at the very start would make the value look like a flag.
      const bool breaks = letter == ',' || letter == '\\' || (letter == '-' && text.empty());
      text += breaks ? fmt::format("\\x{:02x}", int{letter}) : std::string(1, letter);
    }
    text += ":" + shape_text(shape);
  }
  return printable(text);
}

}  // namespace refcnn
