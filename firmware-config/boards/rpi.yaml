# Raspberry Pi 3 and 4, with their compute modules and the Pi 400. The console is
# on pins 8 and 10.
arch: arm64
loader: raspberry-pi
cmdline: console=tty1 console=serial0,115200 quiet panic=5 oops=panic

sources:
  kernel:
    module: github.com/gokrazy/kernel.rpi
    version: v0.0.0-20261122104422-a4a58496f7f6
    hash: h1:0Nhq0EKqt+8p2zppNYK3LCHXJ6ibbzmdItsphbZ5nLA=
  loader:
    module: github.com/gokrazy/firmware
    version: v0.0.0-20261117115341-d8b761d7b4ca
    hash: h1:CMhJAtbAusU7M0wDNrQiahNLMuFpiuWIUEkqCB/iaWU=
  notes: {folder: ../notices}

slot:
  vmlinuz: kernel/vmlinuz
  ./: [kernel/bcm2710-rpi-3*.dtb, kernel/bcm2710-rpi-cm3.dtb, kernel/bcm2711-rpi-4*.dtb, kernel/bcm2711-rpi-cm4.dtb]
  overlays/: [kernel/overlays/overlay_map.dtb, kernel/overlays/disable-bt.dtbo, "kernel/overlays/uart[0-5].dtbo", kernel/overlays/i2c-rtc.dtbo]
  # The loader looks for overlays in a slot only if this file is there.
  overlays/README: notes/SOURCES.txt
  licenses/: notes/SOURCES.txt
  licenses/linux.txt: kernel/LICENSE.linux
  licenses/linux-build/: kernel/_build/*

files:
  ./: [loader/bootcode.bin, loader/start.elf, loader/fixup.dat, loader/start4.elf, loader/fixup4.dat]
  licenses/broadcom.txt: loader/LICENSE.broadcom

text:
  config.txt: |
    arm_64bit=1
    enable_uart=1
    gpu_mem=32
    kernel=vmlinuz
    initramfs initrd followkernel
    # Updates need this line as it is.
    include slot.txt
