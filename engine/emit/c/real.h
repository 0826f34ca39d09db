/* Stands in for the head of an emitted file, so that the kernels compile and lint on their own.
 *
 * The emitter copies the definitions that a network needs out of these files. Each starts after a
 * blank line with a comment that opens with its name and a colon, and uses only those before it. */
#include <math.h>
#include <stdint.h>

typedef float real;
#define MATH(function) function##f
