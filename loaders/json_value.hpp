// A parsed JSON document whose accessors throw Error, for files that may hold anything.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "refcnn/limits.hpp"

namespace refcnn {

class JsonValue {
 public:
  struct Member;
  using List = std::vector<JsonValue>;
  /// In the file's order, with no key twice.
  using Object = std::vector<Member>;

  /// Takes UTF-8, with or without a byte order mark.
  static JsonValue parse(std::string_view text, const Limits& limits);

  bool is_null() const { return std::holds_alternative<std::monostate>(value_); }
  bool is_number() const { return holds<double>() || holds<std::int64_t>(); }
  bool is_text() const { return holds<std::string>(); }
  bool is_list() const { return holds<List>(); }
  bool is_object() const { return holds<Object>(); }

  bool boolean() const;
  /// Also takes a whole number that was written as 2.0.
  std::int64_t integer() const;
  double number() const;
  const std::string& text() const;
  const List& list() const;
  const Object& object() const;

  /// A list of numbers, or one number as a list of one.
  std::vector<std::int64_t> integers() const;
  std::vector<double> numbers() const;

  /// A member of an object, found in linear time. Null where it is absent or is JSON's null.
  const JsonValue* find(std::string_view key) const;
  const JsonValue& at(std::string_view key) const;

 private:
  class Parser;

  template <class T>
  bool holds() const {
    return std::holds_alternative<T>(value_);
  }
  template <class T>
  const T& get(std::string_view expected) const;

  std::variant<std::monostate, bool, std::int64_t, double, std::string, List, Object> value_;
};

struct JsonValue::Member {
  std::string key;
  JsonValue value;
};

/// `text` as a JSON string, with its quotes. Throws where it is not UTF-8.
std::string json_quoted(std::string_view text);

}  // namespace refcnn
