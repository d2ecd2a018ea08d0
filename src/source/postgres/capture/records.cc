#include "source/postgres/capture/records.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/dump_json.h"
#include "base/stored_json.h"
#include "base/wire.h"
#include "log/segment.h"
#include "source/postgres/stored_forms.h"

namespace tidemark::pg {

TM_JSON_LIST(ListedTable, it.oid, it.path, it.is_partition)
TM_JSON_LIST(Attachment, it.text, it.is_under_default_partition)
TM_JSON_LIST(RelationInfo, it.oid, it.schema, it.name, it.sql_name, it.kind, it.identity,
             it.filenode, it.attachment, it.key, it.key_ids, it.key_constraint,
             it.key_is_deferrable, it.has_partitions_key, it.is_partition, it.is_born_partition,
             it.logged, it.has_toast, it.has_valid_names, it.owned, it.readable, it.row_security,
             it.stored_columns, it.virtual_columns, it.parent, it.bounds)
TM_JSON_LIST(TableTree, it.root, it.leaves, it.descendants)
TM_JSON_LIST(Membership, it.id, it.sent_as)
TM_JSON_LIST(Inheritor, it.oid, it.parent, it.path, it.sql_name, it.parent_sql_name)
TM_JSON_LIST(TableFacts, it.listed, it.tree, it.definitions, it.members, it.types, it.type_facts,
             it.inheritors)
TM_JSON_LIST(PublicationInfo, it.publishes_everything, it.via_root, it.with_stored_generated,
             it.edition, it.schemas)
TM_JSON_LIST(Look, it.began, it.ended, it.heartbeats, it.marker, it.passed, it.role,
             it.streams_only_known, it.departures)
TM_JSON_LIST(Coverage, it.since.wall_nanos, it.since.logical, it.complete, it.was_awaited,
             it.dropped_at.wall_nanos, it.dropped_at.logical)

namespace {

// Each column that has anything that a stored Attribute lacks: its relation, its place, and
// those members.
using ColumnFlags = std::vector<std::tuple<Oid, size_t, bool, bool, ColumnTraits>>;

Error BadRecord() { return changelog::Damaged("a record cannot be read"); }

template <typename Read>
auto ReadJson(std::string_view bytes, Read read) -> Result<decltype(read(nlohmann::json()))> {
  try {
    return read(ParseStoredJson(bytes));
  } catch (const nlohmann::json::exception&) {
    return BadRecord();
  } catch (const std::out_of_range&) {
    return BadRecord();
  }
}

}  // namespace

void Encode(const StampedBegin& begin, std::string& out) {
  out.resize(changelog::kMarkBytes);
  changelog::WriteMark({begin.begin.commit_lsn.value, begin.timestamp, begin.begin.commit_nanos},
                       out.data());
  AppendBigEndian(begin.begin.xid, out);
}

Result<StampedBegin> DecodeBegin(std::string_view bytes) {
  WireReader in(bytes);
  const changelog::Mark mark = changelog::ReadMark(in);
  const StampedBegin begin{{{mark.position}, mark.check, in.Read<uint32_t>()}, mark.time};
  if (!in.ok()) return BadRecord();
  return begin;
}

std::string Encode(const Announcement& announcement) {
  std::string bytes(1, static_cast<char>(announcement.finding));
  AppendBigEndian(static_cast<uint16_t>(announcement.owners.size()), bytes);
  for (const Oid owner : announcement.owners) AppendBigEndian(owner, bytes);
  return bytes.append(announcement.message);
}

Result<Announcement> DecodeAnnouncement(std::string_view bytes) {
  WireReader in(bytes);
  Announcement announcement{.finding = Announcement::Finding{in.Read<uint8_t>()}};
  for (int count = in.Read<uint16_t>(); count > 0 && in.ok(); --count)
    announcement.owners.push_back(in.Read<Oid>());
  if (!in.ok()) return BadRecord();
  announcement.message = in.rest();
  return announcement;
}

Result<Relation> DecodeRelation(const Announcement& announcement) {
  TM_ASSIGN(PgoutputMessage message, PgoutputDecoder().Decode(announcement.message));
  auto* relation = std::get_if<Relation>(&message);
  if (relation == nullptr) return BadRecord();
  return std::move(*relation);
}

// The listing has a line of its own, so that a feed need not parse the tables of others.
std::string Encode(const TableFacts& facts) {
  ColumnFlags flags;
  for (const auto& [relation, definition] : facts.definitions) {
    for (size_t place = 0; place < definition.columns.size(); ++place) {
      const Attribute& column = definition.columns[place];
      if (column.has_missing_value || column.is_in_unique_index || column.traits != ColumnTraits())
        flags.emplace_back(relation, place, column.has_missing_value, column.is_in_unique_index,
                           column.traits);
    }
  }
  return DumpJson(facts.listed) + '\n' + DumpJson(std::tie(facts, flags));
}

Result<ListedTable> DecodeListing(std::string_view facts) {
  return ReadJson(facts.substr(0, facts.find('\n')),
                  [](const nlohmann::json& json) { return json.get<ListedTable>(); });
}

Result<std::shared_ptr<const TableFacts>> DecodeFacts(std::string_view bytes) {
  return ReadJson(bytes.substr(bytes.find('\n') + 1), [](const nlohmann::json& json) {
    TableFacts facts = json.at(0);
    for (const auto& [relation, place, is_missing, is_unique, traits] :
         json.at(1).get<ColumnFlags>()) {
      Attribute& column = facts.definitions.at(relation).columns.at(place);
      column.has_missing_value = is_missing;
      column.is_in_unique_index = is_unique;
      column.traits = traits;
    }
    return std::make_shared<const TableFacts>(std::move(facts));
  });
}

std::string Encode(const Look& look) {
  nlohmann::json json = nlohmann::json::array({look});
  if (look.publication) json.push_back(*look.publication);
  return DumpJson(std::move(json));
}

Result<Look> DecodeLook(std::string_view bytes) {
  return ReadJson(bytes, [](const nlohmann::json& json) {
    Look look = json.at(0);
    if (json.size() > 1) look.publication = json.at(1).get<PublicationInfo>();
    return look;
  });
}

std::string Encode(const Coverage& coverage) { return DumpJson(coverage); }

Result<Coverage> DecodeCoverage(std::string_view bytes) {
  return ReadJson(bytes, [](const nlohmann::json& json) { return json.get<Coverage>(); });
}

}  // namespace tidemark::pg
