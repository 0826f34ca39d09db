// Independent jobs on a few threads. No result depends on how many there are.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <thread>
#include <vector>

namespace refcnn::verify {

inline void parallel_for(std::size_t count, const std::function<void(std::size_t)>& job) {
  // Each job may hold a network's activations in float64.
  static const std::size_t threads = std::clamp(std::thread::hardware_concurrency(), 1U, 4U);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) job(i);
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < std::min(threads, count); ++i) helpers.push_back(std::async(work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace refcnn::verify
