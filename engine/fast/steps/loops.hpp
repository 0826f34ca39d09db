// Walking over the result and the operands of an elementwise step together.
#pragma once

#include <algorithm>

#include "fast/program.hpp"

namespace refcnn::fast {

/// The order of the operand with the most elements, which then need not move.
Shape common_order(const Views& operands, const Shape& shape);

/// Views of one shape, as blocks of rows of columns.
struct Loops {
  /// The result comes first. All have their axes in the order in which to visit them.
  explicit Loops(Views aligned);

  const View& result() const { return views[0]; }
  Views operands() const { return {views.begin() + 1, views.end()}; }

  bool is_one_row() const { return rows == 1 && blocks[0].size() == 1; }
  int64_t step(size_t view) const { return views[view].strides.back(); }
  int64_t row_stride(size_t view) const { return views[view].strides[views[view].rank() - 2]; }
  /// Rows are numbered through all the blocks.
  int64_t offset(size_t view, int64_t row, int64_t column) const {
    return blocks[view][row / rows] + row % rows * row_stride(view) + column * step(view);
  }

  /// Calls visit(first row, number of rows, columns) for this thread's share of each block.
  template <class Visit>
  void share(const Context& context, const Visit& visit) const {
    const int64_t length = result().shape.back();
    // Threads share the rows of all blocks, or else the one row.
    const int64_t total = rows * std::ssize(blocks[0]);
    const Range mine = total > 1 ? context.share(total) : Range{0, 1};
    const Range lines = total > 1 ? Range{0, length} : context.share(ceil_div(length, kLine));
    const Range columns{lines.first * kLine, std::min(lines.last * kLine, length)};
    for (int64_t row = mine.first, count = 0; row < mine.last; row += count) {
      count = std::min(rows - row % rows, mine.last - row);
      visit(row, count, columns);
    }
  }

  Views views;
  /// For each view, where each block starts.
  std::vector<Offsets> blocks;
  /// In one block.
  int64_t rows;
};

}  // namespace refcnn::fast
