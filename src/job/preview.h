#pragma once

#include <string>
#include <vector>

#include "job/budgets.h"
#include "job/spec.h"

namespace tidemark {

// What a feed would send for a few rows of its first tables.
struct Preview {
  struct Message {
    std::string topic;
    std::string key;  // Empty is null, here and in the next.
    std::string value;
  };

  std::vector<Message> messages;
  bool is_exact = true;         // False if the feed sends no text, and JSON stands in for that.
  std::vector<Error> problems;  // Why some table gave no messages.
};

// Reads the rows from the first shard, and passes them through the feed's rules and its encoder. It
// reaches neither the sink nor a schema registry.
Result<Preview> PreviewFeed(const JobSpec& spec, SourceDatabase& database, Budgets& budgets,
                            const std::stop_token& stop);

}  // namespace tidemark
