// Binds calls: first the functions that take any type, then those in the tables of builtins.

#include <algorithm>

#include "sql/expr/binder.h"
#include "sql/expr/builtin.h"
#include "sql/sqlstate.h"
#include "sql/value/datetime.h"
#include "sql/value/text_form.h"

namespace tidemark::sql {
namespace {

using enum Scalar;
using Kind = Expr::Kind;

Expr MakeCall(DataType type, std::vector<Expr> args, Function function, bool takes_nulls) {
  return {Kind::kCall, type, std::move(args), {}, 0, function, takes_nulls};
}

int OrderOf(const Call& in) { return Compare(in[0], in[1], in.expr.args[0].type); }

template <int kSign>
Result<Value> Extreme(const Call& in) {
  const Value* best = in.args[0];
  for (const Value* next : in.args) {
    if (best->is_null() || (!next->is_null() && kSign * Compare(*next, *best, in.expr.type) > 0)) {
      best = next;
    }
  }
  return *best;
}

Result<Value> Concat(const Call& in) {
  std::string text;
  for (size_t index = 0; index < in.size(); ++index) {
    if (!in[index].is_null()) AppendText(in[index], in.expr.args[index].type, text);
    TM_TRY(CheckValueSize(text.size()));
  }
  return Value(std::move(text));
}

// Either side may be a single element.
Result<Value> JoinArrays(const Call& in) {
  TM_TRY(CheckValueSize(in[0].size_bytes() + in[1].size_bytes()));
  Value::Array joined;
  bool all_null = true;
  for (const size_t side : {0, 1}) {
    if (!in.expr.args[side].type.array) {
      joined.push_back(in[side]);
    } else if (in[side].is_null()) {
      continue;
    } else {
      joined.insert(joined.end(), in[side].array().begin(), in[side].array().end());
    }
    all_null = false;
  }
  return all_null ? Value() : Value(std::move(joined));
}

Result<Value> ElementAt(const Call& in) {
  const int64_t place = in[1].integer();
  return place < 1 || place > std::ssize(in[0].array()) ? Value() : in[0].array()[place - 1];
}

Result<Value> ArrayLength(const Call& in) {
  const int64_t length = std::ssize(in[0].array());
  return in.size() == 2 && (length == 0 || in[1].integer() != 1) ? Value() : Value(length);
}

template <size_t kWhole>
Result<Value> ArrayContains(const Call& in) {
  const auto less = [&](const Value& left, const Value& right) {
    return Compare(left, right, in.expr.args[0].type.element()) < 0;
  };
  Value::Array whole = in[kWhole].array();
  std::ranges::sort(whole, less);
  return Value(std::ranges::all_of(in[1 - kWhole].array(), [&](const Value& wanted) {
    return !wanted.is_null() && std::ranges::binary_search(whole, wanted, less);
  }));
}

}  // namespace

uint8_t OutcomesOf(std::string_view name) {
  // An operator's index in this list is the set of Outcome bits that it accepts.
  constexpr auto kNames = std::to_array<std::string_view>({"", "<", "=", "<=", ">", "<>", ">="});
  return static_cast<uint8_t>((std::ranges::find(kNames, name) - kNames.begin()) % kNames.size());
}

Result<Expr> Binder::AnyCall(const std::string& name, std::vector<Expr> args) {
  TM_ASSIGN(auto stable, StableCall(name, args));
  if (stable) {
    TM_TRY(ChargeConstant(*stable));
    return *std::move(stable);
  }
  const size_t count = args.size();
  if ((name == "to_jsonb" && count == 1) || (name == "jsonb_build_object" && count % 2 == 0)) {
    for (Expr& arg : args) TM_TRY(Unify({&arg}, name));
    return MakeCall({kJsonb}, std::move(args), count == 1 ? ToJsonb : BuildJsonbObject, count != 1);
  }
  if (count == 0) return FixedCall(name, {});
  const bool on_array = args.front().type.array || args.back().type.array;

  if (count == 2 && (OutcomesOf(name) != 0 || name == "is distinct from" || name == "nullif" ||
                     (on_array && (name == "@>" || name == "<@")))) {
    return Comparison(name, std::move(args));
  }
  if (count == 2 && name == "||") return Concatenation(std::move(args));
  if (count == 1 && name == "not") {
    TM_ASSIGN(args[0], Coerce(std::move(args[0]), {kBool}, CastContext::kImplicit, "NOT"));
    return MakeCall({kBool}, std::move(args), TM_FN(Value(!in[0].boolean())), false);
  }
  if (name == "is null") {
    return MakeCall({kBool}, std::move(args), TM_FN(Value(in[0].is_null())), true);
  }
  if (name == ast::kCollateC)
    return Lacks("collations", "remove COLLATE; strings sort by their bytes");
  if (name == "concat") return MakeCall({kText}, std::move(args), Concat, true);
  if (name == "coalesce" || name == "least" || name == "greatest") {
    TM_ASSIGN(const DataType type, UnifyAll(args, name));
    if (name == "coalesce") return Expr{Kind::kCoalesce, type, std::move(args)};
    return MakeCall(type, std::move(args), name == "least" ? Extreme<-1> : Extreme<1>, true);
  }
  if (args[0].type.array && count == 1 && name == "cardinality") {
    return MakeCall({kInt4}, std::move(args), ArrayLength, false);
  }
  if (args[0].type.array && count == 2 && (name == "[]" || name == "array_length")) {
    TM_ASSIGN(args[1], Coerce(std::move(args[1]), {kInt4}, CastContext::kAssignment, name));
    const DataType type = name == "[]" ? args[0].type.element() : DataType{kInt4};
    return MakeCall(type, std::move(args), name == "[]" ? ElementAt : ArrayLength, false);
  }
  return FixedCall(name, std::move(args));
}

Result<Expr> Binder::Comparison(std::string_view name, std::vector<Expr> args) {
  const auto common = CommonType(args[0].type, args[1].type);
  if (!common) return NoSuchFunction(OutcomesOf(name) != 0 ? name : "=", args);
  const DataType left = args[0].type.unmodified();
  const DataType right = args[1].type.unmodified();
  if (left != right && !left.is_unknown() && !right.is_unknown()) {
    // A real is compared with any other number as a double, and a character(n) with a varchar as a
    // character(n).
    const Scalar both = common->Is(kFloat4)    ? kFloat8
                        : common->Is(kVarchar) ? kChar
                                               : common->scalar;
    for (Expr& arg : args) {
      TM_ASSIGN(arg, Coerce(std::move(arg), {both, common->array}, CastContext::kImplicit, name));
    }
  }
  TM_ASSIGN(const DataType type, UnifyAll(args, name));
  if (name == "nullif") {
    Expr call = MakeCall(type, std::move(args), TM_FN(OrderOf(in) == 0 ? Value() : in[0]), true);
    // Where PostgreSQL compares the two types without a cast, the result has the first argument's
    // type.
    const bool narrows = (left.is_integer() && type.is_integer()) || left.Is(kFloat4) ||
                         left.IsBetween(kDate, kTimestamp);
    return Coerce(std::move(call), narrows ? left : type, CastContext::kAssignment, name);
  }
  if (name == "is distinct from") {
    return MakeCall({kBool}, std::move(args), TM_FN(Value(OrderOf(in) != 0)), true);
  }
  if (OutcomesOf(name) == 0) {
    return MakeCall({kBool}, std::move(args), name == "@>" ? ArrayContains<0> : ArrayContains<1>,
                    false);
  }
  return Expr{.kind = Kind::kCompare,
              .type = {kBool},
              .args = std::move(args),
              .accepts = OutcomesOf(name)};
}

Result<Expr> Binder::Concatenation(std::vector<Expr> args) {
  const DataType left = args[0].type;
  const DataType right = args[1].type;
  if (left.array || right.array) {
    const auto common = CommonType(left.element(), right.element());
    if (!common) return NoSuchFunction("||", args);
    for (Expr& arg : args) {
      const DataType type{common->scalar, arg.type.array || arg.type.is_unknown()};
      TM_ASSIGN(arg, Coerce(std::move(arg), type, CastContext::kImplicit, "||"));
    }
    return MakeCall({common->scalar, true}, std::move(args), JoinArrays, true);
  }
  // A string can be joined with any value, as text. An operand of unknown type counts as a string,
  // unless the other operand's type has its own ||.
  const auto is_text = [](DataType side, DataType other) {
    return side.is_string() || (side.is_unknown() && !other.Is(kBytea) && !other.Is(kJsonb));
  };
  if (is_text(left, right) || is_text(right, left)) {
    for (Expr& arg : args) {
      TM_ASSIGN(arg, Coerce(std::move(arg), {kText}, CastContext::kAssignment, "||"));
    }
  }
  return FixedCall("||", std::move(args));
}

Result<Expr> Binder::FixedCall(std::string_view name, std::vector<Expr> args) {
  TM_ASSIGN(const Builtin* builtin, FindBuiltin(name, args));
  for (size_t index = 0; index < args.size(); ++index) {
    const bool sees_padding = name.find("~~") != std::string_view::npos || name == "octet_length";
    if (index == 0 && args[0].type.Is(kChar) && sees_padding) continue;
    const DataType type{builtin->parameters[index]};
    TM_ASSIGN(args[index], Coerce(std::move(args[index]), type, CastContext::kImplicit, name));
  }
  Expr call = MakeCall({builtin->result}, std::move(args), builtin->function, false);
  call.is_volatile = builtin->is_volatile;
  return call;
}

// Binds a function whose value stays the same throughout a statement. Returns nothing for any
// other.
Result<std::optional<Expr>> Binder::StableCall(std::string_view name, std::span<const Expr> args) {
  const auto constant = [](Scalar type, auto value) {
    return std::optional(Expr{.type = {type}, .constant = Value(std::move(value))});
  };
  const auto setting = [&](std::string_view wanted) -> Result<std::optional<Expr>> {
    TM_ASSIGN(std::string value, environment_.setting(wanted));
    return constant(kText, std::move(value));
  };
  if (name == "current_setting" && args.size() == 1 && args[0].is_constant() &&
      args[0].type.is_unknown() && !args[0].constant.is_null()) {
    return setting(args[0].constant.text());
  }
  if (!args.empty()) return std::optional<Expr>();
  const int64_t now = ToMicros(environment_.now);
  if (name == "now" || name == "current_timestamp" || name == "transaction_timestamp") {
    return constant(kTimestampTz, now);
  }
  if (name == "localtimestamp") return constant(kTimestamp, now);
  if (name == "current_date") return constant(kDate, SplitDays(now).first);
  if (name == "localtime") return constant(kTime, SplitDays(now).second);
  if (name == "cluster_logical_timestamp") return constant(kNumeric, environment_.now.ToString());
  // The store has no advisory locks to release.
  if (name == "pg_advisory_unlock_all") return constant(kText, std::string());
  if (name == "current_schema") return constant(kText, std::string("public"));
  if (name == "current_user" || name == "session_user") return setting("session_authorization");
  if (name == "current_database" || name == "current_catalog") return setting("database");
  if (name == "version") return setting("version");
  return std::optional<Expr>();
}

}  // namespace tidemark::sql
