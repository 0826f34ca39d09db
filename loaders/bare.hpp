// Files with no signature: bare numbers, and the length-prefixed tensor map.
#pragma once

#include "loaders/file_writer.hpp"
#include "loaders/reading.hpp"

namespace refcnn {

/// One flat tensor where `layout` is empty.
void read_raw(const Bytes& content, DType dtype, const std::vector<TensorLayout>& layout,
              Reading& reading);
void write_raw(FileWriter& file, const Checkpoint& checkpoint);

void read_tensor_map(const Bytes& content, Reading& reading);
void write_tensor_map(FileWriter& file, const Checkpoint& checkpoint);

}  // namespace refcnn
