/* mini-sum N: adds the numbers from 1 to N, in blocks of lanes as a GPU would. */

#include <stdio.h>
#include <stdlib.h>

enum { LANES = 64 };

static long kernel(long block, long count) {
  long sum = 0;
  for (long lane = 0; lane < LANES; lane++) {
    long number = block * LANES + lane + 1;
    if (number <= count)
      sum += number;
  }
  return sum;
}

static long launch(long count) {
  long blocks = (count + LANES - 1) / LANES;
  long sum = 0;
  for (long block = 0; block < blocks; block++)
    sum += kernel(block, count);
  return sum;
}

int main(int argc, char **argv) {
  long count = argc > 1 ? atol(argv[1]) : 0;
  long sum = launch(count), expected = count * (count + 1) / 2;
  if (sum != expected) {
    fprintf(stderr, "error: the device's sum is %ld, but the host's is %ld\n", sum, expected);
    return EXIT_FAILURE;
  }
  printf("%ld\n", sum);
  return EXIT_SUCCESS;
}
