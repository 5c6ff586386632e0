#ifdef GAIT
#include "player.h"

#include <avr/pgmspace.h>
#include <string.h>

#include "gait.h"

_Static_assert(GAIT_FORMAT == 1, "this gait.h is from a newer robotrl; update the firmware");
#ifdef GAIT_CHANNELS
_Static_assert(GAIT_CHANNELS <= CHANNELS, "this gait.h has channels over 12; add I2C=1");
#endif

enum { SECOND = 50 };

uint8_t player_wanted(uint8_t pressed, uint8_t armed) {
    // The button must be up, down and up again, each for a second. Anything else starts over.
    static uint8_t stage, frames;
    uint8_t expected = stage == 1;
    if (armed) {
        stage = frames = 0;
    } else if (!pressed == !expected) {
        if (frames < SECOND) frames++;
    } else {
        stage = frames == SECOND ? stage + 1 : 0;
        frames = 0;
    }
    if (stage < 2 || frames < SECOND) return 0;
    stage = frames = 0;
    return 1;
}

void player_limits(Channel channels[CHANNELS]) {
    memset(channels, 0, CHANNELS * sizeof *channels);
    for (uint8_t n = 0; n < GAIT_JOINTS; n++) {
        const uint16_t *joint = gait_joints[n];
        Stride stride = joint[3] < (Stride)~0U ? joint[3] : (Stride)~0U;
        channels[joint[0] - 1] = (Channel){joint[1], joint[2], pgm_read_word(&gait_pulses[0][n]), stride};
    }
}

uint8_t player_goals(uint16_t frame, uint16_t goals[CHANNELS]) {
    if (frame >= GAIT_FRAMES) return 0;
    for (uint8_t n = 0; n < GAIT_JOINTS; n++) goals[gait_joints[n][0] - 1] = pgm_read_word(&gait_pulses[frame][n]);
    return 1;
}
#endif
