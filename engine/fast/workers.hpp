// The threads that share a step.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace refcnn::fast {

using std::int64_t;

/// Steps take microseconds, which is less than a general pool takes to hand over a task. So workers
/// spin briefly between steps before they sleep. Each thread starts on its own range of a task's
/// parts, whose data is already in its cache, and then takes what the others have not begun. A
/// sleeping worker thus delays nothing. A forked child starts workers of its own.
class Workers {
 public:
  /// `threads` includes the caller.
  explicit Workers(int threads);
  ~Workers();

  int threads() const { return threads_; }

  /// Calls task(thread, part) for each part from 0 up to `parts`, on up to `threads` threads.
  template <class Task>
  void run(int threads, int64_t parts, const Task& task) {
    run(threads, parts, &task, [](const void* erased, int thread, int64_t part) {
      (*static_cast<const Task*>(erased))(thread, part);
    });
  }

  /// Whether a worker has lately lost its core in the middle of a part. The others must then wait
  /// for it, which takes longer than working alone.
  bool are_crowded() const { return Clock::now() < crowded_until_; }

 private:
  using Clock = std::chrono::steady_clock;
  using Call = void (*)(const void*, int, int64_t);
  enum State { kIdle, kOffered, kRunning, kQuit };

  // On cache lines of its own, so that one worker's spinning does not slow another.
  struct alignas(128) Worker {
    std::atomic<State> state = kIdle;
    std::atomic<bool> asleep = false;
    /// The parts of its range that nobody has begun.
    std::atomic<int64_t> next = 0;
    int64_t last = 0;
    std::mutex mutex;
    std::condition_variable woken;
    std::thread thread;

    void post(State wanted);
  };

  void run(int threads, int64_t parts, const void* task, Call call);
  void serve(int thread);
  void take_parts(int thread);
  void wait_for(Worker& worker, Clock::duration own_time);
  void start();
  void stop();

  const void* task_ = nullptr;
  Call call_ = nullptr;
  int sharing_ = 1;
  Clock::time_point crowded_until_;
  Clock::duration rest_{};
  int threads_;
  int started_at_fork_ = 0;
  /// The first stands for the caller, and has no thread.
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace refcnn::fast
