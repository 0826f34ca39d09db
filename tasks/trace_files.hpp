// Reading a port's trace from a file or a folder.
#pragma once

#include <set>

#include "loaders/text/log.hpp"
#include "refcnn/checkpoint.hpp"
#include "verify/matching.hpp"

namespace refcnn {

struct TraceFiles {
  Checkpoint tensors;
  /// Those that are still bytes, because only their layer tells their type.
  std::set<std::string> bare;
  /// The name of the file, where the trace is a single one.
  std::string stem;
  std::vector<std::string> notes;
  /// Whether the file is a model, whose layers and not whose weights are the trace.
  bool is_model = false;

  /// The tensor of that name, for a layer of `expected` elements of this type; 0 where their number
  /// is not known.
  Tensor numbers(const std::string& name, std::int64_t expected, DType dtype) const;
  /// The same where the layer is not known yet.
  Tensor unmatched_numbers(const std::string& name) const;
};

/// In a folder, %2F in a file's name stands for '/', as refcnn_trace.h writes it.
/// A log may hold several runs.
std::vector<TraceFiles> read_trace(const std::filesystem::path& path,
                                   const text::LayerLookup& layers);

verify::StatedMatches read_stated_matches(const std::filesystem::path& path);

}  // namespace refcnn
