#include "rules/narrowing.h"

#include <algorithm>
#include <span>

#include "base/utf8.h"
#include "spec/feed_query.h"
#include "sql/expr/binder.h"
#include "sql/value/text_form.h"

namespace tidemark {
namespace {

using Node = sql::ast::Expr;

// The type in which `node` is compared, if it is a column that a narrowing can test.
std::optional<sql::DataType> ComparedTypeOf(const Node& node, const TableVersion& table) {
  using enum sql::Scalar;
  const bool is_column = node.kind == Node::Kind::kColumn && node.table != sql::kPreviousRow;
  const std::optional<size_t> position = is_column ? table.FindColumn(node.text) : std::nullopt;
  if (!position) return std::nullopt;
  const Type& type = table.columns[*position].type;
  const sql::DataType known = sql::DataType::FromOid(type.built_in_oid).value_or(sql::DataType());
  if (type.is_enum || known.IsBetween(kVarchar, kText)) return {{kText}};
  if (known.IsBetween(kBool, kNumeric) || known.IsBetween(kUuid, kTimestampTz)) return known;
  return std::nullopt;
}

// A literal has to be ASCII, since a server refuses any character that its encoding lacks.
std::optional<Node> LiteralOf(const Node& node, sql::DataType type) {
  if (node.kind == Node::Kind::kCast && node.type == type && node.args.front().type.is_unknown())
    return LiteralOf(node.args.front(), type);
  const auto is_exact_number = [](sql::DataType one) {
    return one.IsBetween(sql::Scalar::kInt2, sql::Scalar::kNumeric);
  };
  const bool has_type = node.type.is_unknown() || node.type == type ||
                        (is_exact_number(node.type) && is_exact_number(type));
  if (node.kind != Node::Kind::kLiteral || !has_type || !IsAscii(node.text)) return std::nullopt;
  const auto value = sql::ParseValue(node.text, type);
  if (!value) return std::nullopt;
  return Node{.kind = Node::Kind::kLiteral, .text = sql::ToText(*value, type), .type = type};
}

std::optional<Node> TestOf(const Node& node, const TableVersion& table) {
  const bool is_call = node.kind == Node::Kind::kCall;
  if (node.kind == Node::Kind::kColumn) {
    return TestOf({Node::Kind::kCall, "=", {node, {Node::Kind::kLiteral, "true"}}}, table);
  }
  if (is_call && node.text == "not" && node.args.size() == 1) {
    const std::optional<Node> test = TestOf(node.args.front(), table);
    return test ? std::optional(Node{node.kind, node.text, {*test}}) : std::nullopt;
  }
  const uint8_t outcomes = is_call && node.args.size() == 2 ? sql::OutcomesOf(node.text) : 0;
  if (outcomes == 0 && node.kind != Node::Kind::kIn && (!is_call || node.text != "is null"))
    return std::nullopt;
  const std::optional<sql::DataType> type = ComparedTypeOf(node.args.front(), table);
  const bool orders = outcomes != 0 && node.text != "=" && node.text != "<>";
  if (!type || (orders && type->is_string())) return std::nullopt;
  Node test{node.kind, node.text, {{Node::Kind::kColumn, node.args.front().text}}};
  for (const Node& arg : std::span(node.args).subspan(1)) {
    const std::optional<Node> literal = LiteralOf(arg, *type);
    if (!literal) return std::nullopt;
    test.args.push_back(*literal);
  }
  return test;
}

std::optional<Narrowing> Combined(Node::Kind kind,
                                  const std::vector<std::optional<Narrowing>>& terms) {
  Narrowing all{{kind}};
  for (const std::optional<Narrowing>& term : terms) {
    all.is_exact &= term && term->is_exact;
    if (term) all.condition.args.push_back(term->condition);
  }
  if (all.condition.args.empty()) return std::nullopt;
  return all;
}

}  // namespace

std::optional<Narrowing> Narrowing::Of(const sql::ast::Expr& filter, const TableVersion& table) {
  if (filter.kind != Node::Kind::kAnd && filter.kind != Node::Kind::kOr) {
    const std::optional<Node> test = TestOf(filter, table);
    return test ? std::optional(Narrowing{*test}) : std::nullopt;
  }
  std::vector<std::optional<Narrowing>> terms;
  terms.reserve(filter.args.size());
  for (const Node& arg : filter.args) terms.push_back(Of(arg, table));
  return filter.kind == Node::Kind::kAnd ? AllOf(terms) : AnyOf(terms);
}

std::optional<Narrowing> Narrowing::AllOf(const std::vector<std::optional<Narrowing>>& terms) {
  return Combined(Node::Kind::kAnd, terms);
}

std::optional<Narrowing> Narrowing::AnyOf(const std::vector<std::optional<Narrowing>>& terms) {
  const auto is_missing = [](const std::optional<Narrowing>& term) { return !term; };
  return std::ranges::any_of(terms, is_missing) ? std::nullopt : Combined(Node::Kind::kOr, terms);
}

}  // namespace tidemark
