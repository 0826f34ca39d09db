// Rows of numbers under any titles.
#pragma once

#include "loaders/reading.hpp"

namespace refcnn::text {

/// One row or one column gives a vector. Errors name the line.
void read_table(std::string_view text, Reading& reading);

}  // namespace refcnn::text
