#pragma once

#include "spec/statement.h"

// Variables, written ${NAME}, in a feed's URIs, webhook_auth_header and hash_key.
namespace tidemark {

bool HasVariables(std::string_view text);

// Replaces each variable by its value in the environment. In a URI's user, password or parameters,
// the value is escaped.
Result<CreateChangefeed> ExpandVariables(CreateChangefeed feed);

// Refuses an alteration of a declared feed with which a client could have the server read a
// variable, or send a variable's value elsewhere.
Status CheckVariablesStay(const AlterChangefeed& alteration, const CreateChangefeed& feed);

}  // namespace tidemark
