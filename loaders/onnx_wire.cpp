#include "loaders/onnx_wire.hpp"

#include <charconv>
#include <protozero/pbf_reader.hpp>

#include "core/fail.hpp"
#include "loaders/file.hpp"
#include "loaders/onnx.hpp"
#include "loaders/sibling.hpp"

namespace refcnn {
namespace {

[[noreturn]] void fail_on_damage(const protozero::exception& error) {
  const bool short_of_bytes = dynamic_cast<const protozero::end_of_buffer_exception*>(&error);
  fail("the ONNX data is {}", short_of_bytes ? "truncated or damaged" : "damaged");
}

std::uint64_t number_in(const std::map<std::string, std::string>& place, const std::string& key,
                        std::uint64_t fallback) {
  const auto found = place.find(key);
  if (found == place.end()) return fallback;
  const std::string& text = found->second;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), fallback);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) {
    fail("the external data's {} is '{}'", key, text);
  }
  return fallback;
}

}  // namespace

int64_t WireField::integer() const {
  if (type != kVarint) fail("the ONNX data is damaged: field {} is not an integer", tag);
  return static_cast<int64_t>(number);
}

std::string_view WireField::bytes() const {
  if (type != kBytes) fail("the ONNX data is damaged: field {} has no length", tag);
  return content;
}

void WireField::append_integers(Shape& values) const {
  if (type != kBytes) return values.push_back(integer());
  const char* const end = content.data() + content.size();
  try {
    for (const char* next = content.data(); next != end;) {
      values.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
    }
  } catch (const protozero::exception& error) {
    fail_on_damage(error);
  }
}

void WireField::append_fixed(std::string& bytes, size_t width) const {
  if (type == (width == 4 ? kFixed32 : kFixed64)) {
    bytes.append(reinterpret_cast<const char*>(&number), width);
  } else if (this->bytes().size() % width == 0) {
    bytes += content;
  } else {
    fail("the ONNX data is damaged: field {} ends within a number", tag);
  }
}

void for_each_field(std::string_view message, const std::function<void(const WireField&)>& action) {
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      WireField field{reader.tag(), static_cast<WireField::Type>(reader.wire_type()), 0, {}};
      if (field.type == WireField::kVarint) field.number = reader.get_uint64();
      if (field.type == WireField::kFixed64) field.number = reader.get_fixed64();
      if (field.type == WireField::kFixed32) field.number = reader.get_fixed32();
      if (field.type == WireField::kBytes) {
        const protozero::data_view view = reader.get_view();
        field.content = {view.data(), view.size()};
      }
      action(field);
    }
  } catch (const protozero::exception& error) {
    fail_on_damage(error);
  }
}

std::pair<std::string, std::string> read_entry(std::string_view message) {
  std::pair<std::string, std::string> entry;
  for_each_field(message, [&](const WireField& field) {
    if (field.tag == 1) entry.first = field.text();
    if (field.tag == 2) entry.second = field.text();
  });
  return entry;
}

Bytes TensorProtoReader::external(const std::map<std::string, std::string>& place, size_t size) {
  const auto location = place.find("location");
  if (location == place.end()) fail("its external data has no location");
  const auto path = sibling_file(reading_.path(), location->second).lexically_normal();
  const auto [file, is_new] = files_.try_emplace(path);
  if (is_new) reading_.include((file->second = read_file(path)).view.size());
  const std::span<const std::byte> all = file->second.view;
  const std::uint64_t offset = number_in(place, "offset", 0);
  const std::uint64_t length = number_in(place, "length", size);
  if (offset > all.size() || length > all.size() - offset) {
    fail("'{}' is truncated: it has {} bytes, and {} are wanted from byte {}", location->second,
         all.size(), length, offset);
  }
  reading_.spend(length);
  return {all.subspan(offset, length), file->second.owner};
}

std::pair<std::string, std::optional<Tensor>> TensorProtoReader::read(std::string_view message) {
  enum Tag { kDims = 1, kType, kSegment, kFloats, kInt32s, kInt64s = 7, kName, kRaw, kDoubles };
  constexpr int kUInt64s = 11, kExternalData = 13, kLocation = 14;
  std::string name, typed;
  Shape shape, integers;
  std::optional<DType> dtype;
  std::optional<std::string_view> raw;
  std::map<std::string, std::string> place;
  bool is_external = false;
  for_each_field(message, [&](const WireField& field) {
    switch (field.tag) {
      case kDims: return field.append_integers(shape);
      case kType: dtype = onnx_dtype(field.integer()); break;
      case kSegment: fail("tensors in segments are not supported");
      case kFloats: return field.append_fixed(typed, sizeof(float));
      case kDoubles: return field.append_fixed(typed, sizeof(double));
      case kInt32s:
      case kInt64s:
      case kUInt64s: return field.append_integers(integers);
      case kName: name = field.text(); break;
      case kRaw: raw = field.bytes(); break;
      case kExternalData: place.insert(read_entry(field.bytes())); break;
      case kLocation: is_external = field.integer() == 1; break;
      default: break;
    }
  });
  if (!dtype) return {name, std::nullopt};
  return {name, within("tensor '" + name + "'", [&] {
            reading_.check_rank(shape.size());
            const size_t width = dtype_size(*dtype);
            if (is_external) {
              return Tensor(*dtype, shape, external(place, element_count(shape) * width));
            }
            if (raw) return Tensor(*dtype, shape, Bytes{std::as_bytes(std::span(*raw)), owner_});
            // Narrow types, float16 among them, keep their bits in the low end of an integer.
            for (const int64_t& value : integers) {
              typed.append(reinterpret_cast<const char*>(&value), width);
            }
            return Tensor(*dtype, shape, own_bytes(std::move(typed)));
          })};
}

}  // namespace refcnn
