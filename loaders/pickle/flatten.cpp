#include "loaders/pickle/flatten.hpp"

#include <algorithm>
#include <numeric>

#include "core/dtype.hpp"
#include "loaders/escapes.hpp"
#include "loaders/npy.hpp"
#include "loaders/pickle/module.hpp"

namespace refcnn::pickle {
namespace {

/// What a step of the walk counts against the limit on expansion, which thus bounds the time that
/// shared references can take.
constexpr size_t kVisitCost = 64;

bool is_scalar(const Pickled& value) {
  return value.kind <= Kind::kBytes || value.kind == Kind::kGlobal;
}

bool holds_only_scalars(const Pickled& list) {
  return list.kind == Kind::kList &&
         std::all_of(list.items.begin(), list.items.end(),
                     [](const Pickled* item) { return is_scalar(*item); });
}

/// As Python's str() gives it.
std::string scalar_text(const Pickled& value) {
  switch (value.kind) {
    case Kind::kNone: return "None";
    case Kind::kBool: return value.integer != 0 ? "True" : "False";
    case Kind::kInt: return std::to_string(value.integer);
    case Kind::kBigInt: return fmt::format("an integer of {} bytes", value.text.size());
    case Kind::kFloat: return fmt::format("{}", value.real);
    case Kind::kBytes: return fmt::format("{} bytes", value.text.size());
    default: return std::string(value.text);
  }
}

/// The attributes of an object. A class with slots saves a pair of dictionaries.
std::vector<const Pickled*> attributes_of(const Pickled& object) {
  if (object.state == nullptr) return {};
  const auto& pair = object.state->items;
  if (pair.size() == 2 && pair[0]->kind <= Kind::kDict && pair[1]->kind == Kind::kDict &&
      pair[0]->items.empty()) {
    return {pair[0], pair[1]};
  }
  return {object.state};
}

View transposed(const View& view, const Shape& axes) {
  if (axes.empty()) return view;
  Shape all(view.shape.size());
  std::iota(all.begin(), all.end(), 0);
  if (!std::is_permutation(axes.begin(), axes.end(), all.begin(), all.end()))
    fail("the order of its axes is damaged");
  View result = view;
  for (size_t i = 0; i < axes.size(); ++i) {
    result.shape[i] = view.shape[axes[i]];
    result.strides[i] = view.strides[axes[i]];
  }
  return result;
}

class Flattener {
 public:
  Flattener(const Document& document, const Container& container, Reading& reading)
      : document_(document), container_(container), reading_(reading) {}

  void visit(const Pickled& value, const std::string& name) {
    reading_.spend(kVisitCost + name.size());
    if (is_scalar(value)) return note(name, scalar_text(value));
    if (!ancestors_.insert(&value).second) return;  // A reference back up adds nothing new.
    reading_.check_nesting(static_cast<int64_t>(ancestors_.size()));
    if (value.kind == Kind::kObject) {
      visit_object(value, name);
    } else if (value.kind == Kind::kPersistentId) {
      visit_storage(value, name);
    } else {
      visit_content(value, name);
    }
    ancestors_.erase(&value);
  }

 private:
  void add(const std::string& name, Tensor tensor) {
    reading_.add(name.empty() ? std::string(kBareName) : name, std::move(tensor));
  }

  void note(const std::string& name, std::string text) {
    reading_.note(name.empty() ? "value" : name, std::move(text));
  }

  std::string list_text(const Pickled& list, bool as_key = false) {
    std::string text;
    for (const Pickled* item : list.items) {
      reading_.spend(1 + item->text.size());
      if (!text.empty()) text += ", ";
      if (item->kind != Kind::kString) {
        text += scalar_text(*item);
      } else {
        text += as_key ? fmt::format("'{}'", item->text) : in_quotes(item->text);
      }
    }
    return text;
  }

  /// A key with no text of its own, such as a parameter in an optimizer's state, goes by position.
  std::string key_text(const Pickled& key, size_t position) {
    if (key.kind == Kind::kBytes) return std::string(key.text);
    if (is_scalar(key)) return scalar_text(key);
    if (holds_only_scalars(key)) return "(" + list_text(key, true) + ")";
    if (const auto array = numpy_array(key, reading_); array && array->scalar) {
      return numpy_scalar_text(*array);
    }
    if (key.class_name() == "_codecs.encode")
      return std::string(as_text(document_.bytes_of(key).view));
    return std::to_string(position);
  }

  template <class Filter>
  void visit_entries(const Pickled& dict, const std::string& name, Filter wanted) {
    reading_.spend(dict.entries.size());
    for (size_t i = 0; i < dict.entries.size(); ++i) {
      const auto& [key, value] = dict.entries[i];
      if (wanted(*key, *value)) visit(*value, joined(name, key_text(*key, i)));
    }
  }

  void visit_content(const Pickled& value, const std::string& name) {
    if (holds_only_scalars(value)) return note(name, "[" + list_text(value) + "]");
    for (size_t i = 0; i < value.items.size(); ++i) {
      visit(*value.items[i], joined(name, std::to_string(i)));
    }
    visit_entries(value, name, [](const Pickled&, const Pickled&) { return true; });
  }

  void visit_storage(const Pickled& id, const std::string& name) {
    if (id.arguments->at(0).text != "storage") return;
    const TypedStorage storage = container_.find_storage(id);
    const auto size = static_cast<int64_t>(storage.bytes.size() / dtype_size(storage.dtype));
    add(name, view_tensor(storage.bytes, {storage.dtype, {size}, {1}, 0, storage.big_endian}));
  }

  void visit_object(const Pickled& object, const std::string& name) {
    const std::string place = name.empty() ? std::string(kBareName) : name;
    if (auto tensor = within(
            place, [&] { return torch_tensor(object, container_.find_storage, reading_); })) {
      return add(name, std::move(*tensor));
    }
    if (const auto array = within(place, [&] { return numpy_array(object, reading_); })) {
      return visit_array(*array, name);
    }
    if (const Pickled* attributes = module_attributes(object)) {
      reading_.network.modules[name] = saved_module(object, *attributes, reading_);
      return visit_module(*attributes, name);
    }
    if (object.class_name().starts_with("__torch__.") && object.state != nullptr &&
        object.state->kind == Kind::kDict) {
      return visit_script_module(object, name);
    }
    visit_other(object, name);
  }

  std::string numpy_scalar_text(const NumpyArray& array) {
    const auto view =
        array.descr.find('c') == 1 ? std::nullopt : numpy_view(array.descr, {}, false);
    if (!view) return "a scalar of " + array.descr;
    const Tensor value = numpy_tensor(Storage(document_.bytes_of(*array.data)), *view);
    if (view->dtype == DType::kFloat32) return fmt::format("{}", value.to_vector<float>()[0]);
    if (view->dtype == DType::kInt64) return fmt::format("{}", value.to_vector<int64_t>()[0]);
    return fmt::format("{}", value.to_vector<double>()[0]);
  }

  void visit_array(const NumpyArray& array, const std::string& name) {
    if (array.scalar) return note(name, numpy_scalar_text(array));
    if (array.descr.find('O') == 1) {
      return visit(array.shape.empty() ? array.data->at(0) : *array.data, name);
    }
    within(name.empty() ? kBareName : name, [&] {
      if (const auto view = numpy_view(array.descr, array.shape, array.fortran_order)) {
        add(name,
            numpy_tensor(Storage(document_.bytes_of(*array.data)), transposed(*view, array.axes)));
      } else {
        note(name, fmt::format("array of {}, shape {}", array.descr, shape_text(array.shape)));
      }
    });
  }

  /// The __dict__ of a torch.nn.Module, or null. A torch.fx module passes it as an argument.
  const Pickled* module_attributes(const Pickled& object) {
    const bool traced = object.class_name().starts_with("torch.fx.graph_module.reduce_");
    const Pickled* dict = traced ? &object.arguments->at(0) : object.state;
    if (dict == nullptr) return nullptr;
    reading_.spend(dict->entries.size());
    return dict->find("_parameters") != nullptr && dict->find("_modules") != nullptr ? dict
                                                                                     : nullptr;
  }

  /// Gives what state_dict() would.
  void visit_module(const Pickled& attributes, const std::string& name) {
    std::set<std::string_view> transient;
    if (const Pickled* set = attributes.find("_non_persistent_buffers_set")) {
      for (const Pickled* item :
           (set->kind == Kind::kObject ? set->arguments->at(0) : *set).items) {
        reading_.spend(kVisitCost + item->text.size());
        transient.insert(item->text);
      }
    }
    for (const std::string_view group : {"_parameters", "_buffers", "_modules"}) {
      const Pickled* members = attributes.find(group);
      if (members == nullptr) continue;
      visit_entries(*members, name, [&](const Pickled& key, const Pickled& value) {
        return value.kind != Kind::kNone && !(group == "_buffers" && transient.contains(key.text));
      });
    }
    // A quantized layer keeps its weights apart from its parameters.
    if (const Pickled* packed = attributes.find("_packed_params"))
      visit(*packed, joined(name, "_packed_params"));
  }

  void visit_script_module(const Pickled& object, const std::string& name) {
    const Names* state =
        container_.script_state ? container_.script_state(object.class_name()) : nullptr;
    visit_entries(*object.state, name, [&](const Pickled& key, const Pickled& value) {
      if (value.class_name().starts_with("__torch__.")) return true;
      return value.kind == Kind::kObject && (state == nullptr || state->contains(key.text));
    });
  }

  /// An object of any other class: what it holds is listed, and nothing is run.
  void visit_other(const Pickled& object, const std::string& name) {
    const std::string_view type = object.class_name();
    const Pickled& arguments = *object.arguments;
    if (type == "_codecs.encode" || type == "builtins.bytearray") {
      return note(name, fmt::format("{} bytes", document_.bytes_of(object).view.size()));
    }
    if (type == "builtins.set" || type == "builtins.frozenset" || type == "torch.Size" ||
        type == "collections.Counter") {
      if (!arguments.items.empty()) return visit(arguments.at(0), name);
    }
    const bool filled = object.state != nullptr || !object.items.empty() || !object.entries.empty();
    // Such objects can point at each other in every direction, so each is listed only once.
    if (filled && !objects_listed_.insert(&object).second) return;
    reading_.spend(arguments.items.size());
    if (!holds_only_scalars(arguments)) {
      visit(arguments, name);
    } else if (!filled) {
      note(name, fmt::format("{}({})", type, list_text(arguments)));
    }
    visit_content(object, name);
    // A dictionary that offers its items as attributes saves them twice.
    if (!object.entries.empty()) return;
    for (const Pickled* attributes : attributes_of(object)) {
      if (attributes->kind != Kind::kNone) visit(*attributes, name);
    }
  }

  const Document& document_;
  const Container& container_;
  Reading& reading_;
  std::set<const Pickled*> ancestors_;
  std::set<const Pickled*> objects_listed_;
};

}  // namespace

void flatten(const Pickled& root, const std::string& name, const Document& document,
             const Container& container, Reading& reading) {
  Flattener(document, container, reading).visit(root, name);
}

}  // namespace refcnn::pickle
