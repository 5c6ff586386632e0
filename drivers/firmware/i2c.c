#ifdef I2C
#include "i2c.h"

#include <avr/io.h>
#include <util/delay.h>
#include <util/twi.h>

#include "link.h"

enum { SDA = 4, SCL = 5, PATIENCE = 250 };  // turns of a wait: many times a byte's 23 µs

void i2c_start(void) {
    // A device that was cut off in mid-byte holds SDA low until it has had its clocks.
    TWCR = 0;
    for (uint8_t n = 0; n < 9; n++) {
        PORTC &= ~_BV(SCL);
        DDRC |= _BV(SCL);
        _delay_us(5);
        DDRC &= ~_BV(SCL);
        PORTC |= _BV(SDA) | _BV(SCL);
        _delay_us(5);
    }
    TWBR = 12;
    TWCR = _BV(TWEN);
}

// Returns the status. It never waits for long, so a stuck bus cannot keep the bridge from stopping.
static uint8_t step(uint8_t control) {
    TWCR = _BV(TWINT) | _BV(TWEN) | control;
    for (uint8_t turns = PATIENCE; turns; turns--) {
        link_pump();
        if (TWCR & _BV(TWINT)) return TW_STATUS;
    }
    i2c_start();
    return TW_BUS_ERROR;
}

static uint8_t address(uint8_t byte) {
    uint8_t status = step(_BV(TWSTA));
    if (status != TW_START && status != TW_REP_START) return 0;
    TWDR = byte;
    status = step(0);
    return status == TW_MT_SLA_ACK || status == TW_MR_SLA_ACK || status == TW_MT_DATA_ACK;  // the last is simavr's
}

uint8_t i2c_byte(uint8_t byte) {
    TWDR = byte;
    return step(0) == TW_MT_DATA_ACK;
}

uint8_t i2c_begin(uint8_t device, uint8_t reg) { return address(device << 1 | TW_WRITE) && i2c_byte(reg); }

void i2c_end(void) {
    TWCR = _BV(TWINT) | _BV(TWEN) | _BV(TWSTO);
    for (uint8_t turns = PATIENCE; turns && (TWCR & _BV(TWSTO)); turns--) continue;
}

uint8_t i2c_write(uint8_t device, uint8_t reg, uint8_t byte) {
    uint8_t fine = i2c_begin(device, reg) && i2c_byte(byte);
    i2c_end();
    return fine;
}

uint8_t i2c_read(uint8_t device, uint8_t reg, uint8_t *bytes, uint8_t count) {
    uint8_t fine = i2c_begin(device, reg) && address(device << 1 | TW_READ);
    while (fine && count--) {
        fine = step(count ? _BV(TWEA) : 0) == (count ? TW_MR_DATA_ACK : TW_MR_DATA_NACK);
        *bytes++ = TWDR;
    }
    i2c_end();
    return fine;
}
#endif
