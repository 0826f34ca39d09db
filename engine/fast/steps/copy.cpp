#include "fast/steps/copy.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace refcnn::fast {
namespace {

/// Evenly spaced elements of the innermost axes. `from` is kOutside for the fill value.
struct Run {
  int64_t to, from, length;
};

/// A copy as rows that all consist of the same runs.
struct Copy {
  Offsets to_rows, from_rows;
  std::vector<Run> runs;
  int64_t to_step, from_step;
  float fill;

  void append(const Run& run) {
    if (!runs.empty()) {
      Run& last = runs.back();
      const bool continues = last.from == kOutside
                                 ? run.from == kOutside
                                 : run.from == last.from + last.length * from_step;
      if (continues && run.to == last.to + last.length * to_step) {
        last.length += run.length;
        return;
      }
    }
    runs.push_back(run);
  }

  void copy_row(float* to, const float* from) const {
    for (const Run& run : runs) {
      float* out = to + run.to;
      if (from == nullptr || run.from == kOutside) {
        if (to_step == 1 && fill == 0 && !std::signbit(fill)) {
          std::memset(out, 0, run.length * sizeof(float));
        } else {
          for (int64_t i = 0; i < run.length; ++i) out[i * to_step] = fill;
        }
      } else if (to_step == 1 && from_step == 1) {
        std::memcpy(out, from + run.from, run.length * sizeof(float));
      } else {
        for (int64_t i = 0; i < run.length; ++i) out[i * to_step] = from[run.from + i * from_step];
      }
    }
  }
};

int64_t source_offset(int64_t base, int64_t position, int64_t stride) {
  return base == kOutside || position == kOutside ? kOutside : base + position * stride;
}

Copy plan_copy(const View& to, const View& from, const IndexMaps& maps, float fill) {
  Shape order = to.memory_order();
  const int64_t inner = order.back();
  order.pop_back();
  Copy copy{{}, {0}, {}, to.strides[inner], from.strides[inner], fill};
  for (int64_t i = 0; i < to.shape[inner]; ++i) {
    copy.append({i * copy.to_step, source_offset(0, maps[inner][i], copy.from_step), 1});
  }
  // Short rows take in the next axis, where their runs often join up.
  if (!order.empty() && to.shape[inner] < (copy.from_step == 1 ? 128 : 16)) {
    const int64_t next = order.back();
    order.pop_back();
    const std::vector<Run> runs = std::exchange(copy.runs, {});
    for (int64_t i = 0; i < to.shape[next]; ++i) {
      for (const Run& run : runs) {
        copy.append({run.to + i * to.strides[next],
                     source_offset(run.from, maps[next][i], from.strides[next]), run.length});
      }
    }
  }
  // In the source's order, so that a transposition uses each cache line before it is evicted.
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return from.strides[a] > from.strides[b]; });
  copy.to_rows = to.offsets(order);
  for (const int64_t axis : order) {
    Offsets rows;
    for (const int64_t base : copy.from_rows) {
      for (const int64_t position : maps[axis]) {
        rows.push_back(
            static_cast<std::int32_t>(source_offset(base, position, from.strides[axis])));
      }
    }
    copy.from_rows = std::move(rows);
  }
  return copy;
}

}  // namespace

void add_copy(ProgramBuilder& builder, const View& to, const View& from, IndexMaps maps,
              float fill) {
  if (to.rank() == 0) return add_copy(builder, *to.reshaped({1}), *from.reshaped({1}));
  const char* kernel = maps.empty() ? "copy" : "gather";
  for (int64_t axis = std::ssize(maps); axis < to.rank(); ++axis) {
    maps.push_back(axis_range(0, to.shape[axis]));
  }
  Copy copy = plan_copy(to, from, maps, fill);
  const int64_t cycles = element_count(to.shape) / (copy.from_step == 1 ? 4 : 1);
  const auto run = [to, from, copy = std::move(copy)](const Context& context) {
    const Range rows = context.share(std::ssize(copy.to_rows));
    for (int64_t row = rows.first; row < rows.last; ++row) {
      const int64_t source = copy.from_rows[row];
      copy.copy_row(context.at(to) + copy.to_rows[row],
                    source == kOutside ? nullptr : context.at(from) + source);
    }
  };
  builder.add({{"", kernel}, run, cycles}, {to, from});
}

void add_concatenation(ProgramBuilder& builder, const View& to, const std::vector<View>& parts,
                       int64_t axis) {
  int64_t first = 0;
  for (const View& part : parts) {
    add_copy(builder, to.sliced(axis, first, part.shape[axis]), part);
    first += part.shape[axis];
  }
}

void add_channel_gather(ProgramBuilder& builder, const View& to, const Channels& from) {
  const Shape pixel_axes = other_axes(to.rank(), {1});
  const auto run = [to, source = from.view, channels = from.offsets,
                    to_rows = to.offsets(pixel_axes),
                    from_rows = from.view.offsets(pixel_axes)](const Context& context) {
    const Range rows = context.share(std::ssize(to_rows));
    for (int64_t row = rows.first; row < rows.last; ++row) {
      const float* in = context.at(source) + from_rows[row];
      float* out = context.at(to) + to_rows[row];
      for (const std::int32_t channel : *channels) *out++ = in[channel];
    }
  };
  std::vector<View> used = from.pieces;
  used.push_back(to);
  builder.add({{"", "gather channels"}, run, element_count(to.shape)}, used);
}

View gathered(ProgramBuilder& builder, const View& from, const IndexMaps& maps, float fill) {
  Shape shape;
  for (const Shape& map : maps) shape.push_back(std::ssize(map));
  const Shape order = from.memory_order();
  const bool pixels = !order.empty() && order.back() == 1 && shape[1] >= builder.kernels().lanes;
  View to = builder.allocate(shape, order, pixels);
  add_copy(builder, to, from, maps, fill);
  return to;
}

View padded(ProgramBuilder& builder, const View& from, const Shape& padding, PadMode mode) {
  if (std::count(padding.begin(), padding.end(), 0) == std::ssize(padding)) return from;
  return gathered(builder, from, index_maps(pad_of(padding, mode), from.shape));
}

}  // namespace refcnn::fast
