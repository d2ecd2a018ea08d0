#include "store/exec/copy_from.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "sql/sqlstate.h"
#include "sql/value/text_form.h"

namespace tidemark::store {
namespace {

using Header = sql::ast::CopyFormat::Header;

// A header that follows a title is looked for in this many records.
constexpr size_t kHeadRecords = 20;

bool IsBlank(const sql::Field& field) { return !field.is_quoted && Trim(field.text).empty(); }

// Simplifies a name for comparison, so that "Unit Price" matches unit_price.
std::string Simplified(std::string_view name) {
  std::string simple = Lowercase(Trim(name));
  std::erase_if(simple, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '"'; });
  return simple;
}

}  // namespace

CopyLoader::CopyLoader(const sql::ast::CopyFrom& copy, Context& context, const DescriptorPtr& table)
    : copy_(copy),
      context_(context),
      writer_(context, table),
      reader_(copy.format, [this](std::span<sql::Field> record) { return TakeRecord(record); }),
      row_(table->columns.size()) {}

Result<std::unique_ptr<CopyLoader>> CopyLoader::Open(const sql::ast::CopyFrom& copy,
                                                     Context& context) {
  context.environment.stop = context.stop;
  TM_ASSIGN(const DescriptorPtr table, context.transaction->Table(copy.table));
  std::unique_ptr<CopyLoader> loader(new CopyLoader(copy, context, table));
  TM_ASSIGN(loader->targets_, FindColumns(*table, copy.columns));
  if (!copy.format.encoding.empty()) {
    TM_ASSIGN(loader->transcoder_, sql::Transcoder::Open(copy.format.encoding));
  }
  return loader;
}

Status CopyLoader::Load(std::string_view data) {
  if (transcoder_) {
    TM_ASSIGN(data, transcoder_->Convert(data));
  }
  return WithLine(reader_.Read(data));
}

Result<size_t> CopyLoader::Finish() {
  if (transcoder_) TM_TRY(transcoder_->Finish());
  TM_TRY(WithLine(reader_.Finish()));
  return count_;
}

Status CopyLoader::WithLine(Status status) const {
  if (status || status.error().stopped()) return status;
  return status.error().In(fmt::format("COPY {}, line {}", writer_.table().name, reader_.line()));
}

Status CopyLoader::TakeRecord(std::span<sql::Field> record) {
  if (context_.stop.stop_requested()) return Stopped();
  // Editors leave empty lines, and spreadsheets empty rows and columns. With one column, though, an
  // empty line is a value.
  if (width() > 1 && (copy_.format.csv || record.size() == 1) &&
      std::ranges::all_of(record, IsBlank)) {
    return {};
  }
  while (copy_.format.csv && record.size() > width() && IsBlank(record.back())) {
    record = record.first(record.size() - 1);
  }
  for (const sql::Field& field : record) {
    if (Status valid = sql::CheckEncoding(field.text); !valid) {
      valid.error().remedy = "save it as UTF-8, or add its ENCODING, such as 'WIN1252'";
      return valid;
    }
  }
  const bool is_first = std::exchange(is_first_, false);
  if (is_first && copy_.format.header != Header::kNone) return TakeHeader(record);
  if (record.size() != width()) return WrongWidth(record, false);
  if (count_ < kHeadRecords) TM_TRY(CheckNotHeader(record));
  if (pads_delimiters_) {
    for (sql::Field& field : record.subspan(1)) {
      if (field.text.starts_with(' ')) field.text.erase(0, 1);
      field.is_null = !field.is_quoted && field.text == copy_.format.null;
    }
  }
  sql::Frame frame{{}, context_.stop};
  for (size_t index = 0; index < width(); ++index) {
    Status taken = TakeField(record[index], targets_[index]);
    if (taken)
      taken = frame.Hold(row_[targets_[index]], writer_.table().columns[targets_[index]].type);
    if (taken) continue;
    if (is_first && NamesColumn(record[index], targets_[index])) {
      taken.error().remedy = "this line looks like a header, so add the option HEADER";
    } else if (taken.error().sqlstate != sqlstate::kStringTooLong &&
               std::ranges::none_of(record[index].text, IsDigit)) {
      std::string& remedy = taken.error().remedy;
      remedy += remedy.empty() ? "" : "; ";
      remedy +=
          "if it stands for null, give it as the option NULL, and if the line is no row, remove it";
    }
    return taken.error().In("column " + writer_.table().columns[targets_[index]].name);
  }
  TM_TRY(writer_.FillDefaults(targets_, row_));
  ++count_;
  return writer_.Insert(row_);
}

bool CopyLoader::NamesColumn(const sql::Field& field, size_t position) const {
  return Simplified(field.text) == Simplified(writer_.table().columns[position].name);
}

std::optional<size_t> CopyLoader::ColumnNamed(const sql::Field& field) const {
  const std::string name = Simplified(field.text);
  for (const size_t position : targets_) {
    if (name == Simplified(writer_.table().columns[position].name)) return position;
  }
  return std::nullopt;
}

bool CopyLoader::NamesColumns(std::span<const sql::Field> record) const {
  return std::ranges::all_of(
      record, [&](const sql::Field& field) { return ColumnNamed(field).has_value(); });
}

// Looks for a header among the rows, which text columns would accept as data. Fails if HEADER has
// skipped some other line instead. Otherwise the record may be a real row, so the client only gets
// a notice.
Status CopyLoader::CheckNotHeader(std::span<sql::Field> record) {
  if (!NamesColumns(record)) return {};
  const bool has_header = copy_.format.header != Header::kNone;
  if (has_header && !header_has_names_) {
    return SqlError(sqlstate::kBadCopyData,
                    "this looks like the header, but it is not the first line",
                    "remove the lines above it");
  }
  context_.notices.push_back(fmt::format("line {} looks like a header, and was loaded as a row{}",
                                         reader_.line(),
                                         has_header ? "" : "; the option HEADER skips one"));
  return {};
}

// Checks the header against the columns. PostgreSQL skips a header unread, and so loads the wrong
// columns if the file has them in another order.
Status CopyLoader::TakeHeader(std::span<sql::Field> record) {
  if (record.size() != width()) return WrongWidth(record, true);
  header_has_names_ = NamesColumns(record);
  quotes_everything_ = std::ranges::all_of(record, &sql::Field::is_quoted);
  const auto is_padded = [](const sql::Field& field) { return field.text.starts_with(' '); };
  pads_delimiters_ =
      copy_.format.csv && width() > 1 && std::ranges::all_of(record.subspan(1), is_padded);
  if (pads_delimiters_) {
    context_.notices.emplace_back(
        "the header has a space after each delimiter, so the rows lost theirs");
  }
  std::vector<size_t> named;
  std::optional<size_t> misplaced;
  for (size_t index = 0; index < width(); ++index) {
    if (NamesColumn(record[index], targets_[index])) {
      named.push_back(targets_[index]);
    } else if (const auto found = ColumnNamed(record[index]);
               found || copy_.format.header == Header::kMatch) {
      if (found) named.push_back(*found);
      misplaced = misplaced.value_or(index);
    }
  }
  if (!misplaced) return {};
  // The statement lists the columns, and its order wins over the header's.
  if (copy_.format.header == Header::kPresent && !copy_.columns.empty()) return {};
  if (copy_.format.header == Header::kPresent && std::ranges::is_permutation(named, targets_)) {
    targets_ = std::move(named);
    context_.notices.emplace_back("the columns were taken in the order of the header");
    return {};
  }
  return SqlError(sqlstate::kBadCopyData,
                  fmt::format("the header has \"{}\" where the column \"{}\" belongs",
                              Abbreviate(record[*misplaced].text, 60),
                              writer_.table().columns[targets_[*misplaced]].name),
                  "list the columns in the file's order: COPY t (a, b) FROM STDIN");
}

Error CopyLoader::WrongWidth(std::span<sql::Field> record, bool is_header) const {
  std::string remedy = record.size() > width()
                           ? "quote each value that holds the delimiter"
                           : "remove any line that is no row, such as a title, or list the "
                             "columns that the file has: COPY t (a, b) FROM STDIN";
  if (is_header && record.size() > width()) {
    const auto extra =
        std::ranges::find_if(record, [&](const sql::Field& field) { return !ColumnNamed(field); });
    remedy = fmt::format("remove the column \"{}\" from the file, or give the table one for it",
                         Abbreviate((extra == record.end() ? record.back() : *extra).text, 60));
  } else if (is_header && NamesColumns(record)) {
    std::vector<std::string> names;
    for (const sql::Field& field : record) {
      names.push_back(Enclose(writer_.table().columns[*ColumnNamed(field)].name, '"'));
    }
    remedy = fmt::format("list the columns that the file has: ({})", Join(names, ", "));
  }
  for (const char delimiter : {',', ';', '\t', '|'}) {
    size_t parts = 1;
    for (const sql::Field& field : record) parts += std::ranges::count(field.text, delimiter);
    if (delimiter == copy_.format.delimiter || parts != width() || parts == 1) continue;
    remedy = fmt::format("write WITH (FORMAT csv, DELIMITER {})",
                         delimiter == '\t' ? "E'\\t'" : Enclose({&delimiter, 1}, '\''));
  }
  return SqlError(sqlstate::kBadCopyData,
                  fmt::format("it has {} fields, for {} columns", record.size(), width()), remedy);
}

Status CopyLoader::TakeField(const sql::Field& field, size_t position) {
  const sql::DataType type = writer_.table().columns[position].type;
  // A file that quotes everything also quotes its nulls, and only a string can be empty.
  if (field.is_null || (copy_.format.csv && field.text == copy_.format.null && !type.is_string() &&
                        !type.Is(sql::Scalar::kBytea))) {
    row_[position] = {};
    return {};
  }
  if (field.text.empty() && type.is_string() && std::exchange(quotes_everything_, false)) {
    context_.notices.push_back(fmt::format(
        "line {}: \"\" is an empty string; for a null, leave out the quotes", reader_.line()));
  }
  TM_ASSIGN(row_[position], ParseValue(field.text, type));
  if (type.modifier < 0) return {};
  TM_ASSIGN(row_[position], Cast(std::move(row_[position]), type.unmodified(), type,
                                 sql::CastContext::kAssignment));
  return {};
}

}  // namespace tidemark::store
