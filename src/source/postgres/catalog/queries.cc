#include "source/postgres/catalog/queries.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/utf8.h"
#include "base/wait.h"
#include "pg/query_batch.h"
#include "source/postgres/catalog/bounds.h"
#include "source/postgres/catalog/defaults.h"
#include "source/postgres/catalog/partitions_key.h"
#include "source/postgres/catalog/published_part.h"

namespace tidemark::pg {
namespace {

constexpr const char* kWithTree = R"(
  WITH RECURSIVE tree(root, member, attachment) AS (
      SELECT root, root, '' FROM unnest($1::oid[]) root
    UNION ALL
      SELECT root, inhrelid, attachment || '/' || pg_inherits.xmin::text
             || CASE WHEN inhrelid = partdefid THEN 'd' ELSE '' END
      FROM tree JOIN pg_inherits ON inhparent = member JOIN pg_partitioned_table ON partrelid = member

      JOIN pg_class child ON child.oid = inhrelid AND child.relispartition))";

// Rights are looked up as they are now, and are null for a table that is gone since the snapshot.
constexpr const char* kTreesQuery = R"(
  SELECT root, c.oid, nspname, relname, format('%I.%I', nspname, relname), relkind, relreplident,
         relfilenode, key.names, key.attnums, NOT i.indimmediate, relpersistence = 'p',
         reltoastrelid <> 0,
         concat_ws(' ', nspname, relname, generated.all_names),
         pg_has_role(relowner, 'USAGE'),
         (has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')) IS NOT FALSE,
         relrowsecurity AND row_security_active(c.oid), generated.stored, generated.virtual,
         relispartition, attachment,
         (SELECT oid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'),
    (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND relispartition),
    pg_get_expr(relpartbound, 0),
    (SELECT attname FROM pg_partitioned_table
       JOIN pg_attribute ON attrelid = partrelid AND attnum = partattrs[0]
       JOIN pg_opclass class ON class.oid = partclass[0]
       LEFT JOIN pg_collation sorting ON sorting.oid = partcollation[0]
     WHERE relkind = 'p' AND partrelid = c.oid AND partnatts = 1 AND opcdefault
       AND collisdeterministic IS NOT FALSE
       AND (partstrat IN ('r', 'l')
              AND atttypid = ANY ('{int2,int4,int8,numeric,date,timestamp,timestamptz,uuid}'::regtype[])
            OR partstrat = 'l' AND (atttypid = ANY ('{bool,text,varchar}'::regtype[])
              OR opcintype = 'anyenum'::regtype))),
    (SELECT min(xmin::text) FROM pg_inherits WHERE inhrelid = c.oid)
      = (SELECT xmin::text FROM pg_attribute WHERE attrelid = c.oid AND attnum = -1)

  FROM tree JOIN pg_class c ON c.oid = member JOIN pg_namespace n ON n.oid = relnamespace
  LEFT JOIN pg_index i ON indrelid = c.oid
       AND CASE relreplident WHEN 'i' THEN indisreplident AND indislive ELSE indisprimary END,
  LATERAL (SELECT array_agg(attname ORDER BY place) names, array_agg(attnum ORDER BY place) attnums
           FROM unnest(indkey) WITH ORDINALITY part(number, place)
           JOIN pg_attribute ON attrelid = c.oid AND attnum = number
           WHERE place <= indnkeyatts) key,
  LATERAL (SELECT array_agg(attname) FILTER (WHERE attgenerated = 's') AS stored,
                  array_agg(attname) FILTER (WHERE attgenerated = 'v') AS virtual,
                  string_agg(attname, ' ') AS all_names
           FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) generated
  ORDER BY root, c.oid)";

constexpr const char* kStampsQuery = R"(
  SELECT root, bit_xor(hashtextextended(attachment, c.oid::int8) # hash_array_extended(
      ARRAY[c.xmin, n.xmin] || ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0)
      || ARRAY(SELECT xmin FROM pg_index WHERE indrelid = c.oid)
      || ARRAY(SELECT xmin FROM pg_inherits WHERE inhparent = c.oid AND relkind = 'r')
      || ARRAY(SELECT xmin FROM pg_publication_rel WHERE prrelid = c.oid), c.oid::int8))
  FROM tree JOIN pg_class c ON c.oid = member JOIN pg_namespace n ON n.oid = relnamespace
  GROUP BY root)";

constexpr const char* kTypeFactsQuery = R"(
  WITH RECURSIVE part(top, type) AS (
      SELECT top, top FROM unnest($1::oid[]) top
    UNION
      SELECT top, nested FROM part JOIN pg_type t ON t.oid = type, LATERAL (
        VALUES (typbasetype), (typelem)
        UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0) inside(nested)
      WHERE nested >= 16384)
  SELECT top, fact FROM part JOIN pg_type t ON t.oid = type LEFT JOIN LATERAL (
    SELECT format('label %s %s', oid, xmin) FROM pg_enum WHERE enumtypid = t.oid
    UNION ALL SELECT format('field %s %s %s %s', attrelid, attnum, atttypid, attname)
    FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped) facts(fact) ON true)";

constexpr const char* kUserTables = R"(
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't'
    AND nspname NOT IN ('pg_catalog', 'information_schema'))";

std::vector<uint32_t> ToIds(const std::vector<std::string>& numbers) {
  std::vector<uint32_t> ids;
  ids.reserve(numbers.size());
  for (const std::string& number : numbers)
    ids.push_back(ParseNumber<uint32_t>(number).value_or(0));
  return ids;
}

RelationInfo ReadRelation(const Rows& rows, int row) {
  return {.oid = rows.Id(row, 1),
          .schema = rows.Text(row, 2),
          .name = rows.Text(row, 3),
          .sql_name = rows.Text(row, 4),
          .kind = rows.View(row, 5)[0],
          .identity = rows.View(row, 6)[0],
          .filenode = rows.Id(row, 7),
          .attachment = Attachment::Parse(rows.Text(row, 20)),
          .key = rows.List(row, 8),
          .key_ids = ToIds(rows.List(row, 9)),
          .key_constraint = rows.Id(row, 21),
          .key_is_deferrable = rows.Bool(row, 10),
          .is_partition = rows.Bool(row, 19),
          .is_born_partition = rows.Bool(row, 19) && rows.Bool(row, 25),
          .logged = rows.Bool(row, 11),
          .has_toast = rows.Bool(row, 12),
          .has_valid_names = IsUtf8(rows.View(row, 13)),
          .owned = rows.Bool(row, 14),
          .readable = rows.Bool(row, 15),
          .row_security = rows.Bool(row, 16),
          .stored_columns = rows.List(row, 17),
          .virtual_columns = rows.List(row, 18),
          .parent = rows.Id(row, 22),
          .partition_bound = std::string(rows.View(row, 23)),
          .partition_column = rows.Text(row, 24)};
}

Result<Rows> LookUp(Connection& connection, const TableName& name) {
  std::vector<std::string> quoted;
  for (const std::string& part : name.parts) quoted.push_back(QuoteName(part));
  return connection.Query("SELECT pg_catalog.to_regclass($1)::pg_catalog.oid", {Join(quoted, ".")});
}

Result<std::string> SuggestTable(Connection& connection, const TableName& wanted) {
  TM_ASSIGN(const Rows rows,
            connection.Query(fmt::format(
                "SELECT relname, format('%I.%I', nspname, relname) {} ORDER BY 2", kUserTables)));
  std::vector<std::string_view> names;
  names.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row) names.push_back(rows.View(row, 0));
  const auto meant = NearMiss(wanted.parts.back(), names);
  for (int row = 0; row < rows.size(); ++row) {
    if (meant == names[row]) return fmt::format("did you mean {}?", rows.View(row, 1));
  }
  return "check the database in SOURCE; a name with capitals needs double quotes";
}

}  // namespace

Result<std::vector<Oid>> FindTables(Connection& connection, const std::vector<TableName>& names) {
  std::vector<Oid> oids(names.size());
  if (names.empty()) return oids;
  QueryBatch batch(connection);
  batch.Execute("BEGIN");
  batch.Execute("SET LOCAL search_path TO DEFAULT");
  for (size_t index = 0; index < names.size(); ++index) {
    batch.Add(oids[index], [&, index]() -> Result<Oid> {
      const Result<Rows> found = LookUp(connection, names[index]);
      if (found) return found->Id(0, 0);
      return found.error().is_permanent() ? Result<Oid>(0) : found.error();
    });
  }
  batch.Execute("ROLLBACK");
  TM_TRY(batch.Run());
  return oids;
}

Result<Oid> FindTable(Connection& connection, const TableName& name) {
  TM_TRY(connection.Execute("BEGIN; SET LOCAL search_path TO DEFAULT"));
  const auto found = LookUp(connection, name);
  const bool other_database = connection.sqlstate() == "0A000";
  TM_TRY(connection.Execute("ROLLBACK"));
  if (other_database) {
    return Error{fmt::format("{} is not in the database that SOURCE names", name.ToString()),
                 "connect to that database: a feed reads only one"};
  }
  if (!found) return found.error().In(name.ToString());
  if (!found->IsNull(0, 0)) return found->Id(0, 0);
  TM_ASSIGN(std::string remedy, SuggestTable(connection, name));
  return Error{fmt::format("the table {} does not exist", name.ToString()), std::move(remedy)};
}

Result<std::vector<Inheritor>> ReadInheritors(Connection& connection,
                                              const std::vector<Oid>& parents) {
  TM_ASSIGN(const Rows rows, connection.Query(R"(
      SELECT c.oid, inhparent, current_database(), nspname, relname, c.oid::regclass,
             inhparent::regclass
      FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace n ON n.oid = relnamespace
      WHERE inhparent = ANY ($1::oid[]) AND NOT relispartition AND relpersistence <> 't'
      ORDER BY c.oid)",
                                              {OidArray(parents)}));
  std::vector<Inheritor> inheritors;
  inheritors.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row) {
    inheritors.push_back({rows.Id(row, 0),
                          rows.Id(row, 1),
                          {rows.Text(row, 2), rows.Text(row, 3), rows.Text(row, 4)},
                          rows.Text(row, 5),
                          rows.Text(row, 6)});
  }
  return inheritors;
}

Result<std::vector<ListedTable>> ListTables(Connection& connection,
                                            const std::set<TablePath>& names, bool all) {
  constexpr const char* kSelect =
      "SELECT c.oid, current_database(), nspname, relname, relispartition";
  std::vector<std::string> literals;
  literals.reserve(names.size());
  for (const TablePath& path : names) literals.push_back(QuoteText(path.name));
  std::string sql = fmt::format(
      "{} FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
      "WHERE relkind IN ('r', 'p') AND relname = ANY (ARRAY[{}]::name[])",
      kSelect, Join(literals, ", "));
  if (all) sql += fmt::format(" AND relispartition UNION ALL {} {}", kSelect, kUserTables);
  TM_ASSIGN(const Rows rows, connection.Query(sql));
  std::vector<ListedTable> tables;
  tables.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row) {
    tables.push_back({rows.Id(row, 0),
                      {rows.Text(row, 1), rows.Text(row, 2), rows.Text(row, 3)},
                      rows.Bool(row, 4)});
  }
  return tables;
}

Result<std::map<Oid, TableTree>> ReadTrees(Connection& connection, const std::vector<Oid>& roots) {
  TM_ASSIGN(const Rows rows,
            connection.Query(std::string(kWithTree) + kTreesQuery, {OidArray(roots)}));
  std::map<Oid, TableTree> trees;
  std::map<Oid, RelationInfo> partitioned;
  for (int row = 0; row < rows.size(); ++row) {
    const RelationInfo relation = ReadRelation(rows, row);
    TableTree& tree = trees[rows.Id(row, 0)];
    if (relation.oid == rows.Id(row, 0)) {
      tree.root = relation;
    } else {
      tree.descendants.push_back(relation.oid);
    }
    if (relation.is_partitioned()) {
      partitioned[relation.oid] = relation;
    } else {
      tree.leaves.push_back(relation);
    }
  }
  TM_TRY(AdoptPartitionsKeys(connection, trees));
  for (auto& [root, tree] : trees) {
    for (RelationInfo& leaf : tree.leaves) leaf.bounds = ReadBounds(leaf, tree.root, partitioned);
  }
  return trees;
}

Result<std::map<Oid, int64_t>> ReadStamps(Connection& connection, const std::vector<Oid>& roots) {
  TM_ASSIGN(const Rows rows,
            connection.Query(std::string(kWithTree) + kStampsQuery, {OidArray(roots)}));
  std::map<Oid, int64_t> stamps;
  for (int row = 0; row < rows.size(); ++row) stamps[rows.Id(row, 0)] = rows.Int(row, 1);
  return stamps;
}

Result<std::map<Oid, Definition>> ReadDefinitions(Connection& connection, const Access& access,
                                                  const std::vector<Oid>& relations,
                                                  bool with_stored_generated) {
  // With no table, pg_get_expr takes no lock, and a default needs none.
  TM_ASSIGN(const Rows rows,
            connection.Query(R"(
      SELECT attrelid, attisdropped, attgenerated = '' OR attgenerated = 's' AND $2,
             attnum, attname, atttypid, atttypmod, a.xmin, atthasmissing,
             EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisunique AND attnum = ANY (indkey)),
             attnotnull OR typnotnull,
             CASE WHEN atthasdef AND attgenerated = '' AND typtype <> 'd' THEN
               (SELECT pg_get_expr(adbin, 0) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum) END,
             CASE WHEN atttypid >= 16384 THEN (SELECT string_agg(enumlabel, ',' ORDER BY enumsortorder)
               FROM pg_enum WHERE enumtypid IN (atttypid, typelem, typbasetype)) END,
             attgenerated <> '', CASE WHEN atthasmissing AND pg_column_size(attmissingval) < 1000
               THEN array_to_string(attmissingval, '') END, attgenerated = 'v'
      FROM pg_attribute a LEFT JOIN pg_type t ON t.oid = atttypid
      WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 ORDER BY attrelid, attnum)",
                             {OidArray(relations), with_stored_generated ? "t" : "f"}));
  TM_ASSIGN(const auto lists, ReadColumnLists(connection, access, relations));
  std::map<Oid, Definition> definitions;
  for (int row = 0; row < rows.size(); ++row) {
    Definition& definition = definitions[rows.Id(row, 0)];
    definition.last_id = rows.Id(row, 3);
    const auto list = lists.find(rows.Id(row, 0));
    if (rows.Bool(row, 1)) {
      ++definition.dropped;
    } else if (rows.Bool(row, 15)) {
      definition.virtual_columns.push_back({rows.Id(row, 3), rows.Text(row, 4), rows.Id(row, 5),
                                            static_cast<int32_t>(rows.Int(row, 6))});
    } else if (list == lists.end() ? rows.Bool(row, 2) : list->second.contains(rows.Text(row, 4))) {
      ColumnTraits traits = ParseDefault(rows.View(row, 11));
      traits.is_required = rows.Bool(row, 10);
      if (IsUtf8(rows.View(row, 12))) traits.labels = rows.View(row, 12);
      traits.is_generated = rows.Bool(row, 13);
      traits.has_fill = !rows.IsNull(row, 14) && IsUtf8(rows.View(row, 14));
      if (traits.has_fill) traits.fill = rows.View(row, 14);
      definition.columns.push_back({rows.Id(row, 3), rows.Text(row, 4), rows.Id(row, 5),
                                    static_cast<int32_t>(rows.Int(row, 6)), rows.Id(row, 7),
                                    rows.Bool(row, 8), rows.Bool(row, 9), std::move(traits)});
    }
  }
  return definitions;
}

Result<TypeFacts> ReadTypeFacts(Connection& connection, const std::set<Oid>& types) {
  TypeFacts facts;
  if (types.empty()) return facts;
  TM_ASSIGN(const Rows rows,
            connection.Query(kTypeFactsQuery, {OidArray({types.begin(), types.end()})}));
  for (int row = 0; row < rows.size(); ++row) {
    std::set<std::string>& of_type = facts[rows.Id(row, 0)];
    if (!rows.IsNull(row, 1)) of_type.insert(rows.Text(row, 1));
  }
  return facts;
}

std::set<TypeKey> UserTypesOf(const std::map<Oid, Definition>& definitions) {
  std::set<TypeKey> types;
  for (const auto& [relation, definition] : definitions) {
    for (const Attribute& column : definition.columns) {
      if (column.type_oid >= kFirstUserOid) types.emplace(column.type_oid, column.type_modifier);
    }
  }
  return types;
}

Status ReadCollations(Connection& connection, TableVersion& table) {
  // The database's default collation comes as column zero. pg_collation and pg_database are read as
  // JSON, since their columns differ from version to version.
  TM_ASSIGN(const Rows rows, connection.Query(R"(
      SELECT attnum, collisdeterministic,
        provider = 'b' OR provider = 'c' AND sorting ~* '^(C|POSIX|C.utf-?8)$',
        provider <> 'i' AND casing IN ('C', 'POSIX'),
        provider = 'i' OR casing ~* '^(tr_|az_|PG_UNICODE_FAST)'
      FROM (SELECT attnum, attcollation FROM pg_attribute WHERE attrelid = $1 AND attnum > 0
            UNION ALL SELECT 0::int2, 100::oid) columns
      JOIN pg_collation c ON c.oid = attcollation,
      LATERAL (SELECT to_jsonb(c), 'coll' WHERE collprovider <> 'd' UNION ALL
               SELECT to_jsonb(d), 'dat' FROM pg_database d
               WHERE collprovider = 'd' AND datname = current_database()) facts(f, prefix),
      LATERAL (SELECT coalesce(f ->> 'collprovider', f ->> 'datlocprovider', 'c') provider,
                 f ->> (prefix || 'collate') sorting,
                 coalesce(f ->> (prefix || 'locale'), f ->> (prefix || 'ctype')) casing) own)",
                                              {std::to_string(table.table_id)}));
  for (int row = 0; row < rows.size(); ++row) {
    Collation collation;
    if (!rows.Bool(row, 2)) collation.order = Collation::Order::kLinguistic;
    if (!rows.Bool(row, 1)) collation.order = Collation::Order::kNondeterministic;
    if (rows.Bool(row, 3)) collation.casing = Collation::Casing::kAscii;
    if (rows.Bool(row, 4)) collation.casing = Collation::Casing::kLinguistic;
    if (rows.Id(row, 0) == 0) table.default_collation = collation;
    for (Column& column : table.columns) {
      if (column.id == rows.Id(row, 0)) column.collation = collation;
    }
  }
  return {};
}

Result<Lsn> ReadInsertPosition(Connection& connection) {
  TM_ASSIGN(const Rows end, connection.Query("SELECT pg_current_wal_insert_lsn()"));
  return Lsn::Parse(end.View(0, 0)).value_or(Lsn{});
}

// A transaction keeps the lock on its own id until after it has become visible.
Status AwaitVisible(Connection& connection, const std::vector<uint32_t>& xids) {
  while (!xids.empty()) {
    TM_ASSIGN(const Rows open,
              connection.Query("SELECT FROM pg_locks WHERE transactionid = ANY ($1::xid[]) AND "
                               "mode = 'ExclusiveLock' AND granted",
                               {OidArray(xids)}));
    if (open.size() == 0) break;
    TM_TRY(Sleep(std::chrono::milliseconds(5), connection.stop()));
  }
  return {};
}

}  // namespace tidemark::pg
