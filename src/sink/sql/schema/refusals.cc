#include "sink/sql/schema/refusals.h"

#include "sink/sql/schema/labels.h"
#include "sink/sql/schema/partitions.h"
#include "sink/sql/schema/reconciler.h"

namespace tidemark::mirror {
namespace {

bool IsToBlame(const Object& copy, const pg::Culprit& culprit, const std::string& table) {
  const std::string& state = culprit.sqlstate;
  if (culprit.type.empty() ? copy.root != table
                           : copy.relation != pg::QuoteTable(culprit.schema, culprit.type)) {
    return false;
  }
  switch (copy.kind) {
    case Kind::kNotNull:
      return state == "23502" &&
             (copy.column.empty() || copy.column == pg::QuoteName(culprit.column));
    case Kind::kAlways:
      return state == "428C9";
    case Kind::kCheck:
    case Kind::kIndex:
      return (state == "23514") == (copy.kind == Kind::kCheck) &&
             copy.name == pg::QuoteName(culprit.constraint);
    default:
      return false;
  }
}

Result<bool> LiftCulprits(Editor& editor, const Refused& refused) {
  TM_ASSIGN(const Reading target, editor.ReadTarget(kLean));
  TM_ASSIGN(const Ledger ledger, editor.ReadLedger());
  bool has_lifted = false;
  for (const Object& blamed : target.objects()) {
    if (!IsToBlame(blamed, refused.culprit, refused.table)) continue;
    const Object* copy = &blamed;
    for (const Object* index : target.Of(refused.table, Kind::kIndex)) {
      if (blamed.kind == Kind::kIndex && index->id == IdOf(Kind::kIndex, blamed.parent))
        copy = index;
    }
    TM_ASSIGN(bool is_lifted, editor.Lift(*copy, ledger));
    if (!is_lifted && ledger.OriginOf(*copy) != nullptr && copy->is_unique) {
      TM_TRY(editor.ClearWay(copy->drop));
      TM_ASSIGN(is_lifted, editor.Lift(*copy, ledger));
    }
    has_lifted |= is_lifted;
  }
  return has_lifted;
}

Result<bool> FindPartition(Editor& editor, const Refused& refused) {
  TM_ASSIGN(const Reading* source, refused.read_source());
  TM_ASSIGN(const Comparison comparison, editor.Adopt(*source, kLean));
  TM_ASSIGN(bool has_moved, AddPartitions(editor, comparison, refused.table));
  if (has_moved) return true;
  TM_ASSIGN(has_moved,
            AddShelter(editor, pg::QuoteTable(refused.culprit.schema, refused.culprit.table)));
  if (has_moved || editor.scope().is_shared ||
      !NeedsRepartition(comparison, editor.scope(), refused.table))
    return has_moved;
  // A table that is partitioned by hash can have no default partition.
  return editor.Try([&] { return Repartition(editor, comparison, refused.table); });
}

Result<bool> FindLabel(Editor& editor, const Refused& refused) {
  TM_ASSIGN(const Reading* source, refused.read_source());
  TM_ASSIGN(const Comparison comparison, editor.Adopt(*source, kLean));
  TM_ASSIGN(const bool is_supplied,
            SupplyLabel(editor, comparison, refused.error.cause, refused.connect));
  if (is_supplied) {
    TM_TRY(editor.Adopt(*source, kLean));
    return true;
  }
  if (editor.scope().is_shared) return false;
  Reconciler fields(editor, *source, Reconciler::Goal::kTypesAndFields);
  TM_TRY(fields.Run());
  return fields.has_changed();
}

// An error within an expression does not name its object, so the row is tried without each copy in
// turn.
Result<Mended> LiftExpression(Editor& editor, const Refused& refused) {
  TM_ASSIGN(const Reading target, editor.ReadTarget(kLean));
  TM_ASSIGN(const Ledger ledger, editor.ReadLedger());
  for (const Object& copy : target.objects()) {
    const bool computes = copy.kind == Kind::kGenerated || copy.kind == Kind::kCheck ||
                          (copy.kind == Kind::kIndex && !copy.key.starts_with("primary key"));
    if (!computes || ledger.OriginOf(copy) == nullptr) continue;
    Status written;
    TM_ASSIGN(const bool is_culprit, editor.Try([&]() -> Status {
      TM_ASSIGN(const bool is_lifted, editor.Lift(copy, ledger));
      written = is_lifted ? refused.retry() : refused.error;
      // The row may go on to break something else.
      const bool is_past = !written && written.error().kind == ErrorKind::kUnfitRow &&
                           written.error().cause != refused.error.cause;
      return is_past ? Status() : written;
    }));
    if (is_culprit) return written ? Mended::kWritten : Mended::kSomething;
  }
  return Mended::kNothing;
}

}  // namespace

Result<Mended> Mend(Editor& editor, const Refused& refused) {
  const pg::Culprit& culprit = refused.culprit;
  const std::string& state = culprit.sqlstate;
  const bool is_named = !culprit.constraint.empty() || state == "23502" || state == "428C9";
  Result<bool> has_moved = false;
  if (is_named) {
    has_moved = LiftCulprits(editor, refused);
  } else if (state == "23514") {
    has_moved = FindPartition(editor, refused);
  } else if (state == "22P02") {
    has_moved = FindLabel(editor, refused);
  }
  if (!has_moved) return has_moved.error();
  if (*has_moved) return Mended::kSomething;
  return is_named || state == "23514" ? Mended::kNothing : LiftExpression(editor, refused);
}

}  // namespace tidemark::mirror
