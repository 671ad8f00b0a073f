#include <stdio.h>

#include "ring.h"

static int failures;

#define EXPECT(condition) \
    if (!(condition)) { \
        printf("<failure><![CDATA[%s:%d: %s]]></failure>", __FILE__, __LINE__, #condition); \
        failures++; \
        return; \
    }

#define RUN(test) \
    printf("<testcase name=\"%s\" file=\"%s\">", #test, __FILE__); \
    test(&(struct ring){0}); \
    puts("</testcase>")

static void pops_in_order(struct ring *ring)
{
    ring_push(ring, 'a');
    ring_push(ring, 'b');
    EXPECT(ring_pop(ring) == 'a');
    EXPECT(ring_pop(ring) == 'b');
    EXPECT(ring_pop(ring) == -1);
}

static void wraps_around(struct ring *ring)
{
    for (int byte = 0; byte < 3 * RING_SIZE; byte++) {
        ring_push(ring, byte);
        EXPECT(ring_pop(ring) == byte);
    }
}

static void fills_up(struct ring *ring)
{
    int pushed = 0;
    while (ring_push(ring, 'x'))
        pushed++;
    EXPECT(pushed == RING_SIZE);
}

int main(void)
{
    puts("<testsuite name=\"ring\">");
    RUN(pops_in_order);
    RUN(wraps_around);
    RUN(fills_up);
    puts("</testsuite>");
    return failures > 0;
}
