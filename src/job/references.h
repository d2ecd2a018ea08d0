#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "spec/statement.h"

// What a feed's statement names outside itself: variables and files, in its URIs,
// webhook_auth_header and hash_key, and external connections.
namespace tidemark {

inline constexpr std::string_view kExternalScheme = "external://";

bool NamesConnection(std::string_view uri);
// Whether what the statement names may change while its feed runs.
bool NamesWhatChanges(const CreateChangefeed& feed);

struct ExternalConnection {
  std::string uri;
  bool is_declared = false;  // It is from the file of --feeds, so it may use variables.
};

// A statement with all that it names filled in.
struct FilledFeed {
  // Whether both have the same URIs and secrets.
  bool HasValuesOf(const FilledFeed& other) const;

  CreateChangefeed statement;
  // An error means that `statement` has only the right form, and that its feed cannot run. Its job
  // can still be listed and canceled.
  Status status;
  // Whether the file of --feeds names the place, which may then get the server's own credentials.
  bool is_sink_declared = false;
  bool is_dead_letter_declared = false;
};

using FindConnection = std::function<Result<ExternalConnection>(const std::string& name)>;

// For a server. Only what is declared may have variables.
Result<FilledFeed> FillIn(const CreateChangefeed& feed, const FindConnection& find);
// For a statement on the command line.
Result<FilledFeed> FillIn(const CreateChangefeed& feed);

// Refuses an alteration of a declared feed with which a client could have the server read a
// variable, or send a variable's value elsewhere.
Status CheckVariablesStay(const AlterChangefeed& alteration, const CreateChangefeed& feed);

}  // namespace tidemark
