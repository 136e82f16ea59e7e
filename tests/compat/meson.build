# SPDX-License-Identifier: MIT
compat_client = executable('client', 'client.c', link_with: libane, include_directories: compat_inc,
                           dependencies: cpp.find_library('m'))
client_programs = example_programs + compat_client
alias_target('client-programs', client_programs)
if meson.is_cross_build()
  subdir_done()
endif

test('compat-c', compat_client, env: on_emulator, depends: sample_programs, suite: 'sanitize',
     args: [cli_samples / 'add.anec', cli_samples / 'scale.anec'])
