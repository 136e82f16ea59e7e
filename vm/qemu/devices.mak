# SPDX-License-Identifier: MIT
# The only board and devices built into our QEMU.
CONFIG_ARM_VIRT=y
CONFIG_ARM_GICV3_TCG=y
CONFIG_VIRTIO_9P=y
CONFIG_VIRTIO_SERIAL=y
# Not used, but target/arm does not link without them.
CONFIG_ARM_V7M=y
CONFIG_SEMIHOSTING=y
CONFIG_ARM_COMPATIBLE_SEMIHOSTING=y
