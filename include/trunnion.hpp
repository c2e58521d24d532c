// Trunnion for C++17 and later: ownership, lambdas and exceptions over trunnion.h.
// SPDX-License-Identifier: Apache-2.0
//
// Include this file, and none of its parts. Nothing in trunnion::detail is public. A function that fails
// throws trunnion::Error, unless it says otherwise. What trunnion.h says of threads holds here too.
#pragma once

#include "trunnion/client.hpp"
#include "trunnion/server.hpp"
