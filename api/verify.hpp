// Verifying a port's trace against a loaded model: what the command and the bindings call.
#pragma once

#include <filesystem>
#include <optional>

#include "api/loaded_model.hpp"
#include "verify/report.hpp"

namespace refcnn {

/// What the port was run on: a picture, or a tensor for each input, or neither where the trace
/// holds the inputs. Only a picture lets mistakes in preparing it be found.
struct VerifyInput {
  std::optional<Image> picture;
  std::vector<Tensor> tensors;
};

/// A mismatch is in the report. A trace with nothing to compare is an Error.
verify::Report verify_trace(LoadedModel& model, const Checkpoint& trace,
                            const VerifyInput& input = {});
/// The same for a tensor file, or a folder of NAME.npy, NAME.txt and NAME.bin.
verify::Report verify_trace(LoadedModel& model, const std::filesystem::path& trace,
                            const VerifyInput& input = {});

}  // namespace refcnn
