#ifdef I2C
#include "imu.h"

#include "i2c.h"

enum { DEVICE = 0x68, CONFIG = 0x1A, GYRO_CONFIG, ACCEL_CONFIG, ACCEL_XOUT_H = 0x3B, PWR_MGMT_1 = 0x6B };
// The host reads at 50 Hz or less, so footfalls above half that would alias into the heading.
enum { GYRO_CLOCK = 1, FILTER_20_HZ = 4, RANGE = 2 << 3 };  // ±1000°/s and ±8 g
enum { SETTLING_SLOTS = 15 };                               // the gyro takes 30 ms to start

ImuTotals imu_totals;
uint8_t imu_found;

void imu_service(uint8_t slots) {
    static uint8_t settling;
    uint8_t bytes[14];
    if (!imu_found) {
        imu_found = i2c_write(DEVICE, PWR_MGMT_1, GYRO_CLOCK) && i2c_write(DEVICE, CONFIG, FILTER_20_HZ) &&
                    i2c_write(DEVICE, GYRO_CONFIG, RANGE) && i2c_write(DEVICE, ACCEL_CONFIG, RANGE);
        settling = SETTLING_SLOTS;
    } else if (settling) {
        settling--;
    } else {
        // After a dip in its supply it sleeps, with other ranges, and is set up anew.
        imu_found = i2c_read(DEVICE, GYRO_CONFIG, bytes, 1) && bytes[0] == RANGE &&
                    i2c_read(DEVICE, ACCEL_XOUT_H, bytes, sizeof bytes);
        if (!imu_found) return;
        // A sample stands for the slots that were missed too. The temperature lies between the two sensors.
        for (uint8_t n = 0; n < 6; n++) {
            const uint8_t *word = &bytes[2 * n + 2 * (n > 2)];
            imu_totals.sums[n] += (int32_t)(int16_t)((uint16_t)word[0] << 8 | word[1]) * slots;
        }
        imu_totals.samples += slots;
    }
}
#endif
