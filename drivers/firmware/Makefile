# The bridge for an Arduino Uno or Nano. On Debian it needs gcc-avr and avr-libc, and avrdude to flash.
PORT ?= /dev/ttyACM0
# 57600 for a Nano with the old bootloader.
UPLOAD_BAUD ?= 115200
# The full path of a gait.h from `robotrl export`, for the bridge to play with no computer.
GAIT ?=
# 1 for PCA9685 boards and an MPU-6050, in place of channels 10 to 12.
I2C ?=
BUILD ?= build

CFLAGS := -mmcu=atmega328p -DF_CPU=16000000UL -std=gnu11 -Os -Wall -Wextra -Werror $(if $(filter 1,$(I2C)),-DI2C)

# It always builds afresh, so that no image holds another robot's gait.
.PHONY: image flash

image:
	mkdir -p "$(BUILD)"
	$(if $(GAIT),cp "$(GAIT)" "$(BUILD)/gait.h")
	avr-gcc $(CFLAGS) $(if $(GAIT),-DGAIT -I"$(BUILD)") -o "$(BUILD)/bridge.elf" *.c
	avr-objcopy -O ihex -R .eeprom "$(BUILD)/bridge.elf" "$(BUILD)/bridge.hex"

flash: image
	avrdude -p atmega328p -c arduino -P $(PORT) -b $(UPLOAD_BAUD) -U "flash:w:$(BUILD)/bridge.hex:i"
