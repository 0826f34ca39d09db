#include "emit/bands.hpp"

#include <algorithm>

#include "emit/quantized_layers.hpp"
#include "emit/windows.hpp"

namespace refcnn::emit {
namespace {

/// Longer bands save little more, because their rings add up.
constexpr size_t kLongestBand = 16;
/// In a shorter row, too many pixels are left over from a convolution's tiles.
constexpr int64_t kLeastWidth = 8;
/// The peak may lie this far above its least, if fewer layers are then in bands.
constexpr int64_t kSlackPercent = 10;

int64_t height_of(const Node& node) { return node.shape[2]; }

/// Which rows of its inputs a layer reads, if it can run in a band.
std::optional<Slide> row_slide(const Graph& graph, const Node& node) {
  if (node.shape.size() != 4 || node.shape[0] != 1 || node.channel_axis != 1) return std::nullopt;
  if (has_quantized_formula(node)) return Slide{height_of(node), height_of(node)};
  const std::optional<Windows> windows = windows_of(graph, node);
  if (!windows || windows->kind != Windows::kForward || std::holds_alternative<Linear>(node.op))
    return std::nullopt;
  if (graph.nodes[node.inputs[0]].shape[3] == 1) return std::nullopt;  // It runs as one row.
  const bool has_tiles = !windows->is_pool && !windows->is_depthwise();
  if (has_tiles && windows->width.outputs < kLeastWidth) return std::nullopt;
  return windows->height;
}

/// Adds a layer that makes each row as soon as it can, and keeps the rows that it needs for that.
void extend(Band& band, const Graph& graph, NodeId id, Slide slide) {
  const Node& node = graph.nodes[id];
  std::vector<BandedLayer*> sources;
  for (BandedLayer& layer : band) {
    if (std::count(node.inputs.begin(), node.inputs.end(), layer.id) > 0) sources.push_back(&layer);
  }
  BandedLayer added{id, 0, slide.stride, 1};
  for (const BandedLayer* source : sources)
    added.period = std::max(added.period, source->period * slide.stride);
  for (const BandedLayer* source : sources) {
    slide.inputs = height_of(graph.nodes[source->id]);  // One row may be broadcast.
    for (int64_t row = 0; row < slide.outputs; ++row) {
      const int64_t ready = source->delay + slide.last(row) * source->period;
      added.delay = std::max(added.delay, ready - row * added.period);
    }
  }
  for (BandedLayer* source : sources) {
    slide.inputs = height_of(graph.nodes[source->id]);
    for (int64_t row = 0; row < slide.outputs; ++row) {
      const int64_t made = (added.delay + row * added.period - source->delay) / source->period + 1;
      source->rows_held =
          std::max(source->rows_held, std::min(made, slide.inputs) - slide.first(row));
    }
  }
  band.push_back(added);
}

/// One layer alone or a band, up to the layer before `end`, and the bytes in use while it runs.
struct Stage {
  size_t end;
  int64_t bytes;
  Band band;
};

/// Estimates the workspace without the kernels' scratch, and without copies that change a layout.
class BandPlanner {
 public:
  BandPlanner(const Graph& graph, const std::vector<FusedLayer>& layers)
      : graph_(graph),
        layers_(layers),
        owner_(graph.nodes.size()),
        bytes_(graph.nodes.size()),
        last_read_(graph.nodes.size()) {
    for (size_t i = 0; i < layers.size(); ++i) {
      const Node& node = graph.nodes[layers[i].head];
      for (const NodeId input : node.inputs) last_read_[owner_[input]] = i;
      if (layers[i].residual) last_read_[owner_[*layers[i].residual]] = i;
      const bool is_view =
          std::holds_alternative<Reshape>(node.op) || std::holds_alternative<Permute>(node.op);
      owner_[layers[i].last] = is_view ? owner_[node.inputs[0]] : layers[i].last;
      if (!is_view && !node.inputs.empty())
        bytes_[layers[i].last] =
            element_count(node.shape) * int64_t(dtype_size(node.element.dtype));
    }
    for (const GraphOutput& output : graph.outputs) last_read_[owner_[output.node]] = layers.size();
  }

  std::vector<Stage> stages_from(size_t first) const {
    int64_t alive = 0;
    for (size_t i = 0; i < first; ++i)
      alive += last_read_[layers_[i].last] >= first ? bytes_[layers_[i].last] : 0;
    std::vector<Stage> stages = {{first + 1, alive + added_alone(first)}};
    Band band;
    for (size_t i = first; i < layers_.size() && band.size() < kLongestBand; ++i) {
      const std::optional<Slide> slide = row_slide(graph_, graph_.nodes[layers_[i].head]);
      if (!slide) break;
      extend(band, graph_, layers_[i].head, *slide);
      if (band.size() == 1) continue;
      Stage& stage = stages.emplace_back(Stage{i + 1, alive, band});
      for (BandedLayer& layer : stage.band) {
        const int64_t height = height_of(graph_.nodes[layer.id]);
        if (last_read_[layer.id] > i) layer.rows_held = height;
        stage.bytes += bytes_[layer.id] / height * layer.rows_held;
      }
    }
    return stages;
  }

 private:
  /// What a layer adds to the bytes in use, when it may write over its input.
  int64_t added_alone(size_t index) const {
    const Node& node = graph_.nodes[layers_[index].head];
    const int64_t own = bytes_[layers_[index].last];
    const std::optional<Windows> windows = windows_of(graph_, node);
    std::optional<int64_t> lead = windows ? overlap_lead(*windows) : std::nullopt;
    if (has_quantized_formula(node)) lead = 0;
    int64_t added = own;
    for (const NodeId input : node.inputs) {
      if (lead && last_read_[owner_[input]] == index)
        added = std::min(added, std::max(*lead, own - bytes_[owner_[input]]));
    }
    return added;
  }

  const Graph& graph_;
  const std::vector<FusedLayer>& layers_;
  /// By node: whose buffer holds its value, and that buffer's size and last reader in `layers_`.
  std::vector<NodeId> owner_;
  Shape bytes_;
  std::vector<size_t> last_read_;
};

}  // namespace

std::map<NodeId, Band> plan_bands(const Graph& graph, const std::vector<FusedLayer>& layers) {
  const BandPlanner planner(graph, layers);
  const size_t count = layers.size();
  constexpr int64_t kNever = std::numeric_limits<int64_t>::max() / 2;
  // Both searches go backwards: element i is the best for the layers from i on.
  std::vector<std::vector<Stage>> stages(count);
  Shape least_peak(count + 1, 0), fewest_banded(count + 1, 0);
  for (size_t i = count; i-- > 0;) {
    stages[i] = planner.stages_from(i);
    least_peak[i] = kNever;
    for (const Stage& stage : stages[i])
      least_peak[i] = std::min(least_peak[i], std::max(stage.bytes, least_peak[stage.end]));
  }
  const int64_t allowed = least_peak[0] + least_peak[0] * kSlackPercent / 100;
  std::vector<const Stage*> chosen(count);
  for (size_t i = count; i-- > 0;) {
    fewest_banded[i] = kNever;
    for (const Stage& stage : stages[i]) {
      const int64_t banded = std::ssize(stage.band) + fewest_banded[stage.end];
      if (stage.bytes <= allowed && banded < fewest_banded[i])
        fewest_banded[i] = banded, chosen[i] = &stage;
    }
  }
  std::map<NodeId, Band> bands;
  for (size_t i = 0; i < count; i = chosen[i]->end) {
    if (!chosen[i]->band.empty()) bands[layers[i].head] = chosen[i]->band;
  }
  return bands;
}

}  // namespace refcnn::emit
