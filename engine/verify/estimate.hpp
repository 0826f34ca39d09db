// A segment with mistakes, in float32 on a faster back end than the reference.
//
// Nearly all hypotheses are far off, and an estimate shows that in a tenth of the time. It only
// ever rules one out: what is named has been replayed on the reference.
#pragma once

#include "verify/replay.hpp"

namespace refcnn::verify {

/// Gives the one output of a graph.
using QuickRun = std::function<Tensor(Graph, const std::vector<Tensor>& inputs)>;

/// As Replay::rerun(). No layer may round its activations, which a graph cannot express.
Array estimate(const QuickRun& run, const Replay& replay, const Segment& segment,
               const Hypothesis& hypothesis, const Outcome& plain, double& work);

}  // namespace refcnn::verify
