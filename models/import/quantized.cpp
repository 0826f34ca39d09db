// The algebra's ways into, between and out of quantized values.
#include <algorithm>

#include "core/dtype.hpp"
#include "graph/quantized.hpp"
#include "models/import/algebra.hpp"
#include "reference/reference.hpp"

namespace refcnn {

Value Algebra::quantize(const Value& x, const Requantization& output) {
  return apply(Cast{.requantize = output}, {x});
}

Value Algebra::stored_integers(const Value& x) {
  return x.quantization ? apply(Cast{x.dtype}, {x}) : x;
}

Value Algebra::tabulated(const Value& x, const Requantization& output,
                         const std::function<int64_t(std::int32_t)>& result) {
  const int64_t least = integer_range(checked(x.element()).dtype).first;
  checked(output.element());
  Shape table;
  for (int64_t q = least; q < least + 256; ++q) {
    table.push_back(
        std::min<int64_t>(std::max<int64_t>(result(std::int32_t(q)), output.low()), output.high()));
  }
  return apply(Lookup{{integer_tensor(output.dtype, {256}, table)}, output}, {x});
}

Value Algebra::tabulated(const Value& x, const Requantization& output, const Unary& op) {
  const Quantization input = x.quantization.value_or(Quantization());
  return tabulated(x, output, [&](std::int32_t q) {
    const Array real({}, float(q - input.zero_point) * input.scale);
    return quantized(float(rounded_to(DType::kFloat32, evaluate(op, {&real}, {})[0])), output);
  });
}

}  // namespace refcnn
