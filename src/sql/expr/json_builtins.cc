#include "base/json_string.h"
#include "base/text.h"
#include "sql/expr/builtin.h"
#include "sql/sqlstate.h"
#include "sql/value/jsonb.h"
#include "sql/value/text_form.h"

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

// A value's text as JSON has it, without quotes. A timestamp is in the form of ISO 8601.
std::string PlainText(const Value& value, DataType type) {
  if (type.Is(kBool)) return value.boolean() ? "true" : "false";
  std::string text = ToText(value, type);
  const size_t space = text.find(' ');
  if (!type.IsBetween(kTimestamp, kTimestampTz) || space == std::string::npos) return text;
  text[space] = 'T';
  if (type.Is(kTimestampTz)) text.insert(text.find("+00") + 3, ":00");
  return text;
}

Status AppendJson(const Value& value, DataType type, std::string& out) {
  if (value.is_null()) {
    out += "null";
  } else if (type.array) {
    out += '[';
    for (const Value& element : value.array()) {
      if (&element != value.array().data()) out += ',';
      TM_TRY(AppendJson(element, type.element(), out));
    }
    out += ']';
  } else {
    const std::string text = PlainText(value, type);
    const bool is_finite_number = type.is_number() && IsDigit(text.back());
    out += is_finite_number || type.Is(kBool) || type.Is(kJsonb) ? text : JsonString(text);
  }
  return CheckValueSize(out.size());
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

Result<Value> ToJsonb(const Call& in) {
  std::string json;
  TM_TRY(AppendJson(in[0], in.expr.args[0].type, json));
  return ToValue(jsonb::Parse(json));
}

Result<Value> BuildJsonbObject(const Call& in) {
  std::string json = "{";
  for (size_t at = 0; at < in.size(); at += 2) {
    const DataType type = in.expr.args[at].type;
    if (in[at].is_null() || type.array || type.Is(kJsonb)) {
      return SqlError(sqlstate::kBadParameterValue, "a member's name is null, an array or JSON",
                      "give jsonb_build_object a text before each value");
    }
    json += (at == 0 ? "" : ",") + JsonString(PlainText(in[at], type)) + ":";
    TM_TRY(AppendJson(in[at + 1], in.expr.args[at + 1].type, json));
  }
  return ToValue(jsonb::Parse(json + "}"));
}

std::span<const Builtin> JsonBuiltins() { return kJsonBuiltins; }

}  // namespace tidemark::sql
