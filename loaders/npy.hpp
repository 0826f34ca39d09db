// NumPy's .npy and .npz files.
#pragma once

#include "loaders/file_writer.hpp"
#include "loaders/zip.hpp"

namespace refcnn {

/// The layout of an array of the type that NumPy calls `descr`, such as "<f4". Nothing for objects,
/// text and dates; throws for numbers that a Tensor cannot hold.
std::optional<View> numpy_view(std::string_view descr, Shape shape, bool fortran_order);

/// Checks that `data` is exactly as large as the array.
Tensor numpy_tensor(const Storage& data, const View& view);

bool is_npy(const Bytes& content);
void read_npy(const Bytes& content, Reading& reading);
void write_npy(FileWriter& file, const Checkpoint& checkpoint);

bool is_npz(const Zip& zip);
void read_npz(const Zip& zip, Reading& reading);
void write_npz(FileWriter& file, const Checkpoint& checkpoint);

}  // namespace refcnn
