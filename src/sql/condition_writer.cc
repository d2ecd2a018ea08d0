#include "sql/condition_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/text.h"
#include "row/literal.h"
#include "sql/condition.h"
#include "sql/expr/binder.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

class ConditionWriter {
 public:
  using Kind = ast::Expr::Kind;
  using Args = std::span<const ast::Expr>;

  ConditionWriter(const TableVersion& table, const std::map<std::string, std::string>& schemas)
      : table_(table), schemas_(schemas) {}

  std::vector<std::string> TakeParameters() { return std::move(parameters_); }

  Result<std::string> Write(const ast::Expr& expr) {
    if (expr.kind == Kind::kColumn) return ColumnName(expr);
    if (expr.kind == Kind::kLiteral) return Parameter(expr.text, expr.type);
    if (expr.kind == Kind::kIn && AreAlikeLiterals(Args(expr.args).subspan(1))) return InList(expr);
    std::vector<std::string> args;
    for (const ast::Expr& arg : expr.args) {
      TM_ASSIGN(args.emplace_back(), Write(arg));
    }
    const std::string sql = Combine(expr, args);
    if (sql.size() <= 64 * kConditionBytesMax) return "(" + sql + ")";
    return SqlError(sqlstate::kTooComplex, "the condition repeats too many operands",
                    "write it with =, AND and OR");
  }

 private:
  static bool AreAlikeLiterals(Args args) {
    return std::ranges::all_of(args, [&](const ast::Expr& arg) {
      return arg.kind == Kind::kLiteral && arg.type == args.front().type;
    });
  }

  static std::string CastTo(DataType type) {
    return type.is_unknown() ? "" : "::" + type.ToString();
  }

  Result<std::string> ColumnName(const ast::Expr& column) const {
    if (table_.FindColumn(column.text)) return Enclose(column.text, '"');
    std::vector<std::string_view> names;
    names.reserve(table_.columns.size());
    for (const Column& known : table_.columns) names.push_back(known.name);
    return NoSuchColumn(column.text, names);
  }

  std::string Parameter(std::string value, DataType type) {
    parameters_.push_back(std::move(value));
    return fmt::format("(${}{})", parameters_.size(), CastTo(type));
  }

  std::string Operator(std::string_view name, Args operands) const {
    std::string_view schema = "pg_catalog";
    for (const ast::Expr& operand : operands) {
      const auto found = schemas_.find(operand.text);
      if (operand.kind == Kind::kColumn && found != schemas_.end()) schema = found->second;
    }
    return fmt::format("OPERATOR({}.{})", schema, name);
  }

  // Sends the list as one array parameter, which an index can serve however long the list is.
  Result<std::string> InList(const ast::Expr& expr) {
    TM_ASSIGN(const std::string left, Write(expr.args.front()));
    std::vector<std::string_view> elements;
    for (const ast::Expr& literal : Args(expr.args).subspan(1)) elements.push_back(literal.text);
    const Scalar scalar = expr.args.back().type.scalar;
    return fmt::format("({} {} ANY {})", left, Operator("=", expr.args),
                       Parameter(ArrayLiteral(elements), {scalar, true}));
  }

  // IN, CASE x WHEN, NULLIF and IS DISTINCT FROM would look their = up in the search_path, so each
  // is written out with this explicit operator.
  std::string Equals(const ast::Expr& expr, const std::vector<std::string>& args,
                     size_t other) const {
    return fmt::format("({} {} {})", args[0], Operator("=", Args(expr.args).first(1)), args[other]);
  }

  std::string Combine(const ast::Expr& expr, const std::vector<std::string>& args) const {
    std::vector<std::string> parts;
    switch (expr.kind) {
      case Kind::kCast:
        return args[0] + CastTo(expr.type);
      case Kind::kCall:
        return Call(expr, args);
      case Kind::kAny:
      case Kind::kAll:
        return fmt::format("{} {} {} ({})", args[0], Operator(expr.text, expr.args),
                           expr.kind == Kind::kAny ? "ANY" : "ALL", args[1]);
      case Kind::kIn:
        for (size_t at = 1; at < args.size(); ++at) parts.push_back(Equals(expr, args, at));
        return Join(parts, " OR ");
      case Kind::kArray:
        return "ARRAY[" + Join(args, ", ") + "]";
      case Kind::kAnd:
      case Kind::kOr:
        return Join(args, expr.kind == Kind::kAnd ? " AND " : " OR ");
      case Kind::kCase:
      case Kind::kSimpleCase:
        for (size_t at = expr.kind == Kind::kCase ? 0 : 1; at + 1 < args.size(); at += 2) {
          parts.push_back(fmt::format("WHEN {} THEN {}",
                                      expr.kind == Kind::kCase ? args[at] : Equals(expr, args, at),
                                      args[at + 1]));
        }
        return fmt::format("CASE {} ELSE {} END", Join(parts, " "), args.back());
      default:
        return "NULL";
    }
  }

  std::string Call(const ast::Expr& call, const std::vector<std::string>& args) const {
    const std::string& name = call.text;
    const size_t count = args.size();
    if (name == "not" && count == 1) return "NOT " + args[0];
    if (name == "is null" && count == 1) return args[0] + " IS NULL";
    if (name == "[]" && count == 2) return fmt::format("({})[{}]", args[0], args[1]);
    if (name == "nullif" && count == 2)
      return fmt::format("CASE WHEN {} THEN NULL ELSE {} END", Equals(call, args, 1), args[0]);
    if (name == "is distinct from" && count == 2) {
      return fmt::format("coalesce(NOT {}, pg_catalog.num_nulls({}, {}) OPERATOR(pg_catalog.=) 1)",
                         Equals(call, args, 1), args[0], args[1]);
    }
    if (name.starts_with("current_") || name == "localtimestamp") return name;
    if (name == "coalesce" || name == "greatest" || name == "least")
      return fmt::format("{}({})", name, Join(args, ", "));
    if (name.find_first_of(ast::kOperatorCharacters) == 0 && (count == 1 || count == 2))
      return fmt::format("{} {} {}", count == 2 ? args[0] : "", Operator(name, call.args),
                         args.back());
    return fmt::format("pg_catalog.{}({})", Enclose(name, '"'), Join(args, ", "));
  }

  const TableVersion& table_;
  const std::map<std::string, std::string>& schemas_;
  std::vector<std::string> parameters_;
};

}  // namespace

Result<BoundCondition> WriteCondition(const std::string& text, const TableVersion& table,
                                      const std::map<std::string, std::string>& operator_schemas) {
  if (text.empty()) return BoundCondition();
  TM_ASSIGN(const ast::Expr parsed, ParseCondition(text));
  ConditionWriter writer(table, operator_schemas);
  TM_ASSIGN(std::string sql, writer.Write(parsed));
  return BoundCondition{std::move(sql), writer.TakeParameters()};
}

}  // namespace tidemark::sql
