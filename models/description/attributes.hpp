// Reading the members of one JSON object, so that none goes unread.
#pragma once

#include <string>
#include <vector>

#include "core/fail.hpp"
#include "core/shape.hpp"
#include "graph/types.hpp"
#include "loaders/json_value.hpp"

namespace refcnn {

class Attributes {
 public:
  explicit Attributes(const JsonValue& object) : object_(object) {}

  /// Null where the member is absent or null. Either way the key is now a known one.
  const JsonValue* find(const std::string& key);
  /// Makes the key known and hides its value from later reads.
  const JsonValue* take(const std::string& key);
  const JsonValue& at(const std::string& key);

  /// Leaves `target` as it is where the member is absent.
  template <class T>
  void read(const std::string& key, T& target) {
    const JsonValue* value = find(key);
    if (value != nullptr) within("'" + key + "'", [&] { convert(*value, target); });
  }

  template <class T>
  T get(const std::string& key, T fallback) {
    read(key, fallback);
    return fallback;
  }

  template <class T>
  T require(const std::string& key) {
    at(key);
    return get(key, T());
  }

  /// Throws, with the nearest known key, where the object has a member that was never asked for.
  void require_all_known() const;

  /// The position of `name` among `choices`; throws where it is not there.
  static size_t choose(const std::string& name, const std::vector<std::string>& choices);

 private:
  static void convert(const JsonValue& value, bool& out) { out = value.boolean(); }
  static void convert(const JsonValue& value, int64_t& out) { out = value.integer(); }
  static void convert(const JsonValue& value, double& out);
  static void convert(const JsonValue& value, std::string& out) { out = value.text(); }
  static void convert(const JsonValue& value, std::int32_t& out);
  static void convert(const JsonValue& value, DType& out);
  static void convert(const JsonValue& value, Quantization& out);
  static void convert(const JsonValue& value, Requantization& out);
  static void convert(const JsonValue& value, Shape& out) { out = value.integers(); }
  static void convert(const JsonValue& value, std::vector<double>& out) { out = value.numbers(); }
  static void convert(const JsonValue& value, std::vector<std::string>& out);

  template <class T>
  static void convert(const JsonValue& value, std::optional<T>& out) {
    convert(value, out.emplace());
  }

  template <class Enum>
  requires std::is_enum_v<Enum>
  static void convert(const JsonValue& value, Enum& out) {
    const auto names = names_of(out);
    out = static_cast<Enum>(choose(value.text(), {names.begin(), names.end()}));
  }

  const JsonValue& object_;
  std::vector<std::string> known_, taken_;
};

}  // namespace refcnn
