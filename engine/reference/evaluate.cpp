// The ops are in headers so that Eigen is compiled once, and so that a missing one fails here.
#include "core/fail.hpp"
#include "reference/convolution.hpp"
#include "reference/elementwise.hpp"
#include "reference/movement.hpp"
#include "reference/normalization.hpp"
#include "reference/reference.hpp"
#include "reference/resampling.hpp"

namespace refcnn {

Array evaluate(const Op& op, const std::vector<const Array*>& inputs, const Shape& shape) {
  return std::visit(
      [&]<class T>(const T& known) -> Array {
        if constexpr (std::is_same_v<T, Input>) {
          fail("an input is given, not computed");
        } else if constexpr (std::is_same_v<T, Constant>) {
          return Array(known.value.tensor);
        } else if constexpr (std::is_same_v<T, Concat>) {
          return reference::compute(known, inputs, shape);
        } else if constexpr (std::is_same_v<T, Binary> || std::is_same_v<T, MatMul>) {
          return reference::compute(known, *inputs.at(0), *inputs.at(1), shape);
        } else {
          return reference::compute(known, *inputs.at(0), shape);
        }
      },
      op);
}

}  // namespace refcnn
