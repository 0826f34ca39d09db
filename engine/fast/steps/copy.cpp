#include "fast/steps/copy.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "fast/steps/loops.hpp"

namespace refcnn::fast {
namespace {

/// Fewer elements than these do not pay for a call.
constexpr int64_t kShortRun = 8;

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
  /// Where the runs are very short and fill a dense row, each element's source in their place.
  Offsets picks;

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
    if (source != nullptr && !picks.empty()) {
      for (const std::int32_t pick : picks) std::memcpy(row++, source + pick, sizeof(Word));
      return;
    }
    Word value;
    std::memcpy(&value, &fill, sizeof value);
    for (const Run& run : runs) {
      Word* out = row + run.to;
      if (source == nullptr || run.from == kOutside) {
        if (to_step == 1 && fill == 0 && run.length >= kShortRun) {
          std::memset(out, 0, run.length * sizeof(Word));
        } else {
          for (int64_t i = 0; i < run.length; ++i) out[i * to_step] = value;
        }
      } else if (to_step == 1 && from_step == 1 && run.length >= kShortRun) {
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
      if (!picks.empty() && row > rows.first && source == from_rows[row - 1]) {
        std::copy_n(context.at<Word>(to) + to_rows[row - 1], picks.size(),
                    context.at<Word>(to) + to_rows[row]);
        continue;
      }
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

/// Rows of `loops` are contiguous in the source, and its columns in the result.
struct Transposition {
  /// Elements on a side of a tile, whose lines all stay in the first-level cache.
  static constexpr int64_t kSide = 32;
  Loops loops;

  Views reads() const { return loops.operands(); }
  Views writes() const { return {loops.result()}; }

  void operator()(const Context& context) const {
    const int64_t columns = loops.result().shape.back(), size = loops.result().element_size();
    const int64_t down = std::max<int64_t>(loops.rows / kSide, 1),
                  across = std::max<int64_t>(columns / kSide, 1);
    const Range mine = context.share(std::ssize(loops.blocks[0]) * down * across);
    for (int64_t i = mine.first; i < mine.last; ++i) {
      // The shorter side goes first, so that the longer one is passed only once.
      const int64_t y = down < across ? i % down : i / across % down,
                    x = down < across ? i / down % across : i % across;
      const int64_t row = i / (down * across) * loops.rows + y * kSide;
      context.kernels.transpose(
          {.element_size = size,
           .in = context.bytes_at(loops.views[1]) + loops.offset(1, row, x * kSide) * size,
           .in_stride = loops.step(1),
           .out = context.bytes_at(loops.result()) + loops.offset(0, row, x * kSide) * size,
           .out_stride = loops.row_stride(0),
           .rows = y + 1 == down ? loops.rows - y * kSide : kSide,
           .columns = x + 1 == across ? columns - x * kSide : kSide});
    }
  }
};

std::optional<Transposition> as_transposition(const View& to, const View& from) {
  if (to.dtype != DType::kFloat32 && to.element_size() != 1) return std::nullopt;
  const Loops joined({to.permuted(to.memory_order()), from.permuted(to.memory_order())});
  const View& source = joined.views[1];
  const int64_t last = source.rank() - 1;
  for (int64_t axis = 0; axis < last && joined.step(0) == 1 && joined.step(1) > 1; ++axis) {
    if (source.strides[axis] != 1 ||
        std::min(source.shape[axis], source.shape[last]) * to.element_size() <
            TransposeCall::kFewestBytes)
      continue;
    Shape order = other_axes(last, {axis});
    order.insert(order.end(), {axis, last});
    Loops loops({joined.result().permuted(order), source.permuted(order)});
    if (loops.rows == source.shape[axis]) return Transposition{std::move(loops)};
  }
  return std::nullopt;
}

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

void list_picks(Copy& copy) {
  const Run& last = copy.runs.back();
  if (copy.to_step != 1 || last.to + last.length > kShortRun * std::ssize(copy.runs)) return;
  Offsets picks;
  for (const Run& run : copy.runs) {
    if (run.from == kOutside || run.to != std::ssize(picks)) return;
    for (int64_t i = 0; i < run.length; ++i)
      picks.push_back(std::int32_t(run.from + i * copy.from_step));
  }
  copy.picks = std::move(picks);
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
  list_picks(copy);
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
  if (auto turned = maps.empty() ? as_transposition(to, from) : std::nullopt)
    return builder.add(*std::move(turned),
                       {.kernel = "copy", .cycles = element_count(to.shape) / 2});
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

void add_border(ProgramBuilder& builder, const View& whole, const View& inside,
                const Shape& padding, PadMode mode) {
  IndexMaps maps = index_maps(pad_of(padding, mode), inside.shape);
  View rest = whole;
  for (int64_t axis = 2; axis < whole.rank(); ++axis) {
    const Shape map = maps[axis];
    const int64_t before = padding[axis - 2], after = before + inside.shape[axis];
    for (const Range side : {Range{0, before}, Range{after, whole.shape[axis]}}) {
      maps[axis].assign(map.begin() + side.first, map.begin() + side.last);
      if (side.size() > 0)
        add_copy(builder, rest.sliced(axis, side.first, side.size()), inside, maps);
    }
    maps[axis].assign(map.begin() + before, map.begin() + after);
    rest = rest.sliced(axis, before, inside.shape[axis]);
  }
}

View padded(ProgramBuilder& builder, const View& from, const Shape& padding, PadMode mode) {
  if (std::count(padding.begin(), padding.end(), 0) == std::ssize(padding)) return from;
  const std::optional<View> frame = builder.frame_around(from, padding);
  if (!frame) return gathered(builder, from, index_maps(pad_of(padding, mode), from.shape));
  add_border(builder, *frame, from, padding, mode);
  return *frame;
}

View row_major(ProgramBuilder& builder, const View& from) {
  const Shape dense = strides_of(from.shape);
  if (std::ranges::all_of(axis_range(0, from.rank()), [&](int64_t axis) {
        return from.shape[axis] == 1 || from.strides[axis] == dense[axis];
      })) {
    return {from.buffer, from.offset, from.shape, dense, from.dtype};
  }
  View copy = builder.allocate(from.shape, axis_range(0, from.rank()), false, from.dtype);
  add_copy(builder, copy, from);
  return copy;
}

}  // namespace refcnn::fast
