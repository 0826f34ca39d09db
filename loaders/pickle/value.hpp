// The inert values that a pickle is read into. Nothing that a file names is ever called.
#pragma once

#include <deque>

#include "loaders/cursor.hpp"
#include "loaders/reading.hpp"

namespace refcnn::pickle {

enum class Kind : std::uint8_t {
  kNone,
  kBool,
  kInt,
  kBigInt,
  kFloat,
  kString,
  kBytes,
  kList,  // Also a tuple or a set.
  kDict,
  kGlobal,
  kObject,  // What calling `callee` would have made.
  kPersistentId,
};

/// These refer to each other freely, in cycles too; their Document owns them.
struct Pickled {
  Kind kind = Kind::kNone;
  int64_t integer = 0;
  double real = 0;
  /// A string, bytes, a big integer's bytes, or a global's "module.name".
  std::string_view text;
  /// A list's items, or those appended to an object.
  std::vector<Pickled*> items;
  /// A dictionary's entries, or those set on an object.
  std::vector<std::pair<Pickled*, Pickled*>> entries;
  const Pickled* callee = nullptr;
  /// The arguments of a call, or what a persistent id holds.
  const Pickled* arguments = nullptr;
  const Pickled* state = nullptr;

  /// The global that made this object, or nothing.
  std::string_view class_name() const;
  /// The entry of a string key, or null.
  const Pickled* find(std::string_view key) const;

  // These throw where the value is of another kind.
  const Pickled& at(size_t index) const;
  int64_t as_int() const;
  double as_real() const;
  std::string_view as_string() const;
  Shape as_shape(const Reading& reading) const;
};

/// The pickles of one file.
class Document {
 public:
  Document(Bytes content, Reading& reading);

  /// Reads the pickle at the cursor, of any protocol up to 5.
  const Pickled& load();
  /// Where the next pickle, or whatever follows the last one, starts.
  Cursor& cursor() { return cursor_; }
  const std::vector<const Pickled*>& persistent_ids() const { return persistent_ids_; }

  /// The content of bytes, however the protocol spelled them. It outlives the document.
  Bytes bytes_of(const Pickled& value) const;

 private:
  friend class Machine;

  Bytes content_;
  Cursor cursor_;
  Reading& reading_;
  std::deque<Pickled> values_;
  std::deque<std::string> texts_;
  std::vector<const Pickled*> persistent_ids_;
};

}  // namespace refcnn::pickle
