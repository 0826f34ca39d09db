// Saying why a layer is wrong: by a known mistake, by a measured one, or by the errors' pattern.
#pragma once

#include "refcnn/report.hpp"
#include "verify/search.hpp"
#include "verify/walk.hpp"

namespace refcnn::verify {

class Explainer {
 public:
  /// Without `search`, it names no causes.
  Explainer(const Replay& replay, const GivenInputs& inputs, const Trace& trace,
            const std::optional<SearchOptions>& search)
      : graph_(replay.graph()),
        replay_(replay),
        inputs_(inputs),
        trace_(trace),
        diagnoser_(search),
        fused_into_(fusable_readers(graph_)) {}

  /// Adds the findings. True where one hypothesis alone fits; `outcome` is then what that gives.
  bool explain(const Segment& segment, const Traced& traced, Outcome& outcome);
  /// Adds a finding with no cause.
  void describe(NodeId id, const Traced& traced, const Outcome& outcome, const std::string& advice);

  bool has_findings() const { return !findings_.empty(); }
  /// In the graph's order.
  std::vector<Finding> findings() const;

 private:
  const std::string& name(NodeId id) const { return graph_.nodes[id].name; }
  /// A few coarse numbers at the end of many fixed-point layers fit too many mistakes.
  bool can_tell_causes(const Failure& failure) const;
  bool add_fitted(const Failure& failure, bool general);
  /// Engines have means, sums and softmaxes of their own, which none of the roundings replays.
  bool add_other_kernel(const Failure& failure);
  std::string pattern_text(NodeId id, const Traced& traced, const Outcome& outcome) const;
  /// "bias-missing in conv1 and 3 more".
  std::string summary(const Hypothesis& hypothesis) const;
  /// Layers that cut the segment into even parts, where no connection passes them by.
  std::string what_to_dump(const Segment& segment) const;
  Finding& add(NodeId id, Cause cause, std::string message);
  /// Whether a port may compute it at once, so that it has no inner values to show.
  bool is_one_layer(const Segment& segment) const;

  const Graph& graph_;
  const Replay& replay_;
  const GivenInputs& inputs_;
  const Trace& trace_;
  std::optional<Diagnoser> diagnoser_;
  std::vector<NodeId> fused_into_;
  std::multimap<NodeId, Finding> findings_;
};

}  // namespace refcnn::verify
