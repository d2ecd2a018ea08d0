#include "sql/expr/builtin.h"
#include "sql/value/jsonb.h"

namespace tidemark::sql {
namespace {

using enum Scalar;

// The operators -> and ->>.
Result<Value> Part(const Call& in) {
  std::optional<std::string> part = in.expr.args[1].type.is_integer()
                                        ? jsonb::Element(in[0].text(), in[1].integer())
                                        : jsonb::Member(in[0].text(), in[1].text());
  if (part && in.expr.type.Is(kText)) part = jsonb::AsText(*part);
  return part ? Value(*std::move(part)) : Value();
}

Result<Value> ConcatenateJson(const Call& in) {
  TM_TRY(CheckValueSize(in[0].text().size() + in[1].text().size()));
  return ToValue(jsonb::Concatenate(in[0].text(), in[1].text()));
}

template <size_t kWhole>
Result<Value> Contains(const Call& in) {
  return ToValue(jsonb::Contains(in[kWhole].text(), in[1 - kWhole].text(), in.stop));
}

constexpr auto kJsonBuiltins = std::to_array<Builtin>({
    {"->", kJsonb, {kJsonb, kText}, Part},
    {"->", kJsonb, {kJsonb, kInt4}, Part},
    {"->>", kText, {kJsonb, kText}, Part},
    {"->>", kText, {kJsonb, kInt4}, Part},
    {"@>", kBool, {kJsonb, kJsonb}, Contains<0>},
    {"<@", kBool, {kJsonb, kJsonb}, Contains<1>},
    {"?", kBool, {kJsonb, kText}, TM_FN(Value(jsonb::HasName(in[0].text(), in[1].text())))},
    {"||", kJsonb, {kJsonb, kJsonb}, ConcatenateJson},
    {"-", kJsonb, {kJsonb, kText}, TM_FN(ToValue(jsonb::Remove(in[0].text(), in[1].text())))},
    {"jsonb_typeof", kText, {kJsonb}, TM_FN(Value(jsonb::TypeOf(in[0].text())))},
});

}  // namespace

std::span<const Builtin> JsonBuiltins() { return kJsonBuiltins; }

}  // namespace tidemark::sql
