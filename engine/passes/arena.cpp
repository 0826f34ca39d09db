#include "passes/arena.hpp"

#include <algorithm>
#include <numeric>

namespace refcnn {

// Largest first, each at the lowest offset that is free for all its life. For networks this comes
// close to the bound that the largest set of buffers alive at once gives.
ArenaLayout plan_arena(const std::vector<Lifetime>& buffers) {
  std::vector<std::size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](auto a, auto b) { return buffers[a].size > buffers[b].size; });

  ArenaLayout layout{std::vector<std::int64_t>(buffers.size())};
  std::vector<std::size_t> placed;  // By offset.
  for (const std::size_t index : order) {
    const Lifetime& buffer = buffers[index];
    std::int64_t offset = 0;
    for (const std::size_t other : placed) {
      if (buffers[other].last < buffer.first || buffers[other].first > buffer.last) continue;
      if (offset + buffer.size <= layout.offsets[other]) break;
      offset = std::max(offset, layout.offsets[other] + buffers[other].size);
    }
    layout.offsets[index] = offset;
    layout.size = std::max(layout.size, offset + buffer.size);
    placed.insert(std::partition_point(placed.begin(), placed.end(),
                                       [&](auto other) { return layout.offsets[other] <= offset; }),
                  index);
  }
  return layout;
}

}  // namespace refcnn
