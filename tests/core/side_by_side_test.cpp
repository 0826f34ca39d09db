#include "core/side_by_side.hpp"

#include <atomic>
#include <numeric>

#include "support/support.hpp"

namespace refcnn {

TEST_CASE("jobs that run side by side are taken in order, up to the first failure or refusal") {
  for (const size_t threads : {1, 2, 5}) {
    std::vector<size_t> done(200), taken, expected(200);
    std::iota(expected.begin(), expected.end(), 0);
    const auto take = [&](size_t i) {
      taken.push_back(done[i]);
      return true;
    };
    side_by_side(
        done.size(), threads, [&](size_t i) { done[i] = i; }, take);
    CHECK(taken == expected);

    taken.clear();
    const auto fail_from_7 = [](size_t i) {
      if (i >= 7) throw Error(std::to_string(i));
    };
    CHECK_THROWS_WITH(side_by_side(done.size(), threads, fail_from_7, take), "7");
    CHECK(taken.size() == 7);

    std::atomic<size_t> started = 0;
    side_by_side(
        1'000'000, threads, [&](size_t) { ++started; }, [](size_t i) { return i < 3; });
    CHECK(started < 100);
  }
}

}  // namespace refcnn
