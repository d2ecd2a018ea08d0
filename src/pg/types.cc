#include "pg/types.h"

#include "pg/query_batch.h"

namespace tidemark::pg {
namespace {

TypeKind KindOf(Oid oid, std::string_view output_function) {
  using enum TypeKind;
  constexpr auto kBuiltIn = std::to_array<std::pair<Oid, TypeKind>>({
      {16, kBool},       {17, kBytes},    {20, kInteger}, {21, kInteger},     {23, kInteger},
      {26, kOid},        {114, kJson},    {600, kPoint},  {700, kFloat},      {701, kFloat},
      {790, kMoney},     {1082, kDate},   {1083, kTime},  {1114, kTimestamp}, {1184, kTimestampTz},
      {1186, kInterval}, {1266, kTimeTz}, {1560, kBits},  {1562, kBits},      {1700, kNumeric},
      {3802, kJsonb},
  });
  for (const auto& [known, kind] : kBuiltIn) {
    if (known == oid) return kind;
  }
  return output_function == "hstore_out" ? kHstore : kText;
}

Extension ExtensionOf(std::string_view output_function) {
  using enum Extension;
  constexpr auto kKnown = std::to_array<std::pair<std::string_view, Extension>>({
      {"ltree_out", kLtree},
      {"vector_out", kVector},
      {"halfvec_out", kHalfVector},
      {"sparsevec_out", kSparseVector},
      {"geometry_out", kGeometry},
      {"geography_out", kGeography},
  });
  for (const auto& [name, extension] : kKnown) {
    if (name == output_function) return extension;
  }
  return kNone;
}

}  // namespace

Result<Type> TypeCatalog::Get(Oid oid, int32_t modifier, int depth) {
  constexpr int kDepthMax = 32;
  if (depth > kDepthMax) return Type{};
  if (const auto found = known_.find({oid, modifier}); found != known_.end()) return found->second;
  TM_ASSIGN(Type type, Read(oid, modifier, depth));
  return known_[{oid, modifier}] = std::move(type);
}

Status TypeCatalog::Load(const std::set<TypeKey>& keys) {
  QueryBatch batch(connection_);
  Type unused;
  for (const TypeKey& key : keys) batch.Add(unused, [&] { return Get(key.first, key.second); });
  return batch.Run();
}

void TypeCatalog::Forget() {
  known_.erase(known_.lower_bound({kFirstUserOid, INT32_MIN}), known_.end());
}

Result<Type> TypeCatalog::Read(Oid oid, int32_t modifier, int depth) {
  enum : uint8_t {
    kName,
    kClass,
    kOutput,
    kBase,
    kBaseModifier,
    kElement,
    kDelimiter,
    kField,
    kFieldType,
    kFieldModifier
  };
  // The output function tells an array from a point or an int2vector, which also have elements.
  TM_ASSIGN(const Rows rows, connection_.Query(R"(
      SELECT format_type(t.oid, $2), t.typtype, proname, t.typbasetype, t.typtypmod, element.oid,
        element.typdelim, attname, atttypid, atttypmod
      FROM pg_type t
      JOIN pg_proc ON pg_proc.oid = t.typoutput
      LEFT JOIN pg_type element ON element.oid = t.typelem AND t.typoutput = 'array_out'::regproc
      LEFT JOIN pg_attribute ON attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
      WHERE t.oid = $1 ORDER BY attnum)",
                                               {std::to_string(oid), std::to_string(modifier)}));
  if (rows.size() == 0) return Type{};
  const auto inner = [&](int row, int id, int its_modifier) {
    return Get(rows.Id(row, id), static_cast<int32_t>(rows.Int(row, its_modifier)), depth + 1);
  };
  Type type{.kind = KindOf(oid, rows.View(0, kOutput)),
            .modifier = modifier,
            .extension = ExtensionOf(rows.View(0, kOutput))};
  if (rows.View(0, kClass) == "d") {
    TM_ASSIGN(type, inner(0, kBase, kBaseModifier));
  } else if (!rows.IsNull(0, kElement)) {
    type = {TypeKind::kArray, rows.View(0, kDelimiter)[0]};
    TM_ASSIGN(type.members.emplace_back(), Get(rows.Id(0, kElement), modifier, depth + 1));
    // An array of arrays has no built-in type, and text[] would misread other delimiters.
    const Type& element = type.members.front();
    const bool is_flat = element.kind != TypeKind::kArray && type.delimiter == ',';
    if (is_flat) type.built_in_name = element.built_in_name + "[]";
  } else if (rows.View(0, kClass) == "c") {
    type.kind = TypeKind::kComposite;
    for (int row = 0; row < rows.size() && !rows.IsNull(row, kField); ++row) {
      type.field_names.push_back(rows.Text(row, kField));
      TM_ASSIGN(type.members.emplace_back(), inner(row, kFieldType, kFieldModifier));
    }
  }
  type.name = rows.Text(0, kName);
  type.is_enum |= rows.View(0, kClass) == "e";
  if (oid < kFirstUserOid) {
    type.built_in_name = type.name;
    if (type.built_in_oid == 0) type.built_in_oid = oid;
  }
  return type;
}

}  // namespace tidemark::pg
