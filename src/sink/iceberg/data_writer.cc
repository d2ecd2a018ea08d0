#include "sink/iceberg/data_writer.h"

#include <algorithm>

namespace tidemark::iceberg {

DataWriter::DataWriter(Table& table, Fields fields, std::string_view extension)
    : table_(table),
      fields_(std::move(fields)),
      entry_{.path = table.NewLocation("data", extension),
             .spec_id = table.metadata().spec_id,
             .shard = table.warehouse().shard} {}

DataWriter::~DataWriter() {
  if (writer_ != nullptr) --table_.warehouse().open_files;
}

double DataWriter::Fullness(const Entry& file, const Config& config) {
  constexpr double kRowsMax = 1 << 20;
  return std::max(static_cast<double>(file.bytes) / static_cast<double>(config.file_bytes),
                  static_cast<double>(file.rows) / kRowsMax);
}

Status DataWriter::WriteOut() {
  Warehouse& warehouse = table_.warehouse();
  if (warehouse.stop.stop_requested()) return Stopped();
  if (writer_ == nullptr) {
    TM_ASSIGN(output_, table_.files().Create(entry_.path));
    const size_t group_bytes =
        std::min(std::clamp(warehouse.spill.memory->limit_bytes() / 4, kMiB, 64 * kMiB),
                 warehouse.config.file_bytes);
    const auto write = [this](std::string_view bytes) {
      entry_.bytes += std::ssize(bytes);
      return output_->Write(bytes);
    };
    TM_ASSIGN(writer_,
              columnar::ParquetWriter::Open(fields_, {warehouse.codec, group_bytes}, write));
    ++warehouse.open_files;
  }
  TM_TRY(writer_->Add(records_.view(), std::exchange(count_, 0)));
  records_.Clear();
  if (records_.capacity() > 4 * kRunBytes) records_ = {};
  buffered_bytes_ = writer_->buffered_bytes();
  is_full_ = Fullness(entry_, warehouse.config) >= 1;
  return {};
}

Status DataWriter::Shrink() {
  TM_TRY(WriteOut());
  records_ = {};
  buffered_bytes_ = 0;
  return writer_->EndRowGroup();
}

Result<Entry> DataWriter::Finish() {
  TM_TRY(WriteOut());
  TM_ASSIGN(const auto statistics, writer_->Finish());
  TM_TRY(output_->Close());
  SetMetrics(fields_, statistics, entry_);
  return entry_;
}

}  // namespace tidemark::iceberg
