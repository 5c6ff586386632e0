#include "link.h"

#include <avr/interrupt.h>
#include <avr/io.h>
#include <string.h>
#include <util/crc16.h>

enum { FIRST = 0xA5, SECOND = 0x5A, OVERHEAD = 7, ABANDON_SLOTS = 4 };

static volatile uint8_t ring[256], ring_in;
static uint8_t ring_out, heard_at;
static uint8_t outgoing[64], out_size, out_at;

ISR(USART_RX_vect) { ring[ring_in++] = UDR0; }

void link_start(void) {
    UCSR0A = _BV(U2X0);
    UBRR0 = 16;  // 115200 baud, as nearly as 16 MHz allows
    UCSR0C = _BV(UCSZ01) | _BV(UCSZ00);
    UCSR0B = _BV(RXEN0) | _BV(TXEN0) | _BV(RXCIE0);
}

static uint16_t crc(const uint8_t *bytes, uint8_t count) {
    uint16_t sum = 0;
    while (count--) sum = _crc_xmodem_update(sum, *bytes++);
    return sum;
}

static uint8_t peek(uint8_t offset) { return ring[(uint8_t)(ring_out + offset)]; }

void link_pump(void) {
    if (out_at < out_size && (UCSR0A & _BV(UDRE0))) UDR0 = outgoing[out_at++];
}

const Frame *link_service(uint8_t now) {
    static Frame frame;
    static uint8_t seen;
    link_pump();

    uint8_t end = ring_in, waiting = end - ring_out;
    if (end != seen) {
        seen = end;
        heard_at = now;
    }
    if (!waiting) return 0;
    uint8_t plausible = peek(0) == FIRST && (waiting < 2 || peek(1) == SECOND) && (waiting < 3 || peek(2) <= MAX_PAYLOAD);
    if (plausible && (waiting < 3 || waiting < OVERHEAD + peek(2))) {
        if ((uint8_t)(now - heard_at) < ABANDON_SLOTS) return 0;
    } else if (plausible) {
        uint8_t size = 3 + peek(2), *bytes = (uint8_t *)&frame;
        for (uint8_t at = 0; at < size; at++) bytes[at] = peek(2 + at);
        if (crc(bytes, size) == (peek(2 + size) | (uint16_t)peek(3 + size) << 8)) {
            ring_out += size + 4;
            return &frame;
        }
    }
    ring_out++;  // a real frame may begin inside a damaged one
    return 0;
}

void link_send(uint8_t number, uint8_t kind, const void *payload, uint8_t length) {
    if (out_at < out_size) return;
    const uint8_t head[] = {FIRST, SECOND, length, number, kind};
    memcpy(outgoing, head, sizeof head);
    memcpy(outgoing + sizeof head, payload, length);
    uint16_t sum = crc(outgoing + 2, 3 + length);
    memcpy(outgoing + sizeof head + length, &sum, sizeof sum);
    out_size = OVERHEAD + length;
    out_at = 0;
}
