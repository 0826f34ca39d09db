#include "loaders/bare.hpp"

#include <algorithm>

#include "core/options.hpp"
#include "loaders/cursor.hpp"

namespace refcnn {
namespace {

/// c10::ScalarType.
constexpr std::pair<int64_t, DType> kScalarTypes[] = {
    {0, DType::kUInt8},     {1, DType::kInt8},        {2, DType::kInt16},
    {3, DType::kInt32},     {4, DType::kInt64},       {5, DType::kFloat16},
    {6, DType::kFloat32},   {7, DType::kFloat64},     {11, DType::kBool},
    {15, DType::kBFloat16}, {23, DType::kFloat8E5M2}, {24, DType::kFloat8E4M3FN},
    {27, DType::kUInt16},   {28, DType::kUInt32},     {29, DType::kUInt64}};

DType scalar_type(int64_t code) {
  for (const auto& [known, dtype] : kScalarTypes) {
    if (known == code) return dtype;
  }
  fail("the {}ScalarType {} is not supported", code >= 8 && code <= 10 ? "complex " : "", code);
}

Tensor take_tensor(Cursor& in, DType dtype, const Shape& shape) {
  return {dtype, shape, in.bytes(element_count(shape) * dtype_size(dtype))};
}

}  // namespace

void read_raw(const Bytes& content, DType dtype, const std::vector<TensorLayout>& layout,
              Reading& reading) {
  const size_t size = content.view.size();
  const auto held = static_cast<int64_t>(size / dtype_size(dtype));
  Cursor in(content);
  if (layout.empty()) {
    if (size % dtype_size(dtype) != 0) {
      fail(
          "{} bytes are not a whole number of {} values: the file is truncated, or its type or "
          "layout is another",
          size, dtype_name(dtype));
    }
    return reading.add(std::string(kBareName), take_tensor(in, dtype, {held}));
  }
  int64_t wanted = 0;
  for (const TensorLayout& part : layout)
    wanted = element_count(Shape{wanted + element_count(part.shape)});
  if (wanted * dtype_size(dtype) != size) {
    const char* hint = size == wanted * sizeof(float)    ? "; float32 would fit"
                       : size == wanted * sizeof(double) ? "; float64 would fit"
                                                         : "";
    fail("the layout takes {} {} values ({} bytes), but the file has {} bytes{}", wanted,
         dtype_name(dtype), wanted * dtype_size(dtype), size, hint);
  }
  for (const TensorLayout& part : layout)
    reading.add(part.name, take_tensor(in, dtype, part.shape));
}

void write_raw(FileWriter& file, const Checkpoint& checkpoint) {
  for (const auto& [name, tensor] : checkpoint) {
    const NamedTensor& first = *checkpoint.begin();
    if (tensor.dtype() != first.tensor.dtype()) {
      fail("a bare file has one type, but '{}' is {} and '{}' is {}: convert it with {}",
           first.name, dtype_name(first.tensor.dtype()), name, dtype_name(tensor.dtype()),
           option::kConvertDType);
    }
    file.write(tensor.bytes());
  }
}

void read_tensor_map(const Bytes& content, Reading& reading) {
  for (Cursor in(content); in.remaining() > 0;) {
    const std::string name(in.text(in.read<std::uint64_t>()));
    within(name.substr(0, 200), [&] {
      const auto rank = in.read<std::uint64_t>();
      reading.check_rank(rank);
      Shape shape;
      while (shape.size() < rank) shape.push_back(in.read<int64_t>());
      const DType dtype = scalar_type(in.read<int64_t>());
      if (const auto size = in.read<std::uint64_t>(); size != dtype_size(dtype)) {
        fail("its element size is {}, but {} takes {}", size, dtype_name(dtype), dtype_size(dtype));
      }
      reading.add(name, take_tensor(in, dtype, shape));
    });
  }
}

void write_tensor_map(FileWriter& file, const Checkpoint& checkpoint) {
  for (const auto& [name, tensor] : checkpoint) {
    file.write_value<std::uint64_t>(name.size());
    file.write(name);
    file.write_value(tensor.rank());
    for (const int64_t size : tensor.shape()) file.write_value(size);
    for (const auto& [code, dtype] : kScalarTypes) {
      if (dtype == tensor.dtype()) file.write_value(code);
    }
    file.write_value<std::uint64_t>(dtype_size(tensor.dtype()));
    file.write(tensor.bytes());
  }
}

}  // namespace refcnn
