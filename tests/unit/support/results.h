#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <ostream>
#include <stdexcept>
#include <string>

#include "base/error.h"
#include "base/timestamp.h"

namespace tidemark {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// The value of `result`. An error ends the test as a failure.
template <typename T>
T Must(Result<T> result) {
  if (!result) throw std::runtime_error("unexpected error: " + result.error().cause);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

// The error of `result`. A success ends the test as a failure.
template <typename T>
Error ErrorOf(const Result<T>& result) {
  if (result) throw std::runtime_error("expected an error");
  return result.error();
}

// All that the user would read about `result`.
template <typename T>
std::string Said(const Result<T>& result) {
  return result ? "(no error)" : result.error().cause + "\n" + result.error().remedy;
}

inline void PrintTo(const Timestamp& timestamp, std::ostream* out) { *out << timestamp.ToString(); }

}  // namespace tidemark
