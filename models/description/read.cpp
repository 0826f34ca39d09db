// A description's JSON, apart from what each layer holds.
#include "loaders/sibling.hpp"
#include "models/description/read_layer.hpp"
#include "models/imagenet.hpp"
#include "models/task.hpp"

namespace refcnn {
namespace {

Tensor read_mean_file(const std::filesystem::path& path, const Limits& limits) {
  const Checkpoint held = load_checkpoint(path, {.limits = limits});
  if (held.size() != 1) fail("the mean file holds {} tensors, not one picture", held.size());
  return held.begin()->tensor;
}

ImageSettings read_image(const JsonValue& json, const std::filesystem::path& file,
                         const Limits& limits, std::string& mean_key) {
  Attributes attributes(json);
  ImageSettings image;
  attributes.read("resize", image.resize);
  attributes.read("crop", image.crop);
  attributes.read("crop_rounds_down", image.crop_rounds_down);
  attributes.read("bgr", image.bgr);
  attributes.read("scale", image.scale);
  attributes.read("mean", image.mean);
  attributes.read("std", image.std);
  attributes.read("mean_key", mean_key);
  if (const JsonValue* name = attributes.find("interpolation")) {
    image.interpolation = interpolation_named(name->text());
  }
  if (const JsonValue* name = attributes.find("resizer")) {
    if (name->text() != "pillow" && name->text() != "opencv")
      fail("the resizer '{}' is not pillow or opencv", name->text());
    image.resizer = name->text() == "opencv" ? Resizer::kOpenCv : Resizer::kPillow;
  }
  attributes.read("letterbox", image.letterbox);
  attributes.read("fill", image.fill);
  const auto mean_file = attributes.get<std::string>("mean_file", "");
  attributes.require_all_known();
  if (!image.mean.empty() + !mean_file.empty() + !mean_key.empty() > 1) {
    fail("give only one of 'mean', 'mean_file' and 'mean_key'");
  }
  if (!mean_file.empty()) image.mean_image = read_mean_file(sibling_file(file, mean_file), limits);
  return image;
}

void read_input(const JsonValue& json, const std::filesystem::path& file, const Limits& limits,
                Description& description) {
  Attributes attributes(json);
  NetworkInput& input = description.inputs.emplace_back();
  input.name = attributes.get<std::string>("name", "input");
  const JsonValue& shape = attributes.at("shape");
  within("'shape'", [&] {
    for (const JsonValue& size : shape.list()) {
      input.free.push_back(size.is_null());
      if (size.is_null()) {
        input.shape.push_back(input.shape.empty() ? 1 : -1);
      } else if (input.shape.emplace_back(size.integer()) < 1) {
        fail("{} is not a size; write null for a free axis", size.integer());
      }
    }
  });
  for (const int64_t axis : attributes.get("free_axes", Shape())) {
    if (axis < 0 || axis >= std::ssize(input.shape)) fail("'free_axes': there is no axis {}", axis);
    input.free[axis] = true;
  }
  input.element = element_type(attributes.get("dtype", DType::kFloat32));
  attributes.read("quantization", input.element.quantization);
  attributes.read("conditions", input.conditions);
  std::string& mean_key = description.mean_keys.emplace_back();
  if (const JsonValue* image = attributes.find("image")) {
    input.image = within("'image'", [&] { return read_image(*image, file, limits, mean_key); });
  }
  attributes.require_all_known();
}

DescribedOutput read_output(const JsonValue& json) {
  if (json.is_text()) return {json.text(), json.text()};
  Attributes attributes(json);
  DescribedOutput output{attributes.require<std::string>("name"),
                         attributes.require<std::string>("layer")};
  attributes.require_all_known();
  return output;
}

TaskSettings read_task(const JsonValue& json) {
  Attributes attributes(json);
  TaskSettings task{static_cast<Task>(Attributes::choose(attributes.require<std::string>("kind"),
                                                         {kTaskNames.begin(), kTaskNames.end()}))};
  attributes.read("confidence", task.confidence);
  attributes.read("iou", task.iou);
  attributes.require_all_known();
  return task;
}

const JsonValue::List& read_list(Attributes& attributes, const std::string& key,
                                 const Limits& limits) {
  const JsonValue& json = attributes.at(key);
  if (!json.is_list()) fail("'{}' must be a list", key);
  if (json.list().empty() && key != "layers") fail("'{}' is empty", key);
  if (std::ssize(json.list()) > limits.max_keys) {
    fail("'{}' has more items than the limit of {}", key, limits.max_keys);
  }
  return json.list();
}

}  // namespace

Description read_description(std::string_view text, const std::filesystem::path& file,
                             const Limits& limits) {
  const JsonValue json = JsonValue::parse(text, limits);
  if (!json.is_object() || json.find("refcnn") == nullptr) {
    fail("this JSON is not a model description: it lacks \"refcnn\": {}", kDescriptionVersion);
  }
  Attributes attributes(json);
  if (const auto version = attributes.require<int64_t>("refcnn"); version != kDescriptionVersion) {
    fail("the description has version {}, and this release reads version {}", version,
         kDescriptionVersion);
  }
  Description description;
  for (const JsonValue& input : read_list(attributes, "inputs", limits)) {
    within(fmt::format("input {}", description.inputs.size() + 1),
           [&] { read_input(input, file, limits, description); });
  }
  for (const JsonValue& item : read_list(attributes, "layers", limits)) {
    Attributes fields(item);
    DescribedLayer& layer = description.layers.emplace_back();
    layer.name = within(fmt::format("layer {}", description.layers.size()),
                        [&] { return fields.require<std::string>("name"); });
    within("layer '" + layer.name + "'", [&] { read_layer(fields, layer); });
  }
  if (attributes.find("outputs") != nullptr) {
    for (const JsonValue& output : read_list(attributes, "outputs", limits)) {
      description.outputs.push_back(within("'outputs'", [&] { return read_output(output); }));
    }
  }
  if (const JsonValue* labels = attributes.find("labels"); labels != nullptr && labels->is_text()) {
    if (labels->text() != "imagenet") fail("'labels' must be a list of names, or \"imagenet\"");
    description.labels = imagenet_labels();
  } else {
    attributes.read("labels", description.labels);
  }
  if (const JsonValue* task = attributes.find("task")) {
    description.task = within("'task'", [&] { return read_task(*task); });
  }
  attributes.read("features", description.features);
  attributes.read("weights", description.weights_file);
  attributes.read("allow_unused_weights", description.allow_unused_weights);
  attributes.require_all_known();
  return description;
}

}  // namespace refcnn
