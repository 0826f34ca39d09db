// The pickle stack machine. The opcodes have the names that Python's pickletools gives them.
#include <fast_float/fast_float.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>

#include "loaders/escapes.hpp"
#include "loaders/pickle/value.hpp"

namespace refcnn::pickle {

class Machine {
 public:
  explicit Machine(Document& document) : document_(document), in_(document.cursor_) {}

  const Pickled& run() {
    for (int opcode; (opcode = in_.read<std::uint8_t>()) != '.';) {
      document_.reading_.spend(sizeof(Pickled*));
      if (!push_scalar(opcode) && !fill_container(opcode) && !build_object(opcode) &&
          !move_values(opcode)) {
        fail("the pickle is damaged or unsupported: opcode {:#04x} at byte {}", opcode,
             in_.position() - 1);
      }
    }
    return *pop();
  }

 private:
  bool push_scalar(int opcode) {
    switch (opcode) {
      case 'N': push(Kind::kNone); break;                                     // NONE
      case 0x88: push(Kind::kBool).integer = 1; break;                        // NEWTRUE
      case 0x89: push(Kind::kBool); break;                                    // NEWFALSE
      case 'J': push(Kind::kInt).integer = in_.read<std::int32_t>(); break;   // BININT
      case 'K': push(Kind::kInt).integer = in_.read<std::uint8_t>(); break;   // BININT1
      case 'M': push(Kind::kInt).integer = in_.read<std::uint16_t>(); break;  // BININT2
      case 0x8a: push_long(counted<std::uint8_t>()); break;                   // LONG1
      case 0x8b: push_long(counted<std::uint32_t>()); break;                  // LONG4
      case 'I':                                                               // INT
      case 'L': push_decimal(in_.line()); break;                              // LONG
      case 'G': push(Kind::kFloat).real = big_endian_double(); break;         // BINFLOAT
      case 'F': push(Kind::kFloat).real = decimal_double(); break;            // FLOAT
      case 'U':                                                               // SHORT_BINSTRING
      case 0x8c: push(Kind::kString).text = counted<std::uint8_t>(); break;   // SHORT_BINUNICODE
      case 'T':                                                               // BINSTRING
      case 'X': push(Kind::kString).text = counted<std::uint32_t>(); break;   // BINUNICODE
      case 0x8d: push(Kind::kString).text = counted<std::uint64_t>(); break;  // BINUNICODE8
      case 'S': push(Kind::kString).text = keep(quoted_line()); break;        // STRING
      case 'V': push(Kind::kString).text = keep(unicode_line()); break;       // UNICODE
      case 'C': push(Kind::kBytes).text = counted<std::uint8_t>(); break;     // SHORT_BINBYTES
      case 'B': push(Kind::kBytes).text = counted<std::uint32_t>(); break;    // BINBYTES
      case 0x8e:                                                              // BINBYTES8
      case 0x96: push(Kind::kBytes).text = counted<std::uint64_t>(); break;   // BYTEARRAY8
      default: return false;
    }
    return true;
  }

  bool fill_container(int opcode) {
    switch (opcode) {
      case ']':                                         // EMPTY_LIST
      case ')':                                         // EMPTY_TUPLE
      case 0x8f: push(Kind::kList); break;              // EMPTY_SET
      case '}': push(Kind::kDict); break;               // EMPTY_DICT
      case 'l':                                         // LIST
      case 't':                                         // TUPLE
      case 0x91: push_list(pop_marked()); break;        // FROZENSET
      case 0x85:                                        // TUPLE1
      case 0x86:                                        // TUPLE2
      case 0x87: push_list(pop(opcode - 0x84)); break;  // TUPLE3
      case 'a': append(pop(1)); break;                  // APPEND
      case 'e':                                         // APPENDS
      case 0x90: append(pop_marked()); break;           // ADDITEMS
      case 's': set_items(pop(2)); break;               // SETITEM
      case 'u': set_items(pop_marked()); break;         // SETITEMS
      case 'd': {                                       // DICT
        const Values pairs = pop_marked();
        push(Kind::kDict);
        set_items(pairs);
        break;
      }
      default: return false;
    }
    return true;
  }

  bool build_object(int opcode) {
    switch (opcode) {
      case 'c': {  // GLOBAL
        const std::string_view module = in_.line();
        push_global(module, in_.line());
        break;
      }
      case 0x93: {  // STACK_GLOBAL
        const Values names = pop(2);
        push_global(names[0]->as_string(), names[1]->as_string());
        break;
      }
      case 'R':                             // REDUCE
      case 0x81: push_call(pop(2)); break;  // NEWOBJ
      case 0x92: push_call(pop(3)); break;  // NEWOBJ_EX
      case 'i': {                           // INST
        push_list(pop_marked());
        build_object('c');
        const Values parts = pop(2);
        push_call({parts[1], parts[0]});
        break;
      }
      case 'o': {  // OBJ
        const Values parts = pop_marked();
        require(!parts.empty());
        push_list({parts.begin() + 1, parts.end()});
        push_call({parts[0], pop()});
        break;
      }
      case 'b': {  // BUILD
        const Pickled* state = pop();
        top().state = state;
        break;
      }
      case 'Q': {  // BINPERSID
        const Pickled* id = pop();
        push(Kind::kPersistentId).arguments = id;
        document_.persistent_ids_.push_back(&top());
        break;
      }
      default: return false;
    }
    return true;
  }

  bool move_values(int opcode) {
    switch (opcode) {
      case 0x80:  // PROTO
        if (const int protocol = in_.read<std::uint8_t>(); protocol > 5) {
          fail("pickle protocol {} is not supported", protocol);
        }
        break;
      case 0x95: in_.read<std::uint64_t>(); break;           // FRAME
      case '(': marks_.push_back(stack_.size()); break;      // MARK
      case '0': pop_value_or_mark(); break;                  // POP
      case '1': pop_marked(); break;                         // POP_MARK
      case '2': stack_.push_back(&top()); break;             // DUP
      case 'p': remember(decimal_index()); break;            // PUT
      case 'q': remember(in_.read<std::uint8_t>()); break;   // BINPUT
      case 'r': remember(in_.read<std::uint32_t>()); break;  // LONG_BINPUT
      case 0x94: remember(memo_.size()); break;              // MEMOIZE
      case 'g': recall(decimal_index()); break;              // GET
      case 'h': recall(in_.read<std::uint8_t>()); break;     // BINGET
      case 'j': recall(in_.read<std::uint32_t>()); break;    // LONG_BINGET
      default: return false;
    }
    return true;
  }

  using Values = std::vector<Pickled*>;

  void require(bool condition) const {
    if (!condition) fail("the pickle is damaged before its byte {}", in_.position());
  }

  Pickled& push(Kind kind) {
    document_.reading_.spend(sizeof(Pickled));
    Pickled& value = document_.values_.emplace_back();
    value.kind = kind;
    stack_.push_back(&value);
    return value;
  }

  size_t floor() const { return marks_.empty() ? 0 : marks_.back(); }

  Pickled& top() {
    require(stack_.size() > floor());
    return *stack_.back();
  }

  Pickled* pop() {
    Pickled* value = &top();
    stack_.pop_back();
    return value;
  }

  Values pop(size_t count) {
    require(stack_.size() >= floor() + count);
    Values values(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }

  Values pop_marked() {
    require(!marks_.empty());
    Values values = pop(stack_.size() - floor());
    marks_.pop_back();
    return values;
  }

  void pop_value_or_mark() { stack_.size() > floor() ? pop(1) : pop_marked(); }

  void remember(size_t index) { memo_.insert_or_assign(memo_.end(), index, &top()); }

  void recall(size_t index) {
    const auto found = memo_.find(index);
    require(found != memo_.end());
    stack_.push_back(found->second);
  }

  void push_list(Values items) { push(Kind::kList).items = std::move(items); }

  void append(const Values& items) {
    require(top().kind == Kind::kList || top().kind == Kind::kObject);
    top().items.insert(top().items.end(), items.begin(), items.end());
  }

  void set_items(const Values& pairs) {
    require((top().kind == Kind::kDict || top().kind == Kind::kObject) && pairs.size() % 2 == 0);
    for (size_t i = 0; i < pairs.size(); i += 2) top().entries.emplace_back(pairs[i], pairs[i + 1]);
  }

  /// Gives modules the names that they have in Python 3 and NumPy 2.
  void push_global(std::string_view module, std::string_view name) {
    std::string path(module == "__builtin__" ? "builtins"
                     : module == "copy_reg"  ? "copyreg"
                                             : module);
    if (path.starts_with("numpy.core.")) path.insert(path.find("core"), "_");
    push(Kind::kGlobal).text = keep(joined(path, name));
  }

  void push_call(const Values& parts) {
    const Pickled& arguments = *parts[1];
    require(arguments.kind == Kind::kList);
    const std::string_view name = parts[0]->kind == Kind::kGlobal ? parts[0]->text : "";
    if (name == "collections.OrderedDict" || name == "builtins.dict") {
      Pickled& dict = push(Kind::kDict);
      if (arguments.items.empty()) return;
      // Python 2 passes the entries as a list of pairs.
      dict.entries = arguments.at(0).entries;
      for (const Pickled* pair : arguments.at(0).items) {
        require(pair->items.size() == 2);
        dict.entries.emplace_back(pair->items[0], pair->items[1]);
      }
      document_.reading_.spend(dict.entries.size() * 2 * sizeof(Pickled*));
    } else if (name == "collections.defaultdict") {
      push(Kind::kDict);
    } else if (name.starts_with("torch.jit._pickle.") && !arguments.items.empty()) {
      stack_.push_back(arguments.items[0]);  // These only tag a container with its type.
    } else {
      Pickled& object = push(Kind::kObject);
      object.callee = parts[0];
      object.arguments = &arguments;
    }
  }

  template <class Count>
  std::string_view counted() {
    return in_.text(in_.read<Count>());
  }

  std::string_view keep(std::string text) {
    document_.reading_.spend(text.size());
    return document_.texts_.emplace_back(std::move(text));
  }

  /// Little-endian two's complement.
  void push_long(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) {
      push(Kind::kBigInt).text = bytes;
      return;
    }
    int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(&value));
    push(Kind::kInt).integer = value;
  }

  void push_decimal(std::string_view line) {
    Pickled& value = push(line == "00" || line == "01" ? Kind::kBool : Kind::kInt);
    if (std::from_chars(line.data(), line.data() + line.size(), value.integer).ec != std::errc()) {
      value.kind = Kind::kString;
      value.text = line;
    }
  }

  size_t decimal_index() {
    push_decimal(in_.line());
    return pop()->as_int();
  }

  double big_endian_double() { return std::bit_cast<double>(in_.read_big_endian(8)); }

  double decimal_double() {
    const std::string_view line = in_.line();
    double value = 0;
    require(fast_float::from_chars(line.data(), line.data() + line.size(), value).ptr !=
            line.data());
    return value;
  }

  std::string quoted_line() {
    const std::string_view line = in_.line();
    require(line.size() >= 2 && line.front() == line.back());
    return unescaped(line.substr(1, line.size() - 2));
  }

  /// Latin-1, with \u escapes for the other characters and for the backslash.
  std::string unicode_line() {
    std::string text;
    for (const char byte : in_.line()) append_utf8(text, static_cast<unsigned char>(byte));
    return unescaped(text);
  }

  Document& document_;
  Cursor& in_;
  Values stack_;
  std::vector<size_t> marks_;
  // Ordered, because a file chooses the indices and could make those of a hash table collide.
  std::map<size_t, Pickled*> memo_;
};

const Pickled& Document::load() { return Machine(*this).run(); }

}  // namespace refcnn::pickle
