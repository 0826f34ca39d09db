// Calibration samples, and running graphs on them.
#pragma once

#include <functional>

#include "api/sized_model.hpp"

namespace refcnn::quantizer {

/// A tensor for each of the model's inputs.
using Sample = std::vector<Tensor>;
/// One network at each input size. Its layers are the same at all of them.
using GraphAt = std::function<Graph(const std::vector<Shape>&)>;

/// Samples are read again for each pass, so that memory does not grow with their number.
struct Calibration {
  size_t count = 0;
  std::function<Sample(size_t)> read;
  std::function<void(std::string_view stage, size_t done, size_t total)> progress;
  /// The threads and the instruction set.
  ModelOptions running;

  void for_each(std::string_view stage, const std::function<void(const Sample&)>& visit) const;
  /// At most so many of the samples, evenly spread, because folders are often sorted by class.
  Calibration thinned(size_t most) const;
};

std::vector<Shape> shapes_of(const Sample& sample);

/// Runs a network on samples of any size, and keeps the plan for the last one.
class Probe {
 public:
  enum Shows { kOutputs, kEveryLayer };

  Probe(GraphAt graph_at, Shows shows, const Calibration& calibration);
  std::vector<Tensor> run(const Sample& sample);

 private:
  GraphAt graph_at_;
  Shows shows_;
  ModelOptions running_;
  std::vector<Shape> shapes_;
  std::optional<SizedModel> model_;
};

}  // namespace refcnn::quantizer
