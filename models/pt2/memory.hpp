// PyTorch's tensors share memory and change in place; a graph's values do neither. This follows
// which tensor is a view of which, and turns a write into new values for all that it reaches.
#pragma once

#include <vector>

#include "models/import/algebra.hpp"

namespace refcnn {

using TensorId = int;

class Memory {
 public:
  explicit Memory(Algebra& math) : math_(math) {}

  /// A tensor that shares nothing. `key` names one that outlives a call, and so must not change.
  TensorId fresh(Value value, std::string key = {});
  /// The op on `base`. Where it is not `certain`, PyTorch may have made a copy instead.
  TensorId view(TensorId base, Op op, bool certain = true);

  /// Throws where a write may or may not have reached the tensor.
  const Value& read(TensorId id) const;
  bool is_known(TensorId id) const { return slots_[id].known; }
  void write(TensorId id, Value value);
  /// The tensor that owns the memory.
  TensorId owner(TensorId id) const { return slots_[id].owner; }

 private:
  struct Slot {
    Value value;
    TensorId owner, base;
    Op op;
    bool certain = true, known = true;
    /// In an owner: its key, and all its views, each after its base.
    std::string key;
    std::vector<TensorId> views;
  };

  /// What the view's base holds once the view has changed, where that can be told.
  std::optional<Value> written_back(const Slot& view);

  Algebra& math_;
  std::vector<Slot> slots_;
};

}  // namespace refcnn
