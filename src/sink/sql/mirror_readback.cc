#include <memory>
#include <utility>

#include "sink/sql/mirror_table.h"
#include "sink/sql/schema/handover.h"
#include "sink/sql/sql_sinks.h"
#include "sink/sql/target.h"

namespace tidemark {
namespace {

class MirrorReadback final : public TableReadback {
 public:
  MirrorReadback(pg::Connection connection, bool is_full)
      : connection_(std::move(connection)), is_full_(is_full) {}

  pg::Connection& connection() override { return connection_; }

  // The feed is the one whose roster in tidemark_mirror lists `table`. It has a row there for each
  // shard, and the lowest resolved timestamp counts.
  Result<Timestamp> ReadResolved(const TableVersion& table) override {
    const auto rows = connection_.Query(
        R"(
        SELECT max(lowest), count(*) FROM (
          SELECT min(coalesce(resolved, 0)) AS lowest FROM tidemark_mirror
          GROUP BY split_part(feed_id, '_', 1) HAVING bool_or(tables::jsonb->'live' ? $1)) feeds)",
        {mirror::SqlNameOf(table)});
    if (!rows && connection_.sqlstate() != "42P01") return target::AtTarget(rows.error());
    if (rows && rows->Int(0, 1) > 0)
      return Timestamp::Parse(rows->View(0, 0)).value_or(Timestamp{});
    return Error{"no feed mirrors " + table.topic + " into that database",
                 "give the feed's own statement, or --wait 0 to compare tables that are at rest"};
  }

  Result<std::vector<std::string>> FindDrift(const Original& original) override {
    return mirror::FindDrift(connection_, original, is_full_);
  }

  Result<std::unique_ptr<Handover>> BeginHandover(const std::string& feed_id) override {
    return mirror::BeginHandover(connection_, feed_id, is_full_).map_error(target::AtTarget);
  }

 private:
  pg::Connection connection_;
  const bool is_full_;
};

}  // namespace

Result<std::unique_ptr<TableReadback>> ReadBackMirror(const Uri& uri, const std::stop_token& stop) {
  TM_ASSIGN(pg::Connection connection, target::Connect(uri, stop));
  return std::make_unique<MirrorReadback>(std::move(connection), uri.Find("schema").has_value());
}

}  // namespace tidemark
