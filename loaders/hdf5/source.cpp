#include "loaders/hdf5/source.hpp"

namespace refcnn {

Hdf5Source::Hdf5Source(Bytes content, Reading& reading)
    : content_(std::move(content)), reading_(reading) {
  Cursor cursor = at(0, "\x89HDF\r\n\x1a\n");
  const int version = cursor.read<std::uint8_t>();
  if (version > 1) refuse_hdf5_feature(fmt::format("superblock version {}", version));
  cursor.text(4);  // The versions of other structures, which each state their own.
  if (cursor.text(2) != "\x08\x08")
    refuse_hdf5_feature("addresses or lengths of other than 8 bytes");
  cursor.text(version == 0 ? 9 : 13);  // The capacities of tree nodes, and flags.
  if (cursor.read<std::uint64_t>() != 0) refuse_hdf5_feature("a base address");
  cursor.text(8);  // The free space.
  const auto end = cursor.read<std::uint64_t>();
  if (end > content_.view.size()) {
    fail("the HDF5 file is truncated: it has {} of its {} bytes", content_.view.size(), end);
  }
  if (cursor.read<std::uint64_t>() != kNoAddress)
    refuse_hdf5_feature("a driver that splits the file");
  cursor.text(8);  // The root's name.
  root_ = cursor.read<std::uint64_t>();
}

Cursor Hdf5Source::at(std::uint64_t address) const {
  if (address > content_.view.size()) {
    fail("the HDF5 file is damaged: address {} lies past its {} bytes", address,
         content_.view.size());
  }
  Cursor cursor(content_);
  cursor.text(address);
  return cursor;
}

Cursor Hdf5Source::at(std::uint64_t address, std::string_view signature) const {
  Cursor cursor = at(address);
  if (cursor.text(signature.size()) != signature) {
    fail("the HDF5 file is damaged: the structure at byte {} lacks its signature", address);
  }
  return cursor;
}

void Hdf5Source::visit_once(std::uint64_t address) {
  if (!visited_.insert(address).second) {
    fail("the HDF5 file is damaged, or links to a group twice: byte {} is reached again", address);
  }
}

std::string_view Hdf5Source::heap_object(std::uint64_t collection, std::uint32_t index) {
  constexpr size_t kHeaderSize = 16;  // Of a collection, and of each object in it.
  const auto [objects, is_new] = collections_.try_emplace(collection);
  if (is_new) {
    Cursor header = at(collection, "GCOL\x01");
    header.text(3);
    Cursor cursor(header.bytes(header.read<std::uint64_t>() - kHeaderSize));
    reading_.spend(4 * cursor.remaining());
    while (cursor.remaining() >= kHeaderSize) {
      const auto own_index = cursor.read<std::uint16_t>();
      if (own_index == 0) break;  // The free space.
      cursor.text(6);
      objects->second[own_index] = as_text(padded_bytes(cursor, cursor.read<std::uint64_t>()).view);
    }
  }
  const auto found = objects->second.find(index);
  if (found == objects->second.end()) {
    fail("the HDF5 file is damaged: the heap at byte {} lacks string {}", collection, index);
  }
  return found->second;
}

Bytes padded_bytes(Cursor& cursor, std::uint64_t size) {
  Bytes bytes = cursor.bytes(size);
  cursor.text((8 - size % 8) % 8);
  return bytes;
}

void refuse_hdf5_feature(std::string_view feature) {
  fail(
      "the HDF5 file uses {}, which is not supported: save it again with the defaults of Keras or "
      "h5py, or as .npz",
      feature);
}

}  // namespace refcnn
