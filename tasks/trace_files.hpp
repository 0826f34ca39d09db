// Reading a port's trace from a file or a folder.
#pragma once

#include <set>

#include "refcnn/checkpoint.hpp"

namespace refcnn {

struct TraceFiles {
  Checkpoint tensors;
  /// Those that are still bytes, because only their layer tells their type.
  std::set<std::string> bare;
  /// The name of the file, where the trace is a single one.
  std::string stem;
  std::vector<std::string> notes;

  /// The tensor of that name, for a layer of `expected` elements of this type; 0 where their number
  /// is not known.
  Tensor numbers(const std::string& name, std::int64_t expected, DType dtype) const;
};

/// In a folder, %2F in a file's name stands for '/', as refcnn_trace.h writes it.
TraceFiles read_trace(const std::filesystem::path& path);

}  // namespace refcnn
