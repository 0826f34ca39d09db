#include "fast/packed_weights.hpp"

#include "core/bytes.hpp"

namespace refcnn {
namespace {

bool hold_the_same(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.bytes().data() == b.bytes().data() || as_text(a.bytes()) == as_text(b.bytes()));
}

}  // namespace

std::shared_ptr<PackedWeights> make_packed_weights() { return std::make_shared<PackedWeights>(); }

PackedWeights::Packed PackedWeights::find(const Recipe& recipe) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find({recipe.layer, recipe.form});
  if (found == entries_.end()) return {};
  const Entry& entry = found->second;
  const std::shared_ptr<fast::Store> store = entry.store.lock();
  const bool fits = store && entry.recipe.factors == recipe.factors &&
                    hold_the_same(entry.recipe.weight, recipe.weight);
  return fits ? Packed{store, entry.data} : Packed();
}

void PackedWeights::add(Recipe recipe, const Packed& packed) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[{recipe.layer, recipe.form}];
  entry = {std::move(recipe), packed.store, packed.data};
}

}  // namespace refcnn
