// PCA9685 boards at 0x40 and 0x41, for channels 1 to 16 and 17 to 32. They go on pulsing by themselves, so they
// are also switched by their OE pin, from A3: that works with the I²C bus dead.
#pragma once
#include <stdint.h>

#include "pulses.h"

enum { BOARDS = 2, BOARD_CHANNELS = 16 };

extern uint8_t boards_found;  // a bit for each

void boards_start(void);

// Call once a frame while armed. False if a board that was found has rebooted, or does not answer.
uint8_t boards_pulse(const Channel channels[CHANNELS]);

// Call once a frame while not armed. It ends the pulses, and looks for the boards.
void boards_rest(void);
