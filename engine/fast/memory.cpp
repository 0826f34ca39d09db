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

void* Store::allocate_bytes(int64_t count) {
  count = round_up(std::max<int64_t>(count, 1), kLineBytes);
  if (count > left_) {
    left_ = std::max(count, std::clamp<int64_t>(4 * total_, 1 << 14, 1 << 26));
    total_ += left_;
    const size_t bytes = left_;
    const auto alignment = std::align_val_t(bytes >= kHugePage ? kHugePage : kLineBytes);
    next_ = static_cast<std::byte*>(::operator new(bytes, alignment));
    blocks_.emplace_back(next_, Free{alignment, bytes});
  }
#ifdef MADV_POPULATE_WRITE
  // One call in place of a fault for each page.
  if (constexpr int64_t kPage = 4096; count > 8 * kPage) {
    const std::uintptr_t before = reinterpret_cast<std::uintptr_t>(next_) % kPage;
    madvise(next_ - before, before + count, MADV_POPULATE_WRITE);
  }
#endif
  left_ -= count;
  used_ += count;
  return std::exchange(next_, next_ + count);
}

void Store::prefer_huge_pages() const {
#ifdef MADV_HUGEPAGE
  for (const auto& block : blocks_) {
    const size_t unused = &block == &blocks_.back() ? left_ : 0;
    const size_t bytes = (block.get_deleter().bytes - unused) / kHugePage * kHugePage;
    if (bytes > 0) madvise(block.get(), bytes, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace refcnn::fast
