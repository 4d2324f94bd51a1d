# As arm64, with drivers for more machines: SATA, the SBSA watchdog, i.MX, Rockchip
# and others. UEFI cannot load so large a kernel in 256 MiB.
arch: arm64
loader: systemd-boot
cmdline: quiet panic=5 oops=panic cma=4M

sources:
  kernel:
    module: github.com/gokrazy/kernel.arm64
    version: v0.0.0-20261122124656-03045c240b24
    hash: h1:nUQpDr1CzCVmZZ4j7eAuCDGWW9P17iuDUqJNYe9I+CA=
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
