#include "server/copy_out.h"

#include "sql/copy/records.h"

namespace tidemark::server {

Status CopyOut::BeginRows(const store::ResultColumns& columns) {
  TM_TRY(client_.BeginCopyOut(columns.size()));
  if (format_.header != sql::ast::CopyFormat::Header::kNone) {
    sql::Values names;
    for (const store::ResultColumn& column : columns) names.emplace_back(column.name);
    types_.assign(columns.size(), {sql::Scalar::kText});
    TM_TRY(Write(names));
  }
  types_.clear();
  for (const store::ResultColumn& column : columns) types_.push_back(column.type);
  return {};
}

Status CopyOut::Row(std::span<const sql::Value> row) {
  ++count_;
  return Write(row);
}

Status CopyOut::Write(std::span<const sql::Value> row) {
  line_.clear();
  AppendRecord(row, types_, format_, line_);
  return client_.WriteCopy(line_);
}

std::string CopyOut::End() {
  client_.EndCopyOut();
  return "COPY " + std::to_string(count_);
}

}  // namespace tidemark::server
