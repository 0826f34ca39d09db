#include "loaders/keras.hpp"

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "loaders/hdf5/hdf5.hpp"
#include "loaders/json_value.hpp"

namespace refcnn {
namespace {

constexpr const char* kKerasWeights = "model.weights.h5";

std::string dotted(std::string path) {
  std::replace(path.begin(), path.end(), '/', '.');
  return path;
}

std::string path_under(const std::string& group, const std::string& name) {
  return group.empty() ? name : group + "/" + name;
}

std::string take_text(Hdf5Object& object, const std::string& attribute) {
  const auto entry = object.attributes.extract(attribute);
  return entry && entry.mapped().size() == 1 ? entry.mapped()[0] : "";
}

/// A list that is too long for one attribute is spread over NAME0, NAME1 and so on.
std::optional<std::vector<std::string>> take_names(Hdf5Object& object,
                                                   const std::string& attribute) {
  if (const auto whole = object.attributes.extract(attribute)) return whole.mapped();
  std::optional<std::vector<std::string>> names;
  for (int i = 0; const auto part = object.attributes.extract(attribute + std::to_string(i)); ++i) {
    if (!names) names.emplace();
    names->insert(names->end(), part.mapped().begin(), part.mapped().end());
  }
  return names;
}

class KerasReader {
 public:
  KerasReader(const Bytes& content, Reading& reading)
      : reading_(reading), objects_(read_hdf5_objects(content, reading)) {
    for (Hdf5Object& object : objects_) {
      // Keras 2 on Windows joined the parts of a path with backslashes.
      std::replace(object.path.begin(), object.path.end(), '\\', '/');
      if (object.tensor && !tensors_.emplace(object.path, *object.tensor).second) {
        fail("two datasets are named '{}'", object.path);
      }
    }
  }

  KerasFile read() {
    Hdf5Object& root = objects_.front();
    file_.config = take_text(root, "model_config");
    const auto stated = [&](const char* name) {
      const std::string text = take_text(root, name);
      if (!text.empty()) reading_.note(name, text);
      return text;
    };
    file_.version = stated("keras_version");
    file_.backend = stated("backend");

    std::vector<std::string> layers;
    for (Hdf5Object& object : objects_) {
      for (const std::string& name :
           take_names(object, "layer_names").value_or(std::vector<std::string>())) {
        reading_.spend(object.path.size());
        layers.push_back(path_under(object.path, name));
      }
      list_weights(object);
    }
    // HDF5 sorts by name, which is not the order of the layers.
    for (const std::string& layer : layers) add_weights_of(layer);
    for (const Hdf5Object& object : objects_) {
      if (object.tensor) add(object.path);
      for (const auto& [name, values] : object.attributes) {
        const std::string key =
            name.empty() ? dotted(object.path) : joined(dotted(object.path), name);
        reading_.note(key,
                      values.size() == 1 ? values[0] : "[" + listed(values, values.size()) + "]");
      }
    }
    return std::move(file_);
  }

 private:
  void list_weights(Hdf5Object& group) {
    const std::string& path = group.path;
    std::optional<std::vector<std::string>> names = take_names(group, "weight_names");
    if (!names && !group.tensor && (path == "vars" || path.ends_with("/vars"))) {
      names.emplace();
      while (tensors_.contains(path_under(path, std::to_string(names->size()))))
        names->push_back(std::to_string(names->size()));
      if (std::string name = take_text(group, "name"); !name.empty())
        file_.layer_names[path] = name;
    }
    if (!names) return;
    std::vector<std::string>&paths = paths_[path], &keys = file_.weights[path];
    for (const std::string& name : *names) {
      reading_.spend(2 * path.size());
      paths.push_back(path_under(path, name));
      if (!tensors_.contains(paths.back()))
        fail("the file lists the weight '{}', but lacks it", paths.back());
      keys.push_back(dotted(paths.back()));
    }
  }

  void add_weights_of(const std::string& layer) {
    if (const auto entry = paths_.extract(layer)) {
      for (const std::string& path : entry.mapped()) add(path);
    }
  }

  void add(const std::string& path) {
    if (added_.insert(path).second) reading_.add(dotted(path), tensors_.at(path));
  }

  Reading& reading_;
  std::vector<Hdf5Object> objects_;
  std::map<std::string, Tensor> tensors_;
  std::map<std::string, std::vector<std::string>> paths_;
  std::set<std::string> added_;
  KerasFile file_;
};

}  // namespace

bool is_keras_zip(const Zip& zip) { return zip.folder_of(kKerasWeights).has_value(); }

KerasFile read_keras_hdf5(const Bytes& content, Reading& reading) {
  return KerasReader(content, reading).read();
}

KerasFile read_keras_zip(const Zip& zip, Reading& reading) {
  const std::string folder = zip.folder_of(kKerasWeights).value();
  KerasFile file = within(
      kKerasWeights, [&] { return read_keras_hdf5(zip.read(folder + kKerasWeights), reading); });
  file.by_class = true;
  if (!zip.contains(folder + "config.json")) return file;
  file.config = as_text(zip.read(folder + "config.json").view);
  file.version = within("metadata.json", [&] {
    const JsonValue metadata =
        JsonValue::parse(as_text(zip.read(folder + "metadata.json").view), reading.limits());
    return metadata.at("keras_version").text();
  });
  reading.note("keras_version", file.version);
  return file;
}

}  // namespace refcnn
