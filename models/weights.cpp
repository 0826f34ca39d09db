#include "models/weights.hpp"

#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"

namespace refcnn {
namespace {

/// How many containers deep a set of weights is looked for.
constexpr int kDeepestSet = 8;

std::string_view first_part(std::string_view key) { return key.substr(0, key.find('.')); }

bool is_wrapper(std::string_view part) {
  return part == "state_dict" || part == "model" || part == "module" || part == "_orig_mod";
}

/// Tensors that training or a profiler keeps and a forward pass does not read.
bool is_training_state(std::string_view key) {
  const std::string_view last = key.substr(key.rfind('.') + 1);
  return last == "num_batches_tracked" || last == "n_averaged" || last == "total_ops" ||
         last == "total_params" ||
         (first_part(key).starts_with("optim") && key.find(".state.") != key.npos);
}

bool looks_like_a_weight(std::string_view key) {
  return key.ends_with(".weight") || key.ends_with(".bias") || key.ends_with(".running_mean");
}

/// The keys under `weights_key`, where "." stands for all.
std::vector<const NamedTensor*> keys_under(const Checkpoint& checkpoint, std::string weights_key) {
  if (weights_key.ends_with('.')) weights_key.pop_back();
  const std::string prefix = weights_key.empty() ? "" : weights_key + ".";
  std::vector<const NamedTensor*> found;
  std::set<std::string> containers;
  for (const NamedTensor& entry : checkpoint) {
    if (is_training_state(entry.name)) continue;
    if (entry.name.starts_with(prefix)) found.push_back(&entry);
    containers.emplace(first_part(entry.name));
  }
  if (found.empty() && !prefix.empty()) {
    fail("{}: no tensors lie under '{}'; the file has {}", option::kWeightsKey, weights_key,
         listed({containers.begin(), containers.end()}));
  }
  return found;
}

/// The prefixes behind which the most of `names` are found; several where they hold the same ones.
std::vector<std::string> best_prefixes(const std::vector<const NamedTensor*>& entries,
                                       const std::vector<std::string>& names) {
  std::set<std::string> wanted;
  for (const std::string& name : names) wanted.insert(without_wrappers(name));
  std::map<std::string, std::set<std::string>> held;
  for (const NamedTensor* entry : entries) {
    std::string_view rest = entry->name;
    for (int depth = 0; depth < kDeepestSet; ++depth) {
      const std::string name = without_wrappers(rest);
      if (!is_wrapper(first_part(rest)) && wanted.contains(name)) {
        held[entry->name.substr(0, entry->name.size() - rest.size())].insert(name);
      }
      if (rest.find('.') == rest.npos) break;
      rest.remove_prefix(rest.find('.') + 1);
    }
  }
  const auto most = std::max_element(held.begin(), held.end(), [](const auto& a, const auto& b) {
    return a.second.size() < b.second.size();
  });
  std::vector<std::string> best;
  for (const auto& [prefix, found] : held) {
    if (found == most->second) best.push_back(prefix);
  }
  return best;
}

std::string as_weights_key(const std::string& prefix) {
  return prefix.empty() ? "." : prefix.substr(0, prefix.size() - 1);
}

}  // namespace

WeightSet::WeightSet(const Checkpoint& checkpoint, const std::string& weights_key,
                     const std::vector<std::string>& names,
                     const std::vector<std::string>& transposed)
    : candidates_(keys_under(checkpoint, weights_key)) {
  composed_ = composed_weights(candidates_, [&](const std::string& key) {
    const std::string bare = "." + without_wrappers(key);
    return std::any_of(transposed.begin(), transposed.end(), [&](const std::string& name) {
      return bare.ends_with("." + without_wrappers(name));
    });
  });
  for (const ComposedWeight& composed : composed_) candidates_.push_back(&composed.weight);
  std::vector<std::string> prefixes = best_prefixes(candidates_, names);
  if (prefixes.size() > 1 && as_weights_key(prefixes.front()) != weights_key) {
    for (std::string& prefix : prefixes) prefix = "'" + as_weights_key(prefix) + "'";
    fail("the file holds {} sets of weights: {}. Choose one with {}", prefixes.size(),
         listed(prefixes), option::kWeightsKey);
  }
  if (!prefixes.empty()) prefix_ = prefixes.front();
  const bool chosen_among_several = prefixes.size() > 1;
  const auto in_rival_set = [&](const NamedTensor* entry) {
    return std::any_of(prefixes.begin() + 1, prefixes.end(),
                       [&](const std::string& rival) { return entry->name.starts_with(rival); });
  };
  if (chosen_among_several) std::erase_if(candidates_, in_rival_set);

  // Where only a part of a model was wrapped, the rest of it lies outside the prefix.
  const std::string bare_prefix = without_wrappers(prefix_);
  for (const NamedTensor* entry : candidates_) {
    by_key_[entry->name] = entry;
    const bool inside = entry->name.starts_with(prefix_);
    if (inside || looks_like_a_weight(entry->name)) taken_[entry] = false;
    const std::string name = without_wrappers(entry->name);
    if (!name.starts_with(bare_prefix)) continue;
    const NamedTensor*& named = by_name_[name.substr(bare_prefix.size())];
    if (named == nullptr || (inside && !named->name.starts_with(prefix_))) named = entry;
  }
  // Layers may take the parts instead, so it is those that can be left over.
  for (const ComposedWeight& composed : composed_) taken_.erase(&composed.weight);
}

const Tensor* WeightSet::find(const std::string& name) const {
  const auto found = by_name_.find(without_wrappers(name));
  return found == by_name_.end() ? nullptr : &found->second->tensor;
}

Weight WeightSet::take(const std::string& name) {
  const auto found = by_name_.find(without_wrappers(name));
  if (found == by_name_.end()) {
    std::vector<std::string> spare;
    for (const auto& [other, entry] : by_name_) {
      if (!taken_[entry]) spare.push_back(other);
    }
    fail("the weight '{}' is missing{}", name, suggestion(name, spare));
  }
  return take_key(found->second->name);
}

Weight WeightSet::take_key(const std::string& key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return take(key);
  const NamedTensor* entry = found->second;
  if (entry->tensor.size() == 0) fail("the weight '{}' has no elements", key);
  mark_taken(entry);
  return {entry->tensor, entry->name};
}

void WeightSet::mark_taken(const NamedTensor* entry) {
  taken_[entry] = true;
  for (const ComposedWeight& composed : composed_) {
    if (&composed.weight != entry) continue;
    for (const std::string& key : composed.part_keys) mark_taken(by_key_.at(key));
  }
}

void WeightSet::require_all_taken() const {
  std::vector<std::string> left;
  bool any_outside = false;
  for (const auto& [entry, taken] : taken_) {
    if (taken) continue;
    left.push_back("'" + entry->name + "'");
    any_outside |= !entry->name.starts_with(prefix_);
  }
  if (left.empty()) return;
  fail("{} left over, which no layer uses: {}{}",
       left.size() == 1 ? "a weight is" : fmt::format("{} weights are", left.size()),
       listed(left, 6),
       any_outside ? fmt::format(". To take only those under '{0}', give {1} {0}", container(),
                                 option::kWeightsKey)
                   : "");
}

std::string WeightSet::container() const { return prefix_.empty() ? "" : as_weights_key(prefix_); }

std::optional<std::string> WeightSet::note_on_other_sets() const {
  // Copies may have any keys, so they are told by their shapes. Vectors would match by chance.
  std::set<Shape> shapes;
  for (const auto& [entry, taken] : taken_) {
    if (taken && entry->tensor.rank() > 1) shapes.insert(entry->tensor.shape());
  }
  std::set<const NamedTensor*> made_here;
  for (const ComposedWeight& composed : composed_) made_here.insert(&composed.weight);
  std::set<std::string> containers;
  for (const NamedTensor* entry : candidates_) {
    if (made_here.contains(entry)) continue;
    const auto state = taken_.find(entry);
    if ((state != taken_.end() && state->second) || !shapes.contains(entry->tensor.shape()))
      continue;
    // The outermost container that it does not share with the set.
    const size_t shared =
        std::mismatch(prefix_.begin(), prefix_.end(), entry->name.begin(), entry->name.end())
            .first -
        prefix_.begin();
    containers.insert("'" + entry->name.substr(0, entry->name.find('.', shared)) + "'");
  }
  if (containers.empty()) return std::nullopt;
  return fmt::format("Did not use what looks like another set of weights, under {}.",
                     listed({containers.begin(), containers.end()}));
}

std::string without_wrappers(std::string_view key) {
  std::string name;
  for (size_t dot = key.find('.'); dot != key.npos; dot = key.find('.')) {
    if (!is_wrapper(key.substr(0, dot))) name += key.substr(0, dot + 1);
    key.remove_prefix(dot + 1);
  }
  return name += key;
}

bool has_weight_named(const Checkpoint& checkpoint, const std::string& name) {
  const std::string_view first = first_part(name);
  return std::any_of(checkpoint.begin(), checkpoint.end(), [&](const NamedTensor& entry) {
    // The search spares most keys the unwrapping.
    return entry.name.find(first) != std::string::npos &&
           ("." + without_wrappers(plain_key(entry.name))).ends_with("." + name);
  });
}

}  // namespace refcnn
