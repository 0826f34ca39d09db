#include "loaders/tflite.hpp"

#include <algorithm>

#include "loaders/cursor.hpp"
#include "loaders/storage.hpp"

namespace refcnn {
namespace {

// The numbers of the fields in TensorFlow Lite's schema.
// clang-format off
struct ModelField { enum { kVersion, kOperatorCodes, kGraphs, kDescription, kBuffers, kMetadata = 6, kSignatures }; };
struct GraphField { enum { kTensors, kInputs, kOutputs, kOperators }; };
struct TensorField {
  enum { kShape, kType, kBuffer, kName, kQuantization, kIsVariable, kSparsity, kSignature, kExternal = 10 }; };
struct QuantizationField { enum { kScales = 2, kZeroPoints, kDetailsType, kAxis = 6 }; };
struct BufferField { enum { kData, kOffset, kSize }; };
struct MetadataField { enum { kName, kBuffer }; };
struct OperatorField { enum { kCode, kInputs, kOutputs, kOptionsType, kOptions }; };
struct CodeField { enum { kShortCode, kCustomName, kCode = 3 }; };
// clang-format on

constexpr std::uint32_t kSchemaVersion = 3;

struct TfliteType {
  std::optional<DType> dtype;
  std::string_view unsupported_name;
};

constexpr TfliteType kTfliteTypes[] = {
    {DType::kFloat32}, {DType::kFloat16},      {DType::kInt32},     {DType::kUInt8},
    {DType::kInt64},   {{}, "string"},         {DType::kBool},      {DType::kInt16},
    {{}, "complex64"}, {DType::kInt8},         {DType::kFloat64},   {{}, "complex128"},
    {DType::kUInt64},  {{}, "resource"},       {{}, "variant"},     {DType::kUInt32},
    {DType::kUInt16},  {{}, "int4"},           {DType::kBFloat16},  {{}, "int2"},
    {{}, "uint4"},     {DType::kFloat8E4M3FN}, {DType::kFloat8E5M2}};

class TfliteReader {
 public:
  /// Where `strict`, a constant that cannot be read is an error at once.
  TfliteReader(const Bytes& content, Reading& reading, bool strict)
      : content_(content), reading_(reading), strict_(strict), root_(FlatTable::root(content)) {
    const auto version = root_.scalar<std::uint32_t>(ModelField::kVersion);
    if (version != kSchemaVersion) {
      fail("the TensorFlow Lite file has version {}, but only {} is known", version,
           kSchemaVersion);
    }
    buffers_ = tables(root_, ModelField::kBuffers);
    codes_ = tables(root_, ModelField::kOperatorCodes);
    graphs_ = tables(root_, ModelField::kGraphs);
    if (graphs_.empty()) fail("the TensorFlow Lite file is damaged: it has no graph");
    const std::string description = text(root_, ModelField::kDescription);
    if (!description.empty()) reading.note("description", description);
  }

  void read_all_tensors() {
    for (const FlatTable& graph : graphs_) read_tensors(graph);
  }

  TfliteModel read_model() {
    const FlatTable& graph = graphs_.front();
    TfliteModel model{.tensors = read_tensors(graph)};
    const auto count = std::ssize(model.tensors);
    model.inputs = tensor_indices(graph, GraphField::kInputs, 0, count);
    model.outputs = tensor_indices(graph, GraphField::kOutputs, 0, count);
    model.signatures = tables(root_, ModelField::kSignatures).size();
    for (const FlatTable& table : tables(graph, GraphField::kOperators)) {
      model.operators.push_back(read_operator(table, count));
    }
    for (const FlatTable& entry : tables(root_, ModelField::kMetadata)) {
      if (text(entry, MetadataField::kName) == "TFLITE_METADATA")
        model.metadata = buffer(entry.scalar<std::uint32_t>(MetadataField::kBuffer));
    }
    return model;
  }

 private:
  // Any number of tables can share one list, so each reading of it counts against the limits.
  std::vector<FlatTable> tables(const FlatTable& parent, int field) {
    const size_t count =
        parent.list_bytes(field, sizeof(std::uint32_t)).view.size() / sizeof(std::uint32_t);
    reading_.check_keys(count);
    reading_.spend(count * sizeof(TfliteTensor));
    return parent.tables(field);
  }

  template <class T, class Result = int64_t>
  std::vector<Result> list(const FlatTable& table, int field) {
    reading_.spend(table.list_bytes(field, sizeof(T)).view.size() * sizeof(Result));
    return table.list<T, Result>(field);
  }

  std::string text(const FlatTable& table, int field) {
    reading_.spend(table.list_bytes(field).view.size());
    return table.text(field);
  }

  Shape tensor_indices(const FlatTable& table, int field, int64_t least, int64_t count) {
    Shape indices = list<std::int32_t>(table, field);
    for (const int64_t index : indices) {
      if (index < least || index >= count)
        fail("the file is damaged: it refers to tensor {} of {}", index, count);
    }
    return indices;
  }

  Bytes buffer(size_t index) const {
    if (index == 0) return {};  // The schema keeps this one for tensors with no data.
    if (index >= buffers_.size())
      fail("the file is damaged: it refers to buffer {} of {}", index, buffers_.size());
    // A large model keeps its data after the FlatBuffer. An offset of 1 is a placeholder.
    const auto offset = buffers_[index].scalar<std::uint64_t>(BufferField::kOffset);
    if (offset <= 1) return buffers_[index].list_bytes(BufferField::kData);
    Cursor cursor(content_);
    cursor.text(offset);
    return cursor.bytes(buffers_[index].scalar<std::uint64_t>(BufferField::kSize));
  }

  void read_quantization(const FlatTable& table, TfliteTensor& tensor) {
    if (table.flag(QuantizationField::kDetailsType))
      tensor.obstacle = "is quantized in blocks or in a custom way";
    tensor.scales = list<float, float>(table, QuantizationField::kScales);
    if (tensor.scales.empty()) return;
    tensor.zero_points = list<int64_t>(table, QuantizationField::kZeroPoints);
    if (tensor.zero_points.size() == 1)
      tensor.zero_points = Shape(tensor.scales.size(), tensor.zero_points[0]);
    if (tensor.zero_points.size() != tensor.scales.size()) {
      fail("it has {} scales, but {} zero points", tensor.scales.size(), tensor.zero_points.size());
    }
    // Early converters gave a depthwise layer's bias the axis of its weights.
    if (tensor.shape.size() > 1 && tensor.scales.size() > 1) {
      tensor.quantized_axis = table.scalar<std::int32_t>(QuantizationField::kAxis);
    }
    const int64_t axis = tensor.quantized_axis;
    const bool fits = axis >= 0 && axis < std::ssize(tensor.shape) &&
                      tensor.shape[axis] == std::ssize(tensor.scales);
    if (tensor.scales.size() > 1 && !fits) {
      fail("its {} scales do not fit axis {} of {}", tensor.scales.size(), axis,
           shape_text(tensor.shape));
    }
  }

  void read_tensor(const FlatTable& table, TfliteTensor& tensor) {
    tensor.shape = list<std::int32_t>(table, TensorField::kShape);
    tensor.signature = list<std::int32_t>(table, TensorField::kSignature);
    reading_.check_rank(tensor.shape.size());
    read_quantization(table.table(TensorField::kQuantization), tensor);
    const size_t code = table.scalar<std::uint8_t>(TensorField::kType);
    const TfliteType type =
        code < std::size(kTfliteTypes) ? kTfliteTypes[code] : TfliteType{{}, "unknown"};
    if (!type.dtype) tensor.obstacle = fmt::format("has {} elements", type.unsupported_name);
    if (table.table(TensorField::kSparsity)) tensor.obstacle = "is sparse";
    const bool external = table.scalar<std::uint32_t>(TensorField::kExternal) != 0;
    if (external) tensor.obstacle = "lies in another file";

    const Bytes data = buffer(table.scalar<std::uint32_t>(TensorField::kBuffer));
    if (!tensor.obstacle.empty()) {
      if (strict_ && (external || !data.view.empty()))
        fail("it {}, which is not supported", tensor.obstacle);
      return;
    }
    tensor.dtype = *type.dtype;
    if (table.flag(TensorField::kIsVariable)) tensor.obstacle = "keeps a state between runs";
    if (data.view.empty()) return;
    const size_t size = element_count(tensor.shape) * dtype_size(tensor.dtype);
    if (data.view.size() != size) {
      fail("{} of {} take {} bytes, but it has {}", shape_text(tensor.shape),
           dtype_name(tensor.dtype), size, data.view.size());
    }
    tensor.values = stored_tensor(tensor.dtype, tensor.shape, data);
  }

  /// Nothing makes the file's names unique.
  void add_constant(const TfliteTensor& tensor) {
    const Checkpoint& taken = reading_.result;
    std::string name = tensor.name;
    while (taken.find(name) || taken.find(name + ".scale") || taken.find(name + ".zero_point")) {
      name = fmt::format("{}@{}", tensor.name, ++clashes_[tensor.name]);
    }
    reading_.add(name, *tensor.values);
    if (tensor.scales.empty()) return;
    const Shape shape = {std::ssize(tensor.scales)};
    reading_.add(name + ".scale", Tensor(shape, tensor.scales));
    reading_.add(name + ".zero_point", Tensor(DType::kInt64, shape, own_bytes(tensor.zero_points)));
  }

  std::vector<TfliteTensor> read_tensors(const FlatTable& graph) {
    std::vector<TfliteTensor> tensors;
    for (const FlatTable& table : tables(graph, GraphField::kTensors)) {
      TfliteTensor tensor{text(table, TensorField::kName)};
      if (tensor.name.empty()) tensor.name = fmt::format("tensor_{}", tensors.size());
      within("tensor '" + tensor.name + "'", [&] { read_tensor(table, tensor); });
      if (tensor.values) add_constant(tensor);
      tensors.push_back(std::move(tensor));
    }
    return tensors;
  }

  TfliteOperator read_operator(const FlatTable& table, int64_t tensor_count) {
    const size_t index = table.scalar<std::uint32_t>(OperatorField::kCode);
    if (index >= codes_.size())
      fail("the file is damaged: it refers to operator code {} of {}", index, codes_.size());
    const FlatTable& code = codes_[index];
    // Codes outgrew their first field, and a file may fill either or both.
    TfliteOperator result{
        tflite_operator_name(std::max<int64_t>(code.scalar<std::uint8_t>(CodeField::kShortCode),
                                               code.scalar<std::int32_t>(CodeField::kCode)))};
    result.is_custom = result.name == "CUSTOM";
    if (result.is_custom) result.name = text(code, CodeField::kCustomName);
    result.inputs = tensor_indices(table, OperatorField::kInputs, -1, tensor_count);
    result.outputs = tensor_indices(table, OperatorField::kOutputs, 0, tensor_count);
    result.options_type = table.scalar<std::uint8_t>(OperatorField::kOptionsType);
    if (result.options_type != 0) result.options = table.table(OperatorField::kOptions);
    return result;
  }

  Bytes content_;
  Reading& reading_;
  bool strict_;
  FlatTable root_;
  std::vector<FlatTable> buffers_, codes_, graphs_;
  std::map<std::string, int> clashes_;
};

}  // namespace

bool is_tflite(const Bytes& content) {
  return content.view.size() >= 8 && as_text(content.view).substr(4, 4) == "TFL3";
}

TfliteModel read_tflite_model(const Bytes& content, Reading& reading) {
  return TfliteReader(content, reading, false).read_model();
}

void read_tflite(const Bytes& content, Reading& reading) {
  TfliteReader(content, reading, true).read_all_tensors();
}

}  // namespace refcnn
