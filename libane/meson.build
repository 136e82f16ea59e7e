# SPDX-License-Identifier: MIT
subdir('isa')
subdir('format')
subdir('emulator')
subdir('runtime')
subdir('compiler')
subdir('python')
