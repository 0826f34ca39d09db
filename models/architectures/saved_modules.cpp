#include "models/architectures/saved_modules.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.hpp"

namespace refcnn {
namespace {

/// The name of one of PyTorch's or torchvision's own classes, whose code is known; else nothing.
std::string stock_class(const SavedModule& module) {
  const std::string& type = module.type;
  const bool stock =
      type.starts_with("torch.nn.modules.") || type.starts_with("torchvision.ops.") ||
      (type.starts_with("torchvision.models.") && std::count(type.begin(), type.end(), '.') == 3);
  return stock ? type.substr(type.rfind('.') + 1) : "";
}

/// Whether it only calls the one module that it holds.
bool passes_through(const SavedModule& module) {
  return module.type.starts_with("torch.nn.parallel.") ||
         module.type == "torch.optim.swa_utils.AveragedModel" ||
         module.type == "torch._dynamo.eval_frame.OptimizedModule";
}

bool does_nothing_in_inference(const std::string& kind) {
  return kind == "Identity" || kind.starts_with("Dropout") || kind == "StochasticDepth";
}

/// Whether it runs its children as the known architectures do.
bool is_stock_block(const SavedModule& module, const std::string& kind) {
  if (module.type.starts_with("torchvision.models.")) return kind != "LayerNorm2d";
  return kind == "Sequential" || kind == "SqueezeExcitation" || kind.ends_with("NormActivation");
}

/// The hooks of pruning, weight norm and spectral norm only make the weight, as WeightSet does.
void require_no_hooks(const SavedModule& module) {
  for (const std::string& hook : module.hooks) {
    if (!hook.starts_with("torch.nn.utils."))
      fail("it has a hook or a forward() of its own ({})", hook);
  }
}

double saved_number(const SavedModule& module, const std::string& name, double fallback) {
  const auto found = module.numbers.find(name);
  return found == module.numbers.end() ? fallback : found->second.front();
}

std::string saved_text(const SavedModule& module, const std::string& name,
                       const std::string& fallback) {
  const auto found = module.texts.find(name);
  return found == module.texts.end() ? fallback : found->second;
}

Shape saved_sizes(const SavedModule& module, const std::string& name) {
  const auto found = module.numbers.find(name);
  if (found == module.numbers.end()) fail("its {} is not given in numbers", name);
  Shape sizes;
  for (const double size : found->second) {
    if (!(std::abs(size) < 0x1p31)) fail("its {} is out of range", name);
    sizes.push_back(static_cast<int64_t>(size));
  }
  return sizes;
}

std::optional<Op> saved_activation(const SavedModule& module, const std::string& kind) {
  static const std::map<std::string, Unary::Kind> plain = {
      {"ReLU", Unary::kRelu},           {"ReLU6", Unary::kRelu6},
      {"SiLU", Unary::kSilu},           {"Mish", Unary::kMish},
      {"Sigmoid", Unary::kSigmoid},     {"Tanh", Unary::kTanh},
      {"Hardswish", Unary::kHardSwish}, {"Hardsigmoid", Unary::kHardSigmoid}};
  if (plain.contains(kind)) return make_unary(plain.at(kind));
  if (does_nothing_in_inference(kind)) return make_unary(Unary::kIdentity);
  if (kind == "GELU")
    return make_unary(saved_text(module, "approximate", "none") == "none" ? Unary::kGelu
                                                                          : Unary::kGeluTanh);
  if (kind != "LeakyReLU") return std::nullopt;
  Unary leaky = make_unary(Unary::kLeakyRelu);
  leaky.alpha = saved_number(module, "negative_slope", leaky.alpha);
  return leaky;
}

/// The op of a module that has no weights; nothing where it is of another kind.
std::optional<Op> saved_plain_op(const SavedModule& module, const std::string& kind) {
  if (kind == "MaxPool2d" ||
      (kind == "AvgPool2d" && !module.numbers.contains("divisor_override"))) {
    const bool max = kind == "MaxPool2d";
    return Pool{.kind = max ? Pool::kMax : Pool::kAverage,
                .kernel_size = saved_sizes(module, "kernel_size"),
                .stride = saved_sizes(module, "stride"),
                .padding = saved_sizes(module, "padding"),
                .dilation = max ? saved_sizes(module, "dilation") : Shape(),
                .ceil_mode = saved_number(module, "ceil_mode", 0) != 0,
                .count_include_pad = saved_number(module, "count_include_pad", 1) != 0};
  }
  if (kind == "AdaptiveMaxPool2d" || kind == "AdaptiveAvgPool2d") {
    return AdaptivePool{
        .kind = kind == "AdaptiveMaxPool2d" ? AdaptivePool::kMax : AdaptivePool::kAverage,
        .output_size = saved_sizes(module, "output_size")};
  }
  if (kind == "Flatten" && saved_number(module, "start_dim", 1) == 1 &&
      saved_number(module, "end_dim", -1) == -1) {
    return Reshape{.kind = Reshape::kFlatten};
  }
  if (kind == "Permute") return Permute{saved_sizes(module, "dims")};
  return saved_activation(module, kind);
}

void apply_to_conv(const SavedModule& module, DescribedLayer& layer, Conv& conv) {
  conv.stride = saved_sizes(module, "stride");
  conv.padding = saved_sizes(module, "padding");
  conv.dilation = saved_sizes(module, "dilation");
  conv.groups = saved_sizes(module, "groups").front();
  const auto modes = names_of(PadMode());
  const auto mode =
      std::find(modes.begin(), modes.end(), saved_text(module, "padding_mode", "zeros"));
  if (mode == modes.end()) fail("its padding_mode is unknown");
  conv.padding_mode = static_cast<PadMode>(mode - modes.begin());
  layer.stated = {.window = saved_sizes(module, "kernel_size")};
  layer.fit = nullptr;
}

/// False where the module cannot take the layer's place.
bool apply_to_layer(const SavedModule& module, const std::string& kind, DescribedLayer& layer) {
  if (auto* conv = std::get_if<Conv>(&layer.op)) {
    if (kind == "Conv2d") apply_to_conv(module, layer, *conv);
    return kind == "Conv2d";
  }
  if (auto* norm = std::get_if<BatchNorm>(&layer.op)) {
    norm->eps = saved_number(module, "eps", norm->eps);
    return kind == "BatchNorm2d" || kind == "SyncBatchNorm" || kind == "FrozenBatchNorm2d";
  }
  if (auto* norm = std::get_if<LayerNorm>(&layer.op)) {
    norm->eps = saved_number(module, "eps", norm->eps);
    return kind == (layer.name == layer.prefix ? "LayerNorm" : "LayerNorm2d");
  }
  if (std::holds_alternative<Linear>(layer.op)) return kind == "Linear";
  if (kind == "LayerNorm2d") return std::holds_alternative<Permute>(layer.op);
  const std::optional<Op> op = saved_plain_op(module, kind);
  if (!op || layer.inputs.size() != 1) return false;
  layer.op = *op;
  return true;
}

/// Some blocks remember whether they add their input, whatever their strides have since become.
void require_same_shortcut(const SavedModule& block, bool layers_add) {
  if ((saved_number(block, "use_res_connect", layers_add ? 1 : 0) != 0) != layers_add) {
    fail("its shortcut is not that of the standard model");
  }
}

/// The layers of each module, by its path.
using LayersByModule = std::multimap<std::string, DescribedLayer*>;

void apply_module(const SavedModule& module, const std::string& path,
                  const LayersByModule& layers) {
  const std::string kind = stock_class(module);
  if (kind.empty()) fail("the code of that class is unknown");
  if (is_stock_block(module, kind) && !layers.contains(path)) {
    return require_same_shortcut(module, layers.contains(path + ".add"));
  }
  bool fits = layers.contains(path) || does_nothing_in_inference(kind);
  for (auto [entry, end] = layers.equal_range(path); entry != end; ++entry) {
    fits = fits && apply_to_layer(module, kind, *entry->second);
  }
  if (!fits) fail("the standard model has no such layer there");
}

/// Whether the key `inner` is `outer` or lies under it.
bool is_at_or_under(const std::string& inner, const std::string& outer) {
  return outer.empty() || (inner + ".").starts_with(outer + ".");
}

}  // namespace

bool apply_saved_modules(const SavedNetwork& saved, const std::string& container,
                         const std::string& weights_key, std::vector<DescribedLayer>& layers) {
  if (!saved.modules.contains(container)) return false;
  LayersByModule by_module;
  for (DescribedLayer& layer : layers) by_module.emplace(layer.prefix, &layer);
  std::set<std::string> paths;
  for (const auto& entry : saved.modules) {
    const std::string& key = entry.first;
    const SavedModule& module = entry.second;
    const bool inside = is_at_or_under(key, container);
    const bool chosen_away = key.size() < weights_key.size() && weights_key != ".";
    if (!inside && (!is_at_or_under(container, key) || chosen_away)) continue;
    within(
        fmt::format("the saved module{} is a {}", key.empty() ? "" : " '" + key + "'", module.type),
        [&] {
          require_no_hooks(module);
          if (passes_through(module)) return;
          if (!inside) fail("it may do more than call '{}'", container);
          std::string path = without_wrappers(key.substr(container.size()) + ".");
          path = path.substr(path.starts_with('.') ? 1 : 0);
          if (!path.empty()) path.pop_back();
          paths.insert(path);
          apply_module(module, path, by_module);
        });
  }
  // A numbered layer is a child of a Sequential, from which it may have been taken out.
  for (const DescribedLayer& layer : layers) {
    const std::string child = layer.prefix.substr(layer.prefix.rfind('.') + 1);
    if (child.find_first_not_of("0123456789") == child.npos && !paths.contains(layer.prefix)) {
      fail("the saved modules lack '{}'", layer.prefix);
    }
  }
  return true;
}

}  // namespace refcnn
