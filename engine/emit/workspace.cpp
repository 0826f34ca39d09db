#include "emit/workspace.hpp"

#include <algorithm>
#include <numeric>

namespace refcnn::emit {
namespace {

/// From the first byte up to the second.
using Extent = std::pair<int64_t, int64_t>;

class WorkspacePlanner {
 public:
  WorkspacePlanner(const std::vector<Buffer>& buffers, int64_t real_bytes)
      : buffers_(buffers), real_bytes_(real_bytes) {}

  /// Puts each buffer in turn at the lowest offset that is free for it.
  Workspace placed(const std::vector<int>& order) const {
    Workspace layout{Shape(buffers_.size())};
    for (auto next = order.begin(); next != order.end(); ++next) {
      std::vector<Extent> barred;
      for (auto other = order.begin(); other != next; ++other) {
        if (!compete(buffers_[*next], buffers_[*other])) continue;
        const int64_t at = layout.offsets[*other];
        barred.emplace_back(at - distance(*next, *other) + 1, at + distance(*other, *next));
      }
      std::sort(barred.begin(), barred.end());
      int64_t& offset = layout.offsets[*next];
      for (const auto& [start, end] : barred) {
        if (offset >= start) offset = std::max(offset, round_up(end, alignment(*next)));
      }
      layout.bytes = std::max(layout.bytes, offset + buffers_[*next].bytes);
    }
    return layout;
  }

  int64_t bytes_in_use(const Workspace& layout, int statement) const {
    std::vector<Extent> used;
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].first <= statement && statement <= buffers_[i].last)
        used.emplace_back(layout.offsets[i], layout.offsets[i] + buffers_[i].bytes);
    }
    std::sort(used.begin(), used.end());
    int64_t bytes = 0, counted = 0;
    for (const auto& [start, end] : used) {
      bytes += std::max(end, counted) - std::max(start, counted);
      counted = std::max(counted, end);
    }
    return bytes;
  }

 private:
  /// C lets a compiler assume that pointers to different types never meet, unless one is to bytes.
  static bool compete(const Buffer& a, const Buffer& b) {
    return (a.first <= b.last && b.first <= a.last) ||
           (a.dtype != b.dtype && dtype_size(a.dtype) > 1 && dtype_size(b.dtype) > 1);
  }

  /// How far below `upper` the buffer `lower` must start.
  int64_t distance(int lower, int upper) const {
    const Buffer& own = buffers_[lower];
    const auto lead = own.leads.find(upper);
    const bool overlaps = lead != own.leads.end() && buffers_[upper].last == own.first;
    return overlaps ? std::min(lead->second, own.bytes) : own.bytes;
  }

  /// At least a word, because kernels read bytes four at a time.
  int64_t alignment(int index) const {
    const DType dtype = buffers_[index].dtype;
    return dtype == DType::kFloat32 ? real_bytes_
                                    : std::max<int64_t>(int64_t(dtype_size(dtype)), 4);
  }

  const std::vector<Buffer>& buffers_;
  int64_t real_bytes_;
};

}  // namespace

Workspace plan_workspace(const std::vector<Buffer>& buffers, int64_t real_bytes) {
  const WorkspacePlanner planner(buffers, real_bytes);
  std::vector<int> in_time;
  for (int i = 0; i < std::ssize(buffers); ++i) {
    if (buffers[i].bytes > 0) in_time.push_back(i);
  }
  const auto sorted = [&](std::vector<int> order, auto key) {
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return key(buffers[a]) > key(buffers[b]); });
    return order;
  };
  const auto size = [](const Buffer& buffer) { return buffer.bytes; };
  const auto is_bytes = [](const Buffer& buffer) { return dtype_size(buffer.dtype) == 1; };
  // Largest first suits most networks. Latest first suits a chain of layers in place, each of which
  // starts a little below its input.
  const std::vector<int> backwards(in_time.rbegin(), in_time.rend());
  Workspace best = planner.placed(sorted(in_time, size));
  for (const std::vector<int>& order : {sorted(backwards, size), sorted(backwards, is_bytes)}) {
    if (Workspace other = planner.placed(order); other.bytes < best.bytes) best = std::move(other);
  }
  int64_t most = 0;
  for (const int index : in_time) {
    const int64_t used = planner.bytes_in_use(best, buffers[index].first);
    if (used > most) most = used, best.fullest = buffers[index].first;
  }
  return best;
}

}  // namespace refcnn::emit
