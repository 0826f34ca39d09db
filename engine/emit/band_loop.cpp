#include "emit/band_loop.hpp"

#include <algorithm>

#include "core/format.hpp"
#include "emit/quantized_layers.hpp"
#include "emit/row_kernels.hpp"
#include "emit/tensors.hpp"

namespace refcnn::emit {
namespace {

constexpr size_t kRowAxis = 2;

/// A caller's input whose channels are not innermost. Its rows are rearranged as they are needed.
struct Feed {
  CTensor source;
  /// Output row r needs the rows before r * stride + reach.
  int64_t stride, reach;
};

/// A layer that is ready for the loop, with either a kernel or a formula.
struct Turn {
  const Node& node;
  BandedLayer timing;
  std::vector<CTensor> inputs;
  std::optional<RowKernel> kernel;
  Formula formula;
  CTensor y, traced;
  std::optional<Feed> feed;
};

/// The row `row` of a value that broadcasts to `shape`, or of a ring of its latest rows.
Place row_of(const CTensor& value, const Shape& shape, const char* row = "row") {
  Place place = place_over(value, shape);
  if (place.strides[kRowAxis] == 0) return place;
  const int64_t held = value.shape[value.shape.size() - 2];
  place.value.pointer = fmt::format("({} + {}{} * {})", value.pointer, row,
                                    held < shape[kRowAxis] ? fmt::format(" % {}", held) : "",
                                    place.strides[kRowAxis]);
  return place;
}

/// Gives a kernel its input with the channels innermost, without a whole copy of the caller's.
void arrange_input(Writer& writer, Turn& turn, const Slide& rows) {
  const Shape order = channels_last_order(4);
  CTensor& x = turn.inputs[0];
  if (x.buffer >= 0 || x.lies_as(order)) {
    x = arranged(writer, x, order);
    return;
  }
  const int64_t span = std::max((rows.kernel - 1) * rows.dilation + 1, rows.padding);
  turn.feed = Feed{x, rows.stride, span - rows.padding};
  Shape held = x.shape;
  held[kRowAxis] = std::min(span, rows.inputs);
  x = writer.allocate(held, order, x.dtype);
}

void write_feed(Writer& writer, const Feed& feed, const CTensor& ring) {
  const Shape& shape = feed.source.shape;
  Shape row_shape = shape;
  row_shape[kRowAxis] = 1;
  writer.open(fmt::format("for (long line = row == 0 ? 0 : (row - 1) * {0} + {1}; line < row * {0} "
                          "+ {1} && line < {2};"
                          " ++line)",
                          feed.stride, feed.reach, shape[kRowAxis]),
              {});
  copy(writer, row_of(ring, shape, "line"), row_of(feed.source, shape, "line"), row_shape);
  writer.close();
}

void write_turn(Writer& writer, Tracing& tracing, const Turn& turn, const CTensor& scratch) {
  const Shape& shape = turn.node.shape;
  Shape row_shape = shape;
  row_shape[kRowAxis] = 1;
  writer.open(fmt::format("if (is_due(&row, step, {}, {}, {}))", turn.timing.delay,
                          turn.timing.period, shape[kRowAxis]),
              {"is_due"});
  if (turn.feed) write_feed(writer, *turn.feed, turn.inputs[0]);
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
      arrange_input(writer, turn, windows->height);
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
