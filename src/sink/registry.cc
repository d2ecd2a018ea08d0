#include "sink/registry.h"

#include <fmt/core.h>

#include <array>

#include "base/text.h"
#include "sink/kafka/kafka_sink.h"
#include "sink/null_sink.h"
#include "sink/stdout_sink.h"
#include "sink/storage/storage_sink.h"

namespace tidemark {
namespace {

struct Scheme {
  std::string_view name;
  SinkClass sink_class;
  OpenSink* open;
};

constexpr std::array kSchemes{
    Scheme{"file", SinkClass::kStorage, OpenFileSink},
    Scheme{"kafka", SinkClass::kKafka, OpenKafkaSink},
    Scheme{"nodelocal", SinkClass::kStorage, OpenFileSink},
    Scheme{"null", SinkClass::kNull, OpenNullSink},
};

}  // namespace

std::string SinkChoice::TopicFor(const std::string& table_topic) const {
  return sink_class == SinkClass::kKafka ? KafkaTopicFor(uri, table_topic) : table_topic;
}

Result<SinkChoice> ChooseSink(const std::optional<std::string>& uri) {
  if (!uri) return SinkChoice{.open = OpenStdoutSink};
  TM_ASSIGN(Uri parsed, Uri::Parse(*uri));
  std::string_view wanted = parsed.scheme;
  ConsumePrefix(wanted, "experimental-");
  std::vector<std::string_view> names;
  for (const Scheme& scheme : kSchemes) {
    if (scheme.name == wanted) return SinkChoice{parsed, scheme.sink_class, scheme.open};
    names.push_back(scheme.name);
  }
  const auto meant = NearMiss(wanted, names);
  return Error{fmt::format("there is no {}:// sink", Abbreviate(parsed.scheme, 40)),
               meant ? fmt::format("did you mean {}://?", *meant)
                     : fmt::format("use {}://, or leave out INTO for stdout",
                                   Join({names.begin(), names.end()}, "://, "))};
}

}  // namespace tidemark
