/* What the application needs from the board, beside printf on its serial line. */
#pragma once
#include <stdint.h>

/* Counts up, and wraps around after two thirds of a second. */
uint32_t board_nanoseconds(void);
