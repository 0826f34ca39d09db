#include "fast/workers.hpp"

#include <algorithm>

#ifndef _WIN32
#include <pthread.h>
#endif

#include "core/fail.hpp"
#include "fast/float_mode.hpp"

namespace refcnn::fast {
namespace {

// Longer than the steps that are not worth sharing, so that a worker stays awake through a run.
constexpr std::chrono::microseconds kSpinTime(300);

/// Whether `ready` came true within `limit`.
template <class Ready>
bool spin_until(const Ready& ready, std::chrono::steady_clock::duration limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  do {
    for (int i = 0; i < 256; ++i) {
      if (ready()) return true;
#ifdef __SSE__
      _mm_pause();
#endif
    }
    // The thread that it waits for may need this very core.
    std::this_thread::yield();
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
  for (int i = 0; i < threads_; ++i) workers_.push_back(std::make_unique<Worker>());
  try {
    for (int i = 1; i < threads_; ++i) workers_[i]->thread = std::thread(&Workers::serve, this, i);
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

void Workers::Worker::post(State wanted) {
  state = wanted;
  if (asleep.load() && asleep.exchange(false)) {
    const std::lock_guard lock(mutex);
    woken.notify_one();
  }
}

void Workers::serve(int thread) {
  const FloatMode mode;
  Worker& own = *workers_[thread];
  const auto called = [&] { return own.state.load() != kIdle; };
  while (true) {
    if (!spin_until(called, kSpinTime)) {
      std::unique_lock lock(own.mutex);
      own.asleep = true;
      own.woken.wait(lock, [&] { return !own.asleep.load() || called(); });
      own.asleep = false;
    }
    State seen = kOffered;
    if (own.state.compare_exchange_strong(seen, kRunning)) {
      take_parts(thread);
      own.state.store(kIdle, std::memory_order_release);
    } else if (seen == kQuit) {
      return;
    }
  }
}

void Workers::take_parts(int thread) {
  for (int i = 0; i < sharing_; ++i) {
    Worker& owner = *workers_[(thread + i) % sharing_];
    while (owner.next.load(std::memory_order_relaxed) < owner.last) {
      const int64_t part = owner.next.fetch_add(1, std::memory_order_relaxed);
      if (part < owner.last) call_(task_, thread, part);
    }
  }
}

void Workers::wait_for(Worker& worker, Clock::duration own_time) {
  const auto done = [&] { return worker.state.load() == kIdle; };
  State offered = kOffered;
  if (done() || worker.state.compare_exchange_strong(offered, kIdle)) return;
  const Clock::time_point start = Clock::now();
  if (spin_until(done, own_time + kSpinTime)) return;
  // An idle core lets the system move the worker here.
  while (!done()) std::this_thread::sleep_for(std::chrono::microseconds(50));
  // One hitch costs little. The rest grows while each new try fails soon.
  constexpr std::chrono::milliseconds kShortestRest(1), kLongestRest(500), kSoon(30);
  rest_ = start < crowded_until_ + kSoon ? std::min<Clock::duration>(4 * rest_, kLongestRest)
                                         : kShortestRest;
  crowded_until_ = Clock::now() + rest_;
}

void Workers::run(int threads, int64_t parts, const void* task, Call call) {
  if (threads == 1) {
    for (int64_t part = 0; part < parts; ++part) call(task, 0, part);
    return;
  }
  if (started_at_fork_ != fork_count() || workers_.empty()) {
    stop();
    start();
  }
  task_ = task;
  call_ = call;
  sharing_ = threads;
  for (int i = 0; i < threads; ++i) {
    workers_[i]->next.store(parts * i / threads, std::memory_order_relaxed);
    workers_[i]->last = parts * (i + 1) / threads;
  }
  for (int i = 1; i < threads; ++i) workers_[i]->post(kOffered);
  const Clock::time_point start = Clock::now();
  take_parts(0);
  const Clock::duration own_time = Clock::now() - start;
  for (int i = 1; i < threads; ++i) wait_for(*workers_[i], own_time);
}

}  // namespace refcnn::fast
