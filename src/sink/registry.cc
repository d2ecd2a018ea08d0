#include "sink/registry.h"

#include <fmt/core.h>

#include <array>

#include <algorithm>
#include "base/text.h"
#include "sink/kafka/kafka_sink.h"
#include "sink/null_sink.h"
#include "sink/sql/sql_sinks.h"
#include "sink/stdout_sink.h"
#include "sink/storage/file_sink.h"
#include "sink/storage/s3_sink.h"
#include "sink/webhook/webhook_sink.h"

namespace tidemark {
namespace {

struct Scheme {
  std::string_view name;
  SinkClass sink_class;
  OpenSink* open;
  std::string_view mode;  // The value of that parameter, if it has one. The first is the default.
};

constexpr std::array kSchemes{
    Scheme{"file", SinkClass::kStorage, OpenFileSink},
    Scheme{"kafka", SinkClass::kKafka, OpenKafkaSink},
    Scheme{"nodelocal", SinkClass::kStorage, OpenFileSink},
    Scheme{"null", SinkClass::kNull, OpenNullSink},
    Scheme{"postgres", SinkClass::kMirror, OpenMirrorSink, "mirror"},
    Scheme{"postgres", SinkClass::kSqlLog, OpenLogSink, "log"},
    Scheme{"s3", SinkClass::kStorage, OpenS3Sink},
    Scheme{"sql", SinkClass::kSqlLog, OpenLogSink, "log"},
    Scheme{"webhook-http", SinkClass::kWebhook, OpenWebhookSink},
    Scheme{"webhook-https", SinkClass::kWebhook, OpenWebhookSink},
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
  if (wanted == "postgresql") wanted = "postgres";
  const std::optional<std::string> mode = parsed.Find("mode");
  std::vector<std::string_view> names;
  for (const Scheme& scheme : kSchemes) {
    if (scheme.name == wanted && (!mode || scheme.mode.empty() || mode == scheme.mode)) {
      return SinkChoice{parsed, scheme.sink_class, scheme.open};
    }
    if (std::ranges::count(names, scheme.name) == 0) names.push_back(scheme.name);
  }
  if (std::ranges::count(names, wanted) != 0) {
    return Error{fmt::format("a {}:// sink has no mode '{}'", parsed.scheme,
                             Abbreviate(mode.value_or(""), 40)),
                 "write postgres://... with mode=mirror or mode=log"};
  }
  const std::string as_webhook = fmt::format("webhook-{}", wanted);
  const auto meant = NearMiss(wanted.starts_with("http") ? as_webhook : wanted, names);
  return Error{fmt::format("there is no {}:// sink", Abbreviate(parsed.scheme, 40)),
               meant ? fmt::format("did you mean {}://?", *meant)
                     : fmt::format("use {}://, or leave out INTO for stdout",
                                   Join({names.begin(), names.end()}, "://, "))};
}

}  // namespace tidemark
