#!/usr/bin/env bash
# Tests the AVX-512 kernels on a machine that has none, by booting Linux on the Skylake-X that Bochs
# emulates. QEMU cannot emulate AVX-512. It needs Debian on amd64, and takes about two minutes:
#
#   apt-get install --no-install-recommends bochs bochsbios bochs-term vgabios isolinux syslinux-common genisoimage cpio
#
# Arguments replace the flags of the tests of internal/nn/cpu: `-test.run=AVX512` compares five whole networks.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- -test.short '-test.run=AVX512|Chains'
flags=$(printf "'%s' " "$@")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work"/{root,disc}

export CGO_ENABLED=0
go test -c -ldflags=-s -o "$work/root/kernel.test" ./internal/nn/cpu/kernel
go test -c -ldflags=-s -o "$work/root/cpu.test" ./internal/nn/cpu
cd "$work"

linux=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$linux" busybox-static
dpkg-deb --fsys-tarfile linux-image-*.deb | tar -xO --wildcards './boot/vmlinuz-*' >disc/linux
dpkg-deb --fsys-tarfile busybox-static_*.deb | tar -xO --wildcards '*/bin/busybox' >root/busybox
cat >root/init <<END
#!/busybox sh
export HANDOFF_KERNELS=avx512
/kernel.test -test.v && /cpu.test -test.v $flags&& echo "all passed"
/busybox sleep 1
/busybox reboot -f
END
chmod +x root/*
(cd root && find . | cpio --quiet -o -H newc) >disc/root

# Bochs gives a wrong size for the compacted register state, so Linux must not use XSAVEC or XSAVES.
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc
echo "default /linux initrd=/root console=ttyS0,115200 quiet clearcpuid=321,323 mitigations=off cryptomgr.notests panic=-1 reboot=t" >disc/isolinux.cfg
genisoimage -quiet -o disc.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table disc

cat >bochsrc <<END
cpu: model=corei7_skylake_x, ips=100000000, reset_on_triple_fault=0
megs: 512
romimage: file=/usr/share/bochs/BIOS-bochs-latest
vgaromimage: file=/usr/share/vgabios/vgabios.bin
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
display_library: term
speaker: enabled=0
sound: driver=dummy
panic: action=fatal
log: bochs.log
END
echo continue >debugger
# The reboot at the end is a triple fault, at which Bochs exits with a failure.
TERM=dumb timeout 30m bochs -q -f bochsrc -rc debugger </dev/null >bochs.out 2>&1 || true
cat console || tail bochs.out bochs.log
grep -q '^all passed' console
