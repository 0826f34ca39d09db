// The files that hold pickles: plain ones, and the containers of torch.save and TorchScript.
#pragma once

#include "loaders/file_writer.hpp"
#include "loaders/zip.hpp"

namespace refcnn {

bool is_pickle(const Bytes& content);
void read_pickle(const Bytes& content, Reading& reading);
/// Reads a pickle that is part of another file, with `name` before each key.
void read_pickle_as(const std::string& name, const Bytes& content, Reading& reading);

/// The container of PyTorch before 1.6.
bool is_legacy_torch(const Bytes& content);
void read_legacy_torch(const Bytes& content, Reading& reading);

/// torch.save, TorchScript and LibTorch archives.
bool is_torch_zip(const Zip& zip);
void read_torch_zip(const Zip& zip, Reading& reading);

/// Writes a flat dictionary of the tensors.
void write_torch_zip(FileWriter& file, const Checkpoint& checkpoint);

}  // namespace refcnn
