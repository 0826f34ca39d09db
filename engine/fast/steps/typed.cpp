#include "fast/steps/typed.hpp"

#include <cmath>

#include "core/dtype.hpp"
#include "fast/float_mode.hpp"
#include "fast/steps/integers.hpp"
#include "fast/steps/loops.hpp"

namespace refcnn::fast {
namespace {

/// Some neighbouring elements of one operand. Widening them first takes one loop for each type and
/// one for each op, where a loop for each pair would take minutes to compile.
struct Chunk {
  static constexpr int64_t kSize = 128;
  bool is_real;
  float reals[kSize];
  int64_t integers[kSize];
};

/// Computes `count` elements from the chunks, and returns the chunk that holds them.
struct ChunkFunction {
  Chunk* x;
  int64_t count;

  const Chunk& operator()(const Unary& op) const {
    apply_to_integers(op, x[0].integers, count);
    return x[0];
  }

  const Chunk& operator()(const Binary& op) const {
    if (!x[0].is_real) apply_to_integers(op, x[0].integers, x[1].integers, count);
    for (int64_t i = 0; x[0].is_real && i < count; ++i) {
      const float a = x[0].reals[i], b = x[1].reals[i], rest = std::fmod(a, b);
      const bool below = rest != 0 && std::signbit(rest) != std::signbit(b);
      if (op.kind == Binary::kFloorDiv) {
        x[0].reals[i] = b == 0 ? a / b : std::nearbyint((a - rest) / b - (below ? 1.0F : 0.0F));
      } else {
        x[0].reals[i] = op.kind == Binary::kRemainder && below ? rest + b : rest;
      }
    }
    return x[0];
  }

  template <class Number>
  void compare(Compare::Kind kind, const Number* a, const Number* b) const {
    const auto each = [&](auto holds) {
      for (int64_t i = 0; i < count; ++i) x[0].integers[i] = holds(a[i], b[i]) ? 1 : 0;
    };
    switch (kind) {
      case Compare::kEqual: return each(std::equal_to());
      case Compare::kNotEqual: return each(std::not_equal_to());
      case Compare::kLess: return each(std::less());
      case Compare::kLessEqual: return each(std::less_equal());
      case Compare::kGreater: return each(std::greater());
      case Compare::kGreaterEqual: return each(std::greater_equal());
    }
  }

  const Chunk& operator()(const Compare& op) const {
    x[0].is_real ? compare(op.kind, x[0].reals, x[1].reals)
                 : compare(op.kind, x[0].integers, x[1].integers);
    return x[0];
  }

  const Chunk& operator()(const Select& /*op*/) const {
    const auto choose = [&](auto* a, const auto* b) {
      for (int64_t i = 0; i < count; ++i) a[i] = x[0].integers[i] != 0 ? a[i] : b[i];
    };
    x[1].is_real ? choose(x[1].reals, x[2].reals) : choose(x[1].integers, x[2].integers);
    return x[1];
  }

  const Chunk& operator()(const Cast& op) const {
    auto& [is_real, reals, integers] = x[0];
    const bool narrows = is_floating(op.dtype) && dtype_size(op.dtype) < sizeof(float);
    const float bound = op.dtype == DType::kInt32 ? 0x1p31F : 0x1p63F;
    if (!is_real && is_floating(op.dtype)) std::copy_n(integers, count, reals);
    for (int64_t i = 0; narrows && i < count; ++i) {
      reals[i] = static_cast<float>(rounded_to(op.dtype, reals[i]));
    }
    for (int64_t i = 0; is_real && !is_floating(op.dtype) && i < count; ++i) {
      integers[i] = op.dtype == DType::kBool
                        ? int64_t{reals[i] != 0}
                        : int64_t(std::abs(reals[i]) < bound ? reals[i] : -bound);
    }
    return x[0];
  }
};

struct TypedElementwise {
  using Function = std::variant<Unary, Binary, Compare, Select, Cast>;
  Function op;
  Loops loops;

  Views reads() const { return loops.operands(); }
  Views writes() const { return {loops.result()}; }

  void run_chunk(const Context& context, int64_t row, int64_t column, int64_t count) const {
    Chunk operands[3];
    for (size_t i = 1; i < loops.views.size(); ++i) {
      const View& view = loops.views[i];
      const int64_t first = loops.offset(i, row, column), step = loops.step(i);
      Chunk& chunk = operands[i - 1];
      chunk.is_real = view.dtype == DType::kFloat32;
      if (!chunk.is_real) {
        load_integers(view.dtype, context.bytes_at(view), first, step, count, chunk.integers);
        continue;
      }
      const float* in = context.at(view) + first;
      for (int64_t j = 0; j < count; ++j) chunk.reals[j] = in[j * step];
    }
    const Chunk& y = std::visit(ChunkFunction{operands, count}, op);
    const View& out = loops.result();
    const int64_t first = loops.offset(0, row, column);
    if (out.dtype == DType::kFloat32) {
      std::copy_n(y.reals, count, context.at(out) + first);
    } else {
      store_integers(out.dtype, context.bytes_at(out), first, 1, count, y.integers);
    }
  }

  /// The call that computes the op, without its operands, if they are all floats or bytes.
  std::optional<MaskCall> vector_form() const {
    for (size_t i = 0; i < loops.views.size(); ++i) {
      const View& view = loops.views[i];
      if ((view.dtype != DType::kFloat32 && view.element_size() > 1) || loops.step(i) > 1)
        return std::nullopt;
    }
    if (const auto* compare = std::get_if<Compare>(&op))
      return MaskCall{MaskCall::kCompare, compare->kind};
    if (std::holds_alternative<Select>(op)) return MaskCall{MaskCall::kSelect};
    const auto* cast = std::get_if<Cast>(&op);
    if (cast != nullptr && cast->dtype == DType::kFloat32) return MaskCall{MaskCall::kConvert};
    return std::nullopt;
  }

  void run_vectors(const Context& context, MaskCall call, int64_t first, int64_t rows,
                   Range columns) const {
    MixedRows* const places[] = {&call.out, &call.a, &call.b, &call.c};
    for (size_t i = 0; i < loops.views.size(); ++i) {
      const View& view = loops.views[i];
      *places[i] = {
          context.bytes_at(view) + loops.offset(i, first, columns.first) * view.element_size(),
          view.dtype, loops.row_stride(i), loops.step(i)};
    }
    call.rows = rows;
    call.length = columns.size();
    context.kernels.mask(call);
  }

  void operator()(const Context& context) const {
    const std::optional<MaskCall> call = vector_form();
    const FloatMode mode(FloatMode::kKept);
    loops.share(context, [&](int64_t first, int64_t rows, Range columns) {
      if (call && columns.size() >= context.kernels.lanes)
        return run_vectors(context, *call, first, rows, columns);
      for (int64_t row = first; row < first + rows; ++row) {
        for (int64_t column = columns.first; column < columns.last; column += Chunk::kSize) {
          run_chunk(context, row, column, std::min(Chunk::kSize, columns.last - column));
        }
      }
    });
  }
};

}  // namespace

void add_typed(ProgramBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  Views operands;
  for (const NodeId input : node.inputs) operands.push_back(builder.view(input));
  const Shape order = common_order(operands, node.shape);
  const View out = builder.allocate(node.shape, order, false, node.element.dtype);
  Views views = {out.permuted(order)};
  for (const View& operand : operands)
    views.push_back(operand.broadcast_to(node.shape).permuted(order));
  TypedElementwise step{{}, Loops(std::move(views))};
  const auto take = [&]<class T>(const T& op) {
    if constexpr (std::is_constructible_v<TypedElementwise::Function, T>) step.op = op;
  };
  std::visit(take, node.op);
  builder.add(std::move(step),
              {.kernel = "typed elementwise", .cycles = 3 * element_count(node.shape)});
  builder.complete(id, out);
}

}  // namespace refcnn::fast
