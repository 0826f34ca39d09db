#include "models/tflite/metadata.hpp"

#include <sstream>

#include "core/fail.hpp"
#include "loaders/zip.hpp"

namespace refcnn::tflite {
namespace {

// The numbers of the fields in the metadata's own schema.
// clang-format off
struct ModelNotes { enum { kGraphs = 3 }; };
struct GraphNotes { enum { kInputs = 2, kOutputs }; };
struct TensorNotes { enum { kSteps = 4, kFiles = 6 }; };
struct StepNotes { enum { kType, kOptions }; };
struct NormalizationNotes { enum { kMean, kDeviation }; };
struct FileNotes { enum { kName, kType = 2 }; };
// clang-format on

constexpr std::uint8_t kNormalizationStep = 1, kLabelsFile = 2;

/// The metadata counts in bytes, and ImageSettings in pixels from 0 to 1.
std::vector<double> in_scaled_units(const FlatTable& options, int field) {
  std::vector<double> values = options.list<float, double>(field);
  for (double& value : values) value /= 255;
  return values;
}

void take_normalization(const FlatTable& notes, NetworkInput& input) {
  // A quantized model has its normalization in its input's scale, and is fed the bytes.
  if (!input.element.is_real() || input.shape.size() != 4) return;
  for (const FlatTable& step : notes.tables(TensorNotes::kSteps)) {
    if (step.scalar<std::uint8_t>(StepNotes::kType) != kNormalizationStep) continue;
    const FlatTable options = step.table(StepNotes::kOptions);
    input.image.mean = in_scaled_units(options, NormalizationNotes::kMean);
    input.image.std = in_scaled_units(options, NormalizationNotes::kDeviation);
    return;
  }
}

std::vector<std::string> packed_labels(const std::string& name, int64_t classes,
                                       const Bytes& content, Reading& reading) {
  std::istringstream text(std::string(as_text(Zip(content, reading).read(name).view)));
  std::vector<std::string> labels;
  for (std::string line; std::getline(text, line);) {
    reading.check_keys(labels.size());
    labels.push_back(line.substr(0, line.find('\r')));
  }
  while (std::ssize(labels) > classes && !labels.empty() && labels.back().empty())
    labels.pop_back();
  if (std::ssize(labels) != classes) fail("there are {} for {} classes", labels.size(), classes);
  return labels;
}

}  // namespace

void apply_metadata(const TfliteModel& model, const Bytes& content, Reading& reading,
                    Network& network) {
  if (model.metadata.view.empty()) return;
  const std::vector<FlatTable> graphs = FlatTable::root(model.metadata).tables(ModelNotes::kGraphs);
  if (graphs.empty()) return;
  const std::vector<FlatTable> inputs = graphs[0].tables(GraphNotes::kInputs),
                               outputs = graphs[0].tables(GraphNotes::kOutputs);
  for (size_t i = 0; i < std::min(inputs.size(), network.inputs.size()); ++i) {
    reading.spend(model.metadata.view.size());
    take_normalization(inputs[i], network.inputs[i]);
  }
  if (outputs.size() != 1 || model.outputs.size() != 1) return;
  const Shape& scores = model.tensors[model.outputs[0]].shape;
  // The first such file is in the model's own language.
  for (const FlatTable& file : outputs[0].tables(TensorNotes::kFiles)) {
    if (file.scalar<std::uint8_t>(FileNotes::kType) != kLabelsFile || scores.empty()) continue;
    try {
      network.labels = packed_labels(file.text(FileNotes::kName), scores.back(), content, reading);
    } catch (const Error& error) {
      network.notes.push_back("The labels that the file names are not used: " + error.cause() +
                              ".");
    }
    return;
  }
}

}  // namespace refcnn::tflite
