#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "sql/copy/records.h"
#include "sql/copy/transcoder.h"
#include "store/exec/table_writer.h"

namespace tidemark::store {

// Inserts the rows of one COPY FROM into the transaction as the data arrives. An error names the
// line. For one thread.
class CopyLoader {
 public:
  // `copy` and `context` must outlive the loader.
  static Result<std::unique_ptr<CopyLoader>> Open(const sql::ast::CopyFrom& copy, Context& context);

  size_t width() const { return targets_.size(); }
  Status Load(std::string_view data);
  // Returns the number of rows.
  Result<size_t> Finish();

 private:
  CopyLoader(const sql::ast::CopyFrom& copy, Context& context, const DescriptorPtr& table);

  Status WithLine(Status status) const;
  Status TakeRecord(std::span<sql::Field> record);
  Status TakeHeader(std::span<sql::Field> record);
  Status CheckNotHeader(std::span<sql::Field> record);
  Error WrongWidth(std::span<sql::Field> record, bool is_header) const;
  Status TakeField(const sql::Field& field, size_t position);
  bool NamesColumn(const sql::Field& field, size_t position) const;
  // The position of the target column that `field` names.
  std::optional<size_t> ColumnNamed(const sql::Field& field) const;
  bool NamesColumns(std::span<const sql::Field> record) const;

  const sql::ast::CopyFrom& copy_;
  Context& context_;
  TableWriter writer_;
  std::optional<sql::Transcoder> transcoder_;
  sql::RecordReader reader_;
  std::vector<size_t> targets_;
  sql::Values row_;
  bool is_first_ = true;
  // What the header shows about the file.
  bool header_has_names_ = false;
  bool pads_delimiters_ = false;
  // Whether the header quotes every field. Cleared once the client has been told that "" is no
  // null.
  bool quotes_everything_ = false;
  size_t count_ = 0;
};

}  // namespace tidemark::store
