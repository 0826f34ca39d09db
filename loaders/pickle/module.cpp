#include "loaders/pickle/module.hpp"

#include <algorithm>

namespace refcnn::pickle {
namespace {

bool is_numeric(const Pickled* value) {
  return value->kind == Kind::kBool || value->kind == Kind::kInt || value->kind == Kind::kFloat;
}

double number_of(const Pickled& value) {
  return value.kind == Kind::kFloat ? value.real : static_cast<double>(value.integer);
}

/// The name of a function, or of an object's class. Files before PyTorch 1.6 wrap a module's class
/// in the persistent id ("module", class, file, source).
std::string type_name(const Pickled& value) {
  const Pickled* type = value.kind == Kind::kObject ? value.callee : &value;
  if (type != nullptr && type->kind == Kind::kPersistentId) type = &type->arguments->at(1);
  return type != nullptr && type->kind == Kind::kGlobal ? std::string(type->text) : "unknown";
}

}  // namespace

SavedModule saved_module(const Pickled& object, const Pickled& attributes, Reading& reading) {
  SavedModule module{type_name(object)};
  reading.spend(sizeof module + module.type.size());
  const auto add_hook = [&](const Pickled& hook) {
    reading.spend(sizeof(std::string) + module.hooks.emplace_back(type_name(hook)).size());
  };
  for (const auto& [key, value] : attributes.entries) {
    const std::string name(key->text);
    reading.spend(sizeof(Pickled) + name.size() + value->text.size() +
                  value->items.size() * sizeof(double));
    if (name == "forward" || name == "_forward_impl") {
      add_hook(*value);
    } else if (name == "_forward_hooks" || name == "_forward_pre_hooks") {
      for (const auto& entry : value->entries) add_hook(*entry.second);
    } else if (value->kind == Kind::kString) {
      module.texts[name] = value->text;
    } else if (is_numeric(value)) {
      module.numbers[name] = {number_of(*value)};
    } else if (std::all_of(value->items.begin(), value->items.end(), is_numeric)) {
      for (const Pickled* item : value->items) module.numbers[name].push_back(number_of(*item));
    }
  }
  return module;
}

}  // namespace refcnn::pickle
