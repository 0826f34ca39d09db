#include "refcnn/outputs.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/loaded_model.hpp"
#include "api/values.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/strided.hpp"
#include "tasks/classes.hpp"

namespace refcnn {
namespace {

Tensor real_values(const Tensor& output, const Node& node) {
  return dequantized(output, tensor_info(node.name, node.shape, node.element));
}

std::vector<Guess> best_classes(std::span<const double> scores, ScoreKind kind,
                                const std::vector<std::string>& labels, int top) {
  Shape order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  // NaN sorts first, as in torch.topk, so that it is seen.
  const auto rank = [&](int64_t i) { return std::isnan(scores[i]) ? HUGE_VAL : scores[i]; };
  std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return rank(a) > rank(b); });
  const std::vector<double> probabilities = probabilities_of(scores, kind);
  std::vector<Guess> guesses;
  for (const int64_t i : std::span(order).first(std::min<size_t>(top, order.size()))) {
    guesses.push_back(
        {i, labels.size() == scores.size() ? labels[i] : "", scores[i], probabilities[i]});
  }
  return guesses;
}

OutputSummary statistics_of(const std::string& name, const Shape& shape,
                            const std::vector<double>& values) {
  OutputSummary summary{name, shape, HUGE_VAL, -HUGE_VAL};
  for (const double value : values) {
    if (std::isnan(value) || value < summary.min) summary.min = value;
    if (std::isnan(value) || value > summary.max) summary.max = value;
    summary.mean += value;
  }
  summary.mean /= double(values.size());
  return summary;
}

}  // namespace

std::vector<OutputSummary> summarize(const Model& model, const std::vector<Tensor>& outputs,
                                     const SummaryOptions& options) {
  if (options.top < 1) fail("{} is {}, but must be 1 or more", option::kTop, options.top);
  const std::shared_ptr<SizedModel> sized = state_of(model).any_size();
  const Graph& graph = sized->graph();
  if (outputs.size() != graph.outputs.size()) {
    fail("the model has {} outputs, but {} were given", graph.outputs.size(), outputs.size());
  }
  const std::vector<ScoreKind> kinds = score_kinds(graph);
  const std::vector<std::string>& labels = model.labels();
  std::vector<Shape> shapes;
  std::vector<OutputSummary> summaries;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, id] = graph.outputs[i];
    const Node& node = graph.nodes[id];
    const Shape& shape = outputs[i].shape();
    if (shape.size() != node.shape.size()) {
      fail("output '{}' has {} axes, but is given as {}", name, node.shape.size(),
           shape_text(shape));
    }
    const std::vector<double> values = real_values(outputs[i], node).to_vector<double>();
    OutputSummary summary = statistics_of(name, shape, values);
    const int64_t classes = class_count(state_of(model).network, graph, i, shape);
    for (int64_t sample = 0; classes > 0 && sample < shape[0]; ++sample) {
      summary.top.push_back(best_classes(std::span(values).subspan(sample * classes, classes),
                                         kinds[id], labels, options.top));
    }
    shapes.push_back(shape);
    summaries.push_back(std::move(summary));
  }
  require_fitting_labels(state_of(model).network, graph, shapes);
  return summaries;
}

OutputPicture output_picture(const Model& model, const Tensor& output) {
  const std::shared_ptr<SizedModel> sized = state_of(model).any_size();
  const Node& node = sized->graph().nodes[sized->graph().outputs[0].node];
  const Shape& shape = output.shape();
  const bool last = node.channel_axis == 3;
  const int64_t channels = shape.size() == 4 && shape[0] == 1 ? shape[last ? 3 : 1] : 0;
  if (channels != 1 && channels != 3) {
    fail("the output is {}, but a picture is one sample with 1 or 3 channels", shape_text(shape));
  }
  const Tensor pixels = real_values(last ? output : permuted(output, {0, 2, 3, 1}), node);
  const NetworkInput& input = state_of(model).network.inputs[0];
  const bool whole_levels =
      !node.element.is_real() && !node.element.quantization && node.element.dtype != DType::kBool;
  const double white = whole_levels || input.image.scale == 1.0 ? 255 : 1;

  OutputPicture picture{{.width = pixels.shape()[2],
                         .height = pixels.shape()[1],
                         .format = channels == 1 ? PixelFormat::kGray : PixelFormat::kRgb}};
  std::vector<std::uint8_t>& bytes = picture.image.pixels;
  int64_t clipped = 0;
  for (const double value : pixels.to_vector<double>()) {
    const double level = std::round(value / white * 255);
    if (!(level >= 0 && level <= 255)) ++clipped;
    bytes.push_back(static_cast<std::uint8_t>(level > 0 ? std::min(level, 255.0) : 0));
  }
  for (size_t i = 0; channels == 3 && input.image.bgr == true && i < bytes.size(); i += 3) {
    std::swap(bytes[i], bytes[i + 2]);
  }
  if (clipped > 0) {
    picture.notes.push_back(fmt::format("{} values outside 0 to {} were clipped", clipped, white));
  }
  return picture;
}

}  // namespace refcnn
