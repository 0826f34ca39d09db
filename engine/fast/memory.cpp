#include "fast/memory.hpp"

#include <algorithm>
#include <utility>

#include "core/shape.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace refcnn::fast {

namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

}  // namespace

float* FloatStore::allocate(int64_t count) {
  count = round_up(std::max<int64_t>(count, 1), kLine);
  if (count > left_) {
    left_ = std::max(count, std::clamp<int64_t>(4 * total_, 1 << 12, 1 << 24));
    total_ += left_;
    const size_t bytes = left_ * sizeof(float);
    const auto alignment = std::align_val_t(bytes >= kHugePage ? kHugePage : kLine * sizeof(float));
    next_ = static_cast<float*>(::operator new(bytes, alignment));
    blocks_.emplace_back(next_, Free{alignment, bytes});
  }
#ifdef MADV_POPULATE_WRITE
  // One call in place of a fault for each page.
  if (constexpr std::uintptr_t kPage = 4096; count * sizeof(float) > 8 * kPage) {
    const std::uintptr_t before = reinterpret_cast<std::uintptr_t>(next_) % kPage;
    madvise(reinterpret_cast<char*>(next_) - before, before + count * sizeof(float),
            MADV_POPULATE_WRITE);
  }
#endif
  left_ -= count;
  return std::exchange(next_, next_ + count);
}

void FloatStore::prefer_huge_pages() const {
#ifdef MADV_HUGEPAGE
  for (const auto& block : blocks_) {
    const size_t unused = &block == &blocks_.back() ? left_ * sizeof(float) : 0;
    const size_t bytes = (block.get_deleter().bytes - unused) / kHugePage * kHugePage;
    if (bytes > 0) madvise(block.get(), bytes, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace refcnn::fast
