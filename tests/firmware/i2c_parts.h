// PCA9685 boards and an MPU-6050 for simavr, from NXP's data sheet and InvenSense's register map.
// A board's pulses are printed as "outCHANNEL START_US WIDTH_US", the first board's channels being 1 to 16.
#include <avr_twi.h>

enum { MPU = 2, PARTS = 3, TWCR = 0xBC, TWINT = 0x80 };
enum { MODE1 = 0, LED0 = 6, ALL_LED = 0xFA, PRE_SCALE = 0xFE, SLEEP = 0x10, AUTO_INCREMENT = 0x20, FULL = 0x10 };
enum { CONFIG = 0x1A, GYRO_CONFIG, ACCEL_CONFIG, ACCEL_XOUT_H = 0x3B, PWR_MGMT_1 = 0x6B, WHO_AM_I = 0x75, MPU_SLEEP = 0x40 };

static struct part {
    uint8_t address, plugged, pointer, registers[256];
    uint8_t outputs[64];  // a PCA9685's, which follow its registers on a STOP
} parts[PARTS] = {{.address = 0x40}, {.address = 0x41}, {.address = 0x68}}, *selected;
static int pointer_set, outputs_disabled;
static double motion[6] = {0, 0, 1, 0, 0, 0};  // g, and °/s

static void power_on(int n) {
    uint8_t *r = memset(parts[n].registers, 0, 256);
    if (n == MPU) {
        r[PWR_MGMT_1] = MPU_SLEEP;
        r[WHO_AM_I] = 0x68;
        return;
    }
    r[MODE1] = SLEEP | 1;
    r[PRE_SCALE] = 0x1E;
    for (int led = 0; led < 16; led++) r[LED0 + 4 * led + 3] = FULL;
    memcpy(parts[n].outputs, r + LED0, 64);
}

static void write_register(struct part *p, uint8_t byte) {
    uint8_t *r = p->registers, at = p->pointer;
    if (p == &parts[MPU]) {
        r[p->pointer++] = byte;
        return;
    }
    if (at >= ALL_LED && at < PRE_SCALE)
        for (int led = 0; led < 16; led++) r[LED0 + 4 * led + at - ALL_LED] = byte;
    else if (at != PRE_SCALE || r[MODE1] & SLEEP)
        r[at] = byte;
    p->pointer += !!(r[MODE1] & AUTO_INCREMENT);
}

static uint8_t read_register(struct part *p) {
    uint8_t *r = p->registers, at = p->pointer;
    p->pointer += p == &parts[MPU] || r[MODE1] & AUTO_INCREMENT;
    int word = (at - ACCEL_XOUT_H) / 2;
    if (p != &parts[MPU] || at < ACCEL_XOUT_H || word > 6 || r[PWR_MGMT_1] & MPU_SLEEP) return r[at];
    if ((r[CONFIG] & 7) < 4) return 0;  // a filter above 20 Hz would alias, so every IMU check fails
    double counts = word < 3    ? motion[word] * (16384 >> (r[ACCEL_CONFIG] >> 3 & 3))
                    : word == 3 ? (25 - 36.53) * 340
                                : motion[word - 1] * 131.0 / (1 << (r[GYRO_CONFIG] >> 3 & 3));
    int16_t value = counts > 32767 ? 32767 : counts < -32768 ? -32768 : counts;
    return (at - ACCEL_XOUT_H) % 2 ? value : value >> 8;
}

static void on_twi(avr_irq_t *irq, uint32_t value, void *reply) {
    (void)irq;
    avr_twi_msg_t m = ((avr_twi_msg_irq_t){.u.v = value}).u.twi;
    if (m.msg & TWI_COND_STOP) {
        if (selected) memcpy(selected->outputs, selected->registers + LED0, 64);
        selected = NULL;
    }
    if (m.msg & TWI_COND_START) {
        selected = NULL;
        pointer_set = 0;
        for (int n = 0; n < PARTS; n++)
            if (parts[n].plugged && parts[n].address == m.addr >> 1) selected = &parts[n];
        if (selected) avr_raise_irq(reply, avr_twi_irq_msg(TWI_COND_ACK, m.addr, 1));
    }
    if (!selected || !selected->plugged) return;
    if (m.msg & TWI_COND_WRITE) {
        avr_raise_irq(reply, avr_twi_irq_msg(TWI_COND_ACK, m.addr, 1));
        if (pointer_set++) write_register(selected, m.data);
        else selected->pointer = m.data;
    }
    if (m.msg & TWI_COND_READ) avr_raise_irq(reply, avr_twi_irq_msg(TWI_COND_READ, m.addr, read_register(selected)));
}

// One turn of a board's counter. A board whose I²C wires are out goes on pulsing.
static avr_cycle_count_t on_period(avr_t *chip, avr_cycle_count_t when, void *board) {
    (void)chip;
    struct part *p = board;
    double count_us = (p->registers[PRE_SCALE] + 1) / 25.0;
    for (int led = 0; led < 16 && !outputs_disabled && !(p->registers[MODE1] & SLEEP); led++) {
        const uint8_t *o = p->outputs + 4 * led;
        int on = o[0] | (o[1] & 15) << 8, off = o[2] | (o[3] & 15) << 8;
        int counts = o[3] & FULL ? 0 : o[1] & FULL ? 4096 : (off - on) & 4095;
        if (counts) printf("out%d %.2f %.2f\n", 16 * (int)(p - parts) + led + 1, when / 16.0, counts * count_us);
    }
    return when + (avr_cycle_count_t)(4096 * count_us * 16);
}

static void on_enable(avr_irq_t *irq, uint32_t high, void *wired) {
    (void)irq;
    outputs_disabled = high && wired;
}

// On the chip, writing a one to TWINT clears it. simavr 1.6 leaves it set, so firmware that polls it would never wait.
static void on_control(avr_t *chip, avr_io_addr_t address, uint8_t value, void *unused) {
    (void)unused;
    chip->data[address] &= ~(value & TWINT);
}

// `mask` has a bit for each part that is there, and a fourth if OE is wired.
static void attach_parts(avr_t *chip, avr_irq_t *enable, int mask) {
    avr_irq_t *reply = avr_io_getirq(chip, AVR_IOCTL_TWI_GETIRQ(0), TWI_IRQ_INPUT);
    avr_irq_register_notify(avr_io_getirq(chip, AVR_IOCTL_TWI_GETIRQ(0), TWI_IRQ_OUTPUT), on_twi, reply);
    avr_register_io_write(chip, TWCR, on_control, NULL);
    avr_irq_register_notify(enable, on_enable, mask & 8 ? chip : NULL);
    for (int n = 0; n < PARTS; n++) {
        power_on(n);
        parts[n].plugged = mask >> n & 1;
        if (n != MPU && parts[n].plugged) avr_cycle_timer_register(chip, 1000, on_period, &parts[n]);
    }
}

// "unplug PART", "dip PART" and "motion AX AY AZ GX GY GZ".
static void meddle(const char *line) {
    int n;
    double *m = motion;
    if (sscanf(line, "unplug %d", &n) == 1) parts[n].plugged = 0;
    if (sscanf(line, "dip %d", &n) == 1) power_on(n);
    sscanf(line, "motion %lf %lf %lf %lf %lf %lf", m, m + 1, m + 2, m + 3, m + 4, m + 5);
}
