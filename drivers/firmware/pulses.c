// Twelve long pulses do not fit one after another in a frame, so each of six slots holds two. The shorter
// begins first, which keeps all four edges apart: none has to wait for another's interrupt.
#include "pulses.h"

#include <avr/interrupt.h>
#include <avr/io.h>
#include <util/atomic.h>

// The timer ticks twice a microsecond. One slot takes what the division leaves over.
#define FRAME_TICKS 40000U
#define SLOT_TICKS (FRAME_TICKS / SLOTS_PER_FRAME)
#define IDLE_TICKS 2000U
#define APART_TICKS 80U

typedef struct {
    volatile uint8_t *port;
    uint8_t mask;
} Pin;

typedef struct {
    Pin pin;
    uint16_t ticks_to_next;
} Edge;

// Writing a one to a PIN register toggles that output, so both edges take the same time.
static const Pin pins[2 * SLOTS_PER_FRAME] = {
    {&PIND, _BV(4)}, {&PIND, _BV(5)}, {&PIND, _BV(6)}, {&PIND, _BV(7)}, {&PINB, _BV(0)}, {&PINB, _BV(1)},
    {&PINB, _BV(2)}, {&PINB, _BV(3)}, {&PINB, _BV(4)}, {&PINC, _BV(3)}, {&PINC, _BV(4)}, {&PINC, _BV(5)},
};
static volatile uint16_t widths[2 * SLOTS_PER_FRAME];
static Edge edges[4] = {[3] = {{&PIND, 0}, SLOT_TICKS}};
volatile uint8_t pulses_slot, pulses_frame;

static Pin pin_of(uint8_t channel) { return (Pin){pins[channel].port, widths[channel] ? pins[channel].mask : 0}; }

static uint16_t width_of(uint8_t channel) { return widths[channel] ? widths[channel] : IDLE_TICKS; }

static inline void plan_slot(void) {
    static uint8_t slot;
    uint8_t shorter = slot, longer = slot + SLOTS_PER_FRAME;
    if (width_of(shorter) > width_of(longer)) {
        shorter = longer;
        longer = slot;
    }
    uint16_t least = width_of(shorter), most = width_of(longer);
    uint16_t length = SLOT_TICKS + (slot ? 0 : FRAME_TICKS % SLOTS_PER_FRAME);
    edges[0] = (Edge){pin_of(shorter), APART_TICKS};
    edges[1] = (Edge){pin_of(longer), least - APART_TICKS};
    edges[2] = (Edge){edges[0].pin, APART_TICKS + most - least};
    edges[3] = (Edge){edges[1].pin, length - APART_TICKS - most};
    pulses_slot++;
    if (++slot == SLOTS_PER_FRAME) {
        slot = 0;
        pulses_frame++;
    }
}

ISR(TIMER1_COMPA_vect) {
    static uint8_t next = 3;
    *edges[next].pin.port = edges[next].pin.mask;
    OCR1A += edges[next].ticks_to_next;
    next = (next + 1) % 4;
    if (!next) plan_slot();
}

void pulses_start(void) {
    DDRD |= 0xF0;
    DDRB |= 0x1F;
    if (PINS > 9) DDRC |= 0x38;
    TCCR1A = 0;
    TCCR1B = _BV(CS11);
    OCR1A = TCNT1 + 1000;
    TIMSK1 = _BV(OCIE1A);
}

void pulses_set(uint8_t channel, uint16_t width_us) {
    if (channel >= PINS) return;
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) { widths[channel] = 2 * width_us; }
}
