#include "verify/hypotheses.hpp"

#include <algorithm>
#include <set>

namespace refcnn::verify {
namespace {

constexpr size_t kMostCombinations = 1024;
/// An error below this share seldom comes from a mistake that rearranges or drops something.
constexpr double kSmallError = 0.01;

/// Alternatives, of which a hypothesis takes one or none.
using Choice = std::vector<Hypothesis>;

bool applies(const Replay& replay, const Edit& edit) {
  std::vector<std::string> messages;
  replay.layer(edit.node, {edit}, &messages);
  return !messages[0].empty();
}

struct Combination {
  Hypothesis hypothesis;
  size_t parts = 0;
};

/// Every way to take something from the choices.
std::vector<Combination> combinations(const std::map<std::string, Choice>& choices) {
  std::vector<Combination> all(1);
  for (const auto& [key, choice] : choices) {
    for (size_t i = 0, count = all.size(); i < count && all.size() < kMostCombinations; ++i) {
      for (const Hypothesis& part : choice) {
        Combination longer{all[i].hypothesis, all[i].parts + 1};
        longer.hypothesis.insert(longer.hypothesis.end(), part.begin(), part.end());
        all.push_back(std::move(longer));
      }
    }
  }
  all.erase(all.begin());
  return all;
}

int rank_of(const Hypothesis& hypothesis, bool single, double error) {
  std::set<const Mistake*> mistakes;
  for (const Edit& edit : hypothesis) mistakes.insert(edit.mistake);
  int rank = single ? 1 : 0;
  for (const Mistake* mistake : mistakes) {
    const bool subtle = mistake->largest_effect < 1 || mistake->right_value != nullptr;
    if (mistake->rare) rank += 2;
    if (error > mistake->largest_effect) rank += 4;
    if (single && error < kSmallError && !subtle) rank += 1;
  }
  return rank;
}

}  // namespace

std::vector<Candidate> candidates_for(const Replay& replay, const Segment& segment, double error) {
  // At an input the choices are the causes. Elsewhere they are the op kinds, for one cause.
  std::map<std::string, std::map<std::string, Choice>> families;
  std::vector<Candidate> singles;
  const bool is_quantized = std::ranges::any_of(segment, [&](NodeId id) {
    return replay.graph().nodes[id].element.quantization.has_value();
  });
  for (const Mistake& mistake : catalogue()) {
    // Any slight change flips a few integers by a step, so it could fit another fault by chance.
    if (is_quantized && mistake.largest_effect < 1) continue;
    std::map<std::string, Hypothesis> by_kind;
    for (const NodeId id : segment) {
      const Edit edit{id, &mistake, mistake.guess};
      if ((mistake.solve != nullptr && id != segment.back()) || !applies(replay, edit)) continue;
      const Node& node = replay.graph().nodes[id];
      if (std::holds_alternative<Input>(node.op) && !mistake.spans_kinds) {
        families["input " + node.name][name_of(mistake.cause)].push_back({edit});
      } else {
        by_kind[mistake.spans_kinds ? "" : std::string(op_name(node.op))].push_back(edit);
      }
    }
    const auto index = &mistake - catalogue().data();
    const std::string family =
        name_of(mistake.cause) + (mistake.mixes ? "" : std::to_string(1000 + index));
    for (const auto& [kind, edits] : by_kind) {
      families[family][kind].push_back(edits);
      if (edits.size() == 1 || (mistake.spans_kinds && segment.size() > 8)) continue;
      for (const Edit& edit : edits) singles.push_back({{edit}, rank_of({edit}, true, error)});
    }
  }
  std::vector<Candidate> candidates;
  for (const auto& [family, choices] : families) {
    for (Combination& combination : combinations(choices)) {
      const int rank = rank_of(combination.hypothesis, false, error);
      candidates.push_back({std::move(combination.hypothesis), rank});
    }
  }
  // A late layer costs the least to try.
  std::stable_sort(singles.begin(), singles.end(), [](const Candidate& a, const Candidate& b) {
    return a.hypothesis[0].node > b.hypothesis[0].node;
  });
  candidates.insert(candidates.end(), singles.begin(), singles.end());
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.rank < b.rank; });
  return candidates;
}

Hypothesis repeated(const Replay& replay, const Segment& segment, const Hypothesis& earlier) {
  const auto kind = [&](NodeId id) { return op_name(replay.graph().nodes[id].op); };
  Hypothesis hypothesis;
  for (const NodeId id : segment) {
    std::set<Cause> causes;
    for (auto edit = earlier.rbegin(); edit != earlier.rend(); ++edit) {
      const Edit again{id, edit->mistake, edit->constants};
      if (kind(edit->node) == kind(id) && !causes.contains(edit->mistake->cause) &&
          applies(replay, again)) {
        causes.insert(edit->mistake->cause);
        hypothesis.push_back(again);
      }
    }
  }
  return hypothesis;
}

}  // namespace refcnn::verify
