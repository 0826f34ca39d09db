#include "emit/band_loop.hpp"

#include <algorithm>

#include "core/format.hpp"
#include "emit/quantized_layers.hpp"
#include "emit/row_kernels.hpp"
#include "emit/tensors.hpp"

namespace refcnn::emit {
namespace {

constexpr size_t kRowAxis = 2;

/// A layer that is ready for the loop, with either a kernel or a formula.
struct Turn {
  const Node& node;
  BandedLayer timing;
  std::vector<CTensor> inputs;
  std::optional<RowKernel> kernel;
  Formula formula;
  CTensor y, traced;
};

/// The row `row` of a value that broadcasts to `shape`, or of a ring of its latest rows.
Place row_of(const CTensor& value, const Shape& shape) {
  Place place = place_over(value, shape);
  if (place.strides[kRowAxis] == 0) return place;
  const int64_t held = value.shape[value.shape.size() - 2];
  place.value.pointer = fmt::format("({} + row{} * {})", value.pointer,
                                    held < shape[kRowAxis] ? fmt::format(" % {}", held) : "",
                                    place.strides[kRowAxis]);
  return place;
}

void write_turn(Writer& writer, Tracing& tracing, const Turn& turn, const CTensor& scratch) {
  const Shape& shape = turn.node.shape;
  Shape row_shape = shape;
  row_shape[kRowAxis] = 1;
  writer.open(fmt::format("if (is_due(&row, step, {}, {}, {}))", turn.timing.delay,
                          turn.timing.period, shape[kRowAxis]),
              {"is_due"});
  if (turn.kernel) {
    turn.kernel->call(writer, turn.y, turn.inputs[0], scratch, "row", 1);
  } else {
    std::vector<Place> operands;
    for (const CTensor& input : turn.inputs) operands.push_back(row_of(input, shape));
    each_element(writer, row_of(turn.y, shape), turn.formula, operands, row_shape);
  }
  tracing.collect(row_of(turn.traced, shape), row_of(turn.y, shape), row_shape);
  writer.close();
}

}  // namespace

std::string layer_summary(const Node& node) {
  return fmt::format("{}: {}, {}", node.name, op_name(node.op), shape_text(node.shape));
}

void write_band(Writer& writer, Tracing& tracing, const Graph& graph, const Band& band,
                std::vector<CTensor>& values) {
  const Shape order = channels_last_order(4);
  std::vector<Turn> turns;
  int64_t scratch_words = 0, steps = 0;
  for (const BandedLayer& layer : band) {
    const Node& node = graph.nodes[layer.id];
    const int64_t rows = node.shape[kRowAxis];
    writer.begin(node.name, fmt::format("{}, with {} of {} rows held", layer_summary(node),
                                        layer.rows_held, rows));
    Turn& turn = turns.emplace_back(Turn{node, layer});
    for (const NodeId input : node.inputs) turn.inputs.push_back(values[input]);
    if (const std::optional<Windows> windows = windows_of(graph, node)) {
      turn.inputs[0] = arranged(writer, turn.inputs[0], order);
      turn.kernel = define_row_kernel(writer, graph, node, *windows,
                                      {turn.inputs[0].shape[kRowAxis], layer.rows_held, 1});
      scratch_words = std::max(scratch_words, turn.kernel->scratch_words);
    } else {
      turn.formula = quantized_formula(writer, graph, node);
    }
    Shape held = node.shape;
    held[kRowAxis] = layer.rows_held;
    turn.y = values[layer.id] = writer.allocate(held, order, node.element.dtype);
    turn.traced = tracing.collector(node.shape, node.element.dtype);
    steps = std::max(steps, layer.delay + (rows - 1) * layer.period + 1);
  }

  const std::string name = turns.front().node.name + " to " + turns.back().node.name;
  writer.begin(name, "The layers from " + name + " take turns, a row at a time");
  const CTensor scratch = scratch_words > 0 ? writer.scratch(scratch_words) : CTensor();
  writer.open(fmt::format("for (long step = 0, row; step < {}; ++step)", steps));
  for (const Turn& turn : turns) write_turn(writer, tracing, turn, scratch);
  writer.close();
  for (const Turn& turn : turns) tracing.dump(turn.node.name, turn.traced);
  tracing.end_band();
}

}  // namespace refcnn::emit
