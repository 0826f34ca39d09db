#include "graph/types.hpp"

#include <limits>

#include "core/dtype.hpp"
#include "core/fail.hpp"

namespace refcnn {

ElementType element_type(DType dtype) {
  // Every back end does integer arithmetic in int64.
  if (dtype == DType::kUInt64) fail("values of type uint64 are not supported");
  return {is_floating(dtype) ? DType::kFloat32 : dtype};
}

std::string type_text(const ElementType& type) {
  const std::string name(type.is_real() ? "real numbers" : dtype_name(type.dtype));
  if (!type.quantization) return name;
  return fmt::format("{} (scale {}, zero point {})", name, type.quantization->scale,
                     type.quantization->zero_point);
}

std::pair<int64_t, int64_t> integer_range(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  const int64_t greatest = std::numeric_limits<int64_t>::max() >> (64 - 8 * dtype_size(dtype));
  if (dtype_name(dtype).starts_with('u')) return {0, 2 * greatest + 1};
  return {-greatest - 1, greatest};
}

}  // namespace refcnn
