/* Starts QEMU's MPS2 AN386, a Cortex-M4 board, and sends standard output to its first UART. */
#include "board.h"

#include <stdio.h>
#include <string.h>

#define REGISTER(address) (*(volatile uint32_t*)(address))
#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_DIVIDER REGISTER(0x40004010)
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define SYSTICK_VALUE REGISTER(0xE000E018)
#define RESET_CONTROL REGISTER(0xE000ED0C)

enum { CLOCK_HZ = 25000000, BAUD = 115200, MOST_TICKS = 0xFFFFFF };
enum { UART_IS_FULL = 1, UART_TRANSMITS = 1, SYSTICK_ON_CORE_CLOCK = 5, RESET_NOW = 0x05FA0004 };

/* From board.ld. */
extern char data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

int main(void);

/* Newlib's printf ends here. */
int _write(int file, const char* bytes, int count) {
  (void)file;
  for (int i = 0; i < count; ++i) {
    while (UART_STATE & UART_IS_FULL) continue;
    UART_DATA = (uint8_t)bytes[i];
  }
  return count;
}

uint32_t board_nanoseconds(void) {
  return ((0 - SYSTICK_VALUE) & MOST_TICKS) * (1000000000 / CLOCK_HZ);
}

/* A reset ends the emulator. */
static void stop(void) {
  for (;;) RESET_CONTROL = RESET_NOW;
}

void start(void) {
  memcpy(data_start, data_image, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  UART_DIVIDER = CLOCK_HZ / BAUD;
  UART_CONTROL = UART_TRANSMITS;
  SYSTICK_RELOAD = MOST_TICKS;
  SYSTICK_CONTROL = SYSTICK_ON_CORE_CLOCK;
  main();
  fflush(stdout);
  stop();
}

__attribute__((section(".vectors"), used)) static const struct {
  char* stack;
  void (*reset)(void), (*non_maskable)(void), (*fault)(void);
} vectors = {stack_top, start, stop, stop};
