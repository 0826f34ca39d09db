#include "fast/memory.hpp"

#include <algorithm>
#include <utility>

#include "core/shape.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace refcnn::fast {

float* FloatStore::allocate(int64_t count) {
  count = round_up(std::max<int64_t>(count, 1), kLine);
  if (count > left_) {
    constexpr int64_t kHugePage = int64_t{2} << 20;
    int64_t bytes = std::max(count, std::clamp<int64_t>(4 * total_, 1 << 12, 1 << 24)) * 4;
    const bool huge = bytes >= kHugePage / 4;
    if (huge) bytes = round_up(bytes, kHugePage);
    const auto alignment = std::align_val_t(huge ? kHugePage : kLine * 4);
    next_ =
        blocks_.emplace_back(static_cast<float*>(::operator new(bytes, alignment)), Free{alignment})
            .get();
    left_ = bytes / 4;
    total_ += left_;
#ifdef __linux__
    if (huge) madvise(next_, bytes, MADV_HUGEPAGE);
#endif
  }
  left_ -= count;
  return std::exchange(next_, next_ + count);
}

}  // namespace refcnn::fast
