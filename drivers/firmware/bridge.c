// The robotrl bridge. It sends pulses only while armed, and only within the limits that it was armed with.
// It disarms on RELEASE, on the stop button, and when no goal has come for half a second. Goals never arm it.
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/wdt.h>
#include <string.h>

#include "boards.h"
#include "imu.h"
#include "inputs.h"
#include "link.h"
#include "player.h"
#include "pulses.h"

#ifdef I2C
enum { VERSION = 2 };
#else
enum { VERSION = 1 };
#endif
enum { TIMEOUT_FRAMES = 25, LED = 5 };
enum { BOOTED, ARMED, RELEASED, TIMED_OUT, BUTTON, REFUSED, LOST_BOARD };

static Channel channels[CHANNELS];
static uint16_t goals[CHANNELS];
static uint8_t power = BOOTED, quiet_frames, playing;

static void disarm(uint8_t cause) {
    playing = 0;
    power = cause;
    PORTB &= ~_BV(LED);
    for (uint8_t n = 0; n < CHANNELS; n++) pulses_set(n, 0);
}

static void arm(const void *limits) {
    memcpy(channels, limits, sizeof channels);
    for (uint8_t n = 0; n < CHANNELS; n++) {
        const Channel *c = &channels[n];
        uint8_t ordered = SHORTEST_US <= c->least && c->least <= c->width && c->width <= c->most;
        if (c->most && !(ordered && c->most <= LONGEST_US && c->stride)) {
            disarm(REFUSED);
            return;
        }
#ifdef I2C
        if (c->most && n >= PINS && !(boards_found >> n / BOARD_CHANNELS & 1)) {
            disarm(LOST_BOARD);
            return;
        }
#endif
        goals[n] = c->width;
    }
    power = ARMED;
    quiet_frames = 0;
    PORTB |= _BV(LED);
}

// The channels after the last that is used may be left out, which saves time on the wire.
static void take_goals(const Frame *frame) {
    if (!frame->length || frame->length % 2 || frame->length > sizeof goals) return;
    memcpy(goals, frame->payload, frame->length);
    quiet_frames = 0;
}

static void report(uint8_t number) {
    struct {
        uint8_t version, power;
        int32_t encoder;
        uint16_t analogue[ANALOGUE_PINS];
#ifdef I2C
        uint8_t devices;
        ImuTotals imu;
#endif
    } status = {.version = VERSION, .power = power, .encoder = inputs_encoder()};
#ifdef I2C
    status.devices = boards_found | imu_found << BOARDS;
    status.imu = imu_totals;
#endif
    memcpy(status.analogue, inputs_analogue, sizeof status.analogue);
    link_send(number, STATUS, &status, sizeof status);
}

static void obey(const Frame *frame) {
    if (frame->kind == POLL) report(frame->number);
    if (frame->kind == RELEASE) disarm(RELEASED);
    if (playing) return;
    if (frame->kind == ARM && frame->length == sizeof channels && power != BUTTON) arm(frame->payload);
    if (frame->kind == GOALS && power == ARMED) take_goals(frame);
}

// Once a frame, each pulse moves toward its goal by at most its stride.
static void slew(void) {
    if (++quiet_frames > TIMEOUT_FRAMES) {
        disarm(TIMED_OUT);
        return;
    }
    for (uint8_t n = 0; n < CHANNELS; n++) {
        Channel *c = &channels[n];
        uint16_t goal = goals[n] < c->least ? c->least : goals[n] > c->most ? c->most : goals[n];
        uint16_t gap = goal > c->width ? goal - c->width : c->width - goal;
        uint16_t step = gap < c->stride ? gap : c->stride;
        c->width = goal > c->width ? c->width + step : c->width - step;
        pulses_set(n, c->most ? c->width : 0);
    }
}

// Once a frame. A stored gait passes through the same limits as a computer's goals.
static void play(void) {
#ifdef GAIT
    static uint16_t frame;
    if (player_wanted(inputs_button(), power == ARMED)) {
        Channel limits[CHANNELS];
        player_limits(limits);
        arm(limits);
        playing = power == ARMED;
        frame = 0;
    }
    if (playing) quiet_frames = 0;
    if (playing && !player_goals(frame++, goals)) disarm(RELEASED);
#endif
}

// The boards get the widths that the pins got in this frame. The IMU is read in every slot.
static void serve_i2c(uint8_t new_frame) {
#ifdef I2C
    static uint8_t slot_seen;
    if (new_frame && power == ARMED && !boards_pulse(channels)) disarm(LOST_BOARD);
    if (new_frame && power != ARMED) boards_rest();
    uint8_t slots = pulses_slot - slot_seen;
    slot_seen += slots;
    if (slots) imu_service(slots);
#endif
    (void)new_frame;
}

int main(void) {
    MCUSR = 0;
    wdt_enable(WDTO_120MS);  // if this loop ever hangs, the reset ends the pulses
    DDRB |= _BV(LED);
#ifdef I2C
    boards_start();  // first, since they may have pulsed on through a reset
#endif
    inputs_start();
    link_start();
    pulses_start();
    sei();
    for (uint8_t frame_seen = pulses_frame;;) {
        wdt_reset();
        inputs_service();
        if (inputs_button()) disarm(BUTTON);
        const Frame *frame = link_service(pulses_slot);
        if (frame) obey(frame);
        uint8_t new_frame = frame_seen != pulses_frame;
        if (new_frame) {
            frame_seen = pulses_frame;
            play();
            if (power == ARMED) slew();
        }
        serve_i2c(new_frame);
    }
}
