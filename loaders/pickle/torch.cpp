#include "loaders/pickle/torch.hpp"

#include <algorithm>

#include "loaders/pickle/flatten.hpp"

namespace refcnn {
namespace {

using pickle::Document;
using pickle::Kind;
using pickle::Names;
using pickle::Pickled;
using pickle::TypedStorage;

/// The tuple ("storage", class, key, device, size) that a tensor names its storage by.
const Pickled& storage_id(const Pickled& value) {
  if (value.kind != Kind::kPersistentId || value.arguments->at(0).text != "storage") {
    fail("the pickle is damaged: a storage was expected");
  }
  return *value.arguments;
}

std::string storage_key(const Pickled& key) {
  constexpr size_t kLongest = 256;
  if (key.text.size() > kLongest) fail("the pickle is damaged: a storage's key is too long");
  return key.kind == Kind::kInt ? std::to_string(key.integer) : std::string(key.as_string());
}

size_t byte_count(int64_t elements, DType dtype) {
  return element_count(Shape{elements}) * dtype_size(dtype);
}

/// Five pickles, of which the fourth is the saved object, and then the storages.
class LegacyFile {
 public:
  LegacyFile(const Bytes& content, Reading& reading) : document(content, reading) {
    for (int skipped = 0; skipped < 3; ++skipped) document.load();
    root = &document.load();
    std::map<std::string, DType> types;
    for (const Pickled* id : document.persistent_ids()) {
      if (id->arguments->at(0).text != "storage") continue;
      types.emplace(storage_key(id->arguments->at(2)), pickle::storage_dtype(*id->arguments));
    }
    for (const Pickled* item : document.load().items) {
      const std::string key = storage_key(*item);
      if (!types.contains(key)) fail("no tensor tells the type of the storage '{}'", key);
      const size_t size = byte_count(document.cursor().read<int64_t>(), types.at(key));
      storages_.emplace(key, Storage(document.cursor().bytes(size)));
    }
  }

  TypedStorage find_storage(const Pickled& value) const {
    const Pickled& id = storage_id(value);
    const std::string key = storage_key(id.at(2));
    const auto found = storages_.find(key);
    if (found == storages_.end()) fail("its storage '{}' is missing", key);
    const DType dtype = pickle::storage_dtype(id);
    if (id.items.size() < 6 || id.at(5).kind == Kind::kNone) return {found->second, dtype};
    const Pickled& part = id.at(5);  // Before 0.4 a storage could be a view of another.
    return {found->second.part(byte_count(part.at(1).as_int(), dtype),
                               byte_count(part.at(2).as_int(), dtype)),
            dtype};
  }

  Document document;
  const Pickled* root;

 private:
  std::map<std::string, Storage> storages_;
};

/// The parameters and buffers that the classes under code/ declare.
class ScriptClasses {
 public:
  ScriptClasses(const Zip& zip, std::string folder, Reading& reading)
      : zip_(zip), folder_(std::move(folder)), reading_(reading) {}

  const Names* state_of(std::string_view class_name) {
    reading_.spend(class_name.size());
    const std::string module(class_name.substr(0, class_name.rfind('.')));
    if (modules_read_.insert(module).second) read_module(module);
    const auto found = classes_.find(class_name);
    // Early archives do not tell buffers from other tensors.
    return found != classes_.end() && found->second.lists_buffers ? &found->second.state : nullptr;
  }

 private:
  struct Class {
    Names state;
    bool lists_buffers = false;
  };

  void read_module(const std::string& module) {
    std::string path = module;
    std::replace(path.begin(), path.end(), '.', '/');
    path = folder_ + path + ".py";
    if (!zip_.contains(path)) return;
    Cursor source(zip_.read(path));
    Class* current = nullptr;
    while (source.rest().find('\n') != std::string_view::npos) {
      const std::string_view line = source.line();
      if (constexpr std::string_view kClass = "class "; line.starts_with(kClass)) {
        const std::string_view name = line.substr(kClass.size());
        reading_.spend(sizeof(Class) + module.size() + name.size());
        current = &classes_[joined(module, name.substr(0, name.find_first_of("(:")))];
      }
      reading_.network.has_code |= line.starts_with("  def ");
      const bool buffers = line.starts_with("  __buffers__ = ");
      if (current == nullptr || !(buffers || line.starts_with("  __parameters__ = "))) continue;
      current->lists_buffers |= buffers;
      add_quoted(line, current->state);
    }
  }

  static void add_quoted(std::string_view line, Names& names) {
    for (size_t open; (open = line.find('"')) != std::string_view::npos;) {
      const size_t close = line.find('"', open + 1);
      if (close == std::string_view::npos) return;
      names.emplace(line.substr(open + 1, close - open - 1));
      line.remove_prefix(close + 1);
    }
  }

  const Zip& zip_;
  std::string folder_;
  Reading& reading_;
  Names modules_read_;
  std::map<std::string, Class, std::less<>> classes_;
};

/// Reads `record`.pkl, whose storages lie in the folder `record`/.
void read_record(const Zip& zip, const std::string& root, const std::string& record,
                 const std::string& name, Reading& reading) {
  const bool big_endian =
      zip.contains(root + "byteorder") && as_text(zip.read(root + "byteorder").view) == "big";
  std::map<std::string, Storage> storages;
  const auto find_storage = [&](const Pickled& value) -> TypedStorage {
    const Pickled& id = storage_id(value);
    const std::string member = root + record + "/" + storage_key(id.at(2));
    if (!zip.contains(member)) fail("its storage '{}' is missing from the archive", member);
    return {storages.emplace(member, zip.storage(member)).first->second, pickle::storage_dtype(id),
            big_endian};
  };
  ScriptClasses classes(zip, root + "code/", reading);
  Document document(zip.read(root + record + ".pkl"), reading);
  pickle::flatten(document.load(), name, document,
                  {find_storage, [&](std::string_view type) { return classes.state_of(type); }},
                  reading);
}

}  // namespace

bool is_pickle(const Bytes& content) {
  const std::string_view text = as_text(content.view);
  if (text.size() >= 2 && text[0] == '\x80' && text[1] >= 2 && text[1] <= 5) return true;
  // Protocols 0 and 1 have no signature, but a dictionary, a list or an array starts like this.
  for (const std::string_view start :
       {"(dp", "(lp", "}q", "]q", "cnumpy", "ccollections\n", "ccopy_reg\n"}) {
    if (text.starts_with(start)) return true;
  }
  return false;
}

void read_pickle_as(const std::string& name, const Bytes& content, Reading& reading) {
  Document document(content, reading);
  // pickle.dump of a tensor embeds each storage as a whole file in the container before 1.6.
  const auto find_storage = [&](const Pickled& value) {
    if (value.class_name() != "torch.storage._load_from_bytes") {
      fail("its storage is missing: this is only the data.pkl of a PyTorch archive");
    }
    const LegacyFile file(document.bytes_of(value.arguments->at(0)), reading);
    return file.find_storage(*file.root);
  };
  pickle::flatten(document.load(), name, document, {find_storage}, reading);
  if (const size_t left = document.cursor().remaining(); left > 0) {
    fail("{} bytes follow the pickle: dump one list or dictionary that holds everything", left);
  }
}

void read_pickle(const Bytes& content, Reading& reading) { read_pickle_as("", content, reading); }

bool is_legacy_torch(const Bytes& content) {
  constexpr std::string_view kMagicNumber = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  const std::string_view start = as_text(content.view).substr(0, 32);
  return (is_pickle(content) && start.find(kMagicNumber) != std::string_view::npos) ||
         start.starts_with("L119547037146038801333356L");
}

void read_legacy_torch(const Bytes& content, Reading& reading) {
  const LegacyFile file(content, reading);
  pickle::flatten(*file.root, "", file.document,
                  {[&](const Pickled& value) { return file.find_storage(value); }}, reading);
}

bool is_torch_zip(const Zip& zip) { return zip.folder_of("data.pkl").has_value(); }

void read_torch_zip(const Zip& zip, Reading& reading) {
  const std::string root = zip.folder_of("data.pkl").value();
  read_record(zip, root, "data", "", reading);
  if (!zip.contains(root + "constants.pkl")) return;
  reading.result.format = "torchscript";
  // Freezing a module moves its weights among the constants.
  if (reading.result.empty()) read_record(zip, root, "constants", "constants", reading);
}

}  // namespace refcnn
