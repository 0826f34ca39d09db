#include "quantizer/samples.hpp"

#include <algorithm>

namespace refcnn::quantizer {

void Calibration::for_each(std::string_view stage,
                           const std::function<void(const Sample&)>& visit) const {
  for (size_t i = 0; i < count; ++i) {
    visit(read(i));
    progress(stage, i + 1, count);
  }
}

Calibration Calibration::thinned(size_t most) const {
  Calibration fewer = *this;
  fewer.count = std::min(most, count);
  fewer.read = [all = *this, kept = fewer.count](size_t i) {
    return all.read(i * all.count / kept);
  };
  return fewer;
}

std::vector<Shape> shapes_of(const Sample& sample) {
  std::vector<Shape> shapes(sample.size());
  std::ranges::transform(sample, shapes.begin(), &Tensor::shape);
  return shapes;
}

Probe::Probe(GraphAt graph_at, Shows shows, const Calibration& calibration)
    : graph_at_(std::move(graph_at)), shows_(shows), running_(calibration.running) {}

std::vector<Tensor> Probe::run(const Sample& sample) {
  if (!model_ || shapes_of(sample) != shapes_) {
    shapes_ = shapes_of(sample);
    Graph graph = graph_at_(shapes_);
    if (shows_ == kEveryLayer) {
      graph.outputs.clear();
      for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
        graph.outputs.push_back({graph.nodes[id].name, id});
      }
    }
    model_.emplace(std::move(graph), running_);
  }
  return model_->run(sample, Backend::kFast);
}

}  // namespace refcnn::quantizer
