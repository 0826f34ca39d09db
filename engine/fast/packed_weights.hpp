// The packed weights that the plans of one model share.
#pragma once

#include <map>
#include <mutex>

#include "fast/memory.hpp"
#include "fast/plan.hpp"

namespace refcnn {

/// It keeps nothing alive: weights last as long as some plan uses them. Safe to share between
/// threads.
class PackedWeights {
 public:
  /// All that a layer's packed weights depend on. An importer may derive other weights, or another
  /// scale, for another input size, so a layer's name alone is not enough.
  struct Recipe {
    std::string layer;
    /// The algorithm, the instruction set and the size.
    std::string form;
    Tensor weight;
    /// What is folded into the weights.
    std::vector<double> factors;
  };

  struct Packed {
    std::shared_ptr<fast::Store> store;
    const void* data = nullptr;
  };

  /// No data where no living plan has packed them.
  Packed find(const Recipe& recipe) const;
  void add(Recipe recipe, const Packed& packed);

 private:
  struct Entry {
    Recipe recipe;
    std::weak_ptr<fast::Store> store;
    const void* data;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, Entry> entries_;
};

}  // namespace refcnn
