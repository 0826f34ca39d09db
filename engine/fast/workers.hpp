// The threads that share a step.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace refcnn::fast {

/// Steps take microseconds, which is less than a general pool takes to hand over a task. So worker
/// i always takes part i, whose data is then already in its cache, and spins briefly between steps
/// before it sleeps. The caller takes back any part that has not been started when its own is done,
/// so a sleeping or descheduled worker delays nothing. A forked child starts workers of its own.
class Workers {
 public:
  /// `threads` includes the caller.
  explicit Workers(int threads);
  ~Workers();

  int threads() const { return threads_; }

  /// Calls task(part) for each part from 0 up to `parts`, which is at most threads().
  template <class Task>
  void run(int parts, const Task& task) {
    run(parts, &task,
        [](const void* erased, int part) { (*static_cast<const Task*>(erased))(part); });
  }

 private:
  using Call = void (*)(const void*, int);
  enum State { kIdle, kOffered, kRunning, kQuit };

  // On cache lines of its own, so that one worker's spinning does not slow another.
  struct alignas(128) Worker {
    std::atomic<State> state = kIdle;
    std::atomic<bool> asleep = false;
    const void* task = nullptr;
    Call call = nullptr;
    std::mutex mutex;
    std::condition_variable woken;
    std::thread thread;

    void post(State next);
    void serve(int part);
  };

  void run(int parts, const void* task, Call call);
  void start();
  void stop();

  int threads_;
  int started_at_fork_ = 0;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace refcnn::fast
