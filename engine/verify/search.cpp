#include "verify/search.hpp"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <set>

#include "verify/hypotheses.hpp"
#include "verify/parallel.hpp"

namespace refcnn::verify {
namespace {

/// Trials between two looks at the results. It is fixed, so that threads do not change them.
constexpr size_t kBatch = 8;
/// Work that nobody waits for. It lets a small network be searched in full.
constexpr double kFreeWork = 3e9;
/// A segment of up to this many layers has few candidates.
constexpr size_t kShortSegment = 8;
/// A run with bounds takes this many plain ones, for its noisy copies.
constexpr double kBoundedRuns = 6;
/// Residuals within this factor of each other do not tell two hypotheses apart.
constexpr double kAboutAsGood = 2;

/// Which of the hypotheses that were tried get a second mistake beside them.
struct Pairing {
  /// The best so many,
  size_t count;
  /// if they leave at most this share of the error,
  double most_left;
  /// with each candidate up to this rank.
  int worst_rank;
};
/// A mistake that explains most of the error has probably a common one beside it.
constexpr Pairing kLikelyPairs{1, 0.3, 0};
constexpr Pairing kPossiblePairs{2, 0.8, 1};
constexpr Pairing kAllCommonPairs{SIZE_MAX, HUGE_VAL, 0};
/// Candidates of a higher rank than this are rare mistakes.
constexpr int kLastCommonRank = 3;

bool shares_cause(const Hypothesis& a, const Hypothesis& b) {
  return std::any_of(a.begin(), a.end(), [&](const Edit& x) {
    return std::any_of(b.begin(), b.end(),
                       [&](const Edit& y) { return x.mistake->cause == y.mistake->cause; });
  });
}

bool shares_layer(const Hypothesis& a, const Hypothesis& b, int reach = 0) {
  return std::any_of(a.begin(), a.end(), [&](const Edit& x) {
    return std::any_of(b.begin(), b.end(),
                       [&](const Edit& y) { return std::abs(x.node - y.node) <= reach; });
  });
}

class Search {
 public:
  Search(const Failure& failure, const Hypothesis& earlier, const QuickRun& quick,
         double segment_work, double budget)
      : failure_(failure), earlier_(earlier), segment_work_(segment_work), budget_(budget) {
    const Array& expected = failure.plain.result();
    size_ = rms_of(Array(failure.traced.tensor));
    rounding_ = rms_of(failure.plain.bound) * std::max(size_ / rms_of(expected), 1.0);
    if (const std::optional<Array> actual = failure.traced.as(expected.shape)) {
      plain_ = difference(expected, *actual);
      rounding_ += rms_of(tolerance_of(Array(expected.shape), *actual, storage()));
    }
    // An estimate has rounding of its own, so it can sort out only a much larger error.
    constexpr double kMuchLarger = 8;
    if (failure.segment.size() > kShortSegment && std::isfinite(plain_.rms) &&
        plain_.rms > kMuchLarger * rounding_) {
      quick_ = quick;
    }
  }

  double work() const { return work_; }

  Diagnosis run() {
    const std::vector<Candidate> candidates = candidates_at(plain_.rms);
    if (const Hypothesis again = repeated(failure_.replay, failure_.segment, earlier_);
        !again.empty()) {
      try_all({again});
    }
    try_all(ranked(candidates, 0, 0));
    try_pairs(kLikelyPairs);
    try_all(ranked(candidates, 1, kLastCommonRank));
    try_pairs(kPossiblePairs);
    try_all(ranked(candidates, kLastCommonRank + 1, INT_MAX));
    const bool cut_short = work_ >= budget_;
    try_pairs(kAllCommonPairs);
    if (fits_.empty()) return {.cut_short = cut_short};
    look_for_rivals(candidates);
    return conclude();
  }

 private:
  struct Fit {
    Hypothesis hypothesis;
    double residual;
    /// The residual, or the size of mere rounding if that is larger.
    double misfit;
    /// Rounded activations cannot be replayed to the last bit, so they fit more than they should.
    bool loose;
    double complexity;
  };

  Storage storage() const { return Storage(failure_.traced.tensor); }

  std::vector<Candidate> candidates_at(double error) const {
    return candidates_for(failure_.replay, failure_.segment, error / size_);
  }

  static std::vector<Hypothesis> ranked(const std::vector<Candidate>& candidates, int from,
                                        int to) {
    std::vector<Hypothesis> chosen;
    for (const Candidate& candidate : candidates) {
      if (candidate.rank >= from && candidate.rank <= to) chosen.push_back(candidate.hypothesis);
    }
    return chosen;
  }

  bool is_done() const { return work_ >= budget_ || (solved_ && !seeks_rivals_); }

  /// Only a hypothesis whose estimate comes close is worth the reference's time.
  Trial screened(const Hypothesis& hypothesis) const {
    if (!quick_ || is_loose(hypothesis)) return try_hypothesis(failure_, hypothesis);
    Trial estimated = try_hypothesis(failure_, hypothesis, quick_);
    double& residual = estimated.residual.rms;
    // Wider than what is_promising() takes, for the estimate's own float32 errors.
    constexpr double kRoundings = 5, kShare = 2e-2, kNoChange = 0.01;
    if (residual < kRoundings * rounding_ + kShare * std::min(plain_.rms, size_)) {
      Trial exact = try_hypothesis(failure_, hypothesis);
      exact.work += estimated.work;
      return exact;
    }
    if (std::abs(residual - plain_.rms) < kNoChange * rounding_) residual = plain_.rms;
    return estimated;
  }

  void try_all(const std::vector<Hypothesis>& hypotheses, bool remember = true) {
    for (size_t first = 0; first < hypotheses.size() && !is_done(); first += kBatch) {
      std::vector<Trial> trials(std::min(kBatch, hypotheses.size() - first));
      parallel_for(trials.size(), [&](size_t i) { trials[i] = screened(hypotheses[first + i]); });
      for (size_t i = 0; i < trials.size(); ++i) {
        work_ += trials[i].work;
        if (remember) tried_.emplace(trials[i].residual.rms, hypotheses[first + i]);
      }
      std::stable_sort(trials.begin(), trials.end(), [](const Trial& a, const Trial& b) {
        return a.residual.rms < b.residual.rms;
      });
      for (const Trial& trial : trials) confirm(trial);
    }
  }

  void try_pairs(Pairing pairing) {
    constexpr double kWorkToListCandidates = 1e6;
    auto [count, share, worst_rank] = pairing;
    for (auto first = tried_.begin(); first != tried_.end() && count-- > 0; ++first) {
      if (is_done() || !fits_.empty() || !(first->first <= share * plain_.rms)) return;
      if (first->first == plain_.rms && std::isfinite(plain_.rms)) continue;
      std::vector<Hypothesis> pairs;
      for (Hypothesis& second : ranked(candidates_at(first->first), 0, worst_rank)) {
        if (shares_cause(first->second, second)) continue;
        second.insert(second.end(), first->second.begin(), first->second.end());
        pairs.push_back(std::move(second));
      }
      work_ += kWorkToListCandidates * double(failure_.segment.size());
      pairing_ = true;
      try_all(pairs, false);
      pairing_ = false;
    }
  }

  /// Mistakes that give the same numbers lie mostly in the same layer or the next.
  void look_for_rivals(std::vector<Candidate> candidates) {
    std::stable_partition(candidates.begin(), candidates.end(), [&](const Candidate& candidate) {
      return candidate.hypothesis.size() == 1 &&
             shares_layer(candidate.hypothesis, fits_[0].hypothesis, 1);
    });
    seeks_rivals_ = true;
    const bool repeats = shares_cause(fits_[0].hypothesis, earlier_);
    budget_ = work_ + (repeats ? 0.1 * kFreeWork : kFreeWork + kBoundedRuns * segment_work_);
    try_all(ranked(candidates, 0, kLastCommonRank), false);
  }

  bool is_loose(const Hypothesis& hypothesis) const {
    return std::any_of(hypothesis.begin(), hypothesis.end(), [&](const Edit& edit) {
      const PortLayer layer = failure_.replay.layer(edit.node, {edit});
      return layer.input_format || layer.output_format || layer.preparation.is_approximate();
    });
  }

  /// The cheap test before the bound is worked out: it must explain the error, not excuse it.
  bool is_promising(const Difference& residual, bool loose) const {
    if (!std::isfinite(residual.rms)) return false;
    if (failure_.replay.format().is_fixed()) {
      const bool is_input = failure_.traced.node->inputs.empty();
      return (!loose || is_input) &&
             residual.rms < most_left_in_fixed_point(failure_.traced.tensor.size()) * plain_.rms;
    }
    for (const Fit& fit : fits_) {
      if (residual.rms > kAboutAsGood * fit.residual) return false;
    }
    // Among few numbers, chance alone can take away a part of the error.
    constexpr int64_t kMany = 100;
    constexpr double kLooseLeftOfFew = 0.35, kLooseLeft = 0.7;
    if (loose)
      return residual.rms <
             (failure_.traced.tensor.size() < kMany ? kLooseLeftOfFew : kLooseLeft) * plain_.rms;
    // The mistake's own rounding can be larger than the model's, or a small share of its effect.
    constexpr double kMostLeft = 0.5, kRoundings = 4, kShare = 1e-2;
    return (residual.rms < kMostLeft * plain_.rms || residual.max < kMostLeft * plain_.max) &&
           (residual.rms < kRoundings * rounding_ ||
            residual.rms < kShare * std::min(plain_.rms, size_));
  }

  void confirm(const Trial& trial) {
    const bool loose = is_loose(trial.hypothesis);
    if (!is_promising(trial.residual, loose)) return;
    const std::vector<Cause> causes = causes_of(trial.hypothesis);
    // Beside another mistake, a loose one could excuse whatever that leaves over.
    constexpr double kLeftByLooseSecond = 0.2;
    if (loose && pairing_ && !(trial.residual.rms < kLeftByLooseSecond * tried_.begin()->first))
      return;
    for (const Fit& fit : fits_) {
      const std::vector<Cause> known = causes_of(fit.hypothesis);
      if (!shares_layer(fit.hypothesis, trial.hypothesis)) continue;
      // A further mistake on top of one that suffices would only be fitted to the rounding.
      if (solved_ && known.size() < causes.size() &&
          std::includes(causes.begin(), causes.end(), known.begin(), known.end())) {
        return;
      }
      // Another variant of the same mistake adds nothing unless it is closer.
      constexpr double kCloser = 0.99, kLooselyCloser = 0.8;
      if (known == causes &&
          trial.residual.rms >= (fit.loose ? kLooselyCloser : kCloser) * fit.residual)
        return;
    }
    Outcome outcome = failure_.replay.run(failure_.segment, trial.hypothesis, true);
    work_ += kBoundedRuns * segment_work_;
    const Array actual =
        refitted(failure_, *failure_.traced.as(outcome.result().shape), outcome.result());
    Array tolerance = tolerance_of(outcome.bound, actual, storage());
    // A mistake may well drive values out of the range that the port's format was chosen for.
    if (const LayerFormat* format = failure_.replay.format().of(failure_.segment.back());
        format != nullptr && format->may_clip) {
      allow_clipping(tolerance, outcome.result(), actual, 1);
    }
    if (worst_element(outcome.result(), actual, tolerance).ratio > 1) return;

    Hypothesis hypothesis = failure_.replay.effective(trial.hypothesis, outcome);
    if (hypothesis.empty() || is_loose(hypothesis) != loose) return;
    // Real rounding is about this share of its bound, and below that no fit is better than another.
    constexpr double kUsualRounding = 0.05;
    const double floor = loose ? 0 : kUsualRounding * rms_of(tolerance);
    const double complexity = complexity_of(hypothesis);
    fits_.push_back({std::move(hypothesis), trial.residual.rms, std::max(trial.residual.rms, floor),
                     loose, complexity});
    // After a loose fit that leaves much, an exact one gets a few more trials to turn up.
    constexpr double kConvincing = 0.1, kFurtherTrials = 30;
    solved_ |= !loose || trial.residual.rms < kConvincing * plain_.rms;
    if (!solved_) budget_ = std::min(budget_, work_ + kFreeWork + kFurtherTrials * segment_work_);
    if (best() == &fits_.back()) outcome_ = {fits_.size() - 1, std::move(outcome)};
  }

  /// Causes and fitted constants; one that the port has shown before counts for less.
  double complexity_of(const Hypothesis& hypothesis) const {
    constexpr double kRepeated = 0.5, kConstant = 0.75;
    std::map<Cause, double> costs;
    for (const Edit& edit : hypothesis) {
      costs[edit.mistake->cause] = (shares_cause({edit}, earlier_) ? kRepeated : 1) +
                                   kConstant * double(edit.constants.size());
    }
    double sum = 0;
    for (const auto& [cause, cost] : costs) sum += cost;
    return sum;
  }

  /// The simplest of those that fit about as well as any.
  const Fit* best() const {
    double least = HUGE_VAL;
    for (const Fit& fit : fits_) least = std::min(least, fit.misfit);
    const auto key = [&](const Fit& fit) {
      return std::tuple(fit.misfit > kAboutAsGood * least, fit.complexity, fit.residual);
    };
    return &*std::min_element(fits_.begin(), fits_.end(),
                              [&](const Fit& a, const Fit& b) { return key(a) < key(b); });
  }

  Diagnosis conclude() {
    const Fit& chosen = *best();
    Diagnosis diagnosis{chosen.hypothesis};
    diagnosis.outcome = &fits_[outcome_.first] == &chosen
                            ? std::move(outcome_.second)
                            : failure_.replay.run(failure_.segment, chosen.hypothesis, true);
    std::vector<const Fit*> named = {&chosen};
    for (const Fit& fit : fits_) {
      const auto is_like = [&](const Fit* other) {
        return causes_of(other->hypothesis) == causes_of(fit.hypothesis) &&
               shares_layer(other->hypothesis, fit.hypothesis);
      };
      if (fit.complexity > chosen.complexity || fit.residual > kAboutAsGood * chosen.residual ||
          std::any_of(named.begin(), named.end(), is_like)) {
        continue;
      }
      named.push_back(&fit);
      diagnosis.rivals.push_back(fit.hypothesis);
    }
    return diagnosis;
  }

  const Failure& failure_;
  const Hypothesis& earlier_;
  /// Empty where every trial is on the reference.
  QuickRun quick_;
  double segment_work_, budget_, work_ = 0;
  /// Root mean squares of the port's values, and of what rounding may do to them.
  double size_, rounding_;
  Difference plain_;
  /// By their residuals.
  std::multimap<double, Hypothesis> tried_;
  std::vector<Fit> fits_;
  /// That of the best fit so far, with its index.
  std::pair<size_t, Outcome> outcome_;
  bool solved_ = false, pairing_ = false, seeks_rivals_ = false;
};

}  // namespace

Diagnosis Diagnoser::diagnose(const Failure& failure) {
  double segment_work = 0;
  for (const NodeId id : failure.segment) segment_work += failure.replay.work_of(id);
  // The common mistakes in a short segment are tried whatever came before.
  const double least = (failure.segment.size() <= kShortSegment ? 30 : 3) * segment_work;
  const double runs = 100 + 10 * double(failure.segment.size());
  const double budget = std::max(std::min(runs * segment_work + 3 * kFreeWork, work_left_), least);
  Search search(failure, found_, quick_, segment_work, budget);
  Diagnosis diagnosis = search.run();
  work_left_ -= search.work();
  if (diagnosis.rivals.empty()) {
    found_.insert(found_.end(), diagnosis.hypothesis.begin(), diagnosis.hypothesis.end());
  }
  return diagnosis;
}

std::vector<Cause> causes_of(const Hypothesis& hypothesis) {
  std::set<Cause> causes;
  for (const Edit& edit : hypothesis) causes.insert(edit.mistake->cause);
  return {causes.begin(), causes.end()};
}

}  // namespace refcnn::verify
