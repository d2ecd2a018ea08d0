#include "sink/sql/schema/reconciler.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <utility>

#include "sink/sql/schema/labels.h"
#include "sink/sql/schema/partitions.h"

namespace tidemark::mirror {
namespace {

// A dependency against the order of the kinds costs a pass. No real chain of those is this long.
constexpr int kPassesMax = 50;

bool IsCheap(const Object& object) {
  return object.kind == Kind::kSequence || object.kind == Kind::kDefault ||
         (object.kind == Kind::kSetting && object.create.starts_with("ALTER SEQUENCE"));
}

}  // namespace

bool Reconciler::IsDue(const Object& object) const {
  if (!is_for_types())
    return goal_ == Goal::kFinal || (object.kind != Kind::kAccess && !editor_.Hinders(object));
  if (object.kind == Kind::kField) return goal_ == Goal::kTypesAndFields && object.is_needed;
  // A domain takes no constraint once a column has it within an array or a composite.
  if (object.kind > Kind::kFunction && object.root.empty())
    return new_types_.contains(IdOf(Kind::kType, object.parent));
  return object.kind <= Kind::kFunction && object.kind != Kind::kLabel;
}

bool Reconciler::IsWanted(const Pair& pair, const Comparison& comparison) const {
  const Object& object = *pair.source;
  if (object.create.empty() || !object.is_needed || object.kind == Kind::kPartition) return false;
  if (object.kind == Kind::kLabel || object.kind == Kind::kField)
    return comparison.CopyOf(Kind::kType, object.parent) != nullptr;
  if (object.kind == Kind::kIndex && !object.parent.empty()) {
    const Pair* above = comparison.Find(IdOf(Kind::kIndex, object.parent));
    return above != nullptr && above->copy == nullptr && IsWanted(*above, comparison) &&
           comparison.target().Find("partition " + object.relation) != nullptr;
  }
  if (scope().has_rules)
    return pair.is_lifted &&
           comparison.ledger().Find(object.id)->source == Ledger::DigestOf(object);
  if (object.kind == Kind::kGenerated) {
    // The stream brings its values, and they are written, until the mirror writes no more.
    if (std::ranges::count(scope().tables.at(object.root).columns, object.column) == 0) return true;
    return goal_ == Goal::kFinal && (scope().is_full || pair.is_lifted);
  }
  return scope().is_full || pair.is_lifted ||
         (is_for_types() && object.kind <= Kind::kType && object.kind != Kind::kExtension);
}

// Without schema=full, a stale copy is removed only if it could refuse or alter a row.
bool Reconciler::IsUnwanted(const Object& stale) const {
  if (stale.drop.empty() || stale.kind == Kind::kPartition) return false;
  if (is_for_types()) {
    // Other tables' rows may still have the field.
    const Object* type = source_.Find("type " + stale.relation);
    return stale.kind == Kind::kField && goal_ == Goal::kTypesAndFields && type != nullptr &&
           type->is_needed;
  }
  return scope().is_full || !stale.root.empty() || !stale.parent.empty();
}

bool Reconciler::IsMisnamed(const Pair& pair) const {
  const Kind kind = pair.source->kind;
  return pair.copy != nullptr && (pair.is_misnamed() || pair.is_misplaced()) &&
         (scope().is_full || kind <= Kind::kPartition);
}

Status Reconciler::Run() {
  const auto depth = is_for_types() ? kLean : kWhole;
  for (int pass = 0; pass < kPassesMax; ++pass) {
    std::erase_if(failures_, [&](const auto& entry) { return !violated_.contains(entry.first); });
    TM_ASSIGN(const Comparison comparison, editor_.Adopt(source_, depth));
    TM_ASSIGN(const bool has_moved, Pass(comparison));
    has_changed_ |= has_moved;
    if (!has_moved) return is_for_types() ? Status() : Purge(comparison);
  }
  return {};
}

// Each stage that changes anything outdates the comparison.
Result<bool> Reconciler::Pass(const Comparison& comparison) {
  TM_ASSIGN(bool has_moved, RemoveStale(comparison));
  if (has_moved) return true;
  TM_ASSIGN(has_moved, Rename(comparison));
  if (has_moved) return true;
  for (const auto& entry : scope().tables) {
    const std::string& root = entry.first;
    if (is_for_types() || !source_.Has(root, entry.second) ||
        !NeedsRepartition(comparison, scope(), root))
      continue;
    TM_ASSIGN(const bool is_done, Judge(*source_.Find("table " + root), editor_.Try([&] {
                return Repartition(editor_, comparison, root);
              })));
    has_moved |= is_done;
  }
  if (has_moved) return true;
  TM_ASSIGN(has_moved, Collate(comparison));
  for (const Pair& pair : comparison.pairs()) {
    const Object& object = *pair.source;
    // A default may need a type or a function.
    if (object.kind >= Kind::kSequence && !is_for_types() && !has_tried_together_) {
      TM_ASSIGN(has_moved, has_moved ? true : MakeTogether(comparison));
      if (has_moved) return true;
    }
    // An index may need any object of the kinds before it, in its present form.
    if (object.kind == Kind::kIndex && help_.make_indexes && !has_tried_indexes_ &&
        (has_moved || MakeIndexes(comparison))) {
      return true;
    }
    if (!IsDue(object) || violated_.contains(object.Label())) continue;
    Result<bool> outcome = false;
    if (pair.copy == nullptr && IsWanted(pair, comparison)) {
      outcome = Judge(object, Create(object, comparison));
    } else if (pair.differs && object.kind != Kind::kPartition &&
               (!is_for_types() || object.kind == Kind::kField)) {
      outcome = Judge(object, Replace(pair, comparison.ledger()));
    }
    TM_ASSIGN(const bool is_done, std::move(outcome));
    has_moved |= is_done;
  }
  return has_moved;
}

Result<bool> Reconciler::RemoveStale(const Comparison& comparison) {
  bool has_moved = false;
  for (size_t place = comparison.stale().size(); place-- > 0;) {
    const Object& copy = *comparison.stale()[place];
    Result<bool> outcome = false;
    if (IsUnwanted(copy)) outcome = Judge(copy, Remove(copy, comparison.ledger()));
    // A type that columns still have steps aside for its successor.
    const Object* successor = source_.Find(copy.key);
    if (outcome == false && copy.kind == Kind::kType && successor != nullptr &&
        successor->is_needed && !scope().has_rules) {
      outcome = Judge(copy, editor_.Try(copy.rename + SpareName(copy)));
    }
    TM_ASSIGN(const bool is_done, std::move(outcome));
    has_moved |= is_done;
  }
  return has_moved;
}

Result<bool> Reconciler::Rename(const Comparison& comparison) {
  bool has_moved = false;
  for (const Pair& pair : comparison.pairs()) {
    if (!IsMisnamed(pair) || !IsDue(*pair.source)) continue;
    const Object& object = *pair.source;
    const Object& copy = *pair.copy;
    const auto rename = [&]() -> Status {
      if (!has_moved && pair.is_misnamed()) TM_TRY(FreeName(object, comparison));
      TM_TRY(
          editor_.Run(pair.is_misnamed() ? copy.rename + object.name : copy.move + object.schema));
      return copy.id == copy.place ? Status() : editor_.Note(object, object.key, !pair.differs);
    };
    TM_ASSIGN(const bool is_done, Judge(object, editor_.Try(rename)));
    has_moved |= is_done;
  }
  return has_moved;
}

// Two copies may have to trade names.
Status Reconciler::FreeName(const Object& object, const Comparison& comparison) {
  for (const Object& holder : comparison.target().objects()) {
    const bool has_name = object.kind == Kind::kIndex || object.kind == Kind::kSequence
                              ? holder.name == object.name && holder.schema == object.schema
                              : holder.key == object.key && holder.name == object.name;
    if (has_name && holder.kind == object.kind && !holder.rename.empty() &&
        comparison.ledger().OriginOf(holder) != nullptr) {
      return editor_.SetAside(holder, comparison.ledger());
    }
  }
  return {};
}

// The stream says nothing of a column's collation.
Result<bool> Reconciler::Collate(const Comparison& comparison) {
  bool has_moved = false;
  for (const Object& column : source_.objects()) {
    if (column.kind != Kind::kColumn || !scope().is_full || is_for_types()) continue;
    const Object* copy = comparison.target().Find(column.key);
    if (copy == nullptr || copy->name != column.name || copy->definition == column.definition)
      continue;
    Result<bool> outcome = editor_.Try(column.alter);
    if (outcome == false) {
      outcome = editor_.Try([&]() -> Status {
        TM_TRY(editor_.ClearWay(fmt::format("ALTER TABLE {} DROP {}", column.root, column.column)));
        return editor_.Run(column.alter);
      });
    }
    TM_ASSIGN(const bool is_done, Judge(column, std::move(outcome)));
    has_moved |= is_done;
  }
  return has_moved;
}

// Most tables have a sequence and some defaults, which cost the target less than a round trip each.
// Whatever is refused here is left to be made alone, in its turn.
Result<bool> Reconciler::MakeTogether(const Comparison& comparison) {
  constexpr size_t kObjectsAtOnce = 100;
  has_tried_together_ = true;
  if (editor_.target().is_in_transaction()) return false;
  std::vector<const Object*> objects;
  for (const Pair& pair : comparison.pairs()) {
    const Object& object = *pair.source;
    if (IsCheap(object) && pair.copy == nullptr && IsDue(object) && IsWanted(pair, comparison))
      objects.push_back(&object);
  }
  bool has_moved = false;
  for (std::span rest(objects); rest.size() > 1;) {
    const auto some = rest.first(std::min(rest.size(), kObjectsAtOnce));
    rest = rest.subspan(some.size());
    const Result<bool> are_made = editor_.Try([&] { return editor_.MakeAll(some); });
    if (!are_made && (are_made.error().stopped() || editor_.target().is_in_transaction()))
      return are_made;
    has_moved |= are_made == true;
  }
  return has_moved;
}

// Only plain indexes can be made side by side, since a constraint locks its table whole.
bool Reconciler::MakeIndexes(const Comparison& comparison) {
  has_tried_indexes_ = true;
  std::vector<const Object*> indexes;
  for (const Pair& pair : comparison.pairs()) {
    const Object& object = *pair.source;
    if (object.kind == Kind::kIndex && object.build.size() == 1 && object.parent.empty() &&
        pair.copy == nullptr && IsDue(object) && IsWanted(pair, comparison)) {
      indexes.push_back(&object);
    }
  }
  return indexes.size() > 1 && help_.may_block() && help_.make_indexes(indexes);
}

Result<bool> Reconciler::Create(const Object& object, const Comparison& comparison) {
  // A partition's index is one of its own until its table's is made.
  const bool is_part = object.kind == Kind::kIndex && object.key.starts_with("index of ");
  const std::string key =
      is_part ? fmt::format("index {}.{}", object.schema, object.name) : object.key;
  if (help_.may_block && !object.build.empty() && !help_.may_block()) return Build(object, key);
  return editor_.Try([&]() -> Status {
    if (object.kind == Kind::kGenerated &&
        std::ranges::count(scope().tables.at(object.root).columns, object.column) != 0) {
      TM_TRY(editor_.Run(object.drop));  // The plain column that has stood in for it.
    }
    TM_TRY(editor_.Run(object.kind == Kind::kLabel ? AddLabelStatement(object, comparison)
                                                   : object.create));
    if (object.kind == Kind::kType) new_types_.insert(object.id);
    return editor_.Note(object, key, true);
  });
}

// The first step leaves an object that can refuse rows, even if it fails, so the ledger comes
// first.
Result<bool> Reconciler::Build(const Object& object, const std::string& key) {
  pg::Connection& target = editor_.target();
  TM_TRY(editor_.Note(object, key, false));
  for (const std::string& step : object.build) {
    const bool blocks = step.starts_with("ALTER") && step.find(" VALIDATE ") == std::string::npos;
    if (!blocks) TM_TRY(target.Execute("SET lock_timeout = 0"));
    const Status done = editor_.Run(step);
    if (!done && done.error().stopped()) return done.error();
    if (!blocks) TM_TRY(target.Execute(std::string("SET ") + kBuilderPatience));
    TM_TRY(done);
  }
  TM_TRY(editor_.Note(object, key, true));
  return true;
}

// A copy that cannot be altered is lifted, and the next pass makes it anew.
Result<bool> Reconciler::Replace(const Pair& pair, const Ledger& ledger) {
  const Object& object = *pair.source;
  const auto alter = [&](const char* more) {
    return editor_.Try([&]() -> Status {
      TM_TRY(editor_.Run(object.alter + more));
      return editor_.Note(object, pair.copy->key, true);
    });
  };
  if (!object.alter.empty() && !scope().has_rules) {
    TM_ASSIGN(const bool is_altered, alter(""));
    if (is_altered) return true;
    if (object.kind == Kind::kSequence) return alter(" RESTART");
  }
  if (object.kind < Kind::kFunction || object.kind == Kind::kSequence) return false;
  return Remove(*pair.copy, ledger);
}

Result<bool> Reconciler::Remove(const Object& copy, const Ledger& ledger) {
  TM_ASSIGN(const bool is_lifted, editor_.Lift(copy, ledger));
  if (is_lifted || editor_.target().culprit().sqlstate != "2BP01" || copy.kind < Kind::kFunction)
    return is_lifted;
  // The dependent copies are lifted only if that frees this one.
  return editor_.Try([&]() -> Status {
    TM_TRY(editor_.ClearWay(copy.drop));
    TM_ASSIGN(const bool is_free, editor_.Lift(copy, ledger));
    return is_free ? Status() : editor_.refusal();
  });
}

Result<bool> Reconciler::Judge(const Object& object, Result<bool> outcome) {
  if (outcome == true) return true;
  pg::Connection& target = editor_.target();
  if (!outcome &&
      (outcome.error().stopped() || target.is_in_transaction() || !target.Execute("SELECT"))) {
    return outcome;
  }
  failures_[object.Label()] = outcome ? editor_.refusal() : outcome.error();
  if (!outcome || target.culprit().sqlstate.starts_with("23")) violated_.insert(object.Label());
  return false;
}

// Without schema=full a dropped table stays, and its successor may need its entries.
Status Reconciler::Purge(const Comparison& comparison) {
  const auto is_there = [&](const auto& entry) { return source_.Has(entry.first, entry.second); };
  if (!std::ranges::all_of(scope().tables, is_there)) return {};
  std::set<std::string> stale;
  for (const Object* copy : comparison.stale()) stale.insert(*comparison.ledger().OriginOf(*copy));
  std::vector<std::string> spent;
  for (const auto& [id, entry] : comparison.ledger().entries()) {
    if (comparison.Find(id) == nullptr && !stale.contains(id) &&
        (entry.place.empty() || scope().is_full))
      spent.push_back(id);
  }
  return Ledger::Erase(editor_.target(), editor_.feed_id(), spent);
}

Result<std::vector<std::string>> Reconciler::FindDrift() {
  TM_ASSIGN(const Comparison comparison, editor_.Compare(source_, kWhole));
  std::vector<std::string> drift;
  const auto note = [&](const Object& object, const char* what) {
    const auto failure = failures_.find(object.Label());
    drift.push_back(fmt::format("the {} {}{}", object.Label(), what,
                                failure == failures_.end() ? "" : ": " + failure->second.cause));
  };
  for (const auto& [name, table] : scope().tables) {
    const Object* own = source_.Find("table " + name);
    const Object* copy = comparison.target().Find("table " + name);
    if (own == nullptr) continue;
    if (copy == nullptr) {
      note(*own, "is missing");
      continue;
    }
    if ((scope().is_full && own->definition != copy->definition) ||
        NeedsRepartition(comparison, scope(), name)) {
      note(*own, "has other partitions");
    }
    for (const Object* column : source_.Of(name, Kind::kColumn)) {
      if (scope().has_rules || std::ranges::count(table.columns, column->column) == 0) continue;
      const Object* other = comparison.target().Find(column->key);
      if (other == nullptr) note(*column, "is missing");
      if (other != nullptr && scope().is_full && other->definition != column->definition)
        note(*column, "has another type");
    }
  }
  for (const Pair& pair : comparison.pairs()) {
    if (!IsDue(*pair.source)) continue;
    if (pair.copy == nullptr && IsWanted(pair, comparison)) note(*pair.source, "is missing");
    if (pair.differs || IsMisnamed(pair)) note(*pair.source, "differs");
  }
  for (const Object* copy : comparison.stale()) {
    if (IsUnwanted(*copy)) note(*copy, "is gone at the source");
  }
  return drift;
}

}  // namespace tidemark::mirror
