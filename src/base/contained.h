#pragma once

#include "base/error.h"

namespace tidemark {

// The error for the exception that is being handled.
Error CurrentException();

// Calls `function`, which returns a Result, and turns any exception into an Error. Every thread's
// work runs inside this call, so that an exception ends one feed or connection and not the process.
template <typename Function>
auto Contained(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (...) {
    return CurrentException();
  }
}

}  // namespace tidemark
