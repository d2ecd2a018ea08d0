#include "source/postgres/types.h"

#include <optional>

namespace tidemark::pg {
namespace {

std::optional<TypeKind> BuiltInKind(Oid oid) {
  switch (oid) {
    case 16:  // bool
      return TypeKind::kBool;
    case 20:  // int8
    case 21:  // int2
    case 23:  // int4
      return TypeKind::kInteger;
    case 25:    // text
    case 1043:  // varchar
      return TypeKind::kText;
    case 114:
      return TypeKind::kJson;
    case 700:  // float4
    case 701:  // float8
      return TypeKind::kFloat;
    case 1114:
      return TypeKind::kTimestamp;
    case 1184:
      return TypeKind::kTimestampTz;
    case 1700:
      return TypeKind::kNumeric;
    case 3802:
      return TypeKind::kJsonb;
    default:
      return std::nullopt;
  }
}

}  // namespace

Result<Type> TypeCatalog::Get(Oid oid, int depth) {
  constexpr int kDepthMax = 32;
  if (const auto kind = BuiltInKind(oid)) return Type{*kind};
  if (depth > kDepthMax) return Type{};
  if (const auto found = known_.find(oid); found != known_.end()) return found->second;
  TM_ASSIGN(Type type, Read(oid, depth));
  return known_[oid] = std::move(type);
}

Result<Type> TypeCatalog::Read(Oid oid, int depth) {
  // The output function tells an array from a point or an int2vector, which also have elements.
  TM_ASSIGN(const Rows rows, connection_.Query(R"(
      SELECT t.typtype, t.typbasetype, element.oid, element.typdelim, attname, atttypid
      FROM pg_type t
      LEFT JOIN pg_type element ON element.oid = t.typelem AND t.typoutput = 'array_out'::regproc
      LEFT JOIN pg_attribute ON attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
      WHERE t.oid = $1 ORDER BY attnum)",
                                               {std::to_string(oid)}));
  Type type;
  if (rows.size() == 0) return type;
  if (rows.View(0, 0) == "d") return Get(rows.Id(0, 1), depth + 1);
  if (!rows.IsNull(0, 2)) {
    type = {TypeKind::kArray, rows.View(0, 3)[0]};
    TM_ASSIGN(type.members.emplace_back(), Get(rows.Id(0, 2), depth + 1));
  } else if (rows.View(0, 0) == "c") {
    type.kind = TypeKind::kComposite;
    for (int row = 0; row < rows.size() && !rows.IsNull(row, 4); ++row) {
      type.field_names.push_back(rows.Text(row, 4));
      TM_ASSIGN(type.members.emplace_back(), Get(rows.Id(row, 5), depth + 1));
    }
  }
  return type;
}

}  // namespace tidemark::pg
