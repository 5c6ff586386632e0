// The I²C bus on A4 and A5, at 400 kHz. Each call returns whether the device took part to the end.
#pragma once
#include <stdint.h>

void i2c_start(void);

// A write in parts: the register's number, its bytes and those of the registers after it, and the end.
uint8_t i2c_begin(uint8_t device, uint8_t reg);
uint8_t i2c_byte(uint8_t byte);
void i2c_end(void);

uint8_t i2c_write(uint8_t device, uint8_t reg, uint8_t byte);
uint8_t i2c_read(uint8_t device, uint8_t reg, uint8_t *bytes, uint8_t count);
