#pragma once

#include <exception>
#include <string>

#include "base/error.h"

namespace tidemark {

// The standard library throws when memory or threads run out. This makes that an error of
// `function`, which returns a Result, so that it ends one feed or connection and not the process.
template <typename Function>
auto Contained(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::exception& problem) {
    return Error{std::string("the process is out of memory or threads: ") + problem.what(),
                 "do less at once, or give it more of them", Retry::kWithBackoff,
                 ErrorKind::kExhausted};
  }
}

}  // namespace tidemark
