#include "sink/sql/key_owners.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>
#include <utility>
#include <vector>

#include "base/text.h"
#include "sink/sink.h"

namespace tidemark::mirror {

Status KeyOwners::CreateTable() {
  TM_ASSIGN(const pg::Rows found, connection_.Query("SELECT to_regclass($1)", {kTable}));
  if (!found.IsNull(0, 0)) return {};
  // `others` maps each further shard to its row: the columns' texts, by column number.
  return connection_.Execute(R"(
      CREATE TABLE tidemark_mirror_keys (
        digest uuid PRIMARY KEY, feed_id text NOT NULL, shard int NOT NULL,
        others jsonb NOT NULL DEFAULT '{}'))");
}

namespace {

std::string DigestOfKey(const std::string& feed_id, const TableVersion& table,
                        std::string_view key) {
  const std::string text =
      FeedOf(feed_id) + SqlNameOf(table) + '\0' + std::string(key.substr(0, key.size() - 1));
  std::array<char, SHA256_DIGEST_LENGTH> hash{};
  SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(),
         reinterpret_cast<uint8_t*>(hash.data()));
  std::string digest;
  AppendHex({hash.data(), 16}, digest);
  return digest;
}

}  // namespace

std::string KeyOwners::DigestOf(const Row& row, bool is_old) const {
  std::string key;
  JoinKey(*row.table, is_old ? row.before : row.cells, key);
  return DigestOfKey(feed_id_, *row.table, key);
}

Status KeyOwners::KeepOwned(pg::Connection& connection, const std::string& feed_id, uint32_t shard,
                            const TableVersion& table, std::vector<std::string>& keys) {
  std::vector<std::string> digests;
  digests.reserve(keys.size());
  for (const std::string& key : keys) digests.push_back(DigestOfKey(feed_id, table, key));
  TM_ASSIGN(const pg::Rows owned,
            connection.Query(R"(
    SELECT place FROM unnest($1::uuid[]) WITH ORDINALITY given(digest, place)
    JOIN tidemark_mirror_keys USING (digest) WHERE shard = $2 ORDER BY place)",
                             {"{" + Join(digests, ",") + "}", std::to_string(shard)}));
  const std::vector<std::string> all = std::exchange(keys, {});
  for (int row = 0; row < owned.size(); ++row) keys.push_back(all[owned.Int(row, 0) - 1]);
  return {};
}

Status KeyOwners::Take(Applier::PackedRows rows) {
  keys_.clear();
  for (const std::string_view packed : rows) {
    const Row& row = reader_.Unpack(packed);
    const auto note = [&](bool is_old, bool is_deleted) {
      Key& key = keys_[DigestOf(row, is_old)];
      key = {packed, is_old, is_deleted, key.needs_row || HasUnavailable(row.cells)};
    };
    if (row.operation == Operation::kUpdate && row.before_table != nullptr) note(true, true);
    note(false, row.operation == Operation::kDelete);
  }
  std::vector<std::string> digests;
  digests.reserve(keys_.size());
  for (const auto& [digest, key] : keys_) digests.push_back(digest);
  // The statement locks every key's entry, including those that it does not change.
  TM_ASSIGN(const pg::Rows contested,
            connection_.Query(R"(
      WITH taken AS (
        INSERT INTO tidemark_mirror_keys AS k (digest, feed_id, shard) SELECT unnest($1::uuid[]), $2, $3
        ON CONFLICT (digest) DO UPDATE SET shard = k.shard WHERE k.shard <> $3 RETURNING digest, shard)
      SELECT replace(digest::text, '-', '') FROM taken WHERE shard <> $3)",
                              {"{" + Join(digests, ",") + "}", FeedOf(feed_id_), shard_}));
  for (int row = 0; row < contested.size(); ++row) TM_TRY(HandOver(contested.Text(row, 0), shard_));
  return {};
}

Status KeyOwners::Release() {
  std::vector<std::string> digests;
  for (const auto& [digest, key] : keys_) {
    if (key.is_deleted) digests.push_back(digest);
  }
  if (digests.empty()) return {};
  TM_ASSIGN(const pg::Rows shared, connection_.Query(R"(
      WITH freed AS (DELETE FROM tidemark_mirror_keys WHERE digest = ANY ($1::uuid[]) AND others = '{}')
      SELECT replace(digest::text, '-', ''), (SELECT min(other) FROM jsonb_object_keys(others) other)
      FROM tidemark_mirror_keys WHERE digest = ANY ($1::uuid[]) AND others <> '{}')",
                                                     {"{" + Join(digests, ",") + "}"}));
  for (int row = 0; row < shared.size(); ++row)
    TM_TRY(HandOver(shared.Text(row, 0), shared.Text(row, 1)));
  return {};
}

Status KeyOwners::HandOver(const std::string& digest, const std::string& shard) {
  const Key& key = keys_.at(digest);
  const Row& row = reader_.Unpack(key.packed_row);
  const std::string table = SqlNameOf(*row.table);
  const std::string from_key = applier_.TableOf(row.table).FromKey();
  std::vector<std::string> parameters;
  for (const size_t position : row.table->key) {
    parameters.emplace_back((key.is_old ? row.before : row.cells)[position].text);
  }
  constexpr const char* kColumns =
      "FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped "
      "AND attgenerated = ''";
  TM_ASSIGN(
      const pg::Rows all,
      connection_.Query(
          fmt::format("SELECT array_agg(attnum), string_agg(format('%I::text', attname), ', ') {}",
                      kColumns),
          {table}));
  TM_ASSIGN(const pg::Rows present,
            connection_.Query(fmt::format("SELECT jsonb_object('{}', ARRAY[{}]) {}", all.View(0, 0),
                                          all.View(0, 1), from_key),
                              parameters));
  TM_ASSIGN(const pg::Rows aside,
            connection_.Query(R"(
      UPDATE tidemark_mirror_keys k SET shard = $2::text::int, others = (k.others - $2) ||
        CASE $3 WHEN '' THEN '{}' ELSE jsonb_build_object(k.shard, nullif($3, '')::jsonb) END
      FROM tidemark_mirror_keys was WHERE k.digest = $1 AND was.digest = $1 RETURNING was.others -> $2)",
                              {digest, shard, present.size() == 0 ? "" : present.Text(0, 0)}));
  if (aside.size() == 0 || aside.IsNull(0, 0)) return {};
  // Do not bring back this shard's old row: it is about to be replaced, and may collide with other
  // rows by now.
  if (shard == shard_ && !key.needs_row) return {};
  TM_ASSIGN(const pg::Rows columns, connection_.Query(fmt::format(R"(
      SELECT string_agg(quote_ident(attname), ', '),
             string_agg(format('($1::jsonb ->> %L)::%s', attnum, format_type(atttypid, -1)), ', ')
      {} AND $2::jsonb ? attnum::text)",
                                                                  kColumns),
                                                      {table, aside.Text(0, 0)}));
  TM_TRY(connection_.Execute("DELETE " + from_key, parameters));
  return connection_.Execute(fmt::format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE VALUES ({})",
                                         table, columns.View(0, 0), columns.View(0, 1)),
                             {aside.Text(0, 0)});
}

}  // namespace tidemark::mirror
