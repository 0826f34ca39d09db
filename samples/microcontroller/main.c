/* Classifies one picture with the emitted network. */
#include <stdio.h>

#include "board.h"
#include "net.h"
#include "picture.h"

static int8_t scores[NET_OUTPUT_SIZE];
static int32_t workspace[NET_WORKSPACE_BYTES / sizeof(int32_t)];

int main(void) {
  const uint32_t start = board_nanoseconds();
  net_run(picture_input, scores, workspace);
  const uint32_t taken = board_nanoseconds() - start;

  int best = 0;
  for (int i = 1; i < NET_OUTPUT_SIZE; ++i) {
    if (scores[i] > scores[best]) best = i;
  }
  /* The emulator is told to run one instruction in each nanosecond. */
  printf("The best class is %d, after %lu instructions.\n", best, (unsigned long)taken);
  return 0;
}
