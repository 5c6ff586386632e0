#ifdef I2C
#include "boards.h"

#include <avr/io.h>

#include "i2c.h"

enum { FIRST = 0x40, OE = 3 };
enum { MODE1 = 0x00, LED0_ON_L = 0x06, ALL_LED_OFF_H = 0xFD, PRE_SCALE = 0xFE };
enum { AUTO_INCREMENT = 0x20, SLEEP = 0x10, RESTART = 0x80, FULL_OFF = 0x10 };
enum { DIVIDER = 122, MHZ = 25 };  // 4096 counts then take 19.99 ms

uint8_t boards_found;
static uint8_t resting;

void boards_start(void) {
    PORTC |= _BV(OE);
    DDRC |= _BV(OE);
    i2c_start();
    boards_rest();
}

static uint8_t running(uint8_t device) {
    uint8_t mode;
    return i2c_read(device, MODE1, &mode, 1) && (mode & ~RESTART) == AUTO_INCREMENT;
}

void boards_rest(void) {
    uint8_t found = 0;
    for (uint8_t n = 0; n < BOARDS; n++) {
        uint8_t device = FIRST + n, divider;
        if (!i2c_write(device, ALL_LED_OFF_H, FULL_OFF)) continue;
        if (running(device) && i2c_read(device, PRE_SCALE, &divider, 1) && divider == DIVIDER - 1) {
            found |= 1 << n;
        } else {
            // The divider can be set only while it sleeps. It counts as found once that has been read back.
            i2c_write(device, MODE1, SLEEP | AUTO_INCREMENT);
            i2c_write(device, PRE_SCALE, DIVIDER - 1);
            i2c_write(device, MODE1, AUTO_INCREMENT);
        }
    }
    boards_found = found;
    // A frame later, so that no pulse is clipped, which would jerk its servo.
    if (resting) PORTC |= _BV(OE);
    resting = 1;
}

uint8_t boards_pulse(const Channel channels[CHANNELS]) {
    for (uint8_t n = 0; n < BOARDS; n++) {
        const Channel *c = &channels[n * BOARD_CHANNELS];
        if (!(boards_found >> n & 1)) continue;
        uint8_t fine = running(FIRST + n) && i2c_begin(FIRST + n, LED0_ON_L);
        for (uint8_t at = 0; fine && at < BOARD_CHANNELS; at++) {
            // Each pulse begins a little after the last, so that the servos do not all draw at once.
            uint16_t on = 128 * at, counts = (c[at].width * (uint16_t)MHZ + DIVIDER / 2) / DIVIDER;
            uint16_t off = c[at].most ? on + counts : FULL_OFF << 8;
            fine = i2c_byte(on) && i2c_byte(on >> 8) && i2c_byte(off) && i2c_byte(off >> 8);
        }
        i2c_end();
        if (!fine) return 0;
    }
    resting = 0;
    PORTC &= ~_BV(OE);
    return 1;
}
#endif
