#include "emit/tensors.hpp"

#include <algorithm>
#include "core/format.hpp"

namespace refcnn::emit {
namespace {

std::string pointer_to(Writer& writer, const Place& place) {
  return writer.use(place.value) + (place.offset != 0 ? fmt::format(" + {}", place.offset) : "");
}

std::string define_taps(Writer& writer, const Taps& taps, int64_t inputs, bool largest) {
  Shape first = {0};
  Shape index;
  std::vector<double> weights;
  for (const std::vector<Tap>& position : taps) {
    for (const Tap& tap : position) {
      index.push_back(tap.index);
      weights.push_back(tap.weight);
    }
    first.push_back(std::ssize(index));
  }
  // C has no empty arrays.
  index.resize(std::max<size_t>(index.size(), 1));
  weights.resize(index.size());
  const std::string firsts = writer.table("first", first);
  const std::string indices = writer.table("index", index);
  const std::string factors =
      largest ? "0" : writer.constant("factor", {std::ssize(weights)}, weights).pointer;
  return "&" + writer.define("taps", "taps",
                             fmt::format("{{{}, {}, {},\n      {}, {}}}", inputs, taps.size(),
                                         firsts, indices, factors));
}

/// One axis after another, through a table of offsets in which -1 stands for the fill value.
CTensor gathered_integers(Writer& writer, CTensor x, const IndexMaps& maps, int64_t fill) {
  for (size_t axis = 0; axis < maps.size(); ++axis) {
    if (maps[axis] == plain_order(x.shape[axis])) continue;
    Shape shape = x.shape, along(shape.size(), 0), offsets = maps[axis];
    shape[axis] = std::ssize(offsets);
    along[axis] = 1;
    Place line{x, 0, x.strides()};
    for (int64_t& offset : offsets) offset *= offset == kOutside ? 1 : line.strides[axis];
    line.strides[axis] = 0;
    const Place table{{writer.table("offset", offsets)}, 0, along};
    x = writer.allocate(shape, x.order, x.dtype);
    each_element(writer, {x, 0, x.strides()},
                 {fmt::format("{{1}} < 0 ? {} : (&{{0}})[{{1}}]", integer_literal(fill))},
                 {line, table}, shape);
  }
  return x;
}

}  // namespace

void combine(Writer& writer, const std::string& function, const CTensor& y, const CTensor& a,
             const CTensor& b, const Shape& shape) {
  const Shape y_strides = place_over(y, shape).strides;
  const Shape a_strides = place_over(a, shape).strides;
  const Shape b_strides = place_over(b, shape).strides;
  std::vector<Axis> axes;
  for (const int64_t axis : y.order) {
    axes.push_back({shape[axis], y_strides[axis], a_strides[axis], b_strides[axis]});
  }
  writer.each_row(function, writer.use(y), writer.use(a), writer.use(b), axes);
}

void copy(Writer& writer, const Place& to, const Place& from, const Shape& shape) {
  if (!to.value.is_real() || !from.value.is_real())
    return each_element(writer, to, {"{0}"}, {from}, shape);
  std::vector<Axis> axes;
  for (const int64_t axis : to.value.order) {
    axes.push_back({shape[axis], to.strides[axis], from.strides[axis], 0});
  }
  const std::string source = pointer_to(writer, from);
  writer.each_row("copy", pointer_to(writer, to), source, source, axes);
}

void copy(Writer& writer, const CTensor& to, const CTensor& from) {
  copy(writer, {to, 0, to.strides()}, {from, 0, from.strides()}, to.shape);
}

CTensor arranged(Writer& writer, CTensor value, const Shape& order) {
  if (value.lies_as(order)) {
    value.order = order;
    return value;
  }
  CTensor result = writer.allocate(value.shape, order, value.dtype);
  copy(writer, result, value);
  return result;
}

void activate(Writer& writer, const Unary& op, const CTensor& y, const CTensor& x) {
  if (op.kind == Unary::kIdentity) return;
  std::vector<std::string> arguments = {writer.use(y), writer.use(x), std::to_string(x.size())};
  Unary::fields(
      op, [&](const char* /*name*/, double value) { arguments.push_back(writer.number(value)); });
  writer.call(fmt::format("apply_{}", op_name(op)), arguments);
}

CTensor resampled(Writer& writer, CTensor x, const std::vector<Taps>& taps, bool largest,
                  double empty) {
  const auto changes = [&](size_t place) {
    return place < x.order.size() && !is_identity(taps[x.order[place]], x.shape[x.order[place]]);
  };
  // The kernel takes two axes that are neighbours in memory, which is all that a 2-D layer needs.
  for (size_t place = 0; place < x.order.size(); ++place) {
    if (!changes(place)) continue;
    const size_t end = place + (changes(place + 1) ? 2 : 1);
    Shape shape = x.shape;
    int64_t outer = 1;
    std::vector<std::string> tables;
    for (size_t i = 0; i < end; ++i) {
      const int64_t axis = x.order[i];
      if (i < place) {
        outer *= shape[axis];
        continue;
      }
      tables.push_back(define_taps(writer, taps[axis], shape[axis], largest));
      shape[axis] = std::ssize(taps[axis]);
    }
    if (tables.size() == 1) tables.push_back(define_taps(writer, {{{0, 1}}}, 1, largest));
    const CTensor y = writer.allocate(shape, x.order);
    writer.call("resample",
                {writer.use(y), writer.use(x), std::to_string(outer), tables[0], tables[1],
                 std::to_string(x.strides()[x.order[end - 1]]), writer.number(empty)});
    x = y;
    place = end - 1;
  }
  return x;
}

CTensor gathered(Writer& writer, const CTensor& x, const IndexMaps& maps, double fill) {
  if (!x.is_real()) return gathered_integers(writer, x, maps, static_cast<int64_t>(fill));
  std::vector<Taps> taps(maps.size());
  for (size_t axis = 0; axis < maps.size(); ++axis) {
    for (const int64_t index : maps[axis]) {
      taps[axis].push_back(index == kOutside ? std::vector<Tap>() : std::vector<Tap>{{index, 1}});
    }
  }
  return resampled(writer, x, taps, true, fill);
}

}  // namespace refcnn::emit
