// The numbers of the fields are those of onnx.proto.
#include "loaders/onnx.hpp"

#include "core/bytes.hpp"
#include "core/fail.hpp"
#include "loaders/onnx_wire.hpp"

namespace refcnn {
namespace {

/// The last field with that tag in a message.
std::optional<std::string_view> part(std::optional<std::string_view> message, std::uint32_t tag) {
  std::optional<std::string_view> found;
  for_each_field(message.value_or(""), [&](const WireField& field) {
    if (field.tag == tag) found = field.bytes();
  });
  return found;
}

int64_t integer_in(std::string_view message, std::uint32_t tag) {
  int64_t found = 0;
  for_each_field(message, [&](const WireField& field) {
    if (field.tag == tag) found = field.integer();
  });
  return found;
}

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string operator_name(std::string_view domain, std::string_view name,
                          std::string_view overload) {
  return fmt::format("{}{}{}{}{}", is_standard(domain) ? "" : domain,
                     is_standard(domain) ? "" : ".", name, overload.empty() ? "" : ":", overload);
}

class ModelReader {
 public:
  ModelReader(const Bytes& content, Reading& reading)
      : reading_(reading), tensors_(content, reading) {}

  OnnxModel read(std::string_view message) {
    enum Tag {
      kProducer = 2,
      kProducerVersion,
      kGraph = 7,
      kOpset,
      kMetadata = 14,
      kFunction = 25
    };
    std::optional<std::string_view> graph;
    for_each_field(message, [&](const WireField& field) {
      if (field.tag == kGraph) graph = field.bytes();
      if (field.tag == kProducer) reading_.note("producer_name", field.text());
      if (field.tag == kProducerVersion) reading_.note("producer_version", field.text());
      if (field.tag == kOpset && is_standard(part(field.bytes(), 1).value_or(""))) {
        model_.opset = integer_in(field.bytes(), 2);
        reading_.note("opset", std::to_string(model_.opset));
      }
      if (field.tag == kFunction) read_function(field.bytes());
      if (field.tag == kMetadata) {
        auto [key, value] = read_entry(field.bytes());
        reading_.note(std::move(key), std::move(value));
      }
    });
    if (!graph) fail("the ONNX file is truncated: it has no graph");
    model_.graph = read_graph(*graph, 0);
    return std::move(model_);
  }

 private:
  OnnxGraph read_graph(std::string_view message, int depth) {
    enum Tag { kNode = 1, kInitializer = 5, kInput = 11, kOutput, kSparseInitializer = 15 };
    constexpr int kMessagesInALevel = 3;  // A graph, its node and that node's attribute.
    reading_.check_nesting(int64_t{depth} * kMessagesInALevel);
    OnnxGraph graph;
    for_each_field(message, [&](const WireField& field) {
      reading_.check_keys(++items_);
      if (field.tag == kNode) graph.nodes.push_back(read_node(field.bytes(), depth));
      if (field.tag == kInitializer) read_initializer(field.bytes(), depth == 0 ? nullptr : &graph);
      if (field.tag == kInput) graph.inputs.push_back(read_input(field.bytes()));
      if (field.tag == kOutput) graph.outputs.emplace_back(part(field.bytes(), 1).value_or(""));
      if (field.tag == kSparseInitializer) fail("sparse initializers are not supported");
    });
    return graph;
  }

  void read_function(std::string_view message) {
    enum Tag {
      kName = 1,
      kInput = 4,
      kOutput,
      kNode = 7,
      kOpset = 9,
      kDomain,
      kDefault,
      kOverload = 13
    };
    OnnxFunction function;
    for_each_field(message, [&](const WireField& field) {
      reading_.check_keys(++items_);
      if (field.tag == kInput) function.body.inputs.push_back({field.text()});
      if (field.tag == kOutput) function.body.outputs.push_back(field.text());
      if (field.tag == kNode) function.body.nodes.push_back(read_node(field.bytes(), 1));
      if (field.tag == kDefault) function.defaults.insert(read_attribute(field.bytes(), 1));
      // A model that only calls functions need not name the standard operators itself.
      if (field.tag == kOpset && model_.opset == 0 &&
          is_standard(part(field.bytes(), 1).value_or(""))) {
        model_.opset = integer_in(field.bytes(), 2);
      }
    });
    const auto text = [&](Tag tag) { return part(message, tag).value_or(""); };
    model_.functions[operator_name(text(kDomain), text(kName), text(kOverload))] =
        std::move(function);
  }

  void read_initializer(std::string_view message, OnnxGraph* subgraph) {
    auto [name, tensor] = tensors_.read(message);
    if (!tensor) return reading_.note(std::move(name), "a tensor of a type that cannot be read");
    if (subgraph == nullptr) return reading_.add(std::move(name), std::move(*tensor));
    subgraph->initializers.emplace(std::move(name), std::move(*tensor));
  }

  OnnxInput read_input(std::string_view message) {
    OnnxInput input{std::string(part(message, 1).value_or(""))};
    const auto tensor_type = part(part(message, 2), 1);
    input.dtype = onnx_dtype(integer_in(tensor_type.value_or(""), 1));
    const auto shape = part(tensor_type, 2);
    if (shape) input.shape.emplace();
    for_each_field(shape.value_or(""), [&](const WireField& field) {
      const int64_t size = integer_in(field.bytes(), 1);
      input.shape->push_back(size > 0 ? size : -1);
      reading_.check_rank(input.shape->size());
    });
    return input;
  }

  OnnxNode read_node(std::string_view message, int depth) {
    enum Tag { kInput = 1, kOutput, kName, kOp, kAttribute, kDomain = 7, kOverload };
    OnnxNode node;
    std::string domain, overload;
    for_each_field(message, [&](const WireField& field) {
      reading_.spend(sizeof(OnnxAttribute));
      if (field.tag == kInput) node.inputs.push_back(field.text());
      if (field.tag == kOutput) node.outputs.push_back(field.text());
      if (field.tag == kName) node.name = field.text();
      if (field.tag == kOp) node.op = field.text();
      if (field.tag == kDomain) domain = field.text();
      if (field.tag == kOverload) overload = field.text();
      if (field.tag == kAttribute) node.attributes.insert(read_attribute(field.bytes(), depth));
    });
    // ONNX Runtime has its own copies of these two, for the types that older opsets lack.
    if (domain == "com.microsoft" && (node.op == "QuantizeLinear" || node.op == "DequantizeLinear"))
      domain.clear();
    node.op = operator_name(domain, node.op, overload);
    const auto value = node.attributes.find("value");
    if (depth == 0 && node.op == "Constant" && node.outputs.size() == 1 &&
        value != node.attributes.end() && value->second.tensor) {
      value->second.key = node.outputs[0];
      reading_.add(node.outputs[0], *value->second.tensor);
    }
    return node;
  }

  std::pair<std::string, OnnxAttribute> read_attribute(std::string_view message, int depth) {
    enum Tag { kName = 1, kReal, kInteger, kText, kTensor, kGraph, kReals, kIntegers, kTexts };
    constexpr int kType = 20, kReference = 21;
    std::string name, reals;
    OnnxAttribute attribute;
    int64_t type = 0;
    for_each_field(message, [&](const WireField& field) {
      if (field.tag == kName) name = field.text();
      if (field.tag == kType) type = field.integer();
      if (field.tag == kReal || field.tag == kReals) field.append_fixed(reals, sizeof(float));
      if (field.tag == kInteger || field.tag == kIntegers)
        field.append_integers(attribute.integers);
      if (field.tag == kText) attribute.text = field.text();
      if (field.tag == kTexts) {
        reading_.spend(sizeof(std::string));
        attribute.texts.push_back(field.text());
      }
      if (field.tag == kReference) attribute.reference = field.text();
      if (field.tag == kTensor) attribute.tensor = tensors_.read(field.bytes()).second;
      if (field.tag == kGraph)
        attribute.graph = std::make_shared<OnnxGraph>(read_graph(field.bytes(), depth + 1));
    });
    const Shape count = {std::ssize(reals) / int64_t{sizeof(float)}};
    attribute.reals = Tensor(DType::kFloat32, count, own_bytes(reals)).to_vector<double>();
    // A proto3 writer leaves a 0 out. The types 1 and 2 are FLOAT and INT.
    if (type == 1 && attribute.reals.empty()) attribute.reals = {0};
    if (type == 2 && attribute.integers.empty()) attribute.integers = {0};
    return {name, attribute};
  }

  Reading& reading_;
  TensorProtoReader tensors_;
  OnnxModel model_;
  std::uint64_t items_ = 0;
};

}  // namespace

std::optional<DType> onnx_dtype(int64_t code) {
  static const std::map<int64_t, DType> types = {
      {1, DType::kFloat32},   {2, DType::kUInt8},         {3, DType::kInt8},
      {4, DType::kUInt16},    {5, DType::kInt16},         {6, DType::kInt32},
      {7, DType::kInt64},     {9, DType::kBool},          {10, DType::kFloat16},
      {11, DType::kFloat64},  {12, DType::kUInt32},       {13, DType::kUInt64},
      {16, DType::kBFloat16}, {17, DType::kFloat8E4M3FN}, {19, DType::kFloat8E5M2}};
  const auto found = types.find(code);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

bool is_onnx(const Bytes& content) {
  // Protobuf has no signature. A model starts with a small ir_version, and then has the key of
  // its producer, domain, version, text, graph or opset.
  const std::string_view text = as_text(content.view);
  return text.size() > 3 && text[0] == '\x08' && text[1] > 0 && text[1] < 64 &&
         std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(text[2]) != text.npos;
}

OnnxModel read_onnx_model(const Bytes& content, Reading& reading) {
  return ModelReader(content, reading).read(as_text(content.view));
}

void read_onnx(const Bytes& content, Reading& reading) { read_onnx_model(content, reading); }

bool is_onnx_tensor(const Bytes& content) {
  // It starts with its sizes or its type, and all of it must parse.
  const std::string_view text = as_text(content.view);
  if (text.empty() || (text[0] != '\x08' && text[0] != '\x0a' && text[0] != '\x10')) return false;
  bool typed = false;
  try {
    for_each_field(text, [&](const WireField& field) {
      if (field.tag > 16) fail("not a field of TensorProto");
      if (field.tag == 2) typed = onnx_dtype(field.integer()).has_value();
    });
  } catch (const Error&) {
    return false;
  }
  return typed;
}

void read_onnx_tensor(const Bytes& content, Reading& reading) {
  auto [name, tensor] = TensorProtoReader(content, reading).read(as_text(content.view));
  if (!tensor) fail("the tensor has a type that cannot be read");
  reading.add(name.empty() ? std::string(kBareName) : name, std::move(*tensor));
}

}  // namespace refcnn
