#include "sink/sql/schema/follower.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "pg/query_batch.h"
#include "row/literal.h"
#include "sink/sql/mirror_table.h"
#include "sink/sql/schema/labels.h"
#include "sink/sql/schema/partitions.h"
#include "sink/sql/schema/refusals.h"
#include "sink/sql/target.h"

namespace tidemark::mirror {
namespace {

using namespace std::chrono_literals;
using pg::QuoteName;

constexpr Duration kPatience = 10s;
// One row may need a partition, and break a constraint on each of its columns.
constexpr int kMendingsMax = 2000;

bool HasOwnType(const Column& column) { return column.type.name != column.type.built_in_name; }

// The type is the one that the stream has come to. The source may have renamed it since.
std::string TypeAsLive(const Column& column, const Object& live) {
  if (live.type_oid != column.type_oid) return column.type.name;
  return HasOwnType(column) ? live.definition
                            : column.type.name + live.definition.substr(live.name.size());
}

}  // namespace

SchemaFollower::SchemaFollower(pg::Connection& target, const Uri& uri, const std::string& feed_id,
                               const std::shared_ptr<pg::Pool>& source, Scope scope)
    : target_(target),
      connect_([&] { return target::Connect(uri, target.stop()); }),
      feed_id_(feed_id),
      source_(source->Attach(pg::PoolUse::kQuery, {})),
      scope_(std::move(scope)),
      builder_(uri, source, feed_id) {}

void SchemaFollower::Pause() {
  first_reading_.reset();
  if (!std::exchange(is_paused_, true)) builder_.Pause();
}

Status SchemaFollower::ReadSource(const Scope& scope, Reading::Depth depth, Duration patience) {
  reading_.reset();
  depth_ = depth;
  source_.set_stop(target_.stop());
  TM_ASSIGN(reading_, Reading::Await(source_, scope, depth, patience));
  return {};
}

Status SchemaFollower::Untangle(const std::function<bool(const std::string&)>& is_behind) {
  if (std::ranges::count(reading_->objects(), Kind::kLabel, &Object::kind) == 0) return {};
  std::vector<std::string> behind;
  for (const auto& [name, table] : scope_.tables) {
    if (is_behind(name)) behind.push_back(name);
  }
  TM_ASSIGN(const Comparison comparison, focused_.Compare(*reading_, kLean));
  TM_TRY(UntangleLabels(focused_, comparison, connect_, behind));
  return {};
}

Status SchemaFollower::BeginAdmitting(std::span<const TableVersion> tables,
                                      const std::set<std::string>& followed, bool are_new,
                                      bool are_found) {
  Pause();
  // Shards share their columns, so the source's user-defined types are not made for them.
  are_new &= !scope_.is_shared;
  const bool is_start = !std::exchange(has_started_, true);
  bool has_own_types = false;
  bool brings_own_types = false;
  for (const TableVersion& table : tables) {
    scope_.tables[SqlNameOf(table)] = MirroredTable::Of(table);
    NoteWritten(SqlNameOf(table));
    if (std::ranges::none_of(table.columns, HasOwnType)) continue;
    has_own_types = true;
    brings_own_types |= !scope_.is_shared && !followed.contains(SqlNameOf(table));
  }
  focus_ = is_start ? scope_ : scope_.OfOne(SqlNameOf(tables.front()));
  // A locked table keeps the reading from being taken. A feed that resumes can do without it.
  const bool needs_types = are_new && (scope_.is_full || has_own_types);
  const bool needs_reading = needs_types || brings_own_types;
  const bool waits = needs_reading || are_found;
  Status read = ReadSource(focus_, is_start ? kWhole : kLean, waits ? kPatience : 1s);
  if (!read && (needs_reading || read.error().stopped() || (waits && !read.error().is_permanent())))
    return read;
  if (!read) {
    for (const auto& entry : focus_.tables) {
      if (scope_.is_full) TM_TRY(focused_.Try([&] { return focused_.EnsureKey(entry.first); }));
    }
    return {};
  }

  TM_ASSIGN(const Comparison comparison, focused_.Adopt(*reading_, depth_));
  for (const Comparison::Pair& pair : comparison.pairs()) {
    if (pair.copy != nullptr && focused_.Hinders(*pair.copy))
      TM_TRY(focused_.Lift(*pair.copy, comparison.ledger()));
  }
  std::map<std::string, bool> lacks_key;
  pg::QueryBatch batch(target_);
  for (const auto& entry : focus_.tables) {
    const std::string& name = entry.first;
    const Object* copy = comparison.target().Find("table " + name);
    if (copy == nullptr) continue;
    if (!copy->definition.empty()) partitioned_.insert(name);
    if (copy->definition.empty() && !scope_.is_full) continue;
    batch.Add(lacks_key[name], [&] { return focused_.LacksKey(name); });
  }
  TM_TRY(batch.Run());
  for (const auto& entry : lacks_key) {
    if (!entry.second) continue;
    const std::string& name = entry.first;
    // A first scan that was cut short has left no key.
    const std::string statement =
        scope_.is_full && comparison.target().Of(name, Kind::kIndex).empty() ? KeyStatement(name)
                                                                             : "";
    TM_TRY(focused_.Try([&] { return focused_.EnsureKey(name, statement); }));
  }
  if (is_start && are_new) first_reading_ = reading_;
  if (needs_reading) TM_TRY(Untangle([&](const auto& name) { return followed.contains(name); }));
  if (!are_new) reading_.reset();
  return needs_types ? Reconciler(focused_, *reading_, Reconciler::Goal::kTypes).Run() : Status();
}

Status SchemaFollower::End() {
  if (!reading_) return {};
  TM_TRY(focused_.Adopt(*reading_, depth_));
  reading_.reset();
  return {};
}

const Object* SchemaFollower::FindColumn(const TableVersion& table, Kind kind, uint32_t id) const {
  const Object* origin = reading_ ? reading_->FindTable(table.table_id) : nullptr;
  if (origin == nullptr || scope_.has_rules) return nullptr;
  for (const Object* column : reading_->Of(origin->root, kind)) {
    if (column->number == id) return column;
  }
  return nullptr;
}

std::vector<std::string> SchemaFollower::Definitions(const TableVersion& table) const {
  const std::string name = SqlNameOf(table);
  const Object* origin = reading_ ? reading_->FindTable(table.table_id) : nullptr;
  // The definitions of partitions have their table's present name.
  if (origin == nullptr || (origin->root != name && !origin->definition.empty())) return {};
  std::map<uint32_t, std::string> plain;
  for (const Column& column : table.columns) {
    const Object* live = FindColumn(table, Kind::kColumn, column.id);
    if (live == nullptr) return {};
    const bool is_required =
        scope_.is_full &&
        reading_->Find(fmt::format("NOT NULL of {} of {}", live->column, origin->root));
    plain[column.id] = fmt::format("{} {}{}", QuoteName(column.name), TypeAsLive(column, *live),
                                   is_required ? " NOT NULL" : "");
  }
  std::map<uint32_t, std::string> whole = plain;
  for (const Object* generated : reading_->Of(origin->root, Kind::kGenerated)) {
    if (scope_.is_full || !plain.contains(generated->number))
      whole[generated->number] = generated->column + " " + generated->definition;
  }
  const std::string partitioning = scope_.is_full ? origin->definition : "";
  std::vector<std::string> definitions;
  for (const auto* columns : {&whole, &plain}) {
    std::vector<std::string> parts;
    for (const auto& [id, part] : *columns) parts.push_back(part);
    definitions.push_back(
        fmt::format("CREATE TABLE {} ({}){}", name, Join(parts, ", "), partitioning));
  }
  return definitions;
}

std::vector<std::string> SchemaFollower::Partitions(const TableVersion& table) const {
  std::vector<std::string> statements;
  if (!scope_.is_full) return statements;
  for (const Object* partition : reading_->Of(SqlNameOf(table), Kind::kPartition))
    statements.push_back(partition->create);
  return statements;
}

// With schema=full, the target may have only the primary key that the source has.
std::string SchemaFollower::KeyStatement(const std::string& name) {
  const std::string key = Join(scope_.tables.at(name).key, ", ");
  if (key.empty()) return "";
  const Object* primary = reading_ ? reading_->Find("primary key of " + name) : nullptr;
  if (primary != nullptr && !primary->hinders &&
      primary->definition.starts_with("PRIMARY KEY (" + key + ")"))
    return primary->create;
  return editor_.OwnKeyStatement(name);
}

Status SchemaFollower::BeginAltering(const TableVersion& from, const TableVersion& to) {
  Pause();
  const std::string name = SqlNameOf(to);
  // The key keeps its old names until the columns are renamed.
  scope_.tables[name].columns = MirroredTable::Of(to).columns;
  focus_ = scope_.OfOne(name);
  TM_TRY(focused_.Anchor());
  TM_TRY(FollowExpressions(from, to));
  bool needs_reading = scope_.is_full && MirroredTable::Of(to).key != MirroredTable::Of(from).key;
  // A version with the same columns says that their types have changed within.
  const auto facts = [](const Column& column) {
    return std::tie(column.name, column.type_oid, column.type_modifier, column.traits);
  };
  const bool are_types_due = std::ranges::equal(from.columns, to.columns, {}, facts, facts);
  needs_reading |= are_types_due && std::ranges::any_of(to.columns, HasOwnType);
  bool changes_fields = false;
  for (const Column& column : to.columns) {
    const Column* old = from.ColumnWithId(column.id);
    if (old != nullptr && old->type == column.type && old->type_oid == column.type_oid) continue;
    needs_reading |= scope_.is_full || HasOwnType(column);
    changes_fields |= old != nullptr && old->type_oid == column.type_oid;
  }
  if (reading_ || !needs_reading) return {};
  TM_TRY(ReadSource(focus_, kLean, kPatience));
  TM_TRY(Untangle([&](const std::string&) { return !are_types_due; }));
  using enum Reconciler::Goal;
  return Reconciler(focused_, *reading_, changes_fields ? kTypesAndFields : kTypes).Run();
}

// A generated column that the stream brings from here on has become a plain one, or has given its
// name to one.
Status SchemaFollower::FollowExpressions(const TableVersion& from, const TableVersion& to) {
  const std::string name = SqlNameOf(to);
  TM_ASSIGN(const pg::Rows found,
            target_.Query("SELECT FROM pg_attribute WHERE attrelid = $1::regclass AND attgenerated "
                          "<> '' AND NOT attisdropped",
                          {name}));
  if (found.size() == 0) return {};
  TM_ASSIGN(const Reading target, focused_.ReadTarget(kLean));
  TM_ASSIGN(const Ledger ledger, focused_.ReadLedger());
  for (const Object* copy : target.Of(name, Kind::kGenerated)) {
    const std::string* origin = ledger.OriginOf(*copy);
    if (origin == nullptr) continue;
    const uint32_t id =
        origin->starts_with(IdOf(Kind::kGenerated, fmt::format("{}.", to.table_id)))
            ? ParseNumber<uint32_t>(origin->substr(origin->find('.') + 1)).value_or(0)
            : 0;
    const Column* was = from.ColumnWithId(id);
    const Column* is = to.ColumnWithId(id);
    const std::string alter = "ALTER TABLE " + name;
    if (is != nullptr && !is->traits.is_generated && (was == nullptr || was->traits.is_generated)) {
      TM_TRY(focused_.Run(fmt::format("{} ALTER {} DROP EXPRESSION", alter, copy->column)));
      if (was == nullptr && copy->column != QuoteName(is->name))
        TM_TRY(focused_.Try(copy->rename + QuoteName(is->name)));
    } else if (was == nullptr && is == nullptr &&
               std::ranges::count(focus_.tables.at(name).columns, copy->column) != 0) {
      TM_TRY(editor_.ClearWay(copy->drop));
      TM_TRY(focused_.Run(copy->drop));
    }
  }
  return {};
}

void SchemaFollower::NoteColumns(const TableVersion& table) {
  const std::string name = SqlNameOf(table);
  focus_.tables[name] = scope_.tables[name] = MirroredTable::Of(table);
}

Result<std::optional<std::string>> SchemaFollower::TypeOf(const TableVersion& table,
                                                          const Column& column) {
  const Object* live = FindColumn(table, Kind::kColumn, column.id);
  if (live == nullptr || live->type_oid != column.type_oid) return std::nullopt;
  const std::string type = TypeAsLive(column, *live);
  TM_ASSIGN(const bool exists, focused_.Try([&] {
    return target_.Execute(fmt::format("SELECT NULL::{} WHERE false", type));
  }));
  return exists ? std::optional(type) : std::nullopt;
}

Result<bool> SchemaFollower::AddGenerated(const TableVersion& table, const Column& column) {
  const Object* live = FindColumn(table, Kind::kColumn, column.id);
  if (!scope_.is_full || live == nullptr) return false;
  TM_ASSIGN(const Ledger ledger, focused_.ReadLedger());
  for (const Object* generated : reading_->Of(live->root, Kind::kGenerated)) {
    const bool is_it =
        generated->number == column.id && generated->column == QuoteName(column.name);
    if (!is_it && (generated->number >= column.id || table.ColumnWithId(generated->number)))
      continue;
    const Ledger::Entry* entry = ledger.Find(generated->id);
    if (entry != nullptr && !entry->place.empty()) continue;
    TM_ASSIGN(const bool is_added, focused_.Try([&]() -> Status {
      TM_TRY(focused_.Run(fmt::format("ALTER TABLE {} ADD {} {}", SqlNameOf(table),
                                      generated->column, generated->definition)));
      return focused_.Note(*generated, generated->key, true);
    }));
    if (is_it) return is_added;
  }
  return false;
}

Result<bool> SchemaFollower::HasCopied(Kind kind, const std::string& table,
                                       const std::string& column) {
  const char* const places = kind == Kind::kType ? "$4::text || t.oid, $4::text || typelem"
                                                 : "$4::text || attrelid || '.' || attnum";
  TM_ASSIGN(const pg::Rows found, target_.Query(fmt::format(R"(
      SELECT FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
      JOIN {} ON feed_id = $3 AND place IN ({}) WHERE attrelid = $1::regclass AND attname = $2)",
                                                            Ledger::kTable, places),
                                                {table, column, feed_id_, IdOf(kind, "")}));
  return found.size() > 0;
}

Result<bool> SchemaFollower::ClearWay(const std::string& table, const std::string& drop) {
  const pg::Culprit culprit = target_.culprit();
  if (culprit.sqlstate == "0A000") {
    TM_ASSIGN(const bool has_freed, FreeRowType(table));
    if (has_freed) return true;
  }
  if (culprit.type.empty()) return drop.empty() ? false : editor_.ClearWay(drop);
  // A domain's constraint refuses the values that the column has until its backfill.
  TM_ASSIGN(const Mended mended, mirror::Mend(focused_, {table, editor_.refusal(), culprit}));
  return mended != Mended::kNothing;
}

// The source cannot have had a column of the table's row type when it altered the table. So such a
// column of a mirrored table is on its way out, or was dropped with its table.
Result<bool> SchemaFollower::FreeRowType(const std::string& table) {
  TM_ASSIGN(const pg::Rows users, target_.Query(R"(
      SELECT format('ALTER TABLE %s ALTER %I TYPE text', attrelid::regclass, attname), name, attname
      FROM pg_type t JOIN pg_attribute ON atttypid IN (t.oid, typarray) AND attinhcount = 0
      JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace,
        format('"%s"."%s"', replace(nspname, '"', '""'), replace(relname, '"', '""')) name
      WHERE typrelid = $1::regclass AND name = ANY ($2::text[]))",
                                                {table, ArrayLiteral(std::vector<std::string_view>(
                                                            written_.begin(), written_.end()))}));
  bool has_freed = false;
  for (int row = 0; row < users.size(); ++row) {
    const auto live = scope_.tables.find(users.Text(row, 1));
    if (live != scope_.tables.end() &&
        std::ranges::count(live->second.columns, QuoteName(users.Text(row, 2))) == 0)
      continue;
    TM_ASSIGN(const bool is_freed, editor_.Try(users.Text(row, 0)));
    has_freed |= is_freed;
  }
  return has_freed;
}

Result<bool> SchemaFollower::Drop(const std::string& table) {
  const std::string drop = "DROP TABLE " + table;
  TM_ASSIGN(const bool is_dropped, editor_.Try(drop));
  if (is_dropped) return true;
  return editor_.Try([&]() -> Status {
    TM_TRY(editor_.ClearWay(drop));
    return editor_.Run(drop);
  });
}

Status SchemaFollower::FreeName(const TablePath& path) {
  if (scope_.is_shared) return {};
  TM_ASSIGN(const pg::Rows taken, target_.Query(R"(
      SELECT FROM coalesce(to_regclass($1)::oid, to_regtype($1)::oid) holder WHERE holder IS NOT NULL
        AND NOT EXISTS (SELECT FROM pg_class WHERE oid = holder AND relkind IN ('r', 'p') AND NOT relispartition))",
                                                {SqlNameOf(path)}));
  if (taken.size() == 0) return {};
  Pause();
  TM_ASSIGN(const Reading target, editor_.ReadTarget(kWhole));
  TM_ASSIGN(const Ledger ledger, editor_.ReadLedger());
  for (const Object& copy : target.objects()) {
    if (copy.schema == QuoteName(path.schema) && copy.name == QuoteName(path.name) &&
        copy.kind != Kind::kFunction && ledger.OriginOf(copy) != nullptr) {
      TM_TRY(editor_.Try([&] { return editor_.SetAside(copy, ledger); }));
    }
  }
  return {};
}

Status SchemaFollower::BeginRenaming(const TableVersion& from, const TableVersion& to) {
  Pause();
  focus_ = scope_.OfOne(SqlNameOf(from));
  scope_.tables.erase(SqlNameOf(from));
  scope_.tables[SqlNameOf(to)] = MirroredTable::Of(to);
  NoteWritten(SqlNameOf(to));
  return focused_.Anchor();
}

Result<bool> SchemaFollower::Leave(const TableVersion& table) {
  Pause();
  const std::string name = SqlNameOf(table);
  scope_.tables.erase(name);
  return scope_.is_full && scope_.follows_drops ? Drop(name) : false;
}

Result<bool> SchemaFollower::DropPartition(const std::string& table, const std::string& partition) {
  Pause();
  focus_ = scope_.OfOne(table);
  TM_ASSIGN(const Reading target, focused_.ReadTarget(kLean));
  TM_ASSIGN(const Ledger ledger, focused_.ReadLedger());
  const Object* copy = target.Find("partition " + partition);
  return copy != nullptr && ledger.OriginOf(*copy) != nullptr ? Drop(partition) : false;
}

Result<std::optional<std::string>> SchemaFollower::FindCopy(const std::string& table,
                                                            const std::string& partition) {
  Pause();
  focus_ = scope_.OfOne(table);
  TM_TRY(ReadSource(focus_, kLean, kPatience));
  const Reading source = *std::exchange(reading_, std::nullopt);
  const Object* original = source.Find("partition " + partition);
  TM_ASSIGN(const Comparison before, focused_.Adopt(source, kLean));
  const Comparison::Pair* pair = original == nullptr ? nullptr : before.Find(original->id);
  if (pair != nullptr && pair->copy != nullptr) return std::optional(pair->copy->relation);
  // Its rows may be in a default partition.
  if (pair != nullptr) {
    TM_ASSIGN(const bool is_made,
              focused_.Try([&] { return Repartition(focused_, before, table, false); }));
    if (is_made && !scope_.has_rules) return std::optional(partition);
  }
  for (const Object* copy : before.target().Of(table, Kind::kPartition)) {
    const std::string* origin = before.ledger().OriginOf(*copy);
    if (copy->is_default || origin == nullptr || before.Find(*origin) == nullptr)
      return std::nullopt;
  }
  return std::optional(std::string());
}

Status SchemaFollower::Mend(const TableVersion& table, Status refusal,
                            const std::function<Status()>& retry) {
  const std::string name = SqlNameOf(table);
  focus_ = scope_.OfOne(name);
  const auto read_source = [&]() -> Result<const Reading*> {
    TM_TRY(ReadSource(focus_, kLean, kPatience));
    return &*reading_;
  };
  for (int count = 0; count < kMendingsMax; ++count) {
    if (refusal || refusal.error().kind != ErrorKind::kUnfitRow) break;
    const pg::Culprit culprit = target_.culprit();
    const std::string blame = name + culprit.sqlstate + culprit.constraint + culprit.column;
    if (culprit.sqlstate == kRowIsMissing || hopeless_.contains(blame)) break;
    Pause();
    const Result<Mended> mended =
        mirror::Mend(focused_, {name, refusal.error(), culprit, read_source, connect_, retry});
    reading_.reset();
    if (!mended) return mended.error();
    if (*mended == Mended::kWritten) return {};
    if (*mended == Mended::kNothing) {
      if (IsAlwaysAlike(culprit)) hopeless_.insert(blame);
      break;
    }
    refusal = retry();
  }
  return refusal;
}

// The source's sequences are read after it wrote the rows, so they are past the rows' values.
Status SchemaFollower::BeforeCommit(Timestamp resolved, bool is_interim) {
  if (std::exchange(generation_, builder_.generation()) != builder_.generation() || is_paused_)
    sequences_.Forget();
  if (is_interim && resolved <= resolved_) return {};
  source_.set_stop(target_.stop());
  return sequences_.Advance(source_, target_, scope_.is_shared);
}

void SchemaFollower::AfterCommit(Timestamp resolved) {
  resolved_ = resolved;
  hopeless_.clear();
  builder_.NoteResolved(resolved);
  if (std::exchange(is_paused_, false))
    builder_.Resume(scope_, std::exchange(first_reading_, std::nullopt));
}

}  // namespace tidemark::mirror
