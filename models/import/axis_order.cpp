// How the tracer follows a source that orders a map's axes in another way than the graph does.
//
// A value keeps the graph's order from one convolution to the next. The layers between are moved
// onto its axes, and only one that cannot be, such as a flatten, gets a Permute before it.
#include <algorithm>
#include <numeric>

#include "graph/shapes.hpp"
#include "models/compositions.hpp"
#include "models/import/tracer.hpp"

namespace refcnn {
namespace {

Shape natural_order(int64_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// Element i of the result is `values[order[i]]`.
Shape picked(const Shape& values, const Shape& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(values[axis]);
  return result;
}

Shape inverse_of(const Shape& order) {
  Shape inverse(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

/// Moves a resolved op from the source's axes to the node's. False for one that cannot be moved.
struct MoveAxes {
  const Shape& order;

  bool move(int64_t& axis) const {
    axis = order[axis];
    return true;
  }

  bool operator()(auto& op) const { return op.kTraits.role == Role::kElementwise; }
  bool operator()(Concat& op) const { return move(op.dim); }
  bool operator()(Slice& op) const { return move(op.dim); }
  bool operator()(IndexSelect& op) const { return move(op.dim); }
  bool operator()(Softmax& op) const { return move(op.dim); }

  bool operator()(Reduce& op) const {
    op.dim = picked(order, op.dim);
    return true;
  }

  bool operator()(Pad& op) const {
    op.before = picked(op.before, inverse_of(order));
    op.after = picked(op.after, inverse_of(order));
    return true;
  }
};

/// The order of the axes that are left where `op` has dropped those that it mixes.
Shape order_after(const Op& op, Shape order) {
  const auto rank = std::ssize(order);
  std::erase_if(order, [&](int64_t axis) { return mixes_axis(op, axis, rank); });
  const Shape kept = order;
  for (int64_t& axis : order) {
    axis = std::count_if(kept.begin(), kept.end(), [&](int64_t other) { return other < axis; });
  }
  return order;
}

}  // namespace

Value Tracer::stored_in(Value value, const Shape& order) {
  const auto rank = order.empty() ? value.rank() : std::ssize(order);
  if (value.source_order.empty() && (order.empty() || value.rank() == 0)) return value;
  if (value.rank() < rank) {
    Shape aligned = value.shape;
    aligned.insert(aligned.begin(), rank - value.rank(), 1);
    value = apply_plain(reshape_to(aligned), {stored_in(value, {})});
  }
  const Shape held = value.source_order.empty() ? natural_order(rank) : value.source_order;
  const Shape dims = order.empty() ? held : picked(held, inverse_of(order));
  value.shape = picked(value.shape, inverse_of(held));
  value.source_order.clear();
  if (dims == natural_order(rank)) return value;
  if (value.is_constant()) return apply_plain(Permute{dims}, {value});
  const std::pair key(value.node, dims);
  if (!permuted_.contains(key)) {
    const NodeId node = (permuted_[key] = apply_plain(Permute{dims}, {value})).node;
    nodes_[node].source_order = order;
  }
  return permuted_[key];
}

Value Tracer::seen_in(Value stored, const Shape& order) {
  if (order == natural_order(stored.rank())) return stored;
  if (stored.is_constant()) return apply_plain(Permute{order}, {stored});
  stored.shape = picked(stored.shape, order);
  stored.source_order = nodes_[stored.node].source_order = order;
  return stored;
}

Value Tracer::apply_channels_last(Op op, const Value& x) {
  Shape order = natural_order(x.rank());
  if (x.rank() > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return seen_in(apply_plain(std::move(op), {stored_in(x, x.rank() > 2 ? order : Shape())}), order);
}

Value Tracer::apply_reordered(Op op, const std::vector<Value>& inputs, const Shape& order) {
  std::vector<Shape> shapes;
  for (const Value& input : inputs) shapes.push_back(input.shape);
  const bool adds_axes = resolve(op, shapes).size() > order.size();
  const bool moved = !adds_axes && std::visit(MoveAxes{order}, op);
  std::vector<Value> stored;
  for (const Value& input : inputs) stored.push_back(stored_in(input, moved ? order : Shape()));
  Value result = apply_plain(op, stored);
  if (!moved) return result;
  return seen_in(result, result.rank() == std::ssize(order) ? order : order_after(op, order));
}

Value Tracer::apply(Op op, const std::vector<Value>& inputs) {
  for (const Value& input : inputs) {
    if (!input.source_order.empty())
      return apply_reordered(std::move(op), inputs, input.source_order);
  }
  return apply_plain(std::move(op), inputs);
}

}  // namespace refcnn
