// Finding a model's weights in a checkpoint, whatever they were wrapped in.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/ops.hpp"
#include "models/reparametrized.hpp"

namespace refcnn {

/// One set of weights, by their names without wrappers such as "state_dict." and "module.".
/// A weight that is stored in parts is there whole, under the key that it would have had.
/// It remembers which were taken. The checkpoint must outlive it.
class WeightSet {
 public:
  /// The set that holds the most of `names`, among the keys under `weights_key`. Throws, with the
  /// choices, where several sets hold them. `transposed` names the weights of transposed
  /// convolutions.
  WeightSet(const Checkpoint& checkpoint, const std::string& weights_key,
            const std::vector<std::string>& names, const std::vector<std::string>& transposed = {});
  WeightSet(const WeightSet&) = delete;
  WeightSet& operator=(const WeightSet&) = delete;

  /// Null where there is no such weight.
  const Tensor* find(const std::string& name) const;
  /// Throws, with the nearest name, where there is no such weight.
  Weight take(const std::string& name);
  /// The same for a key exactly as it was saved, or failing that for a name.
  Weight take_key(const std::string& key);
  /// Throws, naming them, where weights have not been taken.
  void require_all_taken() const;

  /// The key of the container that the set was found in, such as "state_dict_ema"; may be empty.
  std::string container() const;
  /// Names what else in the file looks like weights for the layers that took theirs.
  std::optional<std::string> note_on_other_sets() const;

 private:
  void mark_taken(const NamedTensor* entry);

  std::vector<ComposedWeight> composed_;
  std::vector<const NamedTensor*> candidates_;
  std::string prefix_;
  std::map<std::string, const NamedTensor*> by_name_;
  std::map<std::string_view, const NamedTensor*> by_key_;
  std::map<const NamedTensor*, bool> taken_;
};

/// The key without containers such as "state_dict." and "module.", wherever they are in it.
std::string without_wrappers(std::string_view key);

/// Whether some key ends in `name`, wrappers aside.
bool has_weight_named(const Checkpoint& checkpoint, const std::string& name);

}  // namespace refcnn
