#include "ring.h"

bool ring_push(struct ring *ring, unsigned char byte)
{
    if (ring->length == RING_SIZE)
        return false;
    ring->data[(ring->start + ring->length) % RING_SIZE] = byte;
    ring->length++;
    return true;
}

/* The oldest byte, or -1 when there is none. */
int ring_pop(struct ring *ring)
{
    if (ring->length == 0)
        return -1;
    int byte = ring->data[ring->start];
    ring->start = (ring->start + 1) % RING_SIZE;
    ring->length--;
    return byte;
}
