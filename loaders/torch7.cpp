#include "loaders/torch7.hpp"

#include <algorithm>
#include <charconv>
#include <deque>

#include "core/dtype.hpp"
#include "loaders/cursor.hpp"
#include "loaders/storage.hpp"
#include "loaders/text/numbers.hpp"

namespace refcnn {
namespace {

using namespace std::string_view_literals;

enum Tag {
  kNil,
  kNumber,
  kString,
  kTable,
  kObject,
  kBoolean,
  kPlainFunction,
  kOldFunction,
  kFunction
};

/// The file does not say which of these it is.
enum class Encoding { kAscii, kLong64, kLong32 };

struct Node {
  /// A scalar's value.
  std::optional<std::string> text;
  std::optional<Tensor> tensor;
  bool is_storage = false;
  std::string class_name;
  std::vector<std::pair<const Node*, Node*>> fields;
  /// The path under which it is listed, once one is found.
  std::optional<std::string> path;
};

class Parser {
 public:
  Parser(const Bytes& content, Encoding encoding, Reading& reading)
      : in_(content), encoding_(encoding), reading_(reading) {}

  /// The nodes in the file's order, so the root is the first.
  std::deque<Node> parse() {
    value(0);
    if (encoding_ == Encoding::kAscii) word();
    if (in_.remaining() > 0) fail("{} bytes follow the saved object", in_.remaining());
    return std::move(nodes_);
  }

  size_t position() const { return in_.position(); }

 private:
  Node& make() {
    reading_.spend(sizeof(Node));
    return nodes_.emplace_back();
  }

  Node* value(int64_t depth) {
    reading_.check_nesting(depth);
    const int64_t tag = integer(4);
    if (tag < kNil || tag > kFunction) {
      fail(
          "the Torch7 file is damaged, or holds a class with its own way of saving: type {} "
          "before byte {}",
          tag, in_.position());
    }
    const bool shared = tag == kTable || tag == kObject || tag >= kOldFunction;
    const int64_t index = shared ? integer(4) : 0;
    if (shared && known_.contains(index)) return known_.at(index);
    Node& node = make();
    if (shared) known_[index] = &node;
    switch (tag) {
      case kNil: break;
      case kNumber: node.text = fmt::format("{}", real()); break;
      case kString: node.text = string(); break;
      case kBoolean: node.text = integer(4) != 0 ? "true" : "false"; break;
      case kTable:
        for (int64_t left = integer(4); left > 0; --left) {
          const Node* key = value(depth + 1);
          node.fields.emplace_back(key, value(depth + 1));
        }
        break;
      case kObject: object(node, depth); break;
      default:  // A function: its bytecode and its upvalues.
        string();
        value(depth + 1);
    }
    return &node;
  }

  void object(Node& node, int64_t depth) {
    std::string_view name = string();
    if (name.starts_with("V ")) name = string();  // The oldest files have no version.
    if (const auto dtype = element_type(name, "Storage")) {
      node.tensor = storage(*dtype);
      node.is_storage = true;
    } else if (const auto type = element_type(name, "Tensor")) {
      node.tensor = tensor(*type, depth);
    } else {
      node.class_name = name;
      node.fields.emplace_back(nullptr, value(depth + 1));
    }
  }

  /// The type of a class such as torch.FloatTensor or torch.CudaStorage.
  std::optional<DType> element_type(std::string_view name, std::string_view kind) const {
    if (!name.starts_with("torch.") || !name.ends_with(kind)) return std::nullopt;
    name = name.substr(6, name.size() - 6 - kind.size());
    if (name == "Cuda") return DType::kFloat32;
    if (name.starts_with("Cuda")) name.remove_prefix(4);
    const DType long_type = encoding_ == Encoding::kLong32 ? DType::kInt32 : DType::kInt64;
    const std::pair<std::string_view, DType> types[] = {
        {"Double", DType::kFloat64}, {"Float", DType::kFloat32}, {"Half", DType::kFloat16},
        {"Long", long_type},         {"Int", DType::kInt32},     {"Short", DType::kInt16},
        {"Char", DType::kInt8},      {"Byte", DType::kUInt8}};
    for (const auto& [known, dtype] : types) {
      if (known == name) return dtype;
    }
    return std::nullopt;
  }

  Tensor storage(DType dtype) {
    const Shape shape{long_integer()};
    const size_t size = dtype_size(dtype);
    const int64_t count = element_count(shape);
    if (encoding_ != Encoding::kAscii || size == 1) {
      return stored_tensor(dtype, shape, in_.bytes(count * size));
    }
    if (is_floating(dtype)) {
      std::vector<double> values;
      while (std::ssize(values) < count) values.push_back(real());
      return Tensor(shape, std::move(values)).cast(dtype);
    }
    std::string bytes;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t number = long_integer();
      bytes.append(reinterpret_cast<const char*>(&number), size);
    }
    return {dtype, shape, own_bytes(std::move(bytes))};
  }

  Tensor tensor(DType dtype, int64_t depth) {
    const int64_t rank = integer(4);
    reading_.check_rank(rank);
    View view{dtype};
    while (std::ssize(view.shape) < rank) view.shape.push_back(long_integer());
    while (std::ssize(view.strides) < rank) view.strides.push_back(long_integer());
    view.offset = std::max<int64_t>(long_integer(), 0) - 1;
    const Node& elements = *value(depth + 1);
    if (rank == 0) return {dtype, {0}, Bytes{}};
    if (!elements.is_storage || elements.tensor->dtype() != dtype) {
      fail("a tensor's storage is missing or of another type");
    }
    const auto owner = std::make_shared<const Tensor>(*elements.tensor);
    const Storage bytes(owner->size() * dtype_size(owner->dtype()), [owner] {
      return Bytes{owner->bytes(), owner};
    });
    return view_tensor(bytes, view);
  }

  /// The next word of an ASCII file, and the one space or line end after it.
  std::string_view word() {
    constexpr std::string_view kSpace = " \r\n";
    in_.text(std::min(in_.rest().find_first_not_of(kSpace), in_.remaining()));
    if (in_.remaining() == 0) return {};
    const std::string_view text =
        in_.text(std::min(in_.rest().find_first_of(kSpace), in_.remaining()));
    in_.text(in_.rest().starts_with("\r\n") ? 2 : 1);
    return text;
  }

  [[noreturn]] static void fail_on(std::string_view text) {
    if (text.empty()) fail("the file is truncated");
    text::fail_on_word(text);
  }

  int64_t integer(size_t size) {
    if (encoding_ != Encoding::kAscii)
      return size == 4 ? in_.read<std::int32_t>() : in_.read<int64_t>();
    const std::string_view text = word();
    int64_t number = 0;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
    if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) fail_on(text);
    return number;
  }

  int64_t long_integer() { return integer(encoding_ == Encoding::kLong32 ? 4 : 8); }

  double real() {
    if (encoding_ != Encoding::kAscii) return in_.read<double>();
    const std::string_view text = word();
    const auto number = text::parse_number(text);
    if (!number) fail_on(text);
    return *number;
  }

  std::string_view string() { return in_.text(integer(4)); }

  Cursor in_;
  Encoding encoding_;
  Reading& reading_;
  std::deque<Node> nodes_;
  std::map<int64_t, Node*> known_;
};

/// Tries both widths of `long`. Where both fail, the one that read further tells why.
std::deque<Node> parse(const Bytes& content, Reading& reading) {
  if (content.view[1] != std::byte{0}) return Parser(content, Encoding::kAscii, reading).parse();
  Parser wide(content, Encoding::kLong64, reading);
  try {
    return wide.parse();
  } catch (const Error& error) {
    Parser narrow(content, Encoding::kLong32, reading);
    try {
      return narrow.parse();
    } catch (const Error&) {
      if (narrow.position() > wide.position()) throw;
      throw error;
    }
  }
}

/// Breadth first, so that each node gets its shortest path.
void find_paths(Node& root, Reading& reading) {
  root.path = "";
  for (std::deque<Node*> queue{&root}; !queue.empty(); queue.pop_front()) {
    const Node& node = *queue.front();
    for (size_t i = 0; i < node.fields.size(); ++i) {
      const auto& [key, child] = node.fields[i];
      if (child->path) continue;
      // An object's body has no key, and a key that is itself a table goes by position.
      child->path = key == nullptr
                        ? *node.path
                        : joined(*node.path, key->text.value_or(fmt::format("#{}", i + 1)));
      reading.spend(child->path->size());
      queue.push_back(child);
    }
  }
}

}  // namespace

bool is_torch7(const Bytes& content) {
  const std::string_view text = as_text(content.view);
  // A table or an object, with the index 1.
  if (text.size() < 8 || (text[0] != 3 && text[0] != 4 && text[0] != '3' && text[0] != '4'))
    return false;
  if (text[0] <= 4) return text.substr(1, 7) == "\0\0\0\1\0\0\0"sv;
  // A column of integers can start the same way, but has no class name.
  return (text.substr(1).starts_with("\n1\n") || text.substr(1).starts_with("\r\n1\r\n")) &&
         (text.find("\ntorch.") != std::string_view::npos ||
          text.find("\nV 1") != std::string_view::npos);
}

void read_torch7(const Bytes& content, Reading& reading) {
  std::deque<Node> nodes = parse(content, reading);
  find_paths(nodes.front(), reading);
  for (const Node& node : nodes) {
    if (!node.path) continue;
    if (node.tensor)
      reading.add(node.path->empty() ? std::string(kBareName) : *node.path, *node.tensor);
    if (node.text) reading.note(*node.path, *node.text);
    if (!node.class_name.empty()) reading.note(joined(*node.path, "__class__"), node.class_name);
  }
}

}  // namespace refcnn
