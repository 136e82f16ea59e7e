# SPDX-License-Identifier: MIT
firmware_images = []
foreach soc : ['t6021', 't8112']
  firmware_images += custom_target(soc + '.macho', output: soc + '.macho',
                                   command: [find_program('../../vm/make-firmware'), soc, '@OUTPUT@'],
                                   depend_files: '../../vm/launcher/firmware.py')
endforeach

test('model',
     executable('model_test', 'bench.cpp', 'jobs_test.cpp', 'm2_bench.cpp', 'm2_boot_test.cpp',
                'm2_commands_test.cpp', 'programs_test.cpp', 'rules_test.cpp', firmware_images,
                dependencies: [soc_model_dep, test_support_dep], override_options: test_options),
     env: test_env, protocol: 'gtest')
