#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "base/uri.h"
#include "row/copy_reader.h"
#include "sink/sql/mirror_table.h"

namespace tidemark::mirror {

struct CopyFacts {
  Uri uri;
  Conditions conditions;
  std::string feed_id;
  std::optional<uint32_t> shard;  // Only the keys that this shard of the feed owns are listed.
  bool is_full = false;           // It has schema=full.
  // The SQL names of the partitioned tables. Without it, any table may be.
  std::optional<std::set<std::string>> partitioned;
};

// The reader makes a connection of its own for each question.
std::shared_ptr<CopyReader> MakeCopyReader(CopyFacts facts);

}  // namespace tidemark::mirror
