#include "core/side_by_side.hpp"

#include <algorithm>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <vector>

namespace refcnn {
namespace {

/// Enough that one slow job seldom leaves the other threads idle.
constexpr size_t kJobsAheadForEachThread = 4;

class Jobs {
 public:
  Jobs(size_t count, size_t threads, const std::function<void(size_t)>& work)
      : work_(work), count_(count), most_ahead_(kJobsAheadForEachThread * threads) {}
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;

  ~Jobs() {
    const std::lock_guard lock(mutex_);
    count_ = started_;
    changed_.notify_all();
  }

  void add_helper() {
    helpers_.push_back(std::async(std::launch::async, [this] {
      std::unique_lock lock(mutex_);
      work_until(lock, [&] { return started_ == count_; });
    }));
  }

  void finish_next() {
    std::unique_lock lock(mutex_);
    work_until(lock, [&] { return finished_.contains(taken_); });
    const std::exception_ptr failure = finished_.extract(taken_++).mapped();
    changed_.notify_all();
    if (failure) std::rethrow_exception(failure);
  }

 private:
  void work_until(std::unique_lock<std::mutex>& lock, const std::function<bool()>& is_done) {
    while (true) {
      changed_.wait(lock,
                    [&] { return is_done() || started_ < std::min(count_, taken_ + most_ahead_); });
      if (is_done()) return;
      const size_t index = started_++;
      lock.unlock();
      std::exception_ptr failure;
      try {
        work_(index);
      } catch (...) {
        failure = std::current_exception();
      }
      lock.lock();
      finished_.emplace(index, failure);
      changed_.notify_all();
    }
  }

  const std::function<void(size_t)>& work_;
  size_t count_, most_ahead_, started_ = 0, taken_ = 0;
  std::map<size_t, std::exception_ptr> finished_;
  std::mutex mutex_;
  std::condition_variable changed_;
  /// Last, so that the threads have ended before the other members do.
  std::vector<std::future<void>> helpers_;
};

}  // namespace

void side_by_side(size_t count, size_t threads, const std::function<void(size_t)>& work,
                  const std::function<bool(size_t)>& take) {
  Jobs jobs(count, threads, work);
  for (size_t i = 1; i < std::min(threads, count); ++i) jobs.add_helper();
  for (size_t i = 0; i < count; ++i) {
    jobs.finish_next();
    if (!take(i)) break;
  }
}

}  // namespace refcnn
