#pragma once

#include "spec/statement.h"

// ${NAME} in a feed's URIs and in its webhook_auth_header.
namespace tidemark {

bool HasVariables(std::string_view text);

// Replaces each from the environment. In a URI's user, password or parameters, it is escaped.
Result<CreateChangefeed> ExpandVariables(CreateChangefeed feed);

// Keeps a client from having a variable read for it, or sent elsewhere.
Status CheckVariablesStay(const AlterChangefeed& alteration, const CreateChangefeed& feed);

}  // namespace tidemark
