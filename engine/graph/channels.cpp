#include "graph/channels.hpp"

namespace refcnn {
namespace {

constexpr size_t kLeastRankOfMap = 3;

/// The axis of `to` that a reshape makes of this whole axis of `from`.
std::optional<int64_t> reshaped_axis(const Shape& from, int64_t axis, const Shape& to) {
  for (int64_t other = 1; from[axis] > 1 && other < std::ssize(to); ++other) {
    if (to[other] == from[axis] && element_count(to, 0, other) == element_count(from, 0, axis)) {
      return other;
    }
  }
  return std::nullopt;
}

/// Gives `to` the channel axis of `from`, where `op` leads from one to the other.
void carry(const Op& op, const Node& from, Node& to, bool forwards) {
  if (!from.channel_axis || to.channel_axis || to.shape.size() < kLeastRankOfMap) return;
  const int64_t axis = *from.channel_axis;
  if (const auto* permute = std::get_if<Permute>(&op)) {
    const Shape& dims = permute->dims;
    to.channel_axis =
        forwards ? std::find(dims.begin(), dims.end(), axis) - dims.begin() : dims[axis];
  } else if (std::holds_alternative<Reshape>(op)) {
    to.channel_axis = reshaped_axis(from.shape, axis, to.shape);
  } else if (from.shape.size() == to.shape.size()) {
    to.channel_axis = axis;
  }
}

bool is_picture_depth(int64_t size) { return size == 1 || size == 3; }

/// For a value that no layer says anything about.
int64_t likely_channel_axis(const Shape& shape) {
  return shape.size() == 4 && !is_picture_depth(shape[1]) && is_picture_depth(shape[3]) ? 3 : 1;
}

}  // namespace

void find_channel_axes(Graph& graph) {
  std::vector<Node>& nodes = graph.nodes;
  for (Node& node : nodes) {
    if (!traits_of(node.op).channels_first || node.shape.size() < kLeastRankOfMap) continue;
    node.channel_axis = nodes[node.inputs[0]].channel_axis = 1;
  }
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    for (const NodeId input : node->inputs) carry(node->op, *node, nodes[input], false);
  }
  for (Node& node : nodes) {
    for (const NodeId input : node.inputs) carry(node.op, nodes[input], node, true);
  }
  for (Node& node : nodes) {
    if (node.shape.size() < kLeastRankOfMap) continue;
    const int64_t likely = likely_channel_axis(node.shape);
    // A network may normalise a picture's rows or columns first. It still takes a picture.
    const bool is_picture = std::holds_alternative<Input>(node.op) && node.shape.size() == 4 &&
                            is_picture_depth(node.shape[likely]);
    if (!node.channel_axis || (is_picture && !is_picture_depth(node.shape[*node.channel_axis]))) {
      node.channel_axis = likely;
    }
  }
}

}  // namespace refcnn
