#include "refcnn/quantize.hpp"

#include <nlohmann/json.hpp>

#include "api/loaded_model.hpp"
#include "api/save.hpp"
#include "core/fail.hpp"
#include "loaders/file.hpp"
#include "loaders/file_writer.hpp"
#include "models/task.hpp"
#include "quantizer/quantizer.hpp"
#include "tasks/calibration_set.hpp"
#include "tasks/classes.hpp"

namespace refcnn {

QuantizeReport quantize(const Model& model, const std::vector<CalibrationData>& data,
                        const std::filesystem::path& output, const QuantizeOptions& options) {
  constexpr size_t kFewSamples = 16;
  require_model_extension(output);
  if (model.task().kind || !model.options().labels.empty())
    require_fit_to_ship(state_of(model).network);
  CalibrationSet samples(model, data);
  std::vector<std::filesystem::path> read = samples.files();
  read.insert(read.end(), model.files().begin(), model.files().end());
  require_writable({output}, read);

  QuantizeReport report{.samples = int64_t(samples.size()), .notes = samples.notes()};
  if (samples.size() < kFewSamples) {
    report.notes.push_back(fmt::format(
        "ranges from so few samples ({}) may clip other inputs, which the figures cannot show; a "
        "hundred typical ones are safer",
        samples.size()));
  }
  quantizer::Calibration calibration{.count = samples.size(),
                                     .read = [&](size_t index) { return samples.read(index); },
                                     .progress = options.progress,
                                     .running = model.options()};
  if (!calibration.progress) calibration.progress = [](std::string_view, size_t, size_t) {};
  const Network network =
      quantizer::quantize_network(state_of(model).network, calibration, options, report);
  // Throws where the integers would leave nothing of a detector's scores.
  if (network.task.detects()) task_outputs(sample_graph(network), *network.task.kind);
  const Written written = save_network(output, network, {}, read);
  report.files = written.files;
  report.notes.insert(report.notes.end(), written.notes.begin(), written.notes.end());
  return report;
}

std::string quantize_report_json(const QuantizeReport& report) {
  using Json = nlohmann::ordered_json;
  const auto ratios = [](const std::vector<SignalToNoise>& list) {
    Json json = Json::array();
    for (const auto& [name, decibels] : list)
      json.push_back({{"name", name}, {"decibels", decibels}});
    return json;
  };
  const Json json = {{"samples", report.samples},       {"poor", report.poor},
                     {"keep_float", report.keep_float}, {"outputs", ratios(report.outputs)},
                     {"layers", ratios(report.layers)}, {"float_layers", report.float_layers}};
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace refcnn
