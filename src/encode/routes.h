#pragma once

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "row/table.h"

namespace tidemark {

// Keeps a copy of a table version for each other topic that its messages go to, so that a message
// can point to it. Any number of threads may use it.
class Routes {
 public:
  const TableVersion& To(const TableVersion& table, const std::string& topic,
                         const TablePath& path) {
    const std::lock_guard lock(mutex_);
    const auto [entry, is_new] = tables_.try_emplace({&table, topic}, table);
    if (is_new) {
      entry->second.topic = topic;
      entry->second.path = path;
    }
    return entry->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<const TableVersion*, std::string>, TableVersion> tables_;
};

}  // namespace tidemark
