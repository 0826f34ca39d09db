// What is worth trying in a segment that fails.
#pragma once

#include "verify/replay.hpp"

namespace refcnn::verify {

struct Candidate {
  Hypothesis hypothesis;
  /// 0 for a common mistake made wherever it can be; the higher, the less likely.
  int rank = 0;
};

/// Each mistake in single layers and in every layer of any subset of the op kinds, and the
/// combinations at an input; the likeliest first. `error` is the port's, relative to its values.
std::vector<Candidate> candidates_for(const Replay& replay, const Segment& segment, double error);

/// The mistakes that a port made in earlier layers, made wherever they can be in this segment.
Hypothesis repeated(const Replay& replay, const Segment& segment, const Hypothesis& earlier);

}  // namespace refcnn::verify
