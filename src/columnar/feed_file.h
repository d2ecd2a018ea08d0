#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "columnar/field.h"

// The Parquet files of a feed with format=parquet. A row has the table's columns, and then those of
// the following that the feed's options ask for, in this order.
namespace tidemark::columnar {

inline constexpr std::string_view kExtraPrefix = "__crdb__";
inline constexpr const char* kEventType = "__crdb__event_type";
inline constexpr const char* kUpdated = "__crdb__updated";
inline constexpr const char* kMvccTimestamp = "__crdb__mvcc_timestamp";
inline constexpr const char* kBefore = "__crdb__before";
inline constexpr const char* kKey = "__crdb__key";
inline constexpr const char* kSeq = "__crdb__seq";
inline constexpr const char* kShard = "__crdb__shard";
inline constexpr const char* kUnavailable = "__crdb__unavailable";
inline constexpr const char* kNotice = "__crdb__notice";

struct FeedFileSchema {
  // The file's metadata has ToString() under this name.
  static constexpr const char* kMetadataName = "tidemark.schema";

  Fields fields;
  std::vector<size_t> key;  // Positions in `fields`. Empty if the key is in kKey, or there is none.

  std::string ToString() const;
  // An error has a cause and no remedy.
  static Result<FeedFileSchema> Parse(std::string_view text);

  // Returns what `record` says as a JSON message in the wrapped envelope, for verify.
  std::string AsMessage(std::string_view record) const;
};

}  // namespace tidemark::columnar
