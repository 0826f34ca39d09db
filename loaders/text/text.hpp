// Tensors as text: nested brackets, tables and C headers.
#pragma once

#include "loaders/file_writer.hpp"
#include "loaders/reading.hpp"

namespace refcnn {

bool is_text(const Bytes& content);
void read_text(const Bytes& content, Reading& reading);

/// Nested brackets whose values read back exactly.
void write_text(FileWriter& file, const Checkpoint& checkpoint);
/// Every name in the header starts with the name of the file.
void write_c_header(FileWriter& file, const Checkpoint& checkpoint);

}  // namespace refcnn
