#include "loaders/pickle/value.hpp"

namespace refcnn::pickle {
namespace {

[[noreturn]] void fail_expecting(std::string_view what) {
  fail("the pickle is damaged: {} was expected", what);
}

/// Protocol 2 has no bytes: it writes them as the characters U+0000 to U+00FF, in UTF-8.
std::string latin1_bytes(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto lead = static_cast<unsigned char>(text[i]);
    if (lead >= 0x80 && ((lead & 0xFE) != 0xC2 || ++i == text.size())) fail_expecting("Latin-1");
    bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6 | (text[i] & 0x3F));
  }
  return bytes;
}

}  // namespace

std::string_view Pickled::class_name() const {
  return kind == Kind::kObject && callee->kind == Kind::kGlobal ? callee->text : "";
}

const Pickled* Pickled::find(std::string_view key) const {
  for (const auto& [name, value] : entries) {
    if (name->kind == Kind::kString && name->text == key) return value;
  }
  return nullptr;
}

const Pickled& Pickled::at(size_t index) const {
  if (index >= items.size()) fail_expecting(fmt::format("a tuple of {} or more", index + 1));
  return *items[index];
}

int64_t Pickled::as_int() const {
  if (kind != Kind::kInt && kind != Kind::kBool) fail_expecting("an integer");
  return integer;
}

double Pickled::as_real() const {
  return kind == Kind::kFloat ? real : static_cast<double>(as_int());
}

std::string_view Pickled::as_string() const {
  if (kind != Kind::kString) fail_expecting("a string");
  return text;
}

Shape Pickled::as_shape(const Reading& reading) const {
  const Pickled& list = class_name() == "torch.Size" ? arguments->at(0) : *this;
  if (list.kind != Kind::kList) fail_expecting("a shape");
  reading.check_rank(list.items.size());
  Shape shape;
  for (const Pickled* size : list.items) shape.push_back(size->as_int());
  return shape;
}

Document::Document(Bytes content, Reading& reading)
    : content_(content), cursor_(std::move(content)), reading_(reading) {}

Bytes Document::bytes_of(const Pickled& value) const {
  const Pickled* source = &value;
  if (value.class_name() == "builtins.bytes" || value.class_name() == "builtins.bytearray") {
    if (value.arguments->items.empty()) return {};
    source = &value.arguments->at(0);
  }
  if (source->class_name() == "_codecs.encode") {
    const std::string_view text = source->arguments->at(0).as_string();
    reading_.spend(text.size());
    return own_bytes(latin1_bytes(text));
  }
  if (source->kind != Kind::kBytes && source->kind != Kind::kString) fail_expecting("bytes");
  const auto bytes = std::as_bytes(std::span(source->text));
  const std::less<const std::byte*> before;
  const bool in_file = !before(bytes.data(), content_.view.data()) &&
                       before(bytes.data(), content_.view.data() + content_.view.size());
  if (in_file) return {bytes, content_.owner};
  reading_.spend(bytes.size());
  return own_bytes(std::string(source->text));
}

}  // namespace refcnn::pickle
