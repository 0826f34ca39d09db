#include "loaders/flat_table.hpp"

#include <flatbuffers/table.h>

#include "loaders/cursor.hpp"

namespace refcnn {
namespace {

using flatbuffers::uoffset_t;

const std::uint8_t* first_byte(const Bytes& buffer) {
  return reinterpret_cast<const std::uint8_t*>(buffer.view.data());
}

/// A file may go on past what a FlatBuffer can address.
flatbuffers::Verifier verifier_of(const Bytes& buffer) {
  return {first_byte(buffer),
          std::min<size_t>(buffer.view.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1)};
}

void require_verified(bool verified, std::string_view what, size_t position) {
  if (!verified) fail("the file is truncated or damaged: {} at byte {} is invalid", what, position);
}

size_t follow_offset(const Bytes& buffer, size_t reference) {
  const size_t offset = verifier_of(buffer).VerifyOffset(reference);
  require_verified(offset != 0, "the offset", reference);
  return reference + offset;
}

}  // namespace

FlatTable FlatTable::root(const Bytes& buffer) { return {buffer, 0}; }

FlatTable::FlatTable(Bytes buffer, size_t reference)
    : buffer_(std::move(buffer)), position_(follow_offset(buffer_, reference)) {
  require_verified(verifier_of(buffer_).VerifyTableStart(first_byte(buffer_) + position_),
                   "the table", position_);
}

const std::byte* FlatTable::field_bytes(int field, size_t size) const {
  if (!*this) return nullptr;
  // A table's list of fields starts with its own size and the table's.
  const auto slot =
      static_cast<flatbuffers::voffset_t>((field + 2) * sizeof(flatbuffers::voffset_t));
  const auto* table = reinterpret_cast<const flatbuffers::Table*>(first_byte(buffer_) + position_);
  const size_t offset = table->GetOptionalFieldOffset(slot);
  if (offset == 0) return nullptr;
  require_verified(verifier_of(buffer_).Verify(position_ + offset, size), "the field",
                   position_ + offset);
  return &buffer_.view[position_ + offset];
}

Bytes FlatTable::list_bytes(int field, size_t element_size) const {
  const std::byte* reference = field_bytes(field, sizeof(uoffset_t));
  if (reference == nullptr) return {};
  const size_t start = follow_offset(buffer_, reference - buffer_.view.data());
  size_t end = 0;
  require_verified(
      verifier_of(buffer_).VerifyVectorOrString(first_byte(buffer_) + start, element_size, &end),
      "the list", start);
  return slice(buffer_, start + sizeof(uoffset_t), end - start - sizeof(uoffset_t));
}

FlatTable FlatTable::table(int field) const {
  const std::byte* reference = field_bytes(field, sizeof(uoffset_t));
  return reference == nullptr ? FlatTable() : FlatTable(buffer_, reference - buffer_.view.data());
}

std::vector<FlatTable> FlatTable::tables(int field) const {
  const std::span<const std::byte> references = list_bytes(field, sizeof(uoffset_t)).view;
  std::vector<FlatTable> result;
  for (size_t at = 0; at < references.size(); at += sizeof(uoffset_t)) {
    result.push_back(FlatTable(buffer_, &references[at] - buffer_.view.data()));
  }
  return result;
}

}  // namespace refcnn
