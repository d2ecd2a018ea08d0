#include "sink/iceberg/journal.h"

#include <fmt/core.h>

#include "base/dump_json.h"
#include "base/log.h"
#include "base/stored_json.h"
#include "columnar/schema.h"
#include "columnar/value_writer.h"
#include "sink/iceberg/data_writer.h"
#include "sink/iceberg/maintenance.h"
#include "sink/iceberg/snapshot_writer.h"

namespace tidemark::iceberg {
namespace {

constexpr int kJournalFormat = 1;
constexpr const char* kOwnerProperty = "tidemark.owner";
constexpr uint64_t kCommitsPerSweep = 16;

Fields JournalFields() {
  return {{.name = "state", .id = 1},
          {.name = "checkpoint", .kind = columnar::Kind::kBinary, .id = 2}};
}

uint64_t LastCommitOf(const Table& journal) {
  return ParseNumber<uint64_t>(journal.metadata().Property(kCommitProperty)).value_or(0);
}

}  // namespace

TableName Journal::NameOf(const Config& config, const std::string& writer) {
  return config.NameOf({"", "tidemark", "feed_" + writer});
}

Journal::Journal(Warehouse& warehouse, bool is_leased)
    : table_(warehouse, NameOf(warehouse.config, warehouse.WriterName())), is_leased_(is_leased) {}

Properties Journal::Summary(uint64_t commit) const {
  return {{kWriterProperty, table_.warehouse().WriterName()},
          {kCommitProperty, std::to_string(commit)}};
}

// Fences earlier attempts with a new snapshot, which fails every commit prepared before it.
Result<std::optional<Journal::Record>> Journal::Recover() {
  TM_ASSIGN(auto loaded, table_.Load());
  if (!loaded || LastCommitOf(table_) == 0) return std::nullopt;
  std::optional<Record> record;
  const auto fence = [&](const History& history) -> Result<std::optional<Change>> {
    history_ = history;
    if (!record || record->commit != LastCommitOf(table_)) {
      TM_ASSIGN(record, ReadRecord());
    }
    if (table_.metadata().Property(kOwnerProperty) == owner_) return std::nullopt;
    table_.warehouse().commit = record->commit + 1;
    Change change(table_.name(), table_.metadata());
    TM_TRY(WriteSnapshot(table_, {.summary = Summary(record->commit)}, change));
    change.Update("set-properties", {{"updates", Properties{{kOwnerProperty, owner_}}}});
    return change;
  };
  TM_TRY(table_.Alter(*std::move(loaded), fence));
  has_record_ = true;
  return record;
}

Result<Journal::Record> Journal::ReadRecord() {
  const std::string name = "the Iceberg table " + table_.name().ToString();
  const Error damaged{
      name + ", which has the feed's checkpoint, is damaged",
      "restore it; or end the feed, and create it again with existing_rows=replace"};
  TM_ASSIGN(const Contents* contents, table_.ReadContents());
  std::vector<Entry> files;
  ForEachFile(*contents, [&](const Entry& file) { files.push_back(file); });
  if (files.size() != 1 || files[0].rows != 1) return damaged;
  const Fields fields = JournalFields();
  TM_ASSIGN(auto reader, table_.OpenFile(files[0], fields));
  const auto row = reader.Read(0);
  if (!row) return Table::Unreadable(files[0].path, row.error());
  std::vector<std::string_view> values;
  const char* at = row->data();
  columnar::TakeRecord(fields, at, values);
  if (columnar::IsNull(values[0]) || columnar::IsNull(values[1])) return damaged;
  try {
    const Json state = Json::parse(columnar::BytesOf(values[0]));
    if (state.at("format") > kJournalFormat) {
      return Error{fmt::format("{} has format {}, and this version reads up to {}", name,
                               state.at("format").dump(), kJournalFormat),
                   "run the feed with the newer Tidemark that wrote it"};
    }
    const auto timestamp = [&](const char* member) {
      return Timestamp::Parse(state.at(member).get<std::string>()).value_or(Timestamp());
    };
    if (HasFloat(state, columnar::kDefaultMembers) || state.at("commit") != LastCommitOf(table_))
      return damaged;
    return Record{state.at("commit"),    std::string(columnar::BytesOf(values[1])),
                  timestamp("resolved"), timestamp("newest"),
                  state.at("publishes"), state.at("tables")};
  } catch (const std::exception&) {
    return damaged;
  }
}

Result<Entry> Journal::WriteRecord(const Record& record) {
  DataWriter writer(table_, JournalFields());
  columnar::AppendString(DumpJson({{"format", kJournalFormat},
                                   {"commit", record.commit},
                                   {"resolved", record.resolved.ToString()},
                                   {"newest", record.newest.ToString()},
                                   {"publishes", record.publishes},
                                   {"tables", record.tables}}),
                         writer.records());
  columnar::AppendString(record.checkpoint, writer.records());
  TM_TRY(writer.Added());
  TM_ASSIGN(Entry file, writer.Finish());
  file.metrics.clear();
  return file;
}

// The first commit may also lose to one of an earlier attempt, whose answer was lost.
Status Journal::CheckOwner() const {
  const std::string owner = table_.metadata().Property(kOwnerProperty);
  if (owner == owner_ || (owner.empty() && !has_record_)) return {};
  Error error{
      "another process has taken over this feed in the Iceberg table " + table_.name().ToString(),
      "run the feed in one place only"};
  if (is_leased_ || !has_record_) error.retry = Retry::kWithBackoff;
  return error;
}

Status Journal::Save(const Record& record, bool is_shown) {
  if (!has_record_) {
    TM_ASSIGN(history_, table_.Create(JournalFields(), 2));
  }
  TM_ASSIGN(const Entry file, WriteRecord(record));
  Properties properties{{kOwnerProperty, owner_}, {kCommitProperty, std::to_string(record.commit)}};
  if (is_shown) properties[kResolvedProperty] = record.resolved.ToString();
  const auto replace_record = [&](const History& history) -> Result<std::optional<Change>> {
    history_ = history;
    TM_TRY(CheckOwner());
    if (LastCommitOf(table_) == record.commit) return std::nullopt;
    Change change(table_.name(), table_.metadata());
    TM_TRY(WriteSnapshot(table_,
                         {.added = {file},
                          .removes = [](const Entry& /*file*/) { return true; },
                          .summary = Summary(record.commit)},
                         change));
    change.Update("set-properties", {{"updates", properties}});
    for (const auto& [name, id] : history.refs) {
      if (name != "main") change.Update("remove-snapshot-ref", {{"ref-name", name}});
    }
    for (const auto& [id, snapshot] : history.snapshots)
      change.Update("remove-snapshots", {{"snapshot-ids", Json::array({id})}});
    return change;
  };
  TM_TRY(table_.Alter(history_, replace_record));
  has_record_ = true;
  if (std::exchange(has_saved_, true) && record.commit % kCommitsPerSweep != 0) return {};
  const Status swept = RemoveGarbage(table_, history_);
  if (!swept && !swept.error().stopped()) LogWarning(swept.error().In("cannot remove old files"));
  return {};
}

Status Journal::MarkShown(Timestamp resolved) {
  return table_.Alter(history_, [&](const History& history) -> Result<std::optional<Change>> {
    history_ = history;
    TM_TRY(CheckOwner());
    if (table_.metadata().Property(kResolvedProperty) == resolved.ToString()) return std::nullopt;
    Change change(table_.name(), table_.metadata());
    change.Update("set-properties",
                  {{"updates", Properties{{kResolvedProperty, resolved.ToString()}}}});
    return change;
  });
}

}  // namespace tidemark::iceberg
