#include "sink/storage/storage_sinks.h"

#include "sink/storage/s3_client.h"
#include "sink/storage/storage_sink.h"

namespace tidemark {
namespace {

// Keeps a file's bytes in a spool until Publish, because an upload needs its name from the start,
// and a file is named only at its end.
class ObjectDraft final : public Draft {
 public:
  ObjectDraft(S3Client& client, const SpillSpace& space, Monitor& uploads)
      : client_(client), uploads_(uploads), contents_(space) {}

  // A spool that is out of room has taken the bytes all the same.
  Result<bool> Write(std::string_view data) override { return contents_.Append(data).has_value(); }

  Result<bool> Publish(const std::string& name, const std::stop_token& stop) override {
    return client_.Put(name, contents_, uploads_, stop);
  }

 private:
  S3Client& client_;
  Monitor& uploads_;
  Spool contents_;
};

class Bucket final : public Volume {
 public:
  Bucket(S3Config config, const SpillSpace& spill)
      : client_(std::move(config)),
        memory_(*spill.memory, spill.memory->limit_bytes() / 2),
        uploads_(*spill.memory, spill.memory->limit_bytes() / 2),
        space_{&memory_, spill.disk, spill.directory} {}

  S3Client& client() { return client_; }
  bool can_repeat_publish() const override { return true; }
  size_t files_at_once() const override { return 128; }
  size_t publishers() const override { return 32; }

  std::string Name() const override { return client_.config().name; }

  Status Start(const std::string& feed_id, const std::stop_token& stop) override {
    return client_.TryWriting(".tidemark-" + feed_id, stop);
  }

  Result<std::unique_ptr<Draft>> NewDraft() override {
    return std::make_unique<ObjectDraft>(client_, space_, uploads_);
  }

 private:
  S3Client client_;
  // Limits the drafts to half of the memory, which leaves the rest for records that are not yet in
  // a draft.
  Monitor memory_;
  Monitor uploads_;  // The parts that are being sent.
  const SpillSpace space_;
};

}  // namespace

Result<std::unique_ptr<Sink>> OpenS3Sink(const Uri& uri, const SinkContext& context,
                                         const std::stop_token& stop) {
  TM_ASSIGN(S3Config config, S3Config::Read(uri));
  auto bucket = std::make_unique<Bucket>(std::move(config), context.spill);
  S3Client& client = bucket->client();
  TM_ASSIGN(auto sink, MakeStorageSink(uri, context, std::move(bucket)));
  TM_TRY(client.Reach(stop));
  return sink;
}

}  // namespace tidemark
