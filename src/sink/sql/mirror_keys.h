#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/uri.h"
#include "row/copy_reader.h"
#include "sink/sql/mirror_table.h"

namespace tidemark::mirror {

using HasPartitionsTest = std::function<bool(const TablePath&)>;

// Lists the keys of a mirror's tables, on a connection of its own for each page. With `shard`, it
// lists only the keys that this shard of the feed owns.
std::shared_ptr<CopyReader> MakeKeyLister(Uri uri, Conditions conditions, std::string feed_id,
                                          std::optional<uint32_t> shard,
                                          HasPartitionsTest has_partitions);

}  // namespace tidemark::mirror
