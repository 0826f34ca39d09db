// Checking a port's layers against the model, from the port's own unit test.
#pragma once

#include "refcnn/inputs.hpp"
#include "refcnn/report.hpp"

namespace refcnn {

struct VerifyOptions {
  /// What the port was run on, for each of the model's inputs. It may be empty where the trace
  /// holds the inputs. Only a picture lets mistakes in preparing it be found.
  std::vector<InputData> inputs;
  /// Passes a port that is right as far as it was traced, although an output is missing.
  bool partial = false;
  /// A JSON object from the trace's names to layers, for what the matching by values gets wrong.
  std::filesystem::path map;
};

/// `trace` holds layers' outputs under the names of Model::layers(). A mismatch is in the report;
/// a trace with nothing to compare is an Error.
REFCNN_API Report verify_trace(const Model& model, const Checkpoint& trace,
                               const VerifyOptions& options = {});
/// The same for a tensor file, a folder of NAME.npy, NAME.txt and NAME.bin, a text log, or another
/// model.
REFCNN_API Report verify_trace(const Model& model, const std::filesystem::path& trace,
                               const VerifyOptions& options = {});

/// For several runs of one port. `options.inputs` has the inputs of one run after another. The
/// report is that of the first run with a mistake, or else of the first that is complete.
REFCNN_API Report verify_traces(const Model& model,
                                const std::vector<std::filesystem::path>& traces,
                                const VerifyOptions& options = {});

/// For tracing a model in PyTorch itself: the layer that each node of a .pt2's graph becomes.
REFCNN_API std::map<std::string, std::string> exported_layer_names(const Bytes& pt2);

}  // namespace refcnn
