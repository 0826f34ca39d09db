// Recomputing a port's layers from the port's own values, rightly or with mistakes.
#pragma once

#include <map>

#include "verify/mistakes.hpp"
#include "verify/noisy_value.hpp"

namespace refcnn::verify {

/// One mistake in one layer.
struct Edit {
  NodeId node;
  const Mistake* mistake;
  Constants constants;
};

/// What a port may have done. The empty one is the model itself.
using Hypothesis = std::vector<Edit>;

bool edits(const Hypothesis& hypothesis, NodeId id);

/// A traced layer, which comes last, and the layers that lead to it from known values.
using Segment = std::vector<NodeId>;

using GivenInputs = std::map<NodeId, GivenInput>;

struct Outcome {
  std::map<NodeId, NoisyValue> values;
  /// How far rounding may move each element of the last layer. Empty if it was not asked for.
  Array bound;
  /// Of the last layer's own rounding, which its noisy copies do not have yet.
  Array deviation;

  const Array& result() const { return values.rbegin()->second.value; }
};

/// Goes through a graph one segment after another. Shapes follow the values, so that a port whose
/// sizes went wrong once is still judged on its own data; an op that they do not fit throws.
class Replay {
 public:
  Replay(const Graph& graph, const GivenInputs& inputs, NumberFormat format = {});

  const Graph& graph() const { return graph_; }
  const NumberFormat& format() const { return format_; }
  Segment segment_to(NodeId target) const;
  /// False where it starts from an input that was not given.
  bool can_run(const Segment& segment) const;
  /// Whether it reads a value that the port may not have had.
  bool is_doubtful(const Segment& segment) const;

  /// `messages` gets what each of the node's edits does.
  PortLayer layer(NodeId id, const Hypothesis& hypothesis,
                  std::vector<std::string>* messages = nullptr) const;

  Outcome run(const Segment& segment, const Hypothesis& hypothesis, bool bounded) const;
  /// The last layer alone. Recomputes only what differs from `plain`, and adds the cost to `work`.
  Array rerun(const Segment& segment, const Hypothesis& hypothesis, const Outcome& plain,
              double& work) const;
  /// The hypothesis without the edits that change nothing in `outcome`, which it gave.
  Hypothesis effective(const Hypothesis& hypothesis, const Outcome& outcome) const;
  /// A value that the segment which gave `outcome` computes or reads.
  const Array& value_of(NodeId id, const Outcome& outcome) const;
  /// About the floating-point operations that take as long as the layer does.
  double work_of(NodeId id) const;

  /// Keeps the values that later segments read, and frees those that none will.
  void settle(const Segment& segment, Outcome outcome, bool doubtful);
  void set(NodeId id, NoisyValue uncertain, bool doubtful);

 private:
  std::vector<const NoisyValue*> operands(NodeId id, const std::map<NodeId, NoisyValue>& values,
                                          const Outcome* fallback = nullptr) const;
  std::map<NodeId, int> reads_in(const Segment& segment) const;

  const Graph& graph_;
  const GivenInputs& inputs_;
  NumberFormat format_;
  std::map<NodeId, NoisyValue> known_;
  std::vector<bool> doubtful_;
  /// Reads by layers that are not yet settled.
  std::vector<int> readers_;
};

}  // namespace refcnn::verify
