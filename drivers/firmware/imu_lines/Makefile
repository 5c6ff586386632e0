# The IMU sketch, with no Arduino IDE. On Debian it needs gcc-avr, avr-libc and arduino-core-avr, and avrdude to flash.
PORT ?= /dev/ttyACM0
# 57600 for a Nano with the old bootloader.
UPLOAD_BAUD ?= 115200
ARDUINO ?= /usr/share/arduino/hardware/arduino/avr
BUILD ?= ../build/imu_lines

CORE := $(ARDUINO)/cores/arduino
WIRE := $(ARDUINO)/libraries/Wire/src
FLAGS := -mmcu=atmega328p -DF_CPU=16000000UL -Os -ffunction-sections -fdata-sections \
	-I$(CORE) -I$(ARDUINO)/variants/standard -I$(WIRE)
CXXFLAGS := $(FLAGS) -std=gnu++11 -fno-exceptions -fno-threadsafe-statics
C_PARTS := $(addprefix $(CORE)/,hooks.c wiring.c wiring_digital.c) $(WIRE)/utility/twi.c
CXX_PARTS := $(addprefix $(CORE)/,abi.cpp main.cpp Print.cpp HardwareSerial.cpp HardwareSerial0.cpp) $(WIRE)/Wire.cpp

.PHONY: image flash

image:
	mkdir -p "$(BUILD)"
	cd "$(BUILD)" && avr-gcc $(FLAGS) -w -c $(C_PARTS) && avr-g++ $(CXXFLAGS) -c $(CXX_PARTS)
	avr-g++ $(CXXFLAGS) -Wall -Wextra -Werror -x c++ -c imu_lines.ino -o "$(BUILD)/imu_lines.o"
	avr-gcc $(FLAGS) -Wl,--gc-sections -o "$(BUILD)/imu_lines.elf" "$(BUILD)"/*.o -lm
	avr-objcopy -O ihex -R .eeprom "$(BUILD)/imu_lines.elf" "$(BUILD)/imu_lines.hex"

flash: image
	avrdude -p atmega328p -c arduino -P $(PORT) -b $(UPLOAD_BAUD) -U "flash:w:$(BUILD)/imu_lines.hex:i"
