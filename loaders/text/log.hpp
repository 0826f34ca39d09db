// A port's layers as it printed them, among whatever else a serial line carries.
#pragma once

#include <functional>

#include "refcnn/checkpoint.hpp"

namespace refcnn::text {

struct LoggedLayer {
  /// How many values it is expected to have.
  std::int64_t size;
  /// Its place in the order in which the layers run.
  std::int64_t position;
};

/// Nothing for a word that is no layer's name.
using LayerLookup = std::function<std::optional<LoggedLayer>(const std::string&)>;

struct Log {
  /// The flat tensors of each run, in the order in which they were printed. Empty where the text
  /// has no name with numbers after it.
  std::vector<Checkpoint> runs;
  /// What was left out, because the capture began or ended in the middle of a run.
  std::vector<std::string> notes;
};

/// A name that comes again starts the next run.
Log read_log(std::string_view text, const LayerLookup& layers, const Limits& limits);

}  // namespace refcnn::text
