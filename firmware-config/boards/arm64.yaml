# A 64-bit ARM machine with UEFI. Its firmware says which port is the console.
# The kernel is the Raspberry Pi's, which also knows ACPI, virtio, NVMe and USB,
# and is small enough for 256 MiB. It has no SATA; see arm64-mainline.
arch: arm64
loader: systemd-boot
cmdline: quiet panic=5 oops=panic

sources:
  kernel:
    module: github.com/gokrazy/kernel.rpi
    version: v0.0.0-20261122104422-a4a58496f7f6
    hash: h1:0Nhq0EKqt+8p2zppNYK3LCHXJ6ibbzmdItsphbZ5nLA=
  loader:
    debian: systemd-boot-efi
    version: 252.39-1~deb12u2
    hash: d75fbbfa90d37d409e7e65f1149afd770bc17daa3f15f49ef651f608fe7e1dbc
  common: {folder: /usr/share/common-licenses}
  notes: {folder: ../notices}

slot:
  vmlinuz: kernel/vmlinuz
  licenses/: notes/SOURCES.txt
  licenses/linux.txt: kernel/LICENSE.linux
  licenses/linux-build/: kernel/_build/*

files:
  EFI/BOOT/BOOTAA64.EFI: loader/usr/lib/systemd/boot/efi/systemd-bootaa64.efi
  licenses/systemd-boot.txt: loader/usr/share/doc/systemd-boot-efi/copyright
  licenses/LGPL-2.1.txt: common/LGPL-2.1
