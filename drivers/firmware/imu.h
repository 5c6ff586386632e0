// An MPU-6050 at 0x68. Its samples are added up, so that the computer gets their mean over any time that it likes.
#pragma once
#include <stdint.h>

typedef struct {
    uint16_t samples;
    uint32_t sums[6];  // acceleration at 4096 for 1 g, then rates at 32.8 for 1°/s. All wrap
} ImuTotals;

extern ImuTotals imu_totals;
extern uint8_t imu_found;

// Call once a slot, with the number of slots since the last call.
void imu_service(uint8_t slots);
