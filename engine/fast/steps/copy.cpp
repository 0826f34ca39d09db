#include "fast/steps/copy.hpp"

#include <algorithm>
#include <bit>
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
  View to, from;
  Offsets to_rows, from_rows;
  std::vector<Run> runs;
  int64_t to_step, from_step;
  /// The bytes of one element.
  std::uint64_t fill = 0;

  Views reads() const { return {from}; }
  Views writes() const { return {to}; }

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

  template <class Word>
  void copy_row(Word* row, const Word* source) const {
    Word value;
    std::memcpy(&value, &fill, sizeof value);
    for (const Run& run : runs) {
      Word* out = row + run.to;
      if (source == nullptr || run.from == kOutside) {
        if (to_step == 1 && fill == 0) {
          std::memset(out, 0, run.length * sizeof(Word));
        } else {
          for (int64_t i = 0; i < run.length; ++i) out[i * to_step] = value;
        }
      } else if (to_step == 1 && from_step == 1) {
        std::memcpy(out, source + run.from, run.length * sizeof(Word));
      } else {
        for (int64_t i = 0; i < run.length; ++i) {
          std::memcpy(&out[i * to_step], &source[run.from + i * from_step], sizeof(Word));
        }
      }
    }
  }

  template <class Word>
  void copy_rows(const Context& context) const {
    const Range rows = context.share(std::ssize(to_rows));
    for (int64_t row = rows.first; row < rows.last; ++row) {
      const int64_t source = from_rows[row];
      copy_row(context.at<Word>(to) + to_rows[row],
               source == kOutside ? nullptr : context.at<const Word>(from) + source);
    }
  }

  void operator()(const Context& context) const {
    switch (to.element_size()) {
      case 1: return copy_rows<std::uint8_t>(context);
      case 2: return copy_rows<std::uint16_t>(context);
      case 4: return copy_rows<std::uint32_t>(context);
      default: return copy_rows<std::uint64_t>(context);
    }
  }
};

struct ChannelGather {
  View to;
  Channels from;
  Offsets to_rows, from_rows;

  Views reads() const { return from.pieces; }
  Views writes() const { return {to}; }

  void operator()(const Context& context) const {
    const Range rows = context.share(std::ssize(to_rows));
    for (int64_t row = rows.first; row < rows.last; ++row) {
      const float* in = context.at(from.view) + from_rows[row];
      float* out = context.at(to) + to_rows[row];
      for (const std::int32_t channel : *from.offsets) *out++ = in[channel];
    }
  }
};

int64_t source_offset(int64_t base, int64_t position, int64_t stride) {
  return base == kOutside || position == kOutside ? kOutside : base + position * stride;
}

Copy plan_copy(const View& to, const View& from, const IndexMaps& maps, double fill) {
  Shape order = to.memory_order();
  const int64_t inner = order.back();
  order.pop_back();
  Copy copy{.to = to,
            .from = from,
            .from_rows = {0},
            .to_step = to.strides[inner],
            .from_step = from.strides[inner]};
  copy.fill = to.dtype == DType::kFloat32 ? std::bit_cast<std::uint32_t>(static_cast<float>(fill))
                                          : static_cast<std::uint64_t>(static_cast<int64_t>(fill));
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
              double fill) {
  if (to.rank() == 0) return add_copy(builder, *to.reshaped({1}), *from.reshaped({1}));
  const char* kernel = maps.empty() ? "copy" : "gather";
  for (int64_t axis = std::ssize(maps); axis < to.rank(); ++axis) {
    maps.push_back(axis_range(0, to.shape[axis]));
  }
  Copy copy = plan_copy(to, from, maps, fill);
  const int64_t cycles = element_count(to.shape) / (copy.from_step == 1 ? 4 : 1);
  builder.add(std::move(copy), {.kernel = kernel, .cycles = cycles});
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
  builder.add(ChannelGather{to, from, to.offsets(pixel_axes), from.view.offsets(pixel_axes)},
              {.kernel = "gather channels", .cycles = element_count(to.shape)});
}

View gathered(ProgramBuilder& builder, const View& from, const IndexMaps& maps, double fill) {
  Shape shape;
  for (const Shape& map : maps) shape.push_back(std::ssize(map));
  const Shape order = from.memory_order();
  const bool pixels = !order.empty() && order.back() == 1 && shape[1] >= builder.kernels().lanes;
  View to = builder.allocate(shape, order, pixels, from.dtype);
  add_copy(builder, to, from, maps, fill);
  return to;
}

View padded(ProgramBuilder& builder, const View& from, const Shape& padding, PadMode mode) {
  if (std::count(padding.begin(), padding.end(), 0) == std::ssize(padding)) return from;
  return gathered(builder, from, index_maps(pad_of(padding, mode), from.shape));
}

}  // namespace refcnn::fast
