#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"

namespace tidemark::cli {

enum ExitStatus : uint8_t {
  kExitOk = 0,       // Finished, or an endless feed was stopped by a signal.
  kExitFailed = 1,   // The feed failed, or a bounded one was interrupted.
  kExitRefused = 2,  // Nothing was started.
};

inline constexpr const char* kUsualHttp = "127.0.0.1:8080";  // The default of serve's --http.
inline constexpr const char* kNoHttp = "off";

// The command line. Each command reads the members that it has flags for.
struct Arguments {
  std::string source;
  std::vector<std::string> shards;  // The shards after the first, which is SOURCE.
  std::string statement;
  std::string connector;
  std::vector<std::string> targets;
  std::vector<std::string> with;
  std::string state = "./tidemark-data";
  std::string max_memory = "256MB";
  std::string max_disk = "10GB";
  std::string max_log = "10GB";
  std::string slot;
  bool orphans = false;
  bool remove = false;
  std::string log_format = "text";

  std::string listen = "127.0.0.1:26257";
  std::string http;
  std::string feeds;
  std::string cluster;
  std::string files_dir;
  std::string tls_cert;
  std::string tls_key;
  bool insecure = false;
  std::string retention = "4h";
  std::string range_size = "64MB";
  std::string max_sql_memory = "2GB";
  size_t max_connections = 100;
  std::string stall_timeout = "1h";
  std::string duration;
  std::string wait = "2m";

  // SOURCE, and then the other shards.
  std::vector<std::string> sources() const {
    std::vector<std::string> all = shards;
    all.insert(all.begin(), source);
    return all;
  }
};

ExitStatus Tail(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Run(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Drop(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Check(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Guard(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Serve(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Verify(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Cutover(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Import(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Demo(const Arguments& arguments, const std::stop_token& stop);

// Prints `error` with its remedy on stderr, and returns `status`.
inline ExitStatus Report(const Error& error, ExitStatus status) {
  LogFailure(error);
  return status;
}

}  // namespace tidemark::cli
