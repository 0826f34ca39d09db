#include "models/description/attributes.hpp"

#include <algorithm>
#include <limits>

#include "core/dtype.hpp"
#include "core/text.hpp"

namespace refcnn {
namespace {

bool holds(const std::vector<std::string>& keys, const std::string& key) {
  return std::find(keys.begin(), keys.end(), key) != keys.end();
}

Quantization read_quantization(Attributes& attributes) {
  const double scale = rounded_to(DType::kFloat32, attributes.require<double>("scale"));
  return {static_cast<float>(scale), attributes.get<std::int32_t>("zero_point", 0)};
}

}  // namespace

const JsonValue* Attributes::find(const std::string& key) {
  if (!holds(known_, key)) known_.push_back(key);
  return holds(taken_, key) ? nullptr : object_.find(key);
}

const JsonValue* Attributes::take(const std::string& key) {
  const JsonValue* value = find(key);
  taken_.push_back(key);
  return value;
}

const JsonValue& Attributes::at(const std::string& key) {
  if (const JsonValue* value = find(key)) return *value;
  std::vector<std::string> unread;
  for (const JsonValue::Member& member : object_.object()) {
    if (!holds(known_, member.key)) unread.push_back(member.key);
  }
  const std::string nearest = suggestion(key, unread);
  // The suggestion runs the other way here: the file's key is the misspelt one.
  const size_t quote = nearest.find('\'');
  if (nearest.empty()) fail("'{}' is missing", key);
  fail("'{}' is missing; is {} meant for it?", key,
       nearest.substr(quote, nearest.size() - quote - 1));
}

void Attributes::require_all_known() const {
  for (const JsonValue::Member& member : object_.object()) {
    if (holds(known_, member.key)) continue;
    const std::string nearest = suggestion(member.key, known_);
    fail("unknown attribute '{}'{}", member.key,
         nearest.empty() ? "; the known ones are " + listed(known_, 20) : nearest);
  }
}

size_t Attributes::choose(const std::string& name, const std::vector<std::string>& choices) {
  const auto found = std::find(choices.begin(), choices.end(), name);
  if (found == choices.end()) fail("'{}' is none of {}", name, listed(choices));
  return found - choices.begin();
}

void Attributes::convert(const JsonValue& value, double& out) {
  using Real = std::numeric_limits<double>;
  // JSON has no numbers for these.
  const std::string word = value.is_text() ? value.text() : "";
  if (word == "inf" || word == "-inf") {
    out = word == "inf" ? Real::infinity() : -Real::infinity();
  } else {
    out = word == "nan" ? Real::quiet_NaN() : value.number();
  }
}

void Attributes::convert(const JsonValue& value, DType& out) {
  const std::optional<DType> dtype = dtype_from_name(value.text());
  if (!dtype) fail("'{}' is not an element type such as float32, int64 or bool", value.text());
  out = *dtype;
}

void Attributes::convert(const JsonValue& value, std::int32_t& out) {
  out = static_cast<std::int32_t>(value.integer());
  if (out != value.integer()) fail("{} is too large", value.integer());
}

void Attributes::convert(const JsonValue& value, Quantization& out) {
  Attributes attributes(value);
  out = read_quantization(attributes);
  attributes.require_all_known();
}

void Attributes::convert(const JsonValue& value, Requantization& out) {
  Attributes attributes(value);
  out.quantization = read_quantization(attributes);
  attributes.read("dtype", out.dtype);
  attributes.read("rounding", out.rounding);
  attributes.read("min", out.min);
  attributes.read("max", out.max);
  attributes.read("float32_scales", out.float32_scales);
  attributes.require_all_known();
}

void Attributes::convert(const JsonValue& value, std::vector<std::string>& out) {
  if (value.is_text()) return out.push_back(value.text());
  for (const JsonValue& item : value.list()) out.push_back(item.text());
}

}  // namespace refcnn
