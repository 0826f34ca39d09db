#pragma once
#include <cstdlib>
#define TUNE(name, value)                                                             \
  ([] {                                                                               \
    static const int64_t v = getenv("T_" #name) ? atol(getenv("T_" #name)) : (value); \
    return v;                                                                         \
  }())
