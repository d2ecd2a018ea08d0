#pragma once

#include "server/client.h"
#include "server/instance.h"

namespace tidemark::server {

// A job's id, or the table, key and value of each message. Those two are bytes, unless `as_text`.
store::ResultColumns ColumnsOf(const CreateChangefeed& feed, bool as_text = false);

// Nothing, except for an ALTER.
std::optional<store::ResultColumns> ColumnsOf(const sql::ast::ControlJob& control);

bool IsEndlessStream(const CreateChangefeed& feed);

// Creates a job, or streams a feed without a sink to `client` until one of them ends.
Status RunFeedStatement(Instance& instance, const CreateChangefeed& feed, bool as_text,
                        Client& client, const std::stop_token& stop);

// Returns the command tag.
Result<std::string> RunJobControl(Jobs& jobs, const sql::ast::ControlJob& control, int64_t id,
                                  Client& client, const std::stop_token& stop);

}  // namespace tidemark::server
