#include "source/postgres/state.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace tidemark {

// The members' names are the stored format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Column, name, type_oid, type_modifier)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableVersion, table_id, version, topic, columns, key)

namespace pg {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WatchedLeaf, oid, name, membership, attachment, needs_scan,
                                   joining)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PublicationEdition, xmin, owner)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WatchedTable, name, path, partitioned, key_attnums, shape,
                                   leaves)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FeedCatalog, with_stored_generated, publication, tables,
                                   ended_by, ended_by_table)

namespace {

constexpr const char* kPositionEntry = "0/position";
constexpr const char* kCatalogEntry = "0/tables";  // Sorts after what changes most.

std::string_view Entry(const SourceState& state, const char* name) {
  const auto found = state.find(name);
  return found == state.end() ? std::string_view() : found->second;
}

Error Unreadable(const char* name) {
  return {std::string("the checkpoint's entry ") + name + " cannot be read",
          "restore the state directory, or drop the feed and create it again", Retry::kNever};
}

}  // namespace

void PutPosition(const Position& position, SourceState& state) {
  state[kPositionEntry] = position.lsn.ToString() + " " + position.clock.ToString();
}

Result<Position> GetPosition(const SourceState& state) {
  const auto parts = Split(Entry(state, kPositionEntry), ' ');
  if (parts.size() != 2) return Unreadable(kPositionEntry);
  const auto lsn = Lsn::Parse(parts[0]);
  const auto clock = Timestamp::Parse(parts[1]);
  if (!lsn || !clock) return Unreadable(kPositionEntry);
  return Position{*lsn, *clock};
}

void PutCatalog(const FeedCatalog& catalog, SourceState& state) {
  state[kCatalogEntry] = nlohmann::json(catalog).dump();
}

Result<FeedCatalog> GetCatalog(const SourceState& state) {
  try {
    return nlohmann::json::parse(Entry(state, kCatalogEntry)).get<FeedCatalog>();
  } catch (const nlohmann::json::exception&) {
    return Unreadable(kCatalogEntry);
  }
}

}  // namespace pg
}  // namespace tidemark
