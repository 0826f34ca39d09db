#include "models/architectures/stated_names.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace refcnn {
namespace {

/// Lower-case letters and digits alone.
std::string bare_spelling(std::string_view text) {
  std::string bare;
  for (const char letter : text) {
    if (letter >= 'A' && letter <= 'Z') bare += static_cast<char>(letter - 'A' + 'a');
    if ((letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9')) bare += letter;
  }
  return bare;
}

bool is_any_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

/// Whether the key is for an architecture and nothing else: "arch", "args.arch" or "arch.type".
bool is_architecture_key(std::string_view key) {
  if (key.ends_with(".type") || key.ends_with(".name")) key.remove_suffix(5);
  return is_any_of(bare_spelling(key.substr(key.rfind('.') + 1)),
                   {"arch", "archname", "architecture", "architectures", "modelarch"});
}

/// Whether the key may hold an architecture, or just as well the name of a run or of a task.
bool is_model_key(std::string_view key) {
  if (key.ends_with(".type") || key.ends_with(".name")) key.remove_suffix(5);
  return is_any_of(
      bare_spelling(key.substr(key.rfind('.') + 1)),
      {"model", "modelname", "modeltype", "net", "network", "backbone", "encodername"});
}

bool mentions_a_family(const std::string& bare) {
  for (const char* family : {"resne", "alexnet", "vgg", "squeezenet", "mobilenet", "shufflenet",
                             "efficientnet", "densenet", "regnet", "convnext"}) {
    if (bare.find(family) != bare.npos) return true;
  }
  return false;
}

/// Whether `stated` is the model `name` in any spelling, such as "tv_resnet50" or "ResNet-50".
/// Other models can have the same keys around another graph: resnetaa50 does.
bool is_plain_name_of(const std::string& stated, const std::string& name) {
  // A module's path or a hub's owner may come before it, and the tag of its weights after it.
  for (size_t start = 0; start <= stated.size();) {
    const size_t end = std::min(stated.find_first_of("./:", start), stated.size());
    const std::string part = bare_spelling(stated.substr(start, end - start));
    for (const char* origin : {"", "tv", "gluon", "ig", "ssl", "swsl"}) {
      if (part == origin + bare_spelling(name)) return true;
    }
    start = end + 1;
  }
  return bare_spelling(stated) == bare_spelling(name);
}

}  // namespace

std::optional<std::string> other_architecture_in(const std::map<std::string, std::string>& entries,
                                                 const std::string& name,
                                                 const std::string& family) {
  for (const auto& [key, stated] : entries) {
    const bool certain = is_architecture_key(key);
    if (!certain && !is_model_key(key)) continue;
    const std::string bare = bare_spelling(stated);
    if (is_any_of(bare, {"", "none", "dataparallel", "distributeddataparallel"})) continue;
    // A shorter name, such as "resnext50", leaves out only what the weights show.
    const bool is_start = bare_spelling(name).starts_with(bare);
    if (is_start || bare == bare_spelling(family) || is_plain_name_of(stated, name)) continue;
    if (certain || (mentions_a_family(bare) && bare.find(bare_spelling(name)) == bare.npos)) {
      return fmt::format("says that '{}' is '{}'", key, stated.substr(0, 80));
    }
  }
  return std::nullopt;
}

}  // namespace refcnn
