// Describing an error that no known mistake reproduces.
#pragma once

#include <string>

#include "graph/graph.hpp"
#include "refcnn/report.hpp"
#include "reference/array.hpp"

namespace refcnn::verify {

/// Errors are described and drawn by channel, row and column, in that order.
Array channels_first(const Array& x, const Node& node);

/// A few sentences on where the values differ, and how. Some must be beyond their tolerance.
std::string describe_pattern(const Array& expected, const Array& actual, const Array& tolerance);

/// The plane that holds the element at `index`.
ErrorMaps maps_around(const Array& expected, const Array& actual, int64_t index);

}  // namespace refcnn::verify
