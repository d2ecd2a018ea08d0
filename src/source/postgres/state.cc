#include "source/postgres/state.h"

#include <fmt/core.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/stored_json.h"
#include "base/text.h"
#include "pg/types.h"
#include "source/postgres/stored_forms.h"

namespace tidemark {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SchemaChange, alters_rows, alters_columns)

void to_json(nlohmann::json& json, const Column& column) {
  json = std::tie(column.id, column.name, column.type_oid, column.type_modifier);
  if (column.type_oid >= pg::kFirstUserOid) json.push_back(column.type);
  if (column.traits != ColumnTraits()) json.push_back(column.traits);
}

void from_json(const nlohmann::json& json, Column& column) {
  column = {
      .name = json.at(1), .type_oid = json.at(2), .type_modifier = json.at(3), .id = json.at(0)};
  if (json.size() > 4 && json.at(4).is_object()) json.at(4).get_to(column.type);
  if (json.size() > 4 && json.back().is_array()) json.back().get_to(column.traits);
}

void to_json(nlohmann::json& json, const TableVersion& table) {
  json = std::tie(table.table_id, table.version, table.topic, table.columns, table.key, table.path);
  if (table.is_key_deferrable) json.push_back(true);
  if (!table.null_columns.empty()) json.push_back(table.null_columns);
}

void from_json(const nlohmann::json& json, TableVersion& table) {
  table = {json.at(0), json.at(1), json.at(2), json.at(3), json.at(4), json.at(5)};
  table.is_key_deferrable = json.size() > 6 && json.at(6).is_boolean();
  if (json.size() > 6 && json.back().is_array()) json.back().get_to(table.null_columns);
}

namespace pg {

// A TableLife is stored as booleans: the results of OwesScan, IsNew and its other predicates.
void to_json(nlohmann::json& json, const WatchedLeaf& leaf) {
  json = std::make_tuple(leaf.oid, leaf.schema, leaf.name, leaf.attachment.text, leaf.filenode,
                         leaf.membership, OwesScan(leaf.life), leaf.scan, IsNew(leaf.life));
  if (IsAdopted(leaf.life)) json.push_back(true);
}

void from_json(const nlohmann::json& json, WatchedLeaf& leaf) {
  leaf = {.oid = json.at(0),
          .schema = json.at(1),
          .name = json.at(2),
          .attachment = Attachment::Parse(json.at(3)),
          .filenode = json.at(4),
          .membership = json.at(5),
          .scan = json.at(7)};
  if (json.at(6).get<bool>()) leaf.life = TableLife::kBackfilling;
  if (json.at(8).get<bool>()) leaf.life = TableLife::kJoining;
  if (json.size() > 9) leaf.life = leaf.filenode == 0 ? TableLife::kGone : TableLife::kAdopted;
}

void to_json(nlohmann::json& json, const WatchedTable& table) {
  const bool has_gap = HasGap(table.life);
  const bool is_suspended = SkipsChanges(table.life);
  json = std::tie(table.name, table.partitioned, table.shape, table.definition, table.leaves,
                  has_gap, is_suspended, table.lost_column);
  const bool is_added = table.added_nanos != 0;
  if (!is_added && std::ranges::all_of(table.leaves, &std::string::empty, &WatchedLeaf::bounds))
    return;
  nlohmann::json& bounds = json.emplace_back();
  for (const WatchedLeaf& leaf : table.leaves) bounds.push_back(leaf.bounds);
  if (is_added) json.insert(json.end(), {table.added_at, table.added_nanos});
}

void from_json(const nlohmann::json& json, WatchedTable& table) {
  table = {.name = json.at(0),
           .partitioned = json.at(1),
           .shape = json.at(2),
           .definition = json.at(3),
           .leaves = json.at(4),
           .lost_column = json.at(7)};
  if (json.at(5).get<bool>()) table.life = TableLife::kGapAhead;
  if (json.at(6).get<bool>()) table.life = TableLife::kSuspended;
  for (size_t index = 0; json.size() > 8 && index < table.leaves.size(); ++index)
    json.at(8).at(index).get_to(table.leaves[index].bounds);
  if (json.size() <= 9) return;
  json.at(9).get_to(table.added_at);
  json.at(10).get_to(table.added_nanos);
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(AlteredTable, live, change, rewrites_key, restarts,
                                                lost, is_renamed, changes_types)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CatalogChanges, marker, left, altered, joined, types)
TM_JSON_LIST(ScanPlace, it.leaf, it.filenode, it.scan, it.block)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rescan, root, condition, is_owed, sweeps, swept, place)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(FeedCatalog, with_stored_generated, publication,
                                                names, types, last_version, last_scan, ended_by,
                                                streams_only_own, undecodable, described_at,
                                                judged_at, routes_partitions, last_leaver)

namespace {

// The position's entry sorts before the others, since it changes most often.
constexpr const char* kPositionEntry = "0/position";
constexpr const char* kSeenEntry = "0/position/seen";
constexpr const char* kUnseenEntry = "0/position/unseen";
constexpr const char* kRescanStateEntry = "0/scan/again/";  // The rescan's number follows.
constexpr const char* kScanPlaceEntry = "0/scan/leaf/";     // The leaf's OID follows.
constexpr const char* kHeadEntry = "0/state";
constexpr const char* kPendingEntry = "0/state/pending";
constexpr const char* kTableEntry = "0/table/";  // The table's OID follows.

std::string_view Entry(const SourceState& state, const char* name) {
  const auto found = state.find(name);
  return found == state.end() ? std::string_view() : found->second;
}

Error Unreadable(std::string_view name) {
  return {fmt::format("the checkpoint's entry {} cannot be read", name),
          "restore the state directory, or drop the feed and create it again", Retry::kNever};
}

template <typename Record>
Result<Record> Parse(std::string_view name, std::string_view value) {
  try {
    return ParseStoredJson(value).get<Record>();
  } catch (const nlohmann::json::exception&) {
    return Unreadable(name);
  }
}

}  // namespace

void PutPosition(const Position& position, SourceState& state) {
  std::string& entry = state[kPositionEntry];
  entry = fmt::format("{} {} {}", position.lsn.ToString(), position.clock.ToString(),
                      position.commit_nanos);
  const auto& [commit, count, checksum] = position.sent;
  if (count > 0) entry += fmt::format(" {} {} {}", commit.ToString(), count, checksum);
}

Result<Position> GetPosition(const SourceState& state) {
  auto parts = Split(Entry(state, kPositionEntry), ' ');
  if (parts.size() == 3) parts.insert(parts.end(), {"0/0", "0", "0"});
  if (parts.size() != 6) return Unreadable(kPositionEntry);
  const auto lsn = Lsn::Parse(parts[0]);
  const auto clock = Timestamp::Parse(parts[1]);
  const auto commit_nanos = ParseNumber<int64_t>(parts[2]);
  const auto commit = Lsn::Parse(parts[3]);
  const auto count = ParseNumber<uint64_t>(parts[4]);
  const auto checksum = ParseNumber<uint32_t>(parts[5]);
  if (!lsn || !clock || !commit_nanos || !commit || !count || !checksum) {
    return Unreadable(kPositionEntry);
  }
  return Position{*lsn, *clock, *commit_nanos, {*commit, *count, *checksum}};
}

void PutHeader(const FeedCatalog& catalog, SourceState& state) {
  state[kHeadEntry] = nlohmann::json(catalog).dump();
  state[kPendingEntry] = catalog.pending ? nlohmann::json(*catalog.pending).dump() : "";
  // A table that joins raises `last_scan`, so the entry changes even if another table leaves.
  state[kRosterEntry] = fmt::format("{} {}", catalog.tables.size(), catalog.last_scan);
}

void PutTable(const FeedCatalog& catalog, Oid root, SourceState& state) {
  const auto found = catalog.tables.find(root);
  state[kTableEntry + std::to_string(root)] =
      found == catalog.tables.end() ? "" : nlohmann::json(found->second).dump();
}

void PutRescan(const FeedCatalog& catalog, uint32_t number, SourceState& state) {
  const auto found = catalog.rescans.find(number);
  state[kRescanStateEntry + std::to_string(number)] =
      found == catalog.rescans.end() ? "" : nlohmann::json(found->second).dump();
}

void PutScanPlace(const ScanPlace& place, SourceState& state) {
  state[kScanPlaceEntry + std::to_string(place.leaf)] =
      place.block == 0 ? "" : nlohmann::json(place).dump();
}

Result<std::map<Oid, ScanPlace>> GetScanPlaces(const SourceState& state) {
  std::map<Oid, ScanPlace> places;
  for (const auto& [name, value] : state) {
    if (!name.starts_with(kScanPlaceEntry)) continue;
    TM_ASSIGN(const ScanPlace place, Parse<ScanPlace>(name, value));
    places[place.leaf] = place;
  }
  return places;
}

// The entry keeps its size, so that a checkpoint can be saved in place. No transaction has id zero.
void PutUnseen(const UnseenRange& range, SourceState& state) {
  const auto [oldest, newest] = range.value_or(std::pair(0U, 0U));
  state[kUnseenEntry] = fmt::format("{:08x} {:08x}", oldest, newest);
}

bool MayBeUnseen(const SourceState& state, uint32_t xid) {
  const auto ends = Split(Entry(state, kUnseenEntry), ' ');
  if (ends.size() != 2) return true;
  const uint32_t oldest = ParseNumber<uint32_t>(ends[0], 16).value_or(xid);
  const uint32_t newest = ParseNumber<uint32_t>(ends[1], 16).value_or(xid);
  return xid - oldest <= newest - oldest;
}

bool TracksUnseen(const SourceState& state) { return state.contains(kUnseenEntry); }

void PutSeenByScan(const std::optional<SeenByScan>& seen, SourceState& state) {
  state[kSeenEntry] =
      seen ? nlohmann::json(std::tie(seen->until, seen->snapshot.past, seen->snapshot.open)).dump()
           : "";
}

Result<std::optional<SeenByScan>> GetSeenByScan(const SourceState& state) {
  using Fields = std::tuple<Lsn, uint32_t, std::vector<uint32_t>>;
  if (!state.contains(kSeenEntry)) return std::nullopt;
  TM_ASSIGN(Fields fields, Parse<Fields>(kSeenEntry, Entry(state, kSeenEntry)));
  return SeenByScan{{std::get<1>(fields), std::move(std::get<2>(fields))}, std::get<0>(fields)};
}

void PutCaptureNames(const CaptureNames& names, SourceState& state) {
  state[kCaptureEntry] = names.slot + " " + names.publication;
}

std::optional<CaptureNames> GetCaptureNames(const SourceState& state) {
  const std::string_view entry = Entry(state, kCaptureEntry);
  const size_t space = entry.find(' ');
  if (space == std::string_view::npos) return std::nullopt;
  return CaptureNames{std::string(entry.substr(0, space)), std::string(entry.substr(space + 1))};
}

Result<FeedCatalog> GetCatalog(const SourceState& state) {
  TM_ASSIGN(FeedCatalog catalog, Parse<FeedCatalog>(kHeadEntry, Entry(state, kHeadEntry)));
  if (const std::string_view pending = Entry(state, kPendingEntry); !pending.empty()) {
    TM_ASSIGN(catalog.pending, Parse<CatalogChanges>(kPendingEntry, pending));
  }
  TM_ASSIGN(catalog.rules, Rulebook::Read(state));
  for (const auto& [name, value] : state) {
    if (std::string_view number = name; ConsumePrefix(number, kRescanStateEntry)) {
      TM_ASSIGN(catalog.rescans[ParseNumber<uint32_t>(number).value_or(0)],
                Parse<Rescan>(name, value));
    }
    if (!name.starts_with(kTableEntry)) continue;
    TM_ASSIGN(WatchedTable table, Parse<WatchedTable>(name, value));
    const Oid root = table.root();
    catalog.tables.emplace(root, std::move(table));
  }
  return catalog;
}

}  // namespace pg
}  // namespace tidemark
