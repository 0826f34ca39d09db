#include "loaders/flax.hpp"

#include <nlohmann/json.hpp>

#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"

namespace refcnn {
namespace {

using Json = nlohmann::json;

// Flax's extension types. Each holds a further message: [shape, dtype name, bytes].
constexpr int kArrayExtension = 1;
constexpr int kScalarExtension = 3;

/// Follows the path to each leaf of a message.
class Walker : public nlohmann::json_sax<Json> {
 public:
  explicit Walker(Reading& reading) : reading_(reading) {}

  void walk(std::string_view message) {
    Json::sax_parse(message, this, Json::input_format_t::msgpack);
  }

  bool null() override { return leaf("None"); }
  bool boolean(bool value) override { return leaf(value ? "True" : "False"); }
  bool number_integer(number_integer_t value) override { return leaf(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return leaf(std::to_string(value)); }
  bool number_float(number_float_t value, const string_t&) override {
    return leaf(fmt::format("{}", value));
  }
  bool string(string_t& value) override { return leaf(value); }
  bool start_object(size_t) override { return enter(); }
  bool start_array(size_t) override { return enter(); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    levels_.pop_back();
    return true;
  }
  bool key(string_t& key) override {
    if (key == "__msgpack_chunked_array__")
      fail("arrays of over 1 GB, saved in chunks, are not supported");
    levels_.back().key = key;
    return true;
  }
  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    fail("the MessagePack data is truncated or damaged at byte {}", position);
  }

 protected:
  virtual bool leaf(const std::string& text) = 0;

  std::string next_path() {
    if (levels_.empty()) return {};
    Level& level = levels_.back();
    reading_.spend(level.path.size());
    return joined(level.path, level.key ? *level.key : std::to_string(level.index++));
  }

  size_t depth() const { return levels_.size(); }

  Reading& reading_;

 private:
  struct Level {
    std::string path;
    std::optional<std::string> key;
    size_t index = 0;
  };

  bool enter() {
    levels_.push_back({next_path()});
    reading_.check_nesting(std::ssize(levels_));
    return true;
  }

  std::vector<Level> levels_;
};

class ArrayWalker final : public Walker {
 public:
  using Walker::Walker;

  Tensor tensor() const {
    const auto dtype = dtype_from_name(type_);
    if (!dtype) fail("the dtype '{}' is not supported", type_.substr(0, 40));
    return {*dtype, shape_, data_};
  }

 private:
  bool number_unsigned(number_unsigned_t size) override {
    shape_.push_back(static_cast<int64_t>(size));
    reading_.check_rank(shape_.size());
    return true;
  }
  bool leaf(const std::string& text) override {
    if (depth() != 1) fail("the shape is damaged");
    type_ = text;
    return true;
  }
  bool binary(binary_t& bytes) override {
    data_ = own_bytes<std::vector<std::uint8_t>>(std::move(bytes));
    return true;
  }

  Shape shape_;
  std::string type_;
  Bytes data_;
};

class TreeWalker final : public Walker {
 public:
  using Walker::Walker;

 private:
  bool leaf(const std::string& text) override {
    reading_.note(next_path(), text);
    return true;
  }
  bool binary(binary_t& bytes) override {
    if (bytes.subtype() != kArrayExtension && bytes.subtype() != kScalarExtension) {
      return leaf(fmt::format("{} bytes", bytes.size()));
    }
    const std::string name = next_path();
    within(name, [&] {
      ArrayWalker array(reading_);
      array.walk(as_text(std::as_bytes(std::span(bytes.data(), bytes.size()))));
      if (bytes.subtype() == kArrayExtension) return reading_.add(name, array.tensor());
      reading_.note(name, fmt::format("{}", array.tensor().reshaped({}).to_vector<double>()[0]));
    });
    return true;
  }
};

}  // namespace

bool is_flax(const Bytes& content) {
  // A map whose first key is a string.
  const auto at = [&](size_t i) {
    return i < content.view.size() ? std::to_integer<int>(content.view[i]) : 0;
  };
  const size_t key = at(0) > 0x80 && at(0) <= 0x8F ? 1 : at(0) == 0xDE ? 3 : at(0) == 0xDF ? 5 : 0;
  const bool short_key = at(key) > 0xA0 && at(key) <= 0xBF;
  const int letter = at(key + (short_key ? 1 : 2));
  return key > 0 && (short_key || at(key) == 0xD9) && letter >= ' ';
}

void read_flax(const Bytes& content, Reading& reading) {
  TreeWalker(reading).walk(as_text(content.view));
}

}  // namespace refcnn
