#include <sys/resource.h>
#include <unistd.h>

#include <array>

#include "base/log.h"
#include "cli/commands.h"
#include "server/server.h"
#include "verify/cutover.h"
#include "web/site.h"

namespace tidemark::cli {
namespace {

using namespace std::chrono_literals;

// Reads a flag's value with `parse`, and refuses one below `least`.
template <typename T>
Result<T> AtLeast(Result<T> (*parse)(std::string_view), std::string_view flag,
                  const std::string& text, std::string_view least) {
  Result<T> value = parse(text);
  if (!value) return value.error().In(flag);
  if (*value >= *parse(least)) return value;
  return Error{fmt::format("{} is too low", flag), fmt::format("give at least {}", least)};
}

Result<server::InstanceOptions> InstanceOptionsOf(const Arguments& arguments) {
  server::InstanceOptions options{.state = arguments.state,
                                  .files_dir = arguments.files_dir,
                                  .source = arguments.source,
                                  .shards = arguments.shards,
                                  .feeds = arguments.feeds,
                                  .cut_over = std::bind_front(verify::CutOver, arguments.source)};
  if (arguments.source.empty() && !arguments.shards.empty()) {
    return Error{"--shard adds to a SOURCE, and there is none", "give the first shard as SOURCE"};
  }
  if (arguments.source.empty() && !arguments.cluster.empty()) {
    return Error{"the embedded store belongs to one machine, so workers cannot share its feeds",
                 "give a PostgreSQL as SOURCE, or remove --cluster"};
  }
  if (!arguments.cluster.empty()) {
    const char* key = secure_getenv("TIDEMARK_CLUSTER_KEY");
    TM_ASSIGN(
        options.cluster,
        cluster::Config::Parse(arguments.cluster,
                               key == nullptr ? std::nullopt : std::optional<std::string>(key)));
  }
  const Arguments usual;
  if (!arguments.source.empty() && arguments.range_size != usual.range_size)
    return Error{"--range-size is for the embedded store", "remove it, or leave out SOURCE"};
  if (arguments.source.empty() && arguments.max_log != usual.max_log)
    return Error{"--max-log is for PostgreSQL's change log", "remove it, or give a SOURCE"};
  if (!arguments.cluster.empty() && arguments.retention != usual.retention) {
    return Error{"a worker keeps no history, since its jobs may move to another",
                 "remove --retention"};
  }
  store::StoreOptions& store = options.store;
  TM_ASSIGN(options.limits,
            Limits::Parse(arguments.max_memory, arguments.max_disk, arguments.max_log));
  TM_ASSIGN(store.retention, AtLeast(ParseDuration, "--retention", arguments.retention,
                                     arguments.source.empty() ? "100ms" : "0s"));
  options.retention = store.retention;
  TM_ASSIGN(store.range_bytes, AtLeast(ParseBytes, "--range-size", arguments.range_size, "64KB"));
  TM_ASSIGN(store.sql_memory_bytes,
            AtLeast(ParseBytes, "--max-sql-memory", arguments.max_sql_memory, "8MB"));
  return options;
}

// Fills in every option except the password.
Result<server::ServerOptions> ServerOptionsOf(const Arguments& arguments,
                                              const server::Listener& listener) {
  server::ServerOptions options{.connections_max = arguments.max_connections};
  TM_ASSIGN(options.stall_timeout,
            AtLeast(ParseDuration, "--stall-timeout", arguments.stall_timeout, "100ms"));
  options.login.timeout = std::min(options.login.timeout, options.stall_timeout);
  options.login.requires_tls = !listener.is_loopback() && !arguments.insecure;
  if (arguments.tls_cert.empty() != arguments.tls_key.empty()) {
    return Error{"--tls-cert and --tls-key go together", "give both"};
  }
  if (!arguments.tls_cert.empty()) {
    TM_ASSIGN(options.login.tls, server::TlsContext::Watch(arguments.tls_cert, arguments.tls_key));
  } else if (options.login.requires_tls) {
    return Error{fmt::format("{} is not loopback, so rows would cross the network unencrypted",
                             listener.host()),
                 "give --tls-cert and --tls-key, or --insecure"};
  }
  return options;
}

// Each connection and each of the store's files takes a file descriptor, and the usual soft limit
// is only 1024.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Returns the address for SHOW WORKERS. A wildcard host identifies no machine, so the machine's
// name replaces it.
std::string ReachableAddress(const server::Listener& listener) {
  std::array<char, 256> name{};
  const bool is_wildcard = listener.host() == "0.0.0.0" || listener.host() == "::";
  const bool has_name = is_wildcard && gethostname(name.data(), name.size() - 1) == 0;
  return fmt::format("{}:{}", has_name ? name.data() : listener.host(), listener.port());
}

Result<std::optional<server::Listener>> BindHttp(const std::string& address) {
  if (address == kNoHttp) return std::optional<server::Listener>();
  TM_ASSIGN(server::Listener listener,
            server::Listener::Bind(address.empty() ? kUsualHttp : address, "--http"));
  return std::optional(std::move(listener));
}

struct Web {
  std::optional<web::Site> site;
  std::optional<web::HttpServer> http;

  Status Start(server::Listener listener, const Arguments& arguments, server::Instance& instance,
               const server::LoginRules& login, const std::stop_token& stop) {
    const Reloaded<server::TlsContext>& tls = login.tls;
    const bool requires_tls = !listener.is_loopback() && !arguments.insecure;
    TM_TRY(listener.Listen());
    if (requires_tls && !tls) {
      LogInfo(
          "metrics are at http://{}/metrics; off loopback, the console needs --tls-cert or "
          "--insecure",
          listener.address());
    } else {
      LogInfo("the console is at {}://{}/", tls ? "https" : "http", listener.address());
    }
    site.emplace(instance, web::Access{login.password, requires_tls});
    http.emplace(std::move(listener), tls, std::bind_front(&web::Site::Answer, &*site), stop);
    return {};
  }
};

Status ServeUntil(const Arguments& arguments, const std::stop_token& stop) {
  RaiseDescriptorLimit();
  server::UseDeepStacks();
  TM_ASSIGN(server::InstanceOptions instance_options, InstanceOptionsOf(arguments));
  TM_ASSIGN(server::Listener listener, server::Listener::Bind(arguments.listen));
  TM_ASSIGN(server::ServerOptions options, ServerOptionsOf(arguments, listener));
  TM_ASSIGN(auto http_listener, BindHttp(arguments.http));
  instance_options.address = ReachableAddress(listener);
  const char* given = secure_getenv("TIDEMARK_PASSWORD");
  if (given != nullptr && *given == '\0')
    return Error{"TIDEMARK_PASSWORD is empty", "give it a value, or unset it"};

  TM_ASSIGN(const auto instance, server::Instance::Open(instance_options, stop));
  TM_ASSIGN(options.login.password, server::WatchPassword(given, arguments.state));
  TM_TRY(listener.Listen());
  Web pages;
  if (http_listener)
    TM_TRY(pages.Start(*std::move(http_listener), arguments, *instance, options.login, stop));
  LogInfo("ready; connect with: {}",
          server::PsqlCommand(listener, given != nullptr ? "" : arguments.state));
  server::Server(*instance, std::move(options)).Run(listener, stop);
  LogInfo("stopping, on a signal");
  return {};
}

}  // namespace

ExitStatus Serve(const Arguments& arguments, const std::stop_token& stop) {
  const Status served = ServeUntil(arguments, stop);
  return served || served.error().stopped() ? kExitOk : Report(served.error(), kExitRefused);
}

}  // namespace tidemark::cli
