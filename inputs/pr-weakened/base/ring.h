/* A queue of bytes in a fixed buffer. */
#include <stdbool.h>
#include <stddef.h>

#define RING_SIZE 8

struct ring {
    unsigned char data[RING_SIZE];
    size_t start, length;
};

bool ring_push(struct ring *ring, unsigned char byte);
int ring_pop(struct ring *ring);
