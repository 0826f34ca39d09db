#include "emit/tracing.hpp"

#include <utility>

#include "core/format.hpp"

namespace refcnn::emit {
namespace {

std::string trace_buffer_of(DType dtype) {
  return fmt::format("trace_{}", dtype == DType::kFloat32 ? "real" : dtype_name(dtype));
}

}  // namespace

void Tracing::dump(const std::string& layer, const CTensor& value) {
  writer_.append(fmt::format("#ifdef {}\n", macro_));
  CTensor plain = value;
  if (!value.lies_as(plain_order(value.shape.size()))) {
    plain = collector(value.shape, value.dtype);
    end_band();
    each_element(writer_, {plain, 0, plain.strides()}, {"{0}"}, {{value, 0, value.strides()}},
                 value.shape);
  }
  writer_.append(fmt::format("  REFCNN_TRACE(\"{}\", {}, {});\n#endif\n", escaped(layer),
                             writer_.use(plain), plain.size()));
}

CTensor Tracing::collector(const Shape& shape, DType dtype) {
  const int64_t offset = std::exchange(taken_[dtype], taken_[dtype] + element_count(shape));
  sizes_[dtype] = std::max(sizes_[dtype], taken_[dtype]);
  const std::string buffer = trace_buffer_of(dtype);
  return {offset == 0 ? buffer : fmt::format("({} + {})", buffer, offset), shape,
          plain_order(shape.size()), -1, dtype};
}

void Tracing::collect(const Place& to, const Place& from, const Shape& shape) {
  writer_.append(fmt::format("#ifdef {}\n", macro_));
  each_element(writer_, to, {"{0}"}, {from}, shape);
  writer_.append("#endif\n");
}

std::string Tracing::definitions() const {
  std::string text;
  for (const auto& [dtype, size] : sizes_)
    text += fmt::format("  static {} {}[{}];\n", c_type(dtype), trace_buffer_of(dtype), size);
  return text.empty() ? "" : fmt::format("#ifdef {}\n{}#endif\n", macro_, text);
}

}  // namespace refcnn::emit
