# SPDX-License-Identifier: MIT
subdir('isa')
subdir('format')
subdir('compiler')
subdir('emulator')
subdir('runtime')
subdir('python')
