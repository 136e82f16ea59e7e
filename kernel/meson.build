# SPDX-License-Identifier: MIT

# Kbuild builds the module; the second kernel tree is the virtual Mac's debug kernel.
foreach option, name : {'kernel_dir': 'ane', 'debug_kernel_dir': 'ane-debug'}
  if get_option(option) != ''
    custom_target(name + '.ko', output: name + '.ko', depfile: name + '.d', build_by_default: true,
                  command: [find_program('build-module'), get_option(option), '@PRIVATE_DIR@',
                            '@OUTPUT@', '@DEPFILE@'])
  endif
endforeach
