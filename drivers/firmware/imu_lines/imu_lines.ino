// An MPU-6050 on an Arduino Uno or Nano, for robotrl's `lines` sensor. docs/quadruped.md has the wiring.
// It prints 100 lines a second at 115200 baud, with the fields
//   [roll_deg, pitch_deg, gyro_x_deg_s, gyro_y_deg_s, gyro_z_deg_s]
// and prints no numbers while the chip does not answer, so that robotrl stops the robot.
#include <Arduino.h>
#include <Wire.h>

const uint8_t ADDRESS = 0x68;  // with AD0 low
const uint8_t CONFIG = 0x1A, GYRO_CONFIG = 0x1B, ACCEL_CONFIG = 0x1C, ACCEL_XOUT_H = 0x3B, PWR_MGMT_1 = 0x6B;
const uint8_t GYRO_CLOCK = 1;
const uint8_t FILTER_20_HZ = 4;  // robotrl reads at 50 Hz, so faster vibration would alias
const uint8_t RANGE = 2 << 3;    // ±1000°/s and ±8 g
const float COUNTS_PER_G = 4096, COUNTS_PER_DEG_S = 32.8;

const unsigned long PERIOD_US = 10000;
const float TRUST_S = 1.0;  // the complementary filter's time constant
const uint8_t BIAS_SAMPLES = 50;
const float STILL_DEG_S = 3.0;  // the widest spread of a gyro at rest

float accel_g[3], gyro_deg_s[3], bias_deg_s[3];
float up[3];  // a unit vector, in the chip's frame
unsigned long sampled_us;
float span_s;  // between the last two samples

bool write_register(uint8_t reg, uint8_t value) {
    Wire.beginTransmission(ADDRESS);
    Wire.write(reg);
    Wire.write(value);
    return Wire.endTransmission() == 0;
}

bool request(uint8_t reg, uint8_t count) {
    Wire.beginTransmission(ADDRESS);
    Wire.write(reg);
    return Wire.endTransmission(false) == 0 && Wire.requestFrom(ADDRESS, count) == count;
}

int16_t next_word() {
    uint16_t high = Wire.read();
    return high << 8 | Wire.read();
}

// Waits for the next period. A dip in the chip's supply leaves it asleep with other ranges, which is a failure too.
bool sample() {
    while (micros() - sampled_us < PERIOD_US) continue;
    unsigned long now_us = micros();
    span_s = (now_us - sampled_us) * 1e-6;
    sampled_us = now_us;
    if (!request(GYRO_CONFIG, 1) || Wire.read() != RANGE || !request(ACCEL_XOUT_H, 14)) return false;
    for (float &axis : accel_g) axis = next_word() / COUNTS_PER_G;
    next_word();  // the temperature
    for (float &axis : gyro_deg_s) axis = next_word() / COUNTS_PER_DEG_S;
    return true;
}

// Returns once the chip is set up, with the tilt taken afresh from the accelerometer.
void connect() {
    for (;;) {
        bool answered = write_register(PWR_MGMT_1, GYRO_CLOCK) && write_register(CONFIG, FILTER_20_HZ) &&
                        write_register(GYRO_CONFIG, RANGE) && write_register(ACCEL_CONFIG, RANGE);
        delay(50);  // the gyro takes 30 ms to start
        if (answered && sample()) break;
        Serial.println(F("The IMU does not answer: check its wires"));
    }
    memcpy(up, accel_g, sizeof up);
}

bool measure_bias() {
    float first[3];
    connect();
    memcpy(first, gyro_deg_s, sizeof first);
    memset(bias_deg_s, 0, sizeof bias_deg_s);
    for (uint8_t n = 0; n < BIAS_SAMPLES; n++) {
        if (!sample()) return false;
        for (uint8_t axis = 0; axis < 3; axis++) {
            if (fabs(gyro_deg_s[axis] - first[axis]) > STILL_DEG_S) return false;
            bias_deg_s[axis] += gyro_deg_s[axis] / BIAS_SAMPLES;
        }
    }
    return true;
}

// The gyro turns `up`, and the accelerometer slowly corrects it.
void filter() {
    float next[3];
    for (uint8_t a = 0; a < 3; a++) {
        uint8_t b = (a + 1) % 3, c = (a + 2) % 3;
        float turning = radians(up[b] * gyro_deg_s[c] - up[c] * gyro_deg_s[b]);
        next[a] = up[a] + span_s * (turning + (accel_g[a] - up[a]) / TRUST_S);
    }
    float length = hypot(next[0], hypot(next[1], next[2])) + 1e-9;
    for (uint8_t a = 0; a < 3; a++) up[a] = next[a] / length;
}

void setup() {
    Serial.begin(115200);
    Wire.begin();
    Wire.setClock(400000);
    Wire.setWireTimeout(5000, true);  // in µs; without it a stuck bus hangs the sketch
    while (!measure_bias()) Serial.println(F("Keep the robot still while the gyro's bias is measured"));
}

void loop() {
    if (!sample()) return connect();
    for (uint8_t axis = 0; axis < 3; axis++) gyro_deg_s[axis] -= bias_deg_s[axis];
    filter();
    Serial.print(degrees(atan2(up[1], up[2])), 2);
    Serial.print(' ');
    Serial.print(degrees(atan2(-up[0], hypot(up[1], up[2]))), 2);
    for (float rate : gyro_deg_s) {
        Serial.print(' ');
        Serial.print(rate, 2);
    }
    Serial.println();
}
