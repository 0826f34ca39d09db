// Whether a trace that shows no mistake shows that the port is right.
#pragma once

#include "graph/graph.hpp"
#include "refcnn/report.hpp"
#include "reference/array.hpp"

namespace refcnn::verify {

/// Is told of each traced layer in the graph's order, and then says what the trace leaves open.
class Evidence {
 public:
  explicit Evidence(const Graph& graph) : graph_(graph), gaps_(graph.nodes.size(), kNotTraced) {}

  /// A value that the comparison starts from: an input, or a layer that is taken on trust.
  void add_source(NodeId id, const Array& values);
  void add_comparison(NodeId id, const Array& expected, const Array& tolerance, bool ok);
  /// A traced layer that could not be compared.
  void add_unjudged(NodeId id, std::string_view reason) { gaps_[id] = reason; }
  /// Layers passed only because their bound is wide, so no output is earned.
  void add_blind_spot() { has_blind_spot_ = true; }

  /// Fills in the missing outputs, and adds notes on weak evidence.
  void conclude(Report& report) const;

 private:
  static constexpr std::string_view kNotTraced = "it is not in the trace";

  bool reads_non_finite_source(NodeId id) const;

  const Graph& graph_;
  /// Why each layer has not been shown to be right or wrong; empty where it has.
  std::vector<std::string_view> gaps_;
  std::vector<NodeId> non_finite_sources_;
  std::vector<std::string> notes_;
  std::string last_confirmed_;
  bool has_blind_spot_ = false;
};

}  // namespace refcnn::verify
