#include "encode/debezium/value.h"

#include <algorithm>

#include "base/json_string.h"
#include "base/text.h"
#include "encode/debezium/spatial.h"
#include "row/literal.h"

namespace tidemark {
namespace {

using text_forms::IsFinite;
using FieldKind = ConnectSchema::Kind;

enum BuiltInOid : uint16_t {
  kCharOid = 18,
  kInt2Oid = 21,
  kInt4Oid = 23,
  kTextOid = 25,
  kXmlOid = 142,
  kFloat4Oid = 700,
  kBpcharOid = 1042,
  kVarcharOid = 1043,
  kUuidOid = 2950,
  kTsvectorOid = 3614,
};

// Whether `text` is a number with at most `scale` digits after its point.
bool IsDecimal(std::string_view text, int scale) {
  const size_t point = std::min(text.find('.'), text.size() - 1);
  return IsFinite(text) && text.find_first_not_of("-.0123456789") == std::string_view::npos &&
         std::ssize(text.substr(point + 1)) <= scale;
}

}  // namespace

DebeziumValueWriter::DebeziumValueWriter(const Type& type, const ColumnTraits& traits,
                                         const DebeziumOptions& options, bool is_element)
    : type_(type),
      decimals_(options.decimal_handling),
      is_precise_(type.kind == TypeKind::kNumeric && decimals_ == DecimalHandling::kPrecise),
      has_schemas_(options.has_schemas) {
  if (DebeziumTimeWriter::Takes(type.kind))
    times_.emplace(type, options.time_precision, is_element);
  if (type.kind == TypeKind::kArray) {
    const Type& element = type.members.front();
    element_.emplace_back(element,
                          ColumnTraits{.is_required = element.is_enum, .labels = traits.labels},
                          options, true);
  }
  schema_ = SchemaOfType(traits).Optional(!traits.is_required);
  plain_ = PlainForm();
  if (plain_ == Plain::kDecimal) scale_ = std::max(type.decimal_limits()->scale, 0);
  default_ = DefaultOf(traits);
  Bytes json;
  ConnectWriter out(false, json);
  if (default_ && WriteText(*default_, out)) {
    schema_.default_json = json.view();
  } else {
    default_.reset();
  }
}

DebeziumValueWriter::Plain DebeziumValueWriter::PlainForm() const {
  switch (type_.kind) {
    case TypeKind::kBool:
      return Plain::kBool;
    case TypeKind::kInteger:
      return Plain::kInteger;
    case TypeKind::kFloat:
      return Plain::kFloat;
    case TypeKind::kNumeric:
      return is_precise_ && type_.decimal_limits() ? Plain::kDecimal : Plain::kNever;
    case TypeKind::kTimestampTz:
      return Plain::kZoned;
    case TypeKind::kText:
      return IsSpatial(type_) ? Plain::kNever : Plain::kText;
    default:
      return Plain::kNever;
  }
}

ConnectSchema DebeziumValueWriter::SchemaOfType(const ColumnTraits& traits) const {
  const uint32_t oid = type_.built_in_oid;
  if (times_) return times_->Schema();
  if (IsSpatial(type_)) return SpatialSchemaOf(type_);
  switch (type_.kind) {
    case TypeKind::kBool:
      return {FieldKind::kBoolean};
    case TypeKind::kInteger:
    case TypeKind::kOid:
      return {oid == kInt2Oid   ? FieldKind::kInt16
              : oid == kInt4Oid ? FieldKind::kInt32
                                : FieldKind::kInt64};
    case TypeKind::kFloat:
      return {oid == kFloat4Oid ? FieldKind::kFloat : FieldKind::kDouble};
    case TypeKind::kNumeric:
    case TypeKind::kMoney:
      return SchemaOfDecimal();
    case TypeKind::kBytes:
      return {FieldKind::kBytes};
    case TypeKind::kBits:
      if (type_.modifier == 1) return {FieldKind::kBoolean};
      return {FieldKind::kBytes,
              "io.debezium.data.Bits",
              1,
              {},
              "",
              {{"length", std::to_string(type_.modifier < 0 ? INT32_MAX : type_.modifier)}}};
    case TypeKind::kJson:
    case TypeKind::kJsonb:
    case TypeKind::kHstore:
      return {FieldKind::kString, "io.debezium.data.Json", 1};
    case TypeKind::kArray:
      return {FieldKind::kArray, "", 0, {element_.front().schema()}};
    default:
      return SchemaOfText(traits);
  }
}

ConnectSchema DebeziumValueWriter::SchemaOfDecimal() const {
  if (decimals_ == DecimalHandling::kDouble) return {FieldKind::kDouble};
  if (decimals_ == DecimalHandling::kString) return {FieldKind::kString};
  ConnectSchema schema{FieldKind::kBytes, "org.apache.kafka.connect.data.Decimal", 1};
  if (type_.kind == TypeKind::kMoney) {
    schema.parameters = {{"scale", "2"}};
  } else if (const auto limits = type_.decimal_limits()) {
    // Avro takes no scale below zero or above the precision.
    const int scale = std::max(limits->scale, 0);
    const int precision = std::max(limits->precision + scale - limits->scale, scale);
    schema.parameters = {{"scale", std::to_string(scale)},
                         {"connect.decimal.precision", std::to_string(precision)}};
  } else {
    schema = {FieldKind::kStruct,
              "io.debezium.data.VariableScaleDecimal",
              1,
              {ConnectSchema{FieldKind::kInt32}.As("scale"),
               ConnectSchema{FieldKind::kBytes}.As("value")},
              "Variable scaled decimal"};
  }
  return schema;
}

ConnectSchema DebeziumValueWriter::SchemaOfText(const ColumnTraits& traits) const {
  const auto named = [](const char* name) {
    return ConnectSchema{FieldKind::kString, std::string("io.debezium.data.") + name, 1};
  };
  if (type_.is_enum) {
    ConnectSchema schema = named("Enum");
    schema.parameters = {{"allowed", traits.labels}};
    return schema;
  }
  if (type_.extension == Extension::kLtree) return named("Ltree");
  if (type_.built_in_oid == kUuidOid) return named("Uuid");
  if (type_.built_in_oid == kXmlOid) return named("Xml");
  return type_.built_in_oid == kTsvectorOid ? named("Tsvector") : ConnectSchema{FieldKind::kString};
}

// As in Debezium, a default that calls a function becomes a zero, and some types have no default.
std::optional<std::string> DebeziumValueWriter::DefaultOf(const ColumnTraits& traits) const {
  using Default = ColumnTraits::Default;
  using enum TypeKind;
  constexpr std::array kTexts{kCharOid, kTextOid, kXmlOid, kBpcharOid, kVarcharOid, kUuidOid};
  const TypeKind kind = type_.kind;
  const bool is_number = kind == kInteger || kind == kFloat || kind == kNumeric;
  const bool is_json = kind == kJson || kind == kJsonb;
  const bool is_known = is_number || is_json || kind == kBool || kind == kBits || type_.is_enum ||
                        (times_ && kind != kTimeTz) ||
                        std::ranges::count(kTexts, type_.built_in_oid) != 0;
  if (!is_known || schema_.kind == FieldKind::kStruct || traits.default_kind == Default::kNone)
    return std::nullopt;
  if (traits.default_kind == Default::kLiteral) {
    const int scale =
        kind == kInteger ? 0 : type_.decimal_limits().value_or(DecimalLimits{0, 1000}).scale;
    if (is_number && !IsDecimal(traits.default_text, scale)) return std::nullopt;
    return traits.default_text;
  }
  if (traits.default_kind == Default::kOther && !times_) return std::nullopt;
  if (type_.built_in_oid == kUuidOid) return "00000000-0000-0000-0000-000000000000";
  return std::string(is_json ? "{}" : zero().text);
}

std::string DebeziumValueWriter::Form() const {
  if (!element_.empty()) return element_.front().Form();
  if (times_) return schema_.name + std::to_string(times_->digits());
  if (is_precise_) return schema_.parameters.empty() ? "any scale" : schema_.parameters[0].second;
  return type_.kind == TypeKind::kBits && type_.modifier == 1 ? "boolean" : "";
}

Cell DebeziumValueWriter::zero() const {
  if (default_) return Cell::Text(*default_);
  if (times_) return Cell::Text(times_->zero());
  if (IsSpatial(type_)) return Cell::Text(SpatialZeroOf(type_));
  switch (type_.kind) {
    case TypeKind::kBool:
      return Cell::Text("f");
    case TypeKind::kInteger:
    case TypeKind::kOid:
    case TypeKind::kFloat:
    case TypeKind::kNumeric:
    case TypeKind::kMoney:
    case TypeKind::kBits:
      return Cell::Text("0");
    case TypeKind::kBytes:
      return Cell::Text("\\x");
    case TypeKind::kArray:
      return Cell::Text("{}");
    default:
      return Cell::Text("");
  }
}

Cell DebeziumValueWriter::placeholder() const {
  if (type_.kind == TypeKind::kHstore)
    return Cell::Text(R"("__debezium_unavailable_value"=>"__debezium_unavailable_value")");
  if (type_.kind == TypeKind::kBytes)
    return Cell::Text("\\x5f5f646562657a69756d5f756e617661696c61626c655f76616c7565");
  const auto is_text = [](const DebeziumValueWriter& writer) {
    return writer.schema_.kind == FieldKind::kString && !writer.times_;
  };
  if (is_text(*this)) return Cell::Text("__debezium_unavailable_value");
  if (element_.empty()) return {};
  if (is_text(element_.front())) return Cell::Text("{__debezium_unavailable_value}");
  if (type_.members.front().kind != TypeKind::kInteger) return {};
  return Cell::Text(
      "{95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,"
      "108,117,101}");
}

bool DebeziumValueWriter::Write(const Cell& cell, ConnectWriter& out) {
  const Cell known = cell.is_unavailable() ? placeholder() : cell;
  if (!IsNull(known)) {
    out.Present(schema_);
    return WriteText(known.text, out);
  }
  if (schema_.is_optional) {
    out.Null(schema_);
  } else if (type_.kind == TypeKind::kTimestampTz && !default_) {
    out.String("1970-01-01T00:00:00Z");
  } else {
    return WriteText(zero().text, out);
  }
  return true;
}

bool DebeziumValueWriter::WriteText(std::string_view text, ConnectWriter& out) {
  if (times_) return times_->Write(text, out);
  scratch_.Clear();
  switch (type_.kind) {
    case TypeKind::kBool:
      out.Boolean(text.starts_with('t'));
      break;
    case TypeKind::kInteger:
    case TypeKind::kOid:
      out.is_avro() ? out.Integer(text_forms::ReadInteger(text)) : out.out().Append(text);
      break;
    case TypeKind::kFloat:
      out.Real(text, schema_.kind == FieldKind::kDouble);
      break;
    case TypeKind::kNumeric:
      WriteNumeric(text, out);
      break;
    case TypeKind::kMoney:
      WriteMoney(text, out);
      break;
    case TypeKind::kBytes:
      text_forms::AppendBytea(text, scratch_);
      out.Binary(scratch_.view());
      break;
    case TypeKind::kBits:
      WriteBits(text, out);
      break;
    case TypeKind::kHstore:
      WriteHstore(text, out);
      break;
    case TypeKind::kArray:
      return WriteArray(text, out);
    default:
      IsSpatial(type_) ? WriteSpatial(type_, text, scratch_, out) : out.String(text);
  }
  return true;
}

void DebeziumValueWriter::WriteNumeric(std::string_view text, ConnectWriter& out) {
  const auto limits = type_.decimal_limits();
  if (decimals_ == DecimalHandling::kDouble) return out.Rounded(text);
  if (decimals_ == DecimalHandling::kString) {
    if (text == "NaN") return out.String("NAN");
    if (text.ends_with("Infinity"))
      return out.String(text.starts_with('-') ? "NEGATIVE_INFINITY" : "POSITIVE_INFINITY");
    // Only a default or a zero has fewer digits than its column.
    const size_t point = text.find('.');
    const int scale =
        point == std::string_view::npos ? 0 : static_cast<int>(text.size() - point - 1);
    if (!limits || scale >= limits->scale || !IsFinite(text)) return out.String(text);
    return out.String(std::string(text) + (scale == 0 ? "." : "") +
                      std::string(limits->scale - scale, '0'));
  }
  if (limits) return out.Binary(unscaled_.Write(text, std::max(limits->scale, 0)));
  const size_t point = text.find('.');
  const int scale =
      point == std::string_view::npos ? 0 : static_cast<int>(text.find_last_not_of('0') - point);
  out.OpenStruct();
  out.Field(R"("scale":)").Integer(scale);
  out.Field(R"("value":)").Binary(unscaled_.Write(text, scale));
  out.CloseStruct();
}

// The amount's last two digits are taken for its fraction. Only the digits and the sign are read,
// since each locale puts its own symbols around them.
void DebeziumValueWriter::WriteMoney(std::string_view text, ConnectWriter& out) {
  word_.Clear();
  for (const char c : text) {
    if (IsDigit(c)) word_.Append(c);
  }
  const std::string_view digits = word_.view();
  const size_t whole = std::max<size_t>(digits.size(), 2) - 2;
  if (text.find_first_of("-(") != std::string_view::npos) scratch_.Append('-');
  scratch_.Append(whole == 0 ? "0" : digits.substr(0, whole));
  scratch_.Append(digits.size() < 2 ? ".0" : ".");
  scratch_.Append(digits.substr(whole));
  if (decimals_ == DecimalHandling::kPrecise)
    return out.Binary(unscaled_.Write(scratch_.view(), 2));
  decimals_ == DecimalHandling::kDouble ? out.Rounded(scratch_.view())
                                        : out.String(scratch_.view());
}

// Writes a bit string as a little-endian number with no zero bytes at its end, and bit(1) as a
// boolean.
void DebeziumValueWriter::WriteBits(std::string_view text, ConnectWriter& out) {
  if (type_.modifier == 1) return out.Boolean(text == "1");
  text.remove_prefix(std::min(text.find('1'), text.size()));
  while (!text.empty()) {
    const size_t rest = text.size() - std::min<size_t>(text.size(), 8);
    scratch_.Append(static_cast<char>(ParseNumber<uint8_t>(text.substr(rest), 2).value_or(0)));
    text = text.substr(0, rest);
  }
  out.Binary(scratch_.view());
}

// Only JSON without a schema can hold a second dimension, or a null among required elements.
bool DebeziumValueWriter::WriteArray(std::string_view text, ConnectWriter& out) {
  DebeziumValueWriter& element = element_.front();
  ArrayReader reader(text, type_.delimiter, scratch_);
  if (!out.is_avro() && !has_schemas_) {
    return WriteJsonArray(reader, ",", out.out(), [&](const Cell& cell) {
      if (cell.is_null()) out.Null();
      return cell.is_null() || element.Write(cell, out);
    });
  }
  using enum ArrayReader::Token;
  if (reader.Next() != kOpen) return false;
  out.OpenArray();
  auto token = reader.Next();
  for (; token == kElement; token = reader.Next()) {
    if (reader.element().is_null() && !element.schema_.is_optional) return false;
    if (!element.Write(reader.element(), out.Element())) return false;
  }
  out.CloseArray();
  return token == kClose;
}

// `"a"=>"1", "b"=>NULL` becomes a string that holds a JSON object.
void DebeziumValueWriter::WriteHstore(std::string_view text, ConnectWriter& out) {
  scratch_.Append('{');
  while (!text.empty()) {
    if (ConsumePrefix(text, "=>")) {
      scratch_.Append(':');
    } else if (ConsumePrefix(text, ", ")) {
      scratch_.Append(',');
    } else if (ConsumePrefix(text, "NULL")) {
      scratch_.Append("null");
    } else {
      word_.Clear();
      size_t at = 1;
      for (; at + 1 < text.size() && text[at] != '"'; ++at) {
        if (text[at] == '\\') ++at;
        word_.Append(text[at]);
      }
      AppendJsonString(word_.view(), scratch_);
      text.remove_prefix(std::min(at + 1, text.size()));
    }
  }
  scratch_.Append('}');
  out.String(scratch_.view());
}

}  // namespace tidemark
