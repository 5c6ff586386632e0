// Servo pulses every 20 ms. Channels 1 to 9 are pins D4 to D12, and 10 to 12 are A3 to A5, unless I²C has those.
#pragma once
#include <stdint.h>

#ifdef I2C
enum { CHANNELS = 32, PINS = 9 };
typedef uint8_t Stride;  // so that every channel's limits fit one frame
#else
enum { CHANNELS = 12, PINS = 12 };
typedef uint16_t Stride;
#endif
enum { SLOTS_PER_FRAME = 6, SHORTEST_US = 500, LONGEST_US = 2500 };

typedef struct {
    uint16_t least, most, width;  // µs; `most` is zero for a channel that is not used
    Stride stride;
} Channel;

void pulses_start(void);

// Zero sends none. A pulse that has begun keeps its width: a clipped one would jerk the servo.
void pulses_set(uint8_t channel, uint16_t width_us);

// Count slots of 3.33 ms, and frames of 20 ms. Both wrap.
extern volatile uint8_t pulses_slot, pulses_frame;
