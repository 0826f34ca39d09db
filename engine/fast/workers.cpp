#include "fast/workers.hpp"

#include <chrono>

#ifndef _WIN32
#include <pthread.h>
#endif

#include "core/fail.hpp"
#include "fast/float_mode.hpp"

namespace refcnn::fast {
namespace {

// Longer than the steps that are not worth sharing, so that a worker stays awake through a run.
constexpr std::chrono::microseconds kSpinTime(300);

/// Whether `ready` came true within the spin time.
template <class Ready>
bool spin_until(const Ready& ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (ready()) return true;
#ifdef __SSE__
      _mm_pause();
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// How many times fork() has made a child between the first process and this one.
int fork_count() {
  static std::atomic<int> count = 0;
#ifndef _WIN32
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
#endif
  return count.load(std::memory_order_relaxed);
}

}  // namespace

Workers::Workers(int threads) : threads_(threads) { start(); }

void Workers::start() {
  started_at_fork_ = fork_count();
  try {
    for (int part = 1; part < threads_; ++part) {
      Worker& worker = *workers_.emplace_back(std::make_unique<Worker>());
      worker.thread = std::thread(&Worker::serve, &worker, part);
    }
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads: {}", threads_, error.what());
  }
}

Workers::~Workers() { stop(); }

void Workers::stop() {
  for (std::unique_ptr<Worker>& worker : workers_) {
    if (started_at_fork_ != fork_count()) {
      // Its thread stayed in the parent. Joining it, or destroying what it waits on, would hang.
      [[maybe_unused]] const Worker* abandoned = worker.release();
      continue;
    }
    worker->post(kQuit);
    if (worker->thread.joinable()) worker->thread.join();
  }
  workers_.clear();
}

void Workers::Worker::post(State next) {
  state = next;
  if (asleep.load() && asleep.exchange(false)) {
    const std::lock_guard lock(mutex);
    woken.notify_one();
  }
}

void Workers::Worker::serve(int part) {
  const FloatMode mode;
  const auto called = [this] { return state.load() != kIdle; };
  while (true) {
    if (!spin_until(called)) {
      std::unique_lock lock(mutex);
      asleep = true;
      woken.wait(lock, [&] { return !asleep.load() || called(); });
      asleep = false;
    }
    State seen = kOffered;
    if (state.compare_exchange_strong(seen, kRunning)) {
      call(task, part);
      state.store(kIdle, std::memory_order_release);
    } else if (seen == kQuit) {
      return;
    }
  }
}

void Workers::run(int parts, const void* task, Call call) {
  if (parts > 1 && (started_at_fork_ != fork_count() || workers_.empty())) {
    stop();
    start();
  }
  for (int part = 1; part < parts; ++part) {
    Worker& worker = *workers_[part - 1];
    worker.task = task;
    worker.call = call;
    worker.post(kOffered);
  }
  call(task, 0);
  for (int part = 1; part < parts; ++part) {
    std::atomic<State>& state = workers_[part - 1]->state;
    State offered = kOffered;
    if (state.load() == kOffered && state.compare_exchange_strong(offered, kIdle)) call(task, part);
  }
  for (int part = 1; part < parts; ++part) {
    const auto done = [&] { return workers_[part - 1]->state.load() == kIdle; };
    while (!done() && !spin_until(done)) std::this_thread::yield();
  }
}

}  // namespace refcnn::fast
