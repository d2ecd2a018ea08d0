#pragma once

#include "server/client.h"
#include "server/instance.h"

namespace tidemark::server {

// Returns the result's columns: a job's id, or the table, key and value of each message. The key
// and the value are bytes, unless `as_text` is set and the format is not Avro.
store::ResultColumns ColumnsOf(const CreateChangefeed& feed, bool as_text = false);

// Returns the result's columns. Only an ALTER has a result.
std::optional<store::ResultColumns> ColumnsOf(const sql::ast::ControlJob& control);

bool IsEndlessStream(const CreateChangefeed& feed);

// Creates a job; or streams a feed without a sink to `client`, until the feed ends or the client
// leaves.
Status RunFeedStatement(Instance& instance, const CreateChangefeed& feed, bool as_text,
                        Client& client, const std::stop_token& stop);

// These two return the command tag. No `ids` means all jobs whose state the statement would change.
Result<std::string> RunJobControl(Instance& instance, const sql::ast::ControlJob& control,
                                  const std::optional<std::vector<int64_t>>& ids, Client& client,
                                  const std::stop_token& stop);
Result<std::string> RunConnectionControl(Instance& instance,
                                         const sql::ast::ControlConnection& control, Client& client,
                                         const std::stop_token& stop);

}  // namespace tidemark::server
