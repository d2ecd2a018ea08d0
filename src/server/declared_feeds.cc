#include "server/declared_feeds.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/backoff.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/wait.h"
#include "spec/redaction.h"
#include "sql/lexer.h"
#include "sql/parse/cockroach.h"

namespace tidemark::server {
namespace {

std::string LineOf(const std::string& path, size_t line) {
  return fmt::format("{}, line {}", path, line);
}

// Returns a text that identifies the sink, and stays the same when a password changes. The text is
// not for display.
std::string PlaceOf(const JobSpec& spec) {
  return RedactUri(spec.sink.uri.text) + spec.sink.uri.path;
}

Result<Declaration> ReadOne(size_t line, std::string_view text,
                            const ExternalConnections& connections, const Specify& specify) {
  TM_ASSIGN(CreateChangefeed statement, ParseCreateChangefeed(text));
  if (!statement.sink_uri) return Error{"this feed has no sink", "add INTO 'uri'"};
  statement.is_declared = true;
  TM_ASSIGN(const FilledFeed filled,
            FillIn(statement, std::bind_front(&ExternalConnections::Find, &connections)));
  TM_TRY(filled.status);
  TM_ASSIGN(JobSpec spec, specify(std::move(statement)));
  if (spec.options.source.is_bounded()) {
    return Error{"this feed ends by itself, so a later start would run it again",
                 "create it with psql"};
  }
  return Declaration{line, spec.statement, PlaceOf(spec), spec.options.job.name};
}

Status ReadConnection(std::span<const Token> tokens, ExternalConnections& connections) {
  TM_ASSIGN(const sql::ast::ControlConnection control, sql::ParseConnectionControl(tokens));
  if (control.action == sql::ast::ControlConnection::Action::kCreate)
    return connections.Declare(control);
  return Error{"this file only creates connections", "change or remove the one that it has"};
}

// `one` is a declaration, and `other` may be a job's statement.
std::vector<std::string> Differences(const CreateChangefeed& one, const CreateChangefeed& other) {
  std::vector<std::string> parts;
  if (one.Selection() != other.Selection())
    parts.emplace_back(one.query.empty() ? "tables" : "query");
  if (one.sink_uri != other.sink_uri) parts.emplace_back("sink");
  std::map<std::string, std::array<std::optional<std::string>, 2>> values;
  for (const auto& [name, value] : one.options) values[name][0] = value.value_or("");
  for (const auto& [name, value] : other.options) values[name][1] = value.value_or("");
  // A replay gives a job a cursor in place of its scan.
  const bool is_replayed = values["cursor"][1] && !values["cursor"][0];
  for (const auto& [name, pair] : values) {
    if (pair[0] != pair[1] && !(is_replayed && ChoosesStart(name))) parts.push_back(name);
  }
  return parts;
}

// Each statement is matched with the job that is most like it. These are the degrees of likeness,
// closest first.
enum class Likeness : uint8_t {
  kName,
  kEqual,
  kTablesAndSink,
  kDeclaredTables,
  kSomeTableAndSink,
  kDeclaredSink
};

bool IsAlike(Likeness likeness, const Declaration& wanted, const JobSpec& job) {
  const auto has_tables = [&] { return wanted.statement.Selection() == job.statement.Selection(); };
  const auto& own = wanted.statement.targets.items;
  const auto is_own = [&](const Target& target) {
    return std::ranges::count(own, target.name, &Target::name) != 0;
  };
  // Under another name, only a job with the same tables and sink is taken for the same feed.
  const std::string& name = job.options.job.name;
  if (likeness > Likeness::kTablesAndSink && !wanted.name.empty() && !name.empty()) return false;
  switch (likeness) {
    case Likeness::kName:
      return !name.empty() && name == wanted.name;
    case Likeness::kEqual:
      return wanted.statement.sink_uri == job.statement.sink_uri &&
             Differences(wanted.statement, job.statement).empty();
    case Likeness::kTablesAndSink:
      return has_tables() && wanted.place == PlaceOf(job);
    case Likeness::kDeclaredTables:
      return job.statement.is_declared && has_tables();
    case Likeness::kSomeTableAndSink:
      return std::ranges::any_of(job.statement.targets.items, is_own) &&
             wanted.place == PlaceOf(job);
    case Likeness::kDeclaredSink:
      return job.statement.is_declared && wanted.place == PlaceOf(job);
  }
  return false;
}

// Returns each declaration's job, if it has one, and removes those jobs from `jobs`.
std::vector<std::optional<JobView>> Match(const std::vector<Declaration>& declarations,
                                          std::vector<JobView>& jobs) {
  using enum Likeness;
  std::vector<std::optional<JobView>> matches(declarations.size());
  for (const Likeness likeness :
       {kName, kEqual, kTablesAndSink, kDeclaredTables, kSomeTableAndSink, kDeclaredSink}) {
    for (size_t index = 0; index < matches.size(); ++index) {
      if (matches[index]) continue;
      const auto found = std::ranges::find_if(jobs, [&](const JobView& job) {
        return IsAlike(likeness, declarations[index], *job.spec);
      });
      if (found == jobs.end()) continue;
      matches[index] = *found;
      jobs.erase(found);
    }
  }
  return matches;
}

class Declarer {
 public:
  Declarer(const std::string& path, const std::vector<Declaration>& declarations, Jobs& jobs)
      : path_(path), declarations_(declarations), jobs_(jobs) {}

  // Creates the jobs that are missing. Called again after a transient error.
  Status CreateMissing(const std::stop_token& stop) {
    TM_TRY(MatchJobs());
    Status passing;
    for (size_t index = 0; index < matches_.size(); ++index) {
      if (matches_[index] || refused_.contains(index)) continue;
      const std::string place = LineOf(path_, declarations_[index].line);
      const auto id = jobs_.Create(declarations_[index].statement, stop);
      if (id) {
        LogInfo("{}: created job {}", place, *id);
      } else if (id.error().is_permanent()) {
        LogWarning(id.error().In(place + ": cannot create the feed"));
        refused_.insert(index);
      } else {
        passing = id.error().In(place);
      }
      if (stop.stop_requested()) return Stopped();
    }
    TM_TRY(passing);
    TM_TRY(MatchJobs());
    for (size_t index = 0; index < matches_.size(); ++index) {
      // Wait until each job is created: a job whose worker has died during its creation will be
      // canceled.
      if (matches_[index] ? matches_[index]->record->is_created() : refused_.contains(index))
        continue;
      return Error{LineOf(path_, declarations_[index].line) + ": its job has yet to start", "",
                   Retry::kWithBackoff};
    }
    return {};
  }

  size_t Report() const {
    size_t same = 0;
    for (size_t index = 0; index < matches_.size(); ++index) {
      if (!matches_[index]) continue;
      const auto parts =
          Differences(declarations_[index].statement, matches_[index]->spec->statement);
      if (parts.empty()) {
        ++same;
        continue;
      }
      LogWarning(Error{fmt::format("{}: job {} differs in {}, and is left as it is",
                                   LineOf(path_, declarations_[index].line), matches_[index]->id,
                                   Join(parts, ", ")),
                       "use ALTER CHANGEFEED; or cancel it, and restart the server"});
    }
    size_t strays = 0;
    for (const JobView& job : others_) {
      if (!job.spec->statement.is_declared) continue;
      ++strays;
      LogWarning(
          Error{fmt::format("job {} is no longer in {}, and is left as it is", job.id, path_),
                fmt::format("CANCEL JOB {} ends it", job.id)});
    }
    LogInfo("{}: {} of {} feeds are as declared", path_, same, matches_.size());
    return matches_.size() - same + strays;
  }

 private:
  Status MatchJobs() {
    TM_ASSIGN(others_, jobs_.List());
    for (const JobView& job : others_) {
      if (job.spec != nullptr) continue;
      return Error{fmt::format("job {} cannot be read, and may be one of its feeds", job.id),
                   "see SHOW CHANGEFEED JOBS", Retry::kWithBackoff};
    }
    std::erase_if(others_, [](const JobView& job) { return job.record->has_ended(); });
    matches_ = Match(declarations_, others_);
    return {};
  }

  const std::string& path_;
  const std::vector<Declaration>& declarations_;
  Jobs& jobs_;
  std::vector<std::optional<JobView>> matches_;
  std::vector<JobView> others_;
  std::set<size_t> refused_;
};

}  // namespace

Result<std::vector<Declaration>> ReadDeclarations(const std::string& path,
                                                  ExternalConnections& connections,
                                                  const Specify& specify) {
  TM_ASSIGN(const auto contents, ReadFile(path));
  if (!contents) return Error{"there is no file " + path, "correct --feeds"};
  std::string_view text = *contents;
  ConsumePrefix(text, kByteOrderMark);
  const auto tokens = Tokenize(text);
  if (!tokens) return tokens.error().In(path);
  std::vector<Declaration> declarations;
  const Token* first = nullptr;
  for (const Token& token : *tokens) {
    const bool ends = token.Is(";") || token.kind == Token::Kind::kEnd;
    if (first == nullptr && !ends) first = &token;
    if (first == nullptr || !ends) continue;
    const std::span<const Token> statement(std::exchange(first, nullptr), &token);
    const size_t start = statement.front().start;
    const size_t line = std::ranges::count(text.substr(0, start), '\n') + 1;
    if (sql::IsConnectionControl(statement)) {
      if (const Status read = ReadConnection(statement, connections); !read)
        return read.error().In(LineOf(path, line));
      continue;
    }
    auto declaration = ReadOne(line, text.substr(start, token.start - start), connections, specify);
    if (!declaration) return declaration.error().In(LineOf(path, line));
    TM_TRY(CheckJobCount(declarations.size()));
    for (const Declaration& earlier : declarations) {
      if (!earlier.name.empty() && earlier.name == declaration->name) {
        return Error{fmt::format("{}: line {} has the same name", LineOf(path, line), earlier.line),
                     "give each feed its own"};
      }
      if (declaration->place != earlier.place ||
          !Differences(declaration->statement, earlier.statement).empty() ||
          !Differences(earlier.statement, declaration->statement).empty())
        continue;
      return Error{fmt::format("{}: it repeats line {}", LineOf(path, line), earlier.line),
                   "remove one of the two"};
    }
    declarations.push_back(*std::move(declaration));
  }
  return declarations;
}

Result<size_t> Declare(const std::string& path, const std::vector<Declaration>& declarations,
                       Jobs& jobs, const std::stop_token& stop) {
  Declarer declarer(path, declarations, jobs);
  std::string last_cause;
  for (Backoff backoff;;) {
    const Status done = declarer.CreateMissing(stop);
    if (done) return declarer.Report();
    if (!done.error().stopped() &&
        std::exchange(last_cause, done.error().cause) != done.error().cause)
      LogWarning(done.error().In("retrying"));
    TM_TRY(Sleep(backoff.Next(), stop));
  }
}

}  // namespace tidemark::server
