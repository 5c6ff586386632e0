/* Walks a robot by the table in drive.h, which `robotrl export` wrote. C99, with no heap and no I/O. */
#include <math.h>
#include <string.h>

#ifdef __AVR__
#include <avr/pgmspace.h>
#define READ_BYTE(x) pgm_read_byte(&(x))
#define READ_WORD(x) ((int16_t)pgm_read_word(&(x)))
#define READ_FLOAT(x) pgm_read_float(&(x))
#else
#undef PROGMEM
#define PROGMEM
#define READ_BYTE(x) (x)
#define READ_WORD(x) (x)
#define READ_FLOAT(x) (x)
#endif

#define DRIVE_TABLES
#include "drive.h"

#if DRIVE_FORMAT != 1
#error "drive.h and drive.c are from different releases of robotrl; export both again"
#endif

/* These times are in cycles of the gait. */
#define SMOOTH 0.14f /* twice over, for the command */
#define START 0.4f   /* from standing to full lift */
#define HEADING 0.25f
#define HEADING_GAIN 1.5f
#define MOST_ERROR_RAD 0.5f
#define STANDS_BELOW 0.01f /* of the envelope */
#define SETTLE_S 0.5f      /* from the last motion until the body is still */
#define BIAS_RAD_S 0.0005f /* the error of the gyro's bias that is good enough: 1.7 degrees a minute */
#define LEAST_S 1.0f       /* of standing, to find it */
#define MOST_S 10.0f
#define DOUBT_S 3.0f
#define MEMORY_S 60.0f     /* a bias drifts as the gyro warms */
#define MOST_BIAS_RAD_S 0.5f
#define STILL_RAD_S 0.1f /* from the bias. Any more, and somebody is turning the robot */

static float within(float value, float low, float high) { return value < low ? low : value > high ? high : value; }

static float size(float value) { return value < 0 ? -value : value; }

static float sum(const float shares[3]) { return size(shares[0]) + size(shares[1]) + size(shares[2]); }

static float eased(float share) { return share * share * (3 - 2 * share); }

/* False for NaN and infinity too. */
static int sound(float value) { return size(value) < 1e6f; }

/* Adds the table's angles at these shares and this phase, and returns its rate in Hz. The blend is the quadratic
   through the corners and the edges' middles of the tetrahedron in which the shares lie. */
static float blend(const float shares[3], float phase, float angles[DRIVE_JOINTS]) {
    float parts[4] = {size(shares[0]), size(shares[1]), size(shares[2]), 1 - sum(shares)}, rate_hz = 0;
    uint8_t frame = (uint8_t)(phase * FRAMES);
    float past = phase * FRAMES - frame;
    for (uint8_t a = 0; a < 4; a++) {
        for (uint8_t b = a; b < 4; b++) {
            float weight = a == b ? parts[a] * (2 * parts[a] - 1) : 4 * parts[a] * parts[b];
            int at[3];
            for (uint8_t n = 0; n < 3; n++) at[n] = 2 + ((a == n) + (b == n)) * (shares[n] < 0 ? -1 : 1);
            uint8_t row = READ_BYTE(rows[at[0]][at[1]][at[2]]);
            const int16_t *now = table[row][frame % FRAMES], *next = table[row][(frame + 1) % FRAMES];
            float early = weight * (1 - past) * (1.0f / PER_RAD), late = weight * past * (1.0f / PER_RAD);
            for (uint8_t n = 0; n < DRIVE_JOINTS; n++)
                angles[n] += early * READ_WORD(now[n]) + late * READ_WORD(next[n]);
            rate_hz += weight * READ_FLOAT(rates_hz[row]);
        }
    }
    return rate_hz;
}

/* Smooths the command. Returns whether the robot should be stepping. */
static int follow(Drive *drive, float forward, float left, float turn, float cycles) {
    float wanted[3] = {0, 0, 0}, share = within(cycles / SMOOTH, 0, 1);
    if (drive->ready && !drive->sit && sound(forward) && sound(left) && sound(turn)) {
        const float tops[3] = {forward < 0 ? DRIVE_BACKWARD_M_S : DRIVE_FORWARD_M_S, DRIVE_SIDEWAYS_M_S,
                               DRIVE_TURN_RAD_S}, speeds[3] = {forward, left, turn};
        for (uint8_t n = 0; n < 3; n++) wanted[n] = tops[n] > 0 ? speeds[n] / tops[n] : 0;
    }
    float effort = sum(wanted);
    for (uint8_t n = 0; n < 3; n++) {
        drive->asked[n] += share * (wanted[n] / (effort > 1 ? effort : 1) - drive->asked[n]);
        drive->shares[n] += share * (drive->asked[n] - drive->shares[n]);
    }
    return effort + sum(drive->shares) > STANDS_BELOW;
}

static void learn_bias(Drive *drive, float gyro) {
    /* What it took for a bias may have been a turn. The longer run of readings wins. */
    if (drive->doubted_s > DOUBT_S && drive->doubted_s > drive->sampled_s) drive->sampled_s = drive->bias = 0;
    float off = gyro - drive->bias;
    int taken = size(off) < (drive->sampled_s < LEAST_S ? MOST_BIAS_RAD_S : STILL_RAD_S);
    drive->doubted_s = taken || !sound(gyro) || drive->sampled_s == 0 ? 0 : drive->doubted_s + DRIVE_PERIOD_S;
    if (taken) {
        drive->sampled_s = within(drive->sampled_s + DRIVE_PERIOD_S, 0, MEMORY_S);
        float weight = DRIVE_PERIOD_S / drive->sampled_s;
        drive->bias += weight * off;
        drive->variance += weight * (off * (gyro - drive->bias) - drive->variance);
        int sure = drive->sampled_s >= LEAST_S && weight * drive->variance <= BIAS_RAD_S * BIAS_RAD_S;
        drive->knows_bias |= sure || drive->sampled_s >= MOST_S;
    } else if (sound(gyro) && !drive->knows_bias) {
        drive->sampled_s = 0; /* it was handled, so what came before may be a turn and no bias */
    }
}

/* The share of the top turning speed to add. Standing, it forgets any error, so it may be carried or turned. */
static float steering(Drive *drive, float gyro, float cycles) {
    float lag = sound(gyro) ? DRIVE_TURN_RAD_S * drive->shares[2] - (gyro - drive->bias) : 0;
    float error = within(drive->error + DRIVE_PERIOD_S * lag, -MOST_ERROR_RAD, MOST_ERROR_RAD);
    drive->error = drive->stepping > 0 ? error : 0;
    drive->steer += within(cycles / HEADING, 0, 1) * (drive->error - drive->steer);
    return within(HEADING_GAIN * cycles / DRIVE_PERIOD_S * drive->steer / DRIVE_TURN_RAD_S, -MOST_STEER, MOST_STEER);
}

void drive_begin(Drive *drive) {
    memset(drive, 0, sizeof *drive);
    drive->resting = 1;
    drive->cycles = DRIVE_PERIOD_S * READ_FLOAT(rates_hz[READ_BYTE(rows[2][2][2])]);
    for (uint8_t n = 0; n < DRIVE_JOINTS; n++) drive->angles[n] = READ_FLOAT(joints[n][AT_REST]);
}

void drive_step(Drive *drive, float forward, float left, float turn, float gyro) {
    float cycles = drive->cycles, walking[DRIVE_JOINTS] = {0};
    int moving = follow(drive, forward, left, turn, cycles);
    drive->stepping = within(drive->stepping + (moving ? cycles : -cycles) / START, 0, 1);
    int still = drive->stepping == 0;
    drive->risen = within(drive->risen + (drive->sit && still ? -1 : 1) * DRIVE_PERIOD_S / RISE_S, 0, 1);
    drive->stood_s = still && drive->risen == 1 ? within(drive->stood_s + DRIVE_PERIOD_S, 0, MEMORY_S) : 0;
    if (drive->stood_s > SETTLE_S) learn_bias(drive, gyro);
    /* A gyro that is missing, or never still, must not keep it standing for ever. */
    float patience_s = drive->sampled_s > 0 || sound(gyro) ? 2 * MOST_S : 2 * SETTLE_S;
    drive->ready = drive->risen == 1 && (drive->ready || drive->knows_bias || drive->stood_s > patience_s);
    drive->resting = drive->risen == 0;
    drive->phase = still ? 0.25f : drive->phase + cycles - (int)(drive->phase + cycles);

    float steer = steering(drive, drive->knows_bias ? gyro : (float)NAN, cycles);
    float shares[3] = {drive->shares[0], drive->shares[1], drive->shares[2] + steer};
    drive->cycles = DRIVE_PERIOD_S * blend(shares, drive->phase, walking);
    float stepping = eased(drive->stepping), risen = eased(drive->risen);
    for (uint8_t n = 0; n < DRIVE_JOINTS; n++) {
        const float *joint = joints[n];
        float rest = READ_FLOAT(joint[AT_REST]), standing = READ_FLOAT(joint[STANDING]);
        float goal = rest + risen * (standing - rest) + stepping * (walking[n] - standing);
        float last = drive->angles[n], most = READ_FLOAT(joint[MOST_CHANGE]);
        goal = within(goal, READ_FLOAT(joint[LOWEST]), READ_FLOAT(joint[HIGHEST]));
        drive->angles[n] = within(goal, last - most, last + most);
    }
}

#if DRIVE_CALIBRATED
uint8_t drive_id(uint8_t joint) { return READ_BYTE(ids[joint]); }

int32_t drive_count(const Drive *drive, uint8_t joint) {
    float count = READ_FLOAT(zeros[joint]) + READ_FLOAT(counts_per_rad[joint]) * drive->angles[joint];
    return (int32_t)(count + (count < 0 ? -0.5f : 0.5f));
}
#endif
