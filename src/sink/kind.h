#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/uri.h"
#include "sink/readback.h"
#include "sink/sink.h"
#include "spec/traits.h"

namespace tidemark {

// What a sink's URI says about where its output goes.
struct SinkAddress {
  std::string topic_prefix;    // The URI's parameter topic_prefix, if the sink has one.
  bool has_one_topic = false;  // The messages of all tables go to the same topic.
  // Set if the sink places and compacts messages by their keys' bytes. Equal texts mean the same
  // topics.
  std::string keyed_topics;
  // Set if only one feed may write there. Equal texts mean the same place.
  std::string exclusive_place;
  bool is_on_one_machine = false;  // If so, the feed cannot move between workers.
  // What consumers call a table's topic. Null if they see no topics.
  std::function<std::string(const std::string&, const EncoderOptions&)> topic_for =
      [](const std::string& topic, const EncoderOptions& /*encoding*/) { return topic; };
};

// Checks the URI and reaches the sink, within seconds. It changes nothing there.
using OpenSink = Result<std::unique_ptr<Sink>>(const Uri& uri, const SinkContext& context,
                                               const std::stop_token& stop);
// Finds the address from the URI alone. Mistakes in the URI are left for OpenSink to report.
using LocateSink = SinkAddress(const Uri& uri);
// Keeps a server's sink from the server's own files and programs, by refusing `uri` or rewriting
// it. `files_dir` is where the server allows files, if anywhere.
using ConfineSink = Status(Uri& uri, const SinkContext& context, const std::string& files_dir);
// Refuses a URI from a client that would send the server's own credentials elsewhere.
using GuardCredentials = Status(const Uri& uri);

// The error for a part of a URI that ConfineSink refuses.
Error UsesServer(std::string_view what, const char* remedy);
// The error for a URI whose host would get a token of the server's AWS credentials.
Error LendsAwsIdentity();

// One row of the registry: all that the rest of Tidemark may know about a kind of sink. A null
// function means that the sink has nothing of that sort to do. A row has to state its nulls too.
struct SinkKind {
  std::string_view schemes;  // Separated by spaces.
  // The value of the parameter `mode` that chooses this row, if several share a scheme. The first
  // of those is the default.
  std::string_view mode;
  SinkTraits traits;
  OpenSink* open;
  LocateSink* locate;
  ConfineSink* confine;
  GuardCredentials* guard_credentials;
  // These three read the sink's output back, for verify.
  ReadBackMessages* read_messages;
  ReadBackTables* read_tables;
  ReadBackSnapshots* read_snapshots;
};

}  // namespace tidemark
