#include "sink/sql/schema/labels.h"

#include <fmt/core.h>

#include <vector>

#include "row/literal.h"

namespace tidemark::mirror {
namespace {

using Pair = Comparison::Pair;

// Returns the labels of the enums that have a copy.
std::vector<const Pair*> ListLabels(const Comparison& comparison) {
  std::vector<const Pair*> labels;
  for (const Pair& pair : comparison.pairs()) {
    if (pair.source->kind == Kind::kLabel &&
        comparison.CopyOf(Kind::kType, pair.source->parent) != nullptr)
      labels.push_back(&pair);
  }
  return labels;
}

// Whether the copy of `holder` still has the name that `label` has at the source.
bool HoldsNameOf(const Pair& holder, const Pair& label) {
  return &holder != &label && holder.copy != nullptr &&
         holder.source->parent == label.source->parent && holder.copy->name == label.source->name;
}

// Whether one of `tables` has a column of the type, at any depth.
Result<bool> IsInUse(pg::Connection& target, const std::string& type,
                     const std::vector<std::string>& tables) {
  TM_ASSIGN(const pg::Rows columns, target.Query(R"(
      WITH RECURSIVE holder(type) AS (
          SELECT $1::regtype::oid
        UNION SELECT next FROM holder, LATERAL (
          SELECT objid FROM pg_depend WHERE classid = 'pg_type'::regclass AND refclassid = classid AND refobjid = type
          UNION ALL SELECT reltype FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE atttypid = type) outer_type(next))
      SELECT FROM holder JOIN pg_class ON reltype = type
      WHERE oid IN (SELECT to_regclass(name) FROM unnest($2::text[]) name) LIMIT 1)",
                                                 {type, ArrayLiteral(tables)}));
  return columns.size() > 0;
}

Result<bool> RunAll(Editor& editor, const std::vector<std::string>& statements) {
  return editor.Try([&]() -> Status {
    for (const std::string& statement : statements) TM_TRY(editor.Run(statement));
    return {};
  });
}

}  // namespace

std::string AddLabelStatement(const Object& label, const Comparison& comparison) {
  std::string statement =
      fmt::format("ALTER TYPE {} ADD VALUE IF NOT EXISTS {}",
                  comparison.CopyOf(Kind::kType, label.parent)->relation, label.name);
  for (const auto& [other, copy, is_lifted, differs] : comparison.pairs()) {
    if (other->kind == Kind::kLabel && other->parent == label.parent &&
        other->depth > label.depth && copy != nullptr) {
      return statement + " BEFORE " + copy->name;
    }
  }
  return statement;
}

Result<bool> UntangleLabels(Editor& editor, const Comparison& comparison, const Connect& connect,
                            const std::vector<std::string>& behind) {
  const std::vector<const Pair*> labels = ListLabels(comparison);
  std::vector<std::string> statements;
  std::vector<std::string> returns;
  bool frees_name = false;
  for (const Pair* label : labels) {
    if (label->copy == nullptr || !label->is_misnamed()) continue;
    bool gives_name = false;
    bool takes_name = false;
    for (const Pair* other : labels) {
      gives_name |= HoldsNameOf(*label, *other);
      takes_name |= HoldsNameOf(*other, *label);
      frees_name |= other->copy == nullptr && HoldsNameOf(*label, *other);
    }
    if (!gives_name && !takes_name) continue;
    if (!behind.empty() && !gives_name) {
      TM_ASSIGN(const bool is_in_use, IsInUse(editor.target(), label->copy->relation, behind));
      if (is_in_use) return false;
    }
    const std::string spare = SpareName(*label->copy);
    statements.push_back(label->copy->rename + spare);
    returns.push_back(fmt::format("ALTER TYPE {} RENAME VALUE {} TO {}", label->copy->relation,
                                  spare, label->source->name));
  }
  if (statements.empty()) return false;
  statements.insert(statements.end(), returns.begin(), returns.end());
  if (!frees_name) return RunAll(editor, statements);

  // A rename in the rows' transaction would keep the second connection from adding the new label.
  TM_ASSIGN(pg::Connection other, connect());
  Editor beside(other, editor.feed_id(), editor.scope());
  return RunAll(beside, statements);
}

// A label is renamed only for a row that has the new name, since earlier rows have the old one.
Result<bool> SupplyLabel(Editor& editor, const Comparison& comparison, const std::string& refusal,
                         const Connect& connect) {
  std::vector<std::string> additions;
  const Pair* renamed = nullptr;
  for (const Pair* pair : ListLabels(comparison)) {
    const Object& label = *pair->source;
    if (pair->copy == nullptr || editor.scope().is_shared) {
      const Object* type = comparison.CopyOf(Kind::kType, label.parent);
      if (comparison.target().Find("label " + label.name + " of " + type->relation) == nullptr)
        additions.push_back(AddLabelStatement(label, comparison));
    } else if (pair->is_misnamed() && refusal.find(label.column) != std::string::npos &&
               (renamed == nullptr || label.column.size() > renamed->source->column.size())) {
      renamed = pair;
    }
  }
  if (!additions.empty()) {
    TM_ASSIGN(pg::Connection other, connect());
    Editor beside(other, editor.feed_id(), editor.scope());
    bool has_added = false;
    for (const std::string& addition : additions) {
      TM_ASSIGN(const bool is_added, beside.Try(addition));
      has_added |= is_added;
    }
    if (has_added) return true;
  }
  if (renamed == nullptr) return false;
  TM_ASSIGN(const bool is_untangled, UntangleLabels(editor, comparison, connect, {}));
  return is_untangled ? true : editor.Try(renamed->copy->rename + renamed->source->name);
}

}  // namespace tidemark::mirror
