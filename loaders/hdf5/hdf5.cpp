// Walks an HDF5 file's groups. Each object has a header, which is a list of messages.
#include "loaders/hdf5/hdf5.hpp"

#include "loaders/hdf5/array.hpp"

namespace refcnn {
namespace {

struct Hdf5Message {
  enum Type {
    kDataspace = 1,
    kLinkInfo,
    kDatatype,
    kExternalFiles = 7,
    kLayout,
    kFilters = 11,
    kAttribute,
    kContinuation = 16,
    kSymbolTable
  };
  int type;
  Bytes body;
};

struct Hdf5Link {
  std::string_view name;
  std::uint64_t header;
};

class Hdf5Walker {
 public:
  Hdf5Walker(const Bytes& content, Reading& reading)
      : source_(content, reading), reading_(reading) {}

  std::vector<Hdf5Object> walk() {
    read_object(source_.root(), "", 0);
    return std::move(objects_);
  }

 private:
  std::vector<Hdf5Message> read_messages(std::uint64_t address) {
    Cursor header = source_.at(address);
    if (header.rest().starts_with("OHDR"))
      refuse_hdf5_feature("version 2 object headers, as track_order makes them");
    if (header.read<std::uint16_t>() != 1)
      fail("the HDF5 file is damaged: there is no object at byte {}", address);
    const size_t count = header.read<std::uint16_t>();
    header.text(4);  // How many links lead here.
    const auto size = header.read<std::uint32_t>();
    header.text(4);

    std::vector<Hdf5Message> messages;
    for (std::vector<Bytes> blocks = {header.bytes(size)}; !blocks.empty();) {
      Cursor block(blocks.back());
      blocks.pop_back();
      while (block.remaining() > 0) {
        if (messages.size() == count)
          fail("the HDF5 file is damaged: the object at byte {} has more messages than it states",
               address);
        reading_.spend(sizeof(Hdf5Object));
        const int type = block.read<std::uint16_t>();
        const auto length = block.read<std::uint16_t>();
        constexpr std::uint32_t kShared = 2;
        if (block.read<std::uint32_t>() & kShared)
          refuse_hdf5_feature("named types or shared messages");
        messages.push_back({type, block.bytes(length)});
        if (type != Hdf5Message::kContinuation) continue;
        Cursor place(messages.back().body);
        Cursor next = source_.at(place.read<std::uint64_t>());
        blocks.push_back(next.bytes(place.read<std::uint64_t>()));
      }
    }
    return messages;
  }

  void read_attribute(Cursor cursor, Hdf5Object& object) {
    const int version = cursor.read<std::uint8_t>();
    if (version < 1 || version > 3)
      refuse_hdf5_feature(fmt::format("attribute version {}", version));
    if (cursor.read<std::uint8_t>() != 0 && version > 1) return;  // Its type lies elsewhere.
    Cursor sizes(cursor.bytes(version == 3 ? 7 : 6));
    const auto next_part = [&] {
      const auto size = sizes.read<std::uint16_t>();
      return version == 1 ? padded_bytes(cursor, size) : cursor.bytes(size);
    };
    const std::string_view name = as_text(next_part().view);
    const Bytes datatype = next_part();
    Hdf5Array array(datatype, next_part(), reading_);
    if (array.kind != Hdf5Array::Kind::kNumbers && !array.is_text()) return;
    array.take_elements(cursor);
    reading_.spend(name.size());
    object.attributes[std::string(name.substr(0, name.find('\0')))] = array.texts(source_);
  }

  Bytes dataset_bytes(Cursor layout) const {
    const int version = layout.read<std::uint8_t>();
    if (version != 3 && version != 4)
      refuse_hdf5_feature(fmt::format("layout version {}", version));
    enum { kCompact, kContiguous };
    const int storage = layout.read<std::uint8_t>();
    if (storage == kCompact) return layout.bytes(layout.read<std::uint16_t>());
    if (storage != kContiguous) refuse_hdf5_feature("chunked or virtual datasets");
    const auto address = layout.read<std::uint64_t>();
    const auto size = layout.read<std::uint64_t>();
    if (size == 0) return {};
    if (address == Hdf5Source::kNoAddress) fail("its values were never written");
    return source_.at(address).bytes(size);
  }

  void read_dataset(std::map<int, Bytes>& messages, Hdf5Object& object) {
    if (messages.contains(Hdf5Message::kFilters))
      refuse_hdf5_feature("compressed or filtered datasets");
    if (messages.contains(Hdf5Message::kExternalFiles)) refuse_hdf5_feature("data in other files");
    for (const int needed :
         {Hdf5Message::kDatatype, Hdf5Message::kDataspace, Hdf5Message::kLayout}) {
      if (!messages.contains(needed))
        fail("the HDF5 file is damaged: this is neither a group nor a dataset");
    }
    Hdf5Array array(messages[Hdf5Message::kDatatype], messages[Hdf5Message::kDataspace], reading_);
    // NumPy has no bfloat16, so Keras names the type beside the bytes.
    const auto named = object.attributes.find("dtype");
    if (array.kind == Hdf5Array::Kind::kOpaque && array.element_size == 2 &&
        named != object.attributes.end() && named->second == std::vector<std::string>{"bfloat16"}) {
      array.kind = Hdf5Array::Kind::kNumbers;
      array.dtype = DType::kBFloat16;
    }
    if (array.kind != Hdf5Array::Kind::kNumbers && !array.is_text()) {
      fail("it has {} elements, which are not supported", array.type_name);
    }
    array.take_elements(Cursor(dataset_bytes(Cursor(messages[Hdf5Message::kLayout]))));
    if (array.is_text()) {
      object.attributes[""] = array.texts(source_);
    } else {
      object.tensor = array.tensor();
    }
  }

  void read_symbols(std::uint64_t address, std::string_view names, std::vector<Hdf5Link>& links) {
    source_.visit_once(address);
    Cursor cursor = source_.at(address, "SNOD\x01");
    cursor.text(1);
    for (int left = cursor.read<std::uint16_t>(); left > 0; --left) {
      const auto start = cursor.read<std::uint64_t>();
      const size_t end = names.find('\0', start);
      if (end == names.npos || end == start) fail("the HDF5 file is damaged: a name is missing");
      reading_.spend(sizeof(Hdf5Object) + end - start);
      links.push_back({names.substr(start, end - start), cursor.read<std::uint64_t>()});
      constexpr std::uint32_t kSoftLink = 2;
      if (cursor.read<std::uint32_t>() == kSoftLink) refuse_hdf5_feature("soft links");
      cursor.text(20);  // A copy of what the object's own header says.
    }
  }

  /// A group's links are the leaves of a B-tree.
  void read_tree(std::uint64_t address, std::string_view names, std::vector<Hdf5Link>& links,
                 int64_t depth) {
    reading_.check_nesting(depth);
    source_.visit_once(address);
    Cursor cursor = source_.at(address, "TREE");
    cursor.text(1);
    const int level = cursor.read<std::uint8_t>();
    const int count = cursor.read<std::uint16_t>();
    cursor.text(16);  // Its siblings.
    for (int i = 0; i < count; ++i) {
      cursor.text(8);  // The key, which only a search needs.
      const auto child = cursor.read<std::uint64_t>();
      level == 0 ? read_symbols(child, names, links) : read_tree(child, names, links, depth + 1);
    }
  }

  std::vector<Hdf5Link> read_links(Cursor table) {
    const auto tree = table.read<std::uint64_t>();
    Cursor heap = source_.at(table.read<std::uint64_t>(), "HEAP");
    heap.text(4);
    const auto size = heap.read<std::uint64_t>();
    heap.text(8);  // Its free space.
    std::vector<Hdf5Link> links;
    read_tree(tree, source_.at(heap.read<std::uint64_t>()).text(size), links, 0);
    return links;
  }

  std::vector<Hdf5Link> read_header(std::uint64_t address, Hdf5Object& object) {
    std::map<int, Bytes> messages;
    for (const Hdf5Message& message : read_messages(address)) {
      if (message.type == Hdf5Message::kAttribute) read_attribute(Cursor(message.body), object);
      messages[message.type] = message.body;
    }
    if (messages.contains(Hdf5Message::kLinkInfo))
      refuse_hdf5_feature("external links or new-style groups");
    if (messages.contains(Hdf5Message::kSymbolTable))
      return read_links(Cursor(messages[Hdf5Message::kSymbolTable]));
    read_dataset(messages, object);
    return {};
  }

  void read_object(std::uint64_t address, const std::string& path, int64_t depth) {
    reading_.check_nesting(depth);
    reading_.check_keys(objects_.size() + 1);
    reading_.spend(path.size());
    Hdf5Object& object = objects_.emplace_back(Hdf5Object{path});
    for (const Hdf5Link& link :
         within("'/" + path + "'", [&] { return read_header(address, object); })) {
      read_object(link.header, fmt::format("{}{}{}", path, path.empty() ? "" : "/", link.name),
                  depth + 1);
    }
  }

  Hdf5Source source_;
  Reading& reading_;
  std::vector<Hdf5Object> objects_;
};

}  // namespace

bool is_hdf5(const Bytes& content) { return as_text(content.view).starts_with("\x89HDF"); }

std::vector<Hdf5Object> read_hdf5_objects(const Bytes& content, Reading& reading) {
  return Hdf5Walker(content, reading).walk();
}

}  // namespace refcnn
