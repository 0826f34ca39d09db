// Making an int8 model of a float one.
#pragma once

#include <functional>

#include "refcnn/convert.hpp"
#include "refcnn/inputs.hpp"

namespace refcnn {

/// A picture file, a folder of pictures or a tensor file; or something for each of the model's
/// inputs. A tensor holds samples along its first axis.
using CalibrationData = std::variant<std::filesystem::path, std::vector<InputData>>;

struct QuantizeOptions {
  /// Makes the inputs and outputs int8, where they would stay float.
  bool integer_io = false;
  /// The layers whose names match one of these stay float. `*` is any text and `?` is one
  /// character.
  std::vector<std::string> keep_float;
  /// Called after each step of each stage. An exception from it ends the work, with nothing
  /// written.
  std::function<void(std::string_view stage, std::size_t done, std::size_t total)> progress;
};

struct SignalToNoise {
  std::string name;
  /// The float model's values against the quantized one's errors, from -200 to 200.
  double decibels = 0;
};

struct QuantizeReport {
  std::vector<std::filesystem::path> files;
  std::int64_t samples = 0;
  /// Measured on the calibration samples. An output of indices or booleans has the figure of the
  /// values that it is decided from.
  std::vector<SignalToNoise> outputs;
  /// Each layer that rounds, worst first. Its noise includes that of the layers before it.
  std::vector<SignalToNoise> layers;
  /// The layers that still compute in float.
  std::vector<std::string> float_layers;
  /// Whether the model has lost too much to be used unchecked. The notes then say what to do.
  bool poor = false;
  /// For a poor model, what to add to QuantizeOptions::keep_float, the costliest layer first.
  std::vector<std::string> keep_float;
  /// Show these to the user.
  std::vector<std::string> notes;
};

/// Calibrates on `data`, and writes the int8 model as save_model() does. Files are read several
/// times, one after the other, so memory does not grow with their number.
REFCNN_API QuantizeReport quantize(const Model& model, const std::vector<CalibrationData>& data,
                                   const std::filesystem::path& output,
                                   const QuantizeOptions& options = {});

/// The report as `refcnn quantize --json` prints it.
REFCNN_API std::string quantize_report_json(const QuantizeReport& report);

}  // namespace refcnn
