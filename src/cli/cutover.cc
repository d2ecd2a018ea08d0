#include "cli/cutover.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "base/contained.h"
#include "base/dump_json.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/wait.h"
#include "cli/commands.h"
#include "job/spec.h"
#include "source/postgres/capture/gap.h"
#include "verify/cutover.h"

namespace tidemark::cli {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPollInterval = 100ms;

// Each side holds a lock on its file, so that the other can tell that it is there. The request is
// an empty file.
std::string DeskOf(const std::string& state) { return state + "/cutover.desk"; }
std::string RequestOf(const std::string& state) { return state + "/cutover.request"; }
std::string AnswerOf(const std::string& state) { return state + "/cutover.answer"; }

// Unlike flock's, these locks can be tested without being taken.
struct flock WholeFile() {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  return lock;
}

Result<FileDescriptor> Hold(const std::string& path) {
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  struct flock lock = WholeFile();
  if (file.is_open() && fcntl(file.get(), F_OFD_SETLK, &lock) == 0) return file;
  const int cause = errno;
  if (cause == EAGAIN) return Error{"another cutover is under way", "wait for it"};
  return SystemError("cannot lock " + path, cause);
}

bool IsHeld(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct flock lock = WholeFile();
  return file.is_open() && fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

std::string Encode(const Result<CutoverOutcome>& outcome) {
  if (!outcome)
    return DumpJson({{"cause", outcome.error().cause}, {"remedy", outcome.error().remedy}});
  return DumpJson({{"obstacles", outcome->obstacles},
                   {"uncopied", outcome->uncopied},
                   {"rows", outcome->rows}});
}

Result<CutoverOutcome> Decode(const std::string& text) {
  const auto json = nlohmann::json::parse(text);
  if (json.contains("cause")) return Error{json.at("cause"), json.at("remedy")};
  return CutoverOutcome{json.at("obstacles"), json.at("uncopied"), json.at("rows")};
}

Status CheckFeed(const Arguments& arguments, const std::stop_token& stop) {
  TM_ASSIGN(auto record, MakeFeedState(arguments.state + "/feed")->Load());
  if (!record) {
    return Error{fmt::format("there is no feed in {}", arguments.state),
                 "name its directory with --state; a server's job ends with CUTOVER JOB"};
  }
  TM_TRY(pg::CheckSourceSyntax(arguments.source));
  TM_ASSIGN(auto source, pg::Connection::Open(arguments.source, pg::Connection::Mode::kSql, stop));
  TM_ASSIGN(const std::string identity, pg::ReadIdentity(source));
  TM_TRY(Claim("source", record->source, identity));
  if (record->has_ended())
    return Error{"the feed has already ended", "tidemark drop clears its state"};
  if (IsHeld(DeskOf(arguments.state))) return {};
  return Error{"no mirror is running in that directory",
               "start it with tidemark run, and leave it running"};
}

Result<CutoverOutcome> Ask(const std::string& state, const std::stop_token& stop) {
  TM_ASSIGN(const FileDescriptor request, Hold(RequestOf(state)));
  LogInfo("waiting for the feed, whose log tells the steps");
  while (true) {
    const bool is_there = IsHeld(DeskOf(state));
    TM_ASSIGN(const auto answer, ReadFile(AnswerOf(state)));
    if (answer) return Decode(*answer);
    if (!is_there)
      return Error{"the feed has stopped", "start it again; if it has been cut over, it then ends"};
    TM_TRY(Sleep(kPollInterval, stop));
  }
}

}  // namespace

CutoverDesk::CutoverDesk(std::string state, std::string source, const Job& job)
    : state_(std::move(state)),
      source_(std::move(source)),
      job_(job),
      thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

CutoverDesk::~CutoverDesk() {
  if (job_.record()->state == JobState::kSucceeded) thread_.join();
}

void CutoverDesk::Serve(const std::stop_token& stop) const {
  const Result<FileDescriptor> desk = Hold(DeskOf(state_));
  const std::string request = RequestOf(state_);
  while (desk && !job_.record()->has_ended() && Sleep(kPollInterval, stop)) {
    if (!IsHeld(request)) continue;
    ChildStop wanted(stop);
    Result<CutoverOutcome> outcome;
    {
      const std::jthread watcher([&](const std::stop_token& done) {
        while (Sleep(kPollInterval, done)) {
          if (!IsHeld(request)) wanted.Stop();
        }
      });
      const ViewJob view = [this] { return job_.View(); };
      outcome = Contained([&] { return verify::CutOver(source_, view, wanted.token()); });
    }
    if (!outcome && outcome.error().stopped()) continue;
    // Remove the request before writing the answer, so that the request is answered only once.
    Status answered = RemoveFile(request);
    if (answered) answered = ReplaceFile(AnswerOf(state_), Encode(outcome));
    if (!answered) LogWarning(answered.error());
  }
  unlink(DeskOf(state_).c_str());
}

ExitStatus Cutover(const Arguments& arguments, const std::stop_token& stop) {
  Status ready = CheckFeed(arguments, stop);
  if (ready) ready = RemoveFile(AnswerOf(arguments.state));
  if (!ready) return Report(ready.error(), kExitRefused);
  const Result<CutoverOutcome> outcome = Ask(arguments.state, stop);
  unlink(AnswerOf(arguments.state).c_str());
  if (!outcome && outcome.error().stopped())
    return Report({"it was interrupted", "run the same command again"}, kExitFailed);
  if (!outcome) return Report(outcome.error(), kExitFailed);
  for (const std::string& obstacle : outcome->obstacles)
    fmt::print("{}\n", Printable(OneLine(obstacle)));
  if (!outcome->obstacles.empty()) {
    fmt::print("not cut over: the feed goes on\n");
    return kExitFailed;
  }
  for (const std::string& name : outcome->uncopied)
    fmt::print("not copied: {}\n", Printable(OneLine(name)));
  fmt::print("ok: {} rows are equal, and the feed has ended\n", outcome->rows);
  return kExitOk;
}

}  // namespace tidemark::cli
