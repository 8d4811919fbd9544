// Which allocation holds an address, and when memory is freed. What is not certain is not known.
#pragma once

#include "util/compiler.h"
