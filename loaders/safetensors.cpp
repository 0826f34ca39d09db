#include "loaders/safetensors.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "loaders/cursor.hpp"
#include "loaders/storage.hpp"

namespace refcnn {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::uint64_t kLargestHeader = 100'000'000;  // The format's own limit.

constexpr std::pair<std::string_view, DType> kTypeNames[] = {{"F64", DType::kFloat64},
                                                             {"F32", DType::kFloat32},
                                                             {"F16", DType::kFloat16},
                                                             {"BF16", DType::kBFloat16},
                                                             {"F8_E4M3", DType::kFloat8E4M3FN},
                                                             {"F8_E5M2", DType::kFloat8E5M2},
                                                             {"I64", DType::kInt64},
                                                             {"I32", DType::kInt32},
                                                             {"I16", DType::kInt16},
                                                             {"I8", DType::kInt8},
                                                             {"U64", DType::kUInt64},
                                                             {"U32", DType::kUInt32},
                                                             {"U16", DType::kUInt16},
                                                             {"U8", DType::kUInt8},
                                                             {"BOOL", DType::kBool}};

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  int64_t begin;
  int64_t end;
};

/// Checks what a parsed document no longer shows, or shows too late: a repeated key, the depth and
/// the number of keys. nlohmann's own callback for this takes quadratic time.
class JsonCheck : public nlohmann::json_sax<Json> {
 public:
  explicit JsonCheck(const Reading& reading) : reading_(reading) {}

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_array(size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }
  bool start_object(size_t) override {
    keys_.emplace_back();
    reading_.check_nesting(static_cast<int64_t>(keys_.size()));
    return true;
  }
  bool end_object() override {
    keys_.pop_back();
    return true;
  }
  bool key(string_t& key) override {
    if (!keys_.back().insert(key).second) fail("the key '{}' appears twice", key);
    reading_.check_keys(keys_.back().size());
    return true;
  }
  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    fail("the JSON is damaged or truncated at its byte {}", position);
  }

 private:
  const Reading& reading_;
  std::vector<std::set<std::string>> keys_;
};

Json parse_json(std::string_view text, const Reading& reading) {
  JsonCheck check(reading);
  Json::sax_parse(text, &check);
  return Json::parse(text);
}

const Json& field(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end()) fail("'{}' is missing", key);
  return *found;
}

Shape sizes_in(const Json& object, const char* key) {
  const Json& list = field(object, key);
  if (!list.is_array()) fail("its {} is not a list", key);
  Shape sizes;
  for (const Json& item : list) {
    if (!item.is_number_unsigned() || item.get<int64_t>() < 0) {
      fail("its {} holds something that is not a size", key);
    }
    sizes.push_back(item.get<int64_t>());
  }
  return sizes;
}

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

Entry parse_entry(const std::string& name, const Json& fields, const Reading& reading) {
  const std::string type = text_of(field(fields, "dtype"));
  const auto* known = std::find_if(std::begin(kTypeNames), std::end(kTypeNames),
                                   [&](const auto& pair) { return pair.first == type; });
  if (known == std::end(kTypeNames)) {
    fail("the {}dtype {} is not supported", type.starts_with('C') ? "complex " : "", type);
  }
  const Shape shape = sizes_in(fields, "shape");
  reading.check_rank(shape.size());
  const Shape offsets = sizes_in(fields, "data_offsets");
  if (offsets.size() != 2) fail("its data_offsets are not a pair");
  const auto size = static_cast<int64_t>(element_count(shape) * dtype_size(known->second));
  if (offsets[1] - offsets[0] != size) {
    fail("{} of shape {} takes {} bytes, but its offsets are {} and {}", type, shape_text(shape),
         size, offsets[0], offsets[1]);
  }
  return {name, known->second, shape, offsets[0], offsets[1]};
}

std::string json_string(const std::string& text) {
  try {
    return Json(text).dump();
  } catch (const Json::exception&) {
    fail("safetensors cannot hold the name '{}', which is not UTF-8", text);
  }
}

}  // namespace

bool is_safetensors(const Bytes& content) {
  const std::string_view text = as_text(content.view);
  return text.size() > 8 && text[8] == '{' &&
         load_unaligned<std::uint64_t>(content.view.data()) >= 2 &&
         (load_unaligned<std::uint32_t>(&content.view[4]) == 0 ||
          text.find("\"data_offsets\"") < 4096);
}

void read_safetensors(const Bytes& content, Reading& reading) {
  Cursor cursor(content);
  const auto header_size = cursor.read<std::uint64_t>();
  const std::string_view text = cursor.text(header_size);
  if (header_size > kLargestHeader) fail("the header is over the format's limit of 100 MB");
  const Json header = within("header", [&] { return parse_json(text, reading); });
  const Bytes data = cursor.bytes(cursor.remaining());

  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() == kMetadataKey) {
      for (const auto& note : item.value().items()) reading.note(note.key(), text_of(note.value()));
    } else {
      entries.push_back(
          within(item.key(), [&] { return parse_entry(item.key(), item.value(), reading); }));
    }
  }
  std::stable_sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });
  const auto size = static_cast<int64_t>(data.view.size());
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin < covered) fail("{}: its offsets overlap another tensor's", entry.name);
    if (entry.end > size) {
      fail("the file is truncated: '{}' ends at offset {} of {} bytes of data", entry.name,
           entry.end, size);
    }
    if (entry.begin > covered) fail("{}: its offsets leave a gap before it", entry.name);
    reading.add(entry.name, stored_tensor(entry.dtype, entry.shape,
                                          slice(data, entry.begin, entry.end - entry.begin)));
    covered = entry.end;
  }
  if (covered < size) fail("{} bytes follow the offsets of the last tensor", size - covered);
}

void write_safetensors(FileWriter& file, const Checkpoint& checkpoint) {
  // Wide types first keeps every tensor aligned, as the format allows no padding.
  std::vector<NamedTensor> entries(checkpoint.begin(), checkpoint.end());
  std::stable_sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
    return dtype_size(a.tensor.dtype()) > dtype_size(b.tensor.dtype());
  });
  std::string header = "{";
  if (!checkpoint.metadata.empty()) {
    header +=
        fmt::format("\"{}\":{}", kMetadataKey,
                    Json(checkpoint.metadata).dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  size_t offset = 0;
  for (const auto& [name, tensor] : entries) {
    if (name == kMetadataKey) fail("safetensors reserves the name '{}'", name);
    const size_t begin = offset;
    offset += tensor.size() * dtype_size(tensor.dtype());
    Json fields = {{"shape", tensor.shape()}, {"data_offsets", Json::array({begin, offset})}};
    for (const auto& [type, dtype] : kTypeNames) {
      if (dtype == tensor.dtype()) fields["dtype"] = type;
    }
    header +=
        fmt::format("{}{}:{}", header.size() > 1 ? "," : "", json_string(name), fields.dump());
  }
  header += '}';
  header.resize(round_up(header.size(), 8), ' ');
  if (header.size() > kLargestHeader) fail("the header would pass the format's limit of 100 MB");
  file.write_value<std::uint64_t>(header.size());
  file.write(header);
  for (const NamedTensor& entry : entries) file.write(entry.tensor.bytes());
}

bool is_shard_index(const Bytes& content) {
  const std::string_view text = as_text(content.view).substr(0, 1 << 16);
  const size_t key = text.find("\"weight_map\"");
  if (key == std::string_view::npos || text.find('{') > 16 || text.find('\0') < key) return false;
  const size_t value = text.find_first_of("{[", key);
  return value != std::string_view::npos && text[value] == '{';
}

std::vector<std::pair<std::string, std::string>> read_shard_index(const Bytes& content,
                                                                  const Reading& reading) {
  const Json index = parse_json(as_text(content.view), reading);
  std::vector<std::pair<std::string, std::string>> places;
  for (const auto& item : field(index, "weight_map").items()) {
    places.emplace_back(item.key(), text_of(item.value()));
  }
  return places;
}

}  // namespace refcnn
