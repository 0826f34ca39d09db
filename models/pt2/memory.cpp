#include "models/pt2/memory.hpp"

#include <set>

#include "core/fail.hpp"
#include "graph/geometry.hpp"
#include "graph/shapes.hpp"

namespace refcnn {

TensorId Memory::fresh(Value value, std::string key) {
  const auto id = static_cast<TensorId>(slots_.size());
  slots_.push_back({.value = std::move(value), .owner = id, .base = id, .key = std::move(key)});
  return id;
}

TensorId Memory::view(TensorId base, Op op, bool certain) {
  resolve(op, {read(base).shape});
  const auto id = static_cast<TensorId>(slots_.size());
  slots_.push_back({math_.apply(op, {read(base)}), owner(base), base, op, certain});
  slots_[owner(id)].views.push_back(id);
  return id;
}

const Value& Memory::read(TensorId id) const {
  if (!slots_[id].known) {
    fail(
        "it reads a tensor that an in-place operation may have changed through a view. Use "
        "clone(), or save the program after run_decompositions()");
  }
  return slots_[id].value;
}

std::optional<Value> Memory::written_back(const Slot& view) {
  const Slot& base = slots_[view.base];
  if (!view.certain || !view.known || !base.known) return std::nullopt;
  if (view.value.size() == 0) return base.value;
  if (std::holds_alternative<Unary>(view.op)) return view.value;
  if (std::holds_alternative<Reshape>(view.op)) return math_.reshape(view.value, base.value.shape);
  if (const auto* permute = std::get_if<Permute>(&view.op)) {
    Shape inverse(permute->dims.size());
    for (int64_t axis = 0; axis < std::ssize(inverse); ++axis) inverse[permute->dims[axis]] = axis;
    return math_.permute(view.value, inverse);
  }
  const auto* slice = std::get_if<Slice>(&view.op);
  if (slice == nullptr) return std::nullopt;
  for (const int64_t size : base.value.shape) math_.spend(size);
  const Shape positions = index_maps(*slice, base.value.shape)[slice->dim];
  return math_.scatter(base.value, slice->dim, positions, view.value);
}

void Memory::write(TensorId id, Value value) {
  if (value.shape != read(id).shape) {
    fail("it writes {} in place of {}", shape_text(value.shape), shape_text(read(id).shape));
  }
  slots_[id].value = std::move(value);
  std::set<TensorId> written = {id};
  for (TensorId at = id; at != owner(id); at = slots_[at].base) {
    const std::optional<Value> whole = written_back(slots_[at]);
    Slot& base = slots_[slots_[at].base];
    base.known = whole.has_value();
    if (whole) base.value = *whole;
    written.insert(slots_[at].base);
  }
  const Slot& root = slots_[owner(id)];
  if (!root.key.empty()) {
    fail("it changes the stored tensor '{}', but a model keeps no state between calls", root.key);
  }
  math_.spend(16 * std::ssize(root.views));
  for (const TensorId other : root.views) {
    if (written.contains(other)) continue;
    Slot& view = slots_[other];
    view.known = view.known && view.certain && slots_[view.base].known;
    if (view.known) view.value = math_.apply(view.op, {slots_[view.base].value});
  }
}

}  // namespace refcnn
