#include "rules/rulebook.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/text.h"
#include "rules/hasher.h"
#include "rules/stored.h"

namespace tidemark {
namespace {

using NameVia = BoundRules::Via;

constexpr const char* kEditionEntry = "rules";
constexpr std::string_view kBoundEntry = "rules/";  // The table's id follows.

NameVia ViaOf(const Rulebook::Subject& subject) {
  return subject.is_named ? NameVia::kName : NameVia::kPattern;
}

std::string FingerprintOf(const RuleOptions& options) {
  Hasher::Digits digits{};
  return std::string(Hasher(options.hash_key).Hash("tidemark's hash_key", digits).substr(0, 16));
}

std::string EditionOf(const RuleOptions& options) {
  return (options.filter == FilterMode::kView ? "view " : "events ") + FingerprintOf(options);
}

TableVersion Planned(const BoundRules& rules, FilterMode mode, TableVersion table) {
  AttachPlan(rules, mode, table);
  return table;
}

// Binds the masks, and the rules that are not bound yet, to the columns of `live`. Marks the
// columns that the earlier version `past` lacks.
void BindAhead(BoundRules& rules, const TableVersion& past, const TableVersion& live) {
  for (BoundRule& rule : rules.rules) {
    if (!rule.is_mask() && std::ranges::any_of(rule.columns, &BoundColumn::id)) continue;
    rule.Bind(live);
    for (BoundColumn& column : rule.columns) {
      column.is_ahead = column.id != 0 && !past.FindId(column.id);
    }
  }
}

std::vector<BoundRule> ConditionsIn(const BoundRules& rules) {
  std::vector<BoundRule> conditions;
  std::ranges::copy_if(rules.rules, std::back_inserter(conditions), &BoundRule::is_condition);
  return conditions;
}

// Whether the rules say the same of the same columns.
bool AreAlike(const std::vector<BoundRule>& left, const std::vector<BoundRule>& right) {
  return std::ranges::is_permutation(left, right, [](const BoundRule& a, const BoundRule& b) {
    return a.IsSameRule(b) &&
           (a.is_mask() ||
            std::ranges::equal(a.columns, b.columns, {}, &BoundColumn::id, &BoundColumn::id));
  });
}

bool HasHashes(const TableVersion& table) {
  return table.plan != nullptr && std::ranges::count(table.plan->exposures, Exposure::kHashed) != 0;
}

Catchup CatchupOfColumns(const BoundRules& old, const BoundRules& next, const TableVersion& table) {
  return CatchupBetween(Planned(old, FilterMode::kEvents, table),
                        Planned(next, FilterMode::kEvents, table));
}

}  // namespace

bool Rulebook::OwnsEntry(std::string_view name) {
  return name == kEditionEntry || name.starts_with(kBoundEntry);
}

bool Rulebook::IsIn(const State& state) { return state.contains(kEditionEntry); }

bool Rulebook::IsOutdated(const State& state, const RuleOptions& options) {
  return IsIn(state) && state.at(kEditionEntry) != EditionOf(options);
}

Result<Rulebook> Rulebook::Read(const State& state) {
  Rulebook book;
  for (auto entry = state.lower_bound(kEditionEntry); entry != state.end(); ++entry) {
    std::string_view name = entry->first;
    if (name == kEditionEntry) book.edition_ = entry->second;
    if (!ConsumePrefix(name, kBoundEntry)) continue;
    std::optional<BoundRules> rules = ParseBoundRules(entry->second);
    const std::optional<uint32_t> id = ParseNumber<uint32_t>(name);
    if (!rules || !id) {
      return Error{fmt::format("the checkpoint's entry {} cannot be read", entry->first),
                   "restore the state directory, or create the feed again", Retry::kNever};
    }
    book.Store(*id, *std::move(rules));
  }
  book.changed_.clear();
  return book;
}

void Rulebook::PutChanges(State& state, bool all) {
  if (std::exchange(is_edition_changed_, false) || (all && is_begun()))
    state[kEditionEntry] = edition_;
  if (all) std::ranges::copy(std::views::keys(entries_), std::inserter(changed_, changed_.end()));
  for (const uint32_t id : changed_) {
    state[fmt::format("{}{}", kBoundEntry, id)] =
        entries_.contains(id) ? SerializeBoundRules(*entries_.at(id)) : "";
  }
  changed_.clear();
}

Rulebook::Entry Rulebook::Find(uint32_t id) const {
  static const Entry blank = std::make_shared<const BoundRules>();
  const auto found = entries_.find(id);
  return found == entries_.end() ? blank : found->second;
}

bool Rulebook::Store(uint32_t id, BoundRules rules) {
  if (rules.is_blank()) rules = {};
  if (rules == *Find(id)) return false;
  Forget(id);
  changed_.insert(id);
  if (!rules.former.empty()) with_former_.insert(id);
  if (!rules.is_blank()) entries_[id] = std::make_shared<const BoundRules>(std::move(rules));
  return true;
}

void Rulebook::Forget(uint32_t id) {
  if (entries_.erase(id) > 0) changed_.insert(id);
  with_former_.erase(id);
}

void Rulebook::Conclude(const StatedRules& stated) {
  if (!is_begun() && !Applies(stated)) return;
  is_edition_changed_ |= std::exchange(edition_, EditionOf(stated.options)) != edition_;
}

BoundRules Rulebook::Restated(const StatedRules& stated, const Subject& subject) const {
  BoundRules rules = *Find(subject.table.table_id);
  rules.names[subject.table.path] = ViaOf(subject);
  rules.is_partition = false;
  rules.Restate(stated);
  return rules;
}

// Table ids grow, so of the tables that have had this name, the latest has the highest id.
BoundRules Rulebook::Succeeded(const StatedRules& stated, const Subject& subject) const {
  BoundRules rules = Restated(stated, subject);
  const auto last = std::ranges::find_if(std::views::reverse(entries_), [&](const auto& entry) {
    return entry.first != subject.table.table_id && !entry.second->has_inherited &&
           entry.second->names.contains(subject.table.path);
  });
  if (last == entries_.rend()) return rules;
  for (BoundRule& rule : rules.rules) {
    for (const BoundRule& earlier : last->second->rules) {
      if (!rule.IsSameRule(earlier)) continue;
      if (!rule.is_mask() && std::ranges::any_of(rule.columns, &BoundColumn::id)) continue;
      if (!rule.is_mask()) rule.columns.clear();
      for (const BoundColumn& column : earlier.columns) {
        if (!rule.is_mask() ||
            std::ranges::count(rule.columns, column.name, &BoundColumn::name) == 0)
          rule.columns.push_back({column.written, column.name});
      }
    }
  }
  return rules;
}

bool Rulebook::HasCondition(const StatedRules& stated, const Subject& subject) const {
  return Applies(stated) &&
         std::ranges::any_of(Restated(stated, subject).rules, &BoundRule::is_condition);
}

void Rulebook::Release(const StatedRules& stated, const Restatement& anew,
                       const std::function<bool(uint32_t)>& is_member) {
  for (const auto& [id, entry] : std::map(entries_)) {
    if (is_member(id)) continue;
    BoundRules rules = *entry;
    anew.Unbind(stated, nullptr, false, rules);
    rules.Restate(stated);
    Store(id, std::move(rules));
  }
}

void Rulebook::Rebind(const StatedRules& stated, const Restatement& anew,
                      const TableVersion& table) {
  BoundRules rules = *Find(table.table_id);
  rules.names[table.path] = NameVia::kName;
  anew.Unbind(stated, &table.path, true, rules);
  rules.is_excluded = false;
  rules.former.clear();
  Store(table.table_id, std::move(rules));
}

void Rulebook::Succeed(const StatedRules& stated, const Subject& subject) {
  if (Applies(stated)) Store(subject.table.table_id, Succeeded(stated, subject));
}

TableVersion Rulebook::Learn(const StatedRules& stated, Subject subject) {
  if (!Applies(stated)) return Planned({}, stated.options.filter, std::move(subject.table));
  BoundRules rules = Restated(stated, subject);
  rules.Bind(subject.table);
  AttachPlan(rules, stated.options.filter, subject.table);
  Store(subject.table.table_id, std::move(rules));
  if (!is_begun()) Conclude(stated);
  return std::move(subject.table);
}

TableVersion Rulebook::Preview(const StatedRules& stated, Subject subject, bool joins) const {
  if (!Applies(stated)) return std::move(subject.table);
  const BoundRules rules = joins ? Succeeded(stated, subject) : Restated(stated, subject);
  return Planned(rules, stated.options.filter, std::move(subject.table));
}

void Rulebook::LearnAhead(const StatedRules& stated, const Subject& past,
                          const TableVersion& live) {
  BoundRules rules = *Find(live.table_id);
  rules.names.try_emplace(live.path, NameVia::kPattern);
  rules.names[past.table.path] = ViaOf(past);
  if (past.is_named) rules.names[live.path] = NameVia::kName;
  rules.Restate(stated);
  BindAhead(rules, past.table, live);
  Store(live.table_id, std::move(rules));
}

bool Rulebook::NoteSkipped(const StatedRules& stated, const Subject& subject) {
  if (!Applies(stated)) return false;
  BoundRules rules = Succeeded(stated, subject);
  rules.Bind(subject.table);
  if (!is_begun()) Conclude(stated);
  return Store(subject.table.table_id, std::move(rules));
}

bool Rulebook::NoteMasked(const StatedRules& stated, const Subject& subject) {
  if (!is_begun()) return false;
  BoundRules rules = Restated(stated, subject);
  for (BoundRule& rule : rules.rules) {
    if (rule.is_mask()) rule.Bind(subject.table);
  }
  return Store(subject.table.table_id, std::move(rules));
}

bool Rulebook::SetExcluded(const StatedRules& stated, uint32_t id, bool is_excluded,
                           bool is_partition) {
  const Entry known = Find(id);
  if (known->is_excluded == is_excluded && (!is_excluded || known->is_partition == is_partition))
    return false;
  BoundRules rules = *known;
  rules.is_excluded = is_excluded;
  rules.is_partition = is_partition;
  Store(id, std::move(rules));
  if (!is_begun()) Conclude(stated);
  return true;
}

bool Rulebook::PassOn(const TableVersion& parent, const TableVersion& own) {
  const Entry above = Find(parent.table_id);
  BoundRules rules = *Find(own.table_id);
  rules.is_partition = rules.has_inherited = true;
  for (const auto& [path, via] : above->names) rules.names[path] = via;
  for (BoundRule rule : above->rules) {
    rule.Bind(parent);
    for (BoundColumn& column : rule.columns) {
      // The partition has column ids of its own. A column that the parent has lost gets an id that
      // no column has, so that none of the partition's columns takes its place.
      column = parent.FindId(column.id) || column.id == 0 || rule.is_mask()
                   ? BoundColumn{column.written, column.name}
                   : BoundColumn{column.written, column.name, UINT32_MAX, UINT32_MAX};
    }
    rule.Bind(own);
    std::erase_if(rules.rules, [&](const BoundRule& known) { return known.IsSameRule(rule); });
    rules.rules.push_back(std::move(rule));
  }
  return Store(own.table_id, std::move(rules));
}

Result<Catchup> Rulebook::Revise(const StatedRules& stated, const Restatement& anew,
                                 const Subject& subject, const TableVersion* live,
                                 bool starts_over) {
  const TableVersion& table = subject.table;
  const FilterMode mode = stated.options.filter;
  BoundRules old = *Find(table.table_id);
  FilterMode old_mode = edition_.starts_with("view") ? FilterMode::kView : FilterMode::kEvents;
  if (!is_begun() && !stated.options.query.empty()) {
    // Release 0.1.0 stored no bound rules. It ran this same query, unless the ALTER replaces it.
    old.Restate({{}, {.query = stated.options.query}});
    old.Bind(table);
    old_mode = mode;
    starts_over |= anew.has_query;
  }

  BoundRules next = old;
  next.names[table.path] = ViaOf(subject);
  anew.Unbind(stated, &table.path, false, next);
  next.Restate(stated);
  if (live != nullptr) BindAhead(next, table, *live);
  const BoundRules ahead = next;
  next.Bind(table);
  if (live != nullptr && !AreAlike(old.rules, next.rules)) {
    const TableVersion now = Planned(ahead, mode, *live);
    if (now.plan != nullptr && now.plan->misfit) return *now.plan->misfit;
  }

  const TableVersion before = Planned(old, old_mode, table);
  const TableVersion after = Planned(next, mode, table);
  Catchup catchup = CatchupOfColumns(old, next, table);
  if (catchup != Catchup::kNothing && !next.shown) next.shown = old.rules;
  if (live != nullptr) catchup = std::max(catchup, CatchupOfColumns(old, next, *live));
  const bool has_other_conditions = !AreAlike(ConditionsIn(old), ConditionsIn(next));
  if (has_other_conditions) catchup = std::max(catchup, Catchup::kScan);

  const bool was_filtered = before.plan != nullptr && !before.plan->conditions.empty();
  const bool is_view = after.plan != nullptr && after.plan->is_view;
  if (is_view && has_other_conditions) next.former.push_back(ConditionsIn(old));
  const auto loses_former = [&](const TableVersion& version) {
    const TableVersion planned = Planned(next, mode, version);
    return planned.plan != nullptr && planned.plan->has_lost_former;
  };
  // A filter of events may have left rows downstream that the table no longer has.
  starts_over |= (is_view && was_filtered && !before.plan->is_view) ||
                 (after.plan != nullptr && after.plan->misfit && catchup != Catchup::kNothing) ||
                 (!edition_.ends_with(FingerprintOf(stated.options)) && HasHashes(before) &&
                  HasHashes(after)) ||
                 loses_former(table) || (live != nullptr && loses_former(*live));
  starts_over |= table.key.empty() && catchup == Catchup::kScan;
  if (starts_over) catchup = Catchup::kRestart;
  if (catchup == Catchup::kRestart || !is_view) next.former.clear();
  Store(table.table_id, std::move(next));
  return catchup;
}

TableVersion Rulebook::TakeShown(TableVersion table) {
  BoundRules rules = *Find(table.table_id);
  const BoundRules shown{.rules = std::exchange(rules.shown, {}).value_or(rules.rules)};
  Store(table.table_id, std::move(rules));
  return Planned(shown, FilterMode::kEvents, std::move(table));
}

Error StaysExcluded(std::string_view table) {
  return {fmt::format("{} stays excluded, as it was under another name or as a partition", table),
          "if its rows may leave, name it in the targets, or ADD it with ALTER CHANGEFEED"};
}

}  // namespace tidemark
