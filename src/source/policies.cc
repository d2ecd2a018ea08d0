#include "source/policies.h"

#include <fmt/core.h>

namespace tidemark {

Result<bool> ShouldPassOn(const Row& notice, const SourceOptions& options) {
  const bool is_drop = notice.operation == Operation::kDrop;
  const OnRemoval policy = is_drop ? options.on_drop : options.on_truncate;
  // Sinks keep track of their topics, so they hear even of a drop that sends no message.
  if (policy != OnRemoval::kFail) return is_drop || policy == OnRemoval::kEmit;
  const std::string part =
      notice.cells.empty() ? "" : fmt::format("the partition {} of ", PartitionLabel(notice));
  return Error{fmt::format("{}the table {} was {} at {}", part, notice.table->topic,
                           is_drop ? "dropped" : "truncated", notice.timestamp.ToString()),
               fmt::format("the changes before that are delivered; resume with on_{}='emit' or "
                           "'ignore', and nothing is lost",
                           NoticeWord(notice)),
               Retry::kNever};
}

bool ChangesKeyBytes(const TableVersion& old, const TableVersion& next,
                     const SourceOptions& options) {
  const auto& key_form = options.needs.key_form;
  return key_form != nullptr && key_form(old) != key_form(next);
}

Error SchemaChangeOccurred(std::string_view topic, Timestamp at) {
  return {fmt::format("schema change occurred at {}, in {}", at.ToString(), topic),
          "the changes before that are delivered; resume with schema_change_policy='backfill', and "
          "nothing is lost",
          Retry::kNever};
}

}  // namespace tidemark
