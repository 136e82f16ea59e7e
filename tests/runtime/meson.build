# SPDX-License-Identifier: MIT
runtime_programs_dep = declare_dependency(
  link_with: static_library('runtime-programs', 'programs.cpp', dependencies: test_support_dep,
                            override_options: test_options),
  dependencies: test_support_dep,
)

# One binary for every device. tests/cli runs it in the virtual Mac too.
runtime_test = executable('runtime_test', 'fixture.cpp', 'jobs_test.cpp', 'objects_test.cpp',
                          'threads_test.cpp',
                          dependencies: [libane_dep, runtime_programs_dep],
                          override_options: test_options)
internals_test = executable('internals_test', 'internals_test.cpp',
                            dependencies: [tool_parts_dep, test_support_dep],
                            override_options: test_options)
if meson.is_cross_build()
  subdir_done()
endif

make_samples = executable('make_samples', 'make_samples.cpp', dependencies: runtime_programs_dep,
                          override_options: test_options)
sample_programs = custom_target('samples', output: 'samples', command: [make_samples, '@OUTPUT@'])

on_emulator = {'ANE_DEVICE': 'emulator'}
test('runtime', runtime_test, env: on_emulator, suite: 'sanitize', timeout: 120)
test('runtime-internals', internals_test, suite: 'sanitize', timeout: 120)
test('runtime-c', executable('c_test', 'c_test.c', dependencies: libane_dep), env: on_emulator,
     args: sample_programs.full_path() / 'add.hwx', depends: sample_programs)
test('runtime-symbols', find_program('/usr/bin/python3'), args: files('symbols_test.py'),
     env: {'ANE_LIBRARY': libane.full_path()}, depends: libane)
test('demo', demo, env: on_emulator)
