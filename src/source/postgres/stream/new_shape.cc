#include "source/postgres/stream/new_shape.h"

#include <algorithm>

#include "columnar/schema.h"
#include "row/matching_column.h"

namespace tidemark::pg {
namespace {

// Whether `test` holds for a column's old and new form.
template <typename Test>
bool AnyColumn(const TableVersion& last, const TableVersion& next, Test test) {
  for (size_t position = 0; position < next.columns.size(); ++position) {
    const auto old = FindMatchingColumn(next, position, last);
    if (old && test(last.columns[*old], next.columns[position])) return true;
  }
  return false;
}

bool OutgrowsItsField(const Column& old, const Column& column) {
  return old.is_read && column.is_read &&
         !IsAsWide(columnar::FieldOf(column), columnar::FieldOf(old));
}

// A mirror casts a column's values, and clears them if that fails.
bool MayFailCast(const Column& old, const Column& column) {
  if (!old.is_read || column.type.name == "text") return false;
  return OutgrowsItsField(old, column) ||
         (old.type_oid != column.type_oid && column.type.kind != TypeKind::kInteger);
}

}  // namespace

bool LosesColumn(const TableVersion& last, const TableVersion& next) {
  for (size_t position = 0; position < last.columns.size(); ++position) {
    if (!FindMatchingColumn(last, position, next)) return true;
  }
  return false;
}

bool RetypesColumn(const TableVersion& last, const TableVersion& next) {
  return AnyColumn(last, next, [](const Column& old, const Column& column) {
    return old.type_oid != column.type_oid;
  });
}

bool OutgrowsAnyField(const TableVersion& last, const TableVersion& next) {
  return AnyColumn(last, next, OutgrowsItsField);
}

// A columnar copy finds a row without a key by the bytes of all its values.
bool EmptiesCopy(const TableVersion& last, const TableVersion& next, const SourceNeeds& needs) {
  if (!needs.columnar_copy) return AnyColumn(last, next, MayFailCast);
  return OutgrowsAnyField(last, next) ||
         (next.key.empty() && (RetypesColumn(last, next) || LosesColumn(last, next)));
}

}  // namespace tidemark::pg
