#include "sql/condition.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "sql/parser.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

// The calls that stand for SQL's own syntax.
constexpr auto kSyntaxCalls =
    std::to_array<std::string_view>({"not", "is null", "is distinct from", "[]", "like_escape",
                                     "current_date", "current_timestamp", "localtimestamp"});
constexpr std::string_view kConditionFunctions =
    "abs array_length btrim cardinality ceil char_length coalesce date_trunc extract floor "
    "greatest jsonb_typeof least left length lower ltrim md5 mod now nullif octet_length position "
    "replace right round rtrim starts_with strpos substr substring to_timestamp trunc upper";

bool IsAllowedCall(std::string_view name) {
  // A quoted function's name may be any text, so one that would start a comment is no operator.
  const bool is_operator =
      name.find_first_not_of(ast::kOperatorCharacters) == std::string_view::npos &&
      name.find("--") == std::string_view::npos && name.find("/*") == std::string_view::npos;
  return is_operator || std::ranges::count(kSyntaxCalls, name) != 0 ||
         std::ranges::count(Split(kConditionFunctions, ' '), name) != 0;
}

Status CheckCondition(const ast::Expr& expr) {
  using Kind = ast::Expr::Kind;
  if (expr.kind == Kind::kParameter || expr.kind == Kind::kStar || expr.kind == Kind::kDefault ||
      expr.distinct) {
    return SqlError(sqlstate::kUnsupported, "a condition cannot have $1, *, DEFAULT or DISTINCT",
                    "write the value or the column in its place");
  }
  const bool is_call =
      expr.kind == Kind::kCall || expr.kind == Kind::kAny || expr.kind == Kind::kAll;
  if (is_call && !IsAllowedCall(expr.text)) {
    return SqlError(sqlstate::kUnsupported,
                    fmt::format("a condition cannot call {}", Abbreviate(expr.text, 63)),
                    fmt::format("it has operators, casts and these: {}", kConditionFunctions));
  }
  for (const ast::Expr& arg : expr.args) TM_TRY(CheckCondition(arg));
  return {};
}

Error InCondition(Error error) {
  for (const std::string_view store : {"Tidemark's store ", "the store "}) {
    if (error.cause.starts_with(store)) error.cause.replace(0, store.size(), "a condition ");
  }
  return error;
}

}  // namespace

Result<ast::Expr> ParseCondition(std::string_view text) {
  if (text.size() > kConditionBytesMax) {
    return SqlError(sqlstate::kTooComplex, "a condition has at most 64KB",
                    "divide it among several statements");
  }
  TM_ASSIGN(auto statements,
            ParseScript(fmt::format("SELECT WHERE {}\n", text)).map_error(InCondition));
  auto* select = statements.size() == 1
                     ? std::get_if<ast::Select>(std::get_if<ast::TableStatement>(statements.data()))
                     : nullptr;
  if (select == nullptr || !select->where || !select->group_by.empty() || select->having ||
      !select->order_by.empty() || select->limit || select->offset || select->locks ||
      select->as_of) {
    return SqlError(sqlstate::kSyntaxError, "expected one condition, and nothing after it");
  }
  TM_TRY(CheckCondition(*select->where));
  return *std::move(select->where);
}

}  // namespace tidemark::sql
