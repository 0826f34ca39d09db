// A layer that may be the faulty one, with what the port must have computed there.
#pragma once

#include <functional>

#include "refcnn/report.hpp"
#include "verify/trial.hpp"

namespace refcnn::verify {

/// A wrong sum can be far larger than the right one, and rounds by up to this share of itself.
constexpr double kRoundingOfWrongSums = 3e-5;
/// Goes through a layer's elements in no order: it is a prime, so that no row's length divides it.
constexpr int64_t kScatteringStep = 1'000'003;

/// One tensor of the trace as it lay in the port's memory.
struct Dump {
  std::string name;
  const Tensor* tensor;
};

struct Site {
  const Graph& graph;
  const NumberFormat& format;
  NodeId id;
  std::vector<const Array*> inputs;
  const Array& expected;
  /// The port's values, worked back from the traced layer. NaN where an activation hides them.
  Array observed;
  Array tolerance;
  bool channels_last;
  /// Of the traced layer, in a fixed-point port.
  double step;
  /// Whether the trace shows the inputs, so that the fault cannot lie before this layer.
  bool has_known_inputs = true;
  /// The latest first.
  std::vector<Dump> earlier;
  /// Some of the observed elements, the wrong ones first, on which a guess is tried before all.
  Shape probes;
  /// Where the trace's step was fitted: ways in which `observed` may be off, by any multiple.
  std::vector<std::vector<double>> freedoms;

  const Node& node() const { return graph.nodes[id]; }
  bool is_seen(int64_t i) const { return !std::isnan(observed[i]); }
  /// A NaN for `value` stands for memory that is not known, and agrees with anything.
  bool agrees(int64_t i, double value) const;
  bool is_wrong(int64_t i) const { return is_seen(i) && !agrees(i, expected[i]); }
  /// Whether `predict` gives the port's values at the probes.
  bool passes(const std::function<double(int64_t)>& predict) const {
    return passes(predict, probes);
  }
  bool passes(const std::function<double(int64_t)>& predict, const Shape& elements) const;
  /// The least-squares weights of `bases` for the port's errors, followed by those of `freedoms`.
  std::vector<double> fitted_to_errors(std::vector<std::vector<double>> bases) const;
  /// The output's elements around its axis of channels.
  AxisView channels() const;
};

/// For each place in a port's buffer, the row-major index of the element that lies there.
Shape memory_order(const Shape& shape, bool channels_last);

/// What a port may have computed at a site.
struct Proposal {
  Cause cause;
  std::string message;
  std::function<Array()> replay;
};

class Proposals {
 public:
  explicit Proposals(const Site& site) : site_(site) {}

  /// Keeps the proposal if `predict`, which gives one element, passes at the probes. What it refers
  /// to must live until the proposal is judged.
  void offer(Cause cause, std::string message, const std::function<double(int64_t)>& predict);
  void offer(Cause cause, std::string message, Array values);

  std::vector<Proposal> kept;

 private:
  const Site& site_;
};

// Each of these proposes one family of mistakes. The particular ones look a measurement up, and the
// general ones only report it.
void propose_inputs(const Site& site, Proposals& proposals);
void propose_loops(const Site& site, Proposals& proposals);
void propose_weights(const Site& site, Proposals& proposals);
void propose_buffers(const Site& site, Proposals& proposals);
void propose_operations(const Site& site, Proposals& proposals);
void propose_overflows(const Site& site, Proposals& proposals);
void propose_other_places(const Site& site, Proposals& proposals);
void propose_variants(const Site& site, Proposals& proposals);

void propose_measured_windows(const Site& site, Proposals& proposals);
void propose_general_fits(const Site& site, Proposals& proposals);
void propose_found_values(const Site& site, Proposals& proposals);
void propose_curves(const Site& site, Proposals& proposals);

/// Empty unless the fit of some filters leaves only rounding, and moves their weights.
ErrorMaps first_filters(const Site& site);

/// The least-squares weights of `bases` for `target`, over the rows where that is no NaN. Empty
/// where there are too few rows to tell a fit from chance.
std::vector<double> fitted_weights(const std::vector<std::vector<double>>& bases,
                                   const std::vector<double>& target);

}  // namespace refcnn::verify
