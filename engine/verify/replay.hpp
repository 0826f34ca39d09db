// Recomputing a port's layers from the port's own values, rightly or with mistakes.
#pragma once

#include <map>

#include "verify/mistakes.hpp"
#include "verify/signal.hpp"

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
using Stretch = std::vector<NodeId>;

using GivenInputs = std::map<NodeId, GivenInput>;

struct Outcome {
  std::map<NodeId, Signal> values;
  /// How far rounding may move each element of the last layer. Empty if it was not asked for.
  Array bound;

  const Array& result() const { return values.rbegin()->second.value; }
};

/// Goes through a graph one stretch after another. Shapes follow the values, so that a port whose
/// sizes went wrong once is still judged on its own data; an op that they do not fit throws.
class Replay {
 public:
  Replay(const Graph& graph, const GivenInputs& inputs);

  const Graph& graph() const { return graph_; }
  Stretch stretch_to(NodeId target) const;
  /// False where it starts from an input that was not given.
  bool can_run(const Stretch& stretch) const;
  /// Whether it reads a value that the port may not have had.
  bool is_doubtful(const Stretch& stretch) const;

  /// `messages` gets what each of the node's edits does.
  Layer layer(NodeId id, const Hypothesis& hypothesis,
              std::vector<std::string>* messages = nullptr) const;

  Outcome run(const Stretch& stretch, const Hypothesis& hypothesis, bool bounded) const;
  /// The last layer alone. Recomputes only what differs from `plain`, and adds the cost to `work`.
  Array rerun(const Stretch& stretch, const Hypothesis& hypothesis, const Outcome& plain,
              double& work) const;
  /// The hypothesis without the edits that change nothing in `outcome`, which it gave.
  Hypothesis effective(const Hypothesis& hypothesis, const Outcome& outcome) const;
  /// A value that the stretch which gave `outcome` computes or reads.
  const Array& value_of(NodeId id, const Outcome& outcome) const;
  /// About the floating-point operations that take as long as the layer does.
  double work_of(NodeId id) const;

  /// Keeps the values that later stretches read, and frees those that none will.
  void settle(const Stretch& stretch, Outcome outcome, bool doubtful);
  void set(NodeId id, Signal signal, bool doubtful);

 private:
  std::vector<const Signal*> operands(NodeId id, const std::map<NodeId, Signal>& values,
                                      const Outcome* fallback = nullptr) const;
  std::map<NodeId, int> reads_in(const Stretch& stretch) const;

  const Graph& graph_;
  const GivenInputs& inputs_;
  std::map<NodeId, Signal> known_;
  std::vector<bool> doubtful_;
  /// Reads by layers that are not yet settled.
  std::vector<int> readers_;
};

}  // namespace refcnn::verify
