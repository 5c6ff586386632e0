// An Arduino Uno under simavr, paced to the clock, with its serial port on a new pseudo-terminal.
// Prints the port's name, then "CHANNEL START_US WIDTH_US" for each pulse and "frame TIME_US" for each read of the port.
// Reads "button 0|1", "turn STEPS" and "millivolts PIN MV" from standard input.
// A second argument says which I²C parts it has: see i2c_parts.h.
#define _GNU_SOURCE
#include <avr_adc.h>
#include <avr_ioport.h>
#include <avr_uart.h>
#include <fcntl.h>
#include <pty.h>
#include <sim_avr.h>
#include <sim_elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "i2c_parts.h"

enum { HZ = 16000000, SLICE = HZ / 4000 };

static avr_t *avr;
static int port, uart_ready = 1;
static avr_cycle_count_t rose[12];

static avr_irq_t *pin(char letter, int bit) { return avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(letter), bit); }

static avr_irq_t *uart(int which) { return avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), which); }

static void on_edge(avr_irq_t *irq, uint32_t high, void *channel) {
    long n = (long)channel;
    if (high && !irq->value) rose[n] = avr->cycle;
    if (!high && rose[n]) printf("%ld %.2f %.2f\n", n + 1, rose[n] / 16.0, (avr->cycle - rose[n]) / 16.0);
    if (!high) rose[n] = 0;
}

static void on_byte(avr_irq_t *irq, uint32_t value, void *unused) {
    (void)irq, (void)unused;
    uint8_t byte = value;
    if (write(port, &byte, 1) < 0) perror("write");
}

static void on_flow(avr_irq_t *irq, uint32_t value, void *ready) {
    (void)irq;
    if (value) uart_ready = ready != NULL;
}

// Holds an input at a level, against the chip's own pull-up.
static void hold(char letter, int mask, int levels) {
    avr_ioport_external_t outside = {.name = letter, .mask = mask, .value = levels};
    avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL(letter), &outside);
    for (int bit = 0; bit < 8; bit++)
        if (mask >> bit & 1) avr_raise_irq(pin(letter, bit), levels >> bit & 1);
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    static elf_firmware_t firmware;
    struct termios raw;
    int client, turns = 0, phase = 2;
    cfmakeraw(&raw);
    if (count < 2 || elf_read_firmware(arguments[1], &firmware) || openpty(&port, &client, NULL, &raw, NULL)) return 1;
    fcntl(port, F_SETFL, O_NONBLOCK);
    fcntl(0, F_SETFL, O_NONBLOCK);
    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    avr_load_firmware(avr, &firmware);
    avr->frequency = HZ;
    avr->avcc = avr->vcc = 5000;

    uint32_t flags = 0;
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
    avr_irq_register_notify(uart(UART_IRQ_OUTPUT), on_byte, NULL);
    avr_irq_register_notify(uart(UART_IRQ_OUT_XON), on_flow, &uart_ready);
    avr_irq_register_notify(uart(UART_IRQ_OUT_XOFF), on_flow, NULL);
    // D4 to D12, then A3 to A5.
    const char letters[] = "DDDDBBBBBCCC";
    const int bits[] = {4, 5, 6, 7, 0, 1, 2, 3, 4, 3, 4, 5};
    for (long n = 0; n < (count > 2 ? 9 : 12); n++) avr_irq_register_notify(pin(letters[n], bits[n]), on_edge, (void *)n);
    if (count > 2) attach_parts(avr, pin('C', 3), atoi(arguments[2]));
    hold('C', 4, 4);
    hold('D', 12, 12);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("port %s\n", ttyname(client));

    for (double began = seconds();;) {
        char line[80];
        int a, b;
        for (uint8_t byte, first = 1; uart_ready && read(port, &byte, 1) == 1; first = 0) {
            if (first) printf("frame %.2f\n", avr->cycle / 16.0);
            avr_raise_irq(uart(UART_IRQ_INPUT), byte);
        }
        if (fgets(line, sizeof line, stdin)) {
            meddle(line);
            if (sscanf(line, "button %d", &a) == 1) hold('C', 4, a ? 0 : 4);
            if (sscanf(line, "turn %d", &a) == 1) turns += a;
            if (sscanf(line, "millivolts %d %d", &a, &b) == 2) avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, a), b);
        } else if (feof(stdin)) {
            return 0;
        }
        clearerr(stdin);
        if (turns) {
            static const int gray[] = {0, 1, 3, 2};
            phase = (phase + (turns > 0 ? 1 : 3)) % 4;
            turns -= turns > 0 ? 1 : -1;
            hold('D', 12, gray[phase] << 2);
        }
        for (avr_cycle_count_t end = avr->cycle + SLICE; avr->cycle < end;)
            if (avr_run(avr) == cpu_Crashed) return 2;
        double ahead = (double)avr->cycle / HZ - (seconds() - began);
        if (ahead > 0) usleep(ahead * 1e6);
        // Racing to catch up would shorten the firmware's timeout.
        if (ahead < -0.01) began -= ahead;
    }
}
