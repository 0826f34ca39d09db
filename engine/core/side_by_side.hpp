// Whole jobs on several threads, with their results taken in order.
#pragma once

#include <cstddef>
#include <functional>

namespace refcnn {

/// Calls `work` for each index below `count`, on `threads` threads with the caller's among them.
/// The caller's then calls `take` for each index in order, until it returns false. What `work`
/// throws is thrown in place of its `take`. Only a few results for each thread wait to be taken.
void side_by_side(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work,
                  const std::function<bool(std::size_t)>& take);

}  // namespace refcnn
