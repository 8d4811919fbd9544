#include "checker/allocations.h"
