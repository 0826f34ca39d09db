// An HDF5 file as its structures see it: addresses, lengths and heaps.
#pragma once

#include <set>

#include "loaders/cursor.hpp"
#include "loaders/reading.hpp"

namespace refcnn {

class Hdf5Source {
 public:
  /// Stands for data that was never written.
  static constexpr std::uint64_t kNoAddress = ~std::uint64_t{0};

  /// Checks the superblock.
  Hdf5Source(Bytes content, Reading& reading);

  Reading& reading() const { return reading_; }
  /// The address of the root group's header.
  std::uint64_t root() const { return root_; }

  Cursor at(std::uint64_t address) const;
  /// A cursor just after `signature`, which must be at the address.
  Cursor at(std::uint64_t address, std::string_view signature) const;
  /// For a structure that has only one parent. Throws at a second visit, which ends every loop.
  void visit_once(std::uint64_t address);

  /// An object of the global heap, where strings of any length lie.
  std::string_view heap_object(std::uint64_t collection, std::uint32_t index);

 private:
  Bytes content_;
  Reading& reading_;
  std::uint64_t root_ = 0;
  std::set<std::uint64_t> visited_;
  std::map<std::uint64_t, std::map<std::uint32_t, std::string_view>> collections_;
};

/// Takes `size` bytes, and skips their padding to a multiple of eight.
Bytes padded_bytes(Cursor& cursor, std::uint64_t size);

/// For a feature of HDF5 that Keras does not use.
[[noreturn]] void refuse_hdf5_feature(std::string_view feature);

}  // namespace refcnn
