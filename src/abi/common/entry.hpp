// The headers that all generated entry points use.
#pragma once

#include "abi/common/arrays.hpp"
#include "abi/common/buffers.hpp"
#include "abi/common/errors.hpp"
#include "abi/common/handles.hpp"
#include "abi/common/scalars.hpp"
#include "abi/common/status.hpp"
#include "api/call_scope.hpp"
