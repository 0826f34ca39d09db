#include "loaders/json_value.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"

namespace refcnn {

/// Receives nlohmann's events. Its own documents lose duplicate keys and have no depth limit.
class JsonValue::Parser {
 public:
  explicit Parser(const Limits& limits) : limits_(limits) {}

  bool null() { return put(std::monostate()); }
  bool boolean(bool value) { return put(value); }
  bool number_integer(std::int64_t value) { return put(value); }
  bool number_unsigned(std::uint64_t value) {
    return value >> 63 == 0 ? put(static_cast<std::int64_t>(value))
                            : put(static_cast<double>(value));
  }
  bool number_float(double value, const std::string&) { return put(value); }
  bool string(std::string& value) { return put(std::move(value)); }
  static bool binary(nlohmann::json::binary_t&) { return false; }
  bool start_array(std::size_t) { return open(List()); }
  bool start_object(std::size_t) { return open(Object()); }

  bool key(std::string& key) {
    std::get<Object>(open_.back()->value_).push_back({std::move(key), {}});
    return true;
  }

  bool end_array() {
    open_.pop_back();
    return true;
  }

  bool end_object() {
    std::vector<std::string_view> keys;
    for (const Member& member : open_.back()->object()) keys.push_back(member.key);
    std::sort(keys.begin(), keys.end());
    const auto twice = std::adjacent_find(keys.begin(), keys.end());
    if (twice != keys.end()) fail("the key '{}' appears twice in one JSON object", *twice);
    return end_array();
  }

  static bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    fail("invalid JSON: {}", message.substr(message.find("] ") + 2, 300));
  }

  JsonValue root;

 private:
  JsonValue& next() {
    if (open_.empty()) return root;
    auto& container = open_.back()->value_;
    if (auto* list = std::get_if<List>(&container)) return list->emplace_back();
    return std::get<Object>(container).back().value;
  }

  template <class T>
  bool put(T value) {
    next().value_ = std::move(value);
    return true;
  }

  template <class T>
  bool open(T container) {
    if (std::ssize(open_) >= limits_.max_nesting) {
      fail("the JSON nests deeper than the limit of {}", limits_.max_nesting);
    }
    open_.push_back(&next());
    open_.back()->value_ = std::move(container);
    return true;
  }

  Limits limits_;
  std::vector<JsonValue*> open_;
};

JsonValue JsonValue::parse(std::string_view text, const Limits& limits) {
  Parser parser(limits);
  nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &parser);
  return std::move(parser.root);
}

template <class T>
const T& JsonValue::get(std::string_view expected) const {
  constexpr std::array kKinds = {"null", "true or false", "a whole number", "a decimal number",
                                 "text", "a list",        "an object"};
  if (!holds<T>()) fail("expected {}, found {}", expected, kKinds[value_.index()]);
  return std::get<T>(value_);
}

bool JsonValue::boolean() const { return get<bool>("true or false"); }

std::int64_t JsonValue::integer() const {
  const double* real = std::get_if<double>(&value_);
  if (real != nullptr && std::abs(*real) < 0x1p53 && *real == std::floor(*real)) {
    return static_cast<std::int64_t>(*real);
  }
  return get<std::int64_t>("a whole number");
}

double JsonValue::number() const {
  return holds<std::int64_t>() ? static_cast<double>(integer()) : get<double>("a number");
}

const std::string& JsonValue::text() const { return get<std::string>("text"); }
const JsonValue::List& JsonValue::list() const { return get<List>("a list"); }
const JsonValue::Object& JsonValue::object() const { return get<Object>("an object"); }

std::vector<std::int64_t> JsonValue::integers() const {
  if (!is_list()) return {integer()};
  std::vector<std::int64_t> values;
  for (const JsonValue& item : list()) values.push_back(item.integer());
  return values;
}

std::vector<double> JsonValue::numbers() const {
  if (!is_list()) return {number()};
  std::vector<double> values;
  for (const JsonValue& item : list()) values.push_back(item.number());
  return values;
}

const JsonValue* JsonValue::find(std::string_view key) const {
  for (const Member& member : object()) {
    if (member.key == key) return member.value.is_null() ? nullptr : &member.value;
  }
  return nullptr;
}

const JsonValue& JsonValue::at(std::string_view key) const {
  const JsonValue* value = find(key);
  if (value == nullptr) fail("'{}' is missing", key);
  return *value;
}

std::string json_quoted(std::string_view text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::exception&) {
    fail("'{}' is not UTF-8, so JSON cannot hold it", text);
  }
}

}  // namespace refcnn
