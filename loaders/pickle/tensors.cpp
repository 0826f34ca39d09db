#include "loaders/pickle/tensors.hpp"

#include "core/dtype.hpp"

namespace refcnn::pickle {
namespace {

// The quantized classes come last, so that the first class of a type is the one to write.
constexpr std::pair<std::string_view, DType> kStorageClasses[] = {
    {"DoubleStorage", DType::kFloat64}, {"FloatStorage", DType::kFloat32},
    {"HalfStorage", DType::kFloat16},   {"BFloat16Storage", DType::kBFloat16},
    {"LongStorage", DType::kInt64},     {"IntStorage", DType::kInt32},
    {"ShortStorage", DType::kInt16},    {"CharStorage", DType::kInt8},
    {"ByteStorage", DType::kUInt8},     {"BoolStorage", DType::kBool},
    {"UntypedStorage", DType::kUInt8},  {"QInt8Storage", DType::kInt8},
    {"QUInt8Storage", DType::kUInt8},   {"QInt32Storage", DType::kInt32}};

std::string_view last_name(std::string_view global) { return global.substr(global.rfind('.') + 1); }

[[noreturn]] void fail_on_type(std::string_view name) {
  if (name.find("omplex") != std::string_view::npos) {
    fail("complex dtypes are not supported: save torch.view_as_real of the tensor");
  }
  fail("the dtype {} is not supported", name.substr(0, 80));
}

/// How integers stand for real numbers: one scale and zero point, or one for each index of `axis`.
struct Quantizer {
  Tensor scales;
  Tensor zero_points;
  int64_t run = 1;  // Consecutive elements that share them.
};

Bytes dequantize(const Tensor& integers, const Quantizer& quantizer) {
  const std::vector<float> scales = quantizer.scales.to_vector<float>();
  const std::vector<double> zeros = quantizer.zero_points.to_vector<double>();
  const std::vector<double> codes = integers.to_vector<double>();
  std::vector<float> values(codes.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t channel = i / quantizer.run % scales.size();
    values[i] = static_cast<float>(codes[i] - zeros[channel]) * scales[channel];
  }
  return own_bytes(std::move(values));
}

class TensorBuilder {
 public:
  TensorBuilder(const StorageFinder& find_storage, const Reading& reading, int depth)
      : find_storage_(find_storage), reading_(reading), depth_(depth) {}

  std::optional<Tensor> call(std::string_view function, const Pickled& arguments) const {
    if (!function.starts_with("torch.")) return std::nullopt;
    const std::string_view name = last_name(function);
    if (name == "_rebuild_tensor" || name == "_rebuild_tensor_v2") {
      refuse_lazy_negation(arguments, 6);
      return view(arguments);
    }
    if (name == "_rebuild_tensor_v3") {
      refuse_lazy_negation(arguments, 7);
      const auto dtype = dtype_from_name(last_name(arguments.at(6).text));
      if (!dtype) fail_on_type(arguments.at(6).text);
      return view(arguments, dtype);
    }
    if (name == "_rebuild_qtensor") return quantized(view(arguments), arguments.at(4));
    if (name.starts_with("_rebuild_parameter") ||
        name.starts_with("_rebuild_device_tensor_from_cpu")) {
      return inner(arguments.at(0));
    }
    if (name.starts_with("_rebuild_from_type") &&
        !last_name(arguments.at(0).text).starts_with("_rebuild_from_type")) {
      return call(arguments.at(0).text, arguments.at(2));
    }
    if (name.starts_with("_rebuild_sparse")) {
      fail("sparse tensors are not supported: save to_dense() of the tensor");
    }
    if (name.starts_with("_rebuild_meta")) fail("a tensor on the meta device has no values");
    if (name.starts_with("_rebuild_")) fail("tensors made by {} are not supported", function);
    return std::nullopt;
  }

  /// Before 0.4 the classes themselves were pickled, with their content as arguments or as state.
  std::optional<Tensor> early_class(const Pickled& object) const {
    const std::string_view name = object.class_name();
    if (!name.starts_with("torch.")) return std::nullopt;
    const Pickled* content = object.arguments->items.empty() ? object.state : object.arguments;
    if (content == nullptr || content->items.empty()) return std::nullopt;
    if (name.ends_with(".Parameter") || name.ends_with(".Variable")) return inner(content->at(0));
    if (name.ends_with("Tensor") && content->at(0).kind == Kind::kPersistentId)
      return view(*content);
    return std::nullopt;
  }

 private:
  /// The arguments start with a storage, an offset, sizes and strides.
  Tensor view(const Pickled& arguments, std::optional<DType> dtype = {}) const {
    const TypedStorage storage = find_storage_(arguments.at(0));
    return view_tensor(
        storage.bytes,
        {dtype.value_or(storage.dtype), arguments.at(2).as_shape(reading_),
         arguments.at(3).as_shape(reading_), arguments.at(1).as_int(), storage.big_endian});
  }

  Tensor inner(const Pickled& value) const {
    const auto tensor = torch_tensor(value, find_storage_, reading_, depth_ + 1);
    if (!tensor) fail("the pickle is damaged: a tensor was expected");
    return *tensor;
  }

  static void refuse_lazy_negation(const Pickled& arguments, size_t flags) {
    if (flags < arguments.items.size() && arguments.at(flags).find("neg") != nullptr) {
      fail("the tensor is a negated view: save resolve_neg() of it");
    }
  }

  /// A number, a list of numbers or a tensor.
  Tensor numbers(const Pickled& value) const {
    if (value.kind == Kind::kObject) return inner(value);
    if (value.kind != Kind::kList) return {{1}, std::vector{value.as_real()}};
    std::vector<double> values;
    for (const Pickled* item : value.items) values.push_back(item->as_real());
    return {{static_cast<int64_t>(values.size())}, values};
  }

  Tensor quantized(const Tensor& integers, const Pickled& parameters) const {
    Quantizer quantizer{numbers(parameters.at(1)), numbers(parameters.at(2))};
    const std::string_view scheme = parameters.at(0).text;
    int64_t channels = 1;
    if (scheme.starts_with("torch.per_channel_affine")) {
      const int64_t axis = parameters.at(3).as_int();
      if (axis < 0 || axis >= integers.rank()) fail("the quantized axis {} does not exist", axis);
      channels = integers.shape()[axis];
      quantizer.run = element_count(integers.shape(), axis + 1, integers.rank());
    } else if (scheme != "torch.per_tensor_affine") {
      fail("the quantization scheme '{}' is not supported", scheme.substr(0, 80));
    }
    if (quantizer.scales.size() != channels || quantizer.zero_points.size() != channels) {
      fail("{} quantized channels come with {} scales and {} zero points", channels,
           quantizer.scales.size(), quantizer.zero_points.size());
    }
    if (integers.size() == 0) return {DType::kFloat32, integers.shape(), Bytes{}};
    return {DType::kFloat32, integers.shape(),
            [integers, quantizer] { return dequantize(integers, quantizer); }};
  }

  const StorageFinder& find_storage_;
  const Reading& reading_;
  int depth_;
};

/// numpy.dtype("f4", ...), whose state holds the byte order.
std::string descr_of(const Pickled& dtype) {
  if (dtype.class_name() != "numpy.dtype" || dtype.state == nullptr) {
    fail("an array has a dtype that is not supported");
  }
  const Pickled& code = dtype.arguments->at(0);
  if (code.kind != Kind::kString) fail_on_type(code.text);
  return std::string(dtype.state->at(1).as_string().substr(0, 1)).append(code.text.substr(0, 40));
}

}  // namespace

std::string_view storage_class(DType dtype) {
  for (const auto& [name, type] : kStorageClasses) {
    if (type == dtype) return name;
  }
  return {};
}

DType storage_dtype(const Pickled& id) {
  const std::string_view name = last_name(id.at(1).text);
  for (const auto& [known, dtype] : kStorageClasses) {
    if (known == name) return dtype;
  }
  fail_on_type(name);
}

std::optional<Tensor> torch_tensor(const Pickled& value, const StorageFinder& find_storage,
                                   const Reading& reading, int depth) {
  constexpr int kMostWrappers = 4;  // A parameter around a subclass around a quantized tensor.
  if (value.kind != Kind::kObject) return std::nullopt;
  if (depth > kMostWrappers) fail("the pickle is damaged: tensors are nested in each other");
  const TensorBuilder builder(find_storage, reading, depth);
  if (auto tensor = builder.call(value.class_name(), *value.arguments)) return tensor;
  return builder.early_class(value);
}

std::optional<NumpyArray> numpy_array(const Pickled& value, const Reading& reading) {
  const std::string_view name = value.class_name();
  if (name == "numpy._core.multiarray._reconstruct") {
    if (value.state == nullptr) fail("the pickle is damaged: an array has no content");
    const Pickled& state = *value.state;
    return NumpyArray{descr_of(state.at(2)), state.at(1).as_shape(reading),
                      state.at(3).as_int() != 0, &state.at(4)};
  }
  if (name == "numpy._core.numeric._frombuffer") {
    const Pickled& arguments = *value.arguments;
    const std::string_view order = arguments.at(3).as_string();
    const Shape axes = order == "K" ? arguments.at(4).as_shape(reading) : Shape();
    return NumpyArray{descr_of(arguments.at(1)),
                      arguments.at(2).as_shape(reading),
                      order == "F",
                      &arguments.at(0),
                      false,
                      axes};
  }
  if (name == "numpy._core.multiarray.scalar") {
    return NumpyArray{descr_of(value.arguments->at(0)), {}, false, &value.arguments->at(1), true};
  }
  return std::nullopt;
}

}  // namespace refcnn::pickle
