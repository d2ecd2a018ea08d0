#include "source/poller/leases.h"

#include <algorithm>
#include "source/poller/piece.h"

namespace tidemark::poller {
namespace {

// The view of one family. It includes the key's columns, hidden unless they are the family's own.
View FamilyOf(const TableVersion& whole, const store::Descriptor& descriptor, uint8_t family) {
  View view{family, {}, whole};
  TableVersion& table = view.table;
  table.family = descriptor.families[family];
  table.topic += "." + table.family;
  table.columns.clear();
  const auto add = [&](size_t position) {
    view.positions.push_back(position);
    table.columns.push_back(whole.columns[position]);
  };
  for (size_t position = 0; position < whole.columns.size(); ++position) {
    if (descriptor.columns[position].family == family) add(position);
  }
  for (size_t& part : table.key) {
    if (family != 0) {
      add(part);
      table.columns.back().is_hidden = true;
    }
    part = std::ranges::find(view.positions, part) - view.positions.begin();
  }
  return view;
}

}  // namespace

const View* Lease::ViewOf(std::optional<uint8_t> family) const {
  const auto found = std::ranges::find(views, family, &View::family);
  return found == views.end() ? nullptr : &*found;
}

const Lease& LeaseManager::At(uint32_t table_id, const Member& member, Timestamp timestamp) {
  const store::DescriptorPtr descriptor = catalog_.At(table_id, timestamp);
  TM_CHECK(descriptor != nullptr);
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] =
      leases_.try_emplace({descriptor.get(), member.name, member.version_base});
  Lease& lease = entry->second;
  if (!is_new) return lease;
  const TableVersion whole = ShapeOf(*descriptor, member, options_.topics);
  lease = {descriptor, member, whole, {}, {descriptor->span()}};
  const bool has_every_column = Watches(member.name, "");
  for (size_t family = 0; family < descriptor->families.size(); ++family) {
    if ((has_every_column && options_.splits_families) ||
        Watches(member.name, descriptor->families[family])) {
      lease.views.push_back(FamilyOf(whole, *descriptor, static_cast<uint8_t>(family)));
    }
  }
  if (has_every_column && !options_.splits_families) lease.views.push_back({.table = whole});
  if (member.rules == nullptr) return lease;
  AttachPlan(*member.rules, options_.rules.filter, lease.whole);
  for (View& view : lease.views) {
    if (view.family) AttachPlan(*member.rules, options_.rules.filter, view.table);
    if (!view.family) view.table = lease.whole;
  }
  if (const RulePlan* plan = lease.whole.plan.get();
      plan != nullptr && plan->narrowing && !plan->misfit) {
    const auto narrowed = RowCondition::Bind(plan->narrowing->condition, *descriptor);
    if (narrowed) lease.spans = narrowed->spans();
  }
  return lease;
}

// A table that no target names has come by a pattern, or by ALTER CHANGEFEED.
bool LeaseManager::Watches(const std::string& table, std::string_view family) const {
  bool is_named = false;
  for (const Target& target : targets_.items) {
    if (target.name.parts.back() != table) continue;
    if (target.family == family) return true;
    is_named = true;
  }
  return family.empty() && !is_named;
}

}  // namespace tidemark::poller
