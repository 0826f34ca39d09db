// The numbers in a file that has no header to say their type.
#pragma once

#include <string>

#include "refcnn/tensor.hpp"

namespace refcnn {

/// The bytes `stored`, read as the numbers of a layer or an input that has `expected` elements of
/// this type; 0 where their number is not known.
Tensor bare_numbers(const Tensor& stored, const std::string& name, std::int64_t expected,
                    DType dtype);

}  // namespace refcnn
