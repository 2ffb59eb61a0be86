/* Stands in for a GPU test: it sums a wavefront's lanes as a kernel would, but on the CPU. */

#include <stdio.h>
#include <stdlib.h>

int main(void) {
    const char *device = getenv("ROCR_VISIBLE_DEVICES");
    if (device == NULL) {
        puts("no device was reserved");
        return 1;
    }

    int lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = lane + 1;
    for (int stride = LANES / 2; stride > 0; stride /= 2)
        for (int lane = 0; lane < stride; lane++)
            lanes[lane] += lanes[lane + stride];

    int expected = LANES * (LANES + 1) / 2;
    printf("device %s: %d lanes sum to %d, expected %d\n", device, LANES, lanes[0], expected);
    return lanes[0] != expected;
}
