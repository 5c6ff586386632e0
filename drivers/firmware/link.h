// Frames on the serial port: A5 5A, length, number, kind, payload, CRC(2).
// robotrl_drivers/buses/bridge/codec.py is the other end, and describes the payloads.
#pragma once
#include <stdint.h>

#include "pulses.h"

enum { POLL = 1, ARM, GOALS, RELEASE, STATUS = 0x81 };
enum { MAX_PAYLOAD = CHANNELS * sizeof(Channel) };

typedef struct {
    uint8_t length, number, kind;
    uint8_t payload[MAX_PAYLOAD];
} Frame;

void link_start(void);

// Sends the next byte, if there is room. For those who wait.
void link_pump(void);

// Moves bytes both ways without waiting. Returns a frame whose CRC is right, or null.
// `now` counts pulse slots; a frame with a long pause in it is dropped.
const Frame *link_service(uint8_t now);

// Does nothing while the last frame is still going out.
void link_send(uint8_t number, uint8_t kind, const void *payload, uint8_t length);
