# SPDX-License-Identifier: MIT
emulator_sources = files(
  'convolution.cpp',
  'engine.cpp',
  'memory.cpp',
  'planar.cpp',
  'pointwise.cpp',
  'table.cpp',
  'thread_pool.cpp',
  'transfer.cpp',
)

# Results must not depend on whether the processor fuses a multiply with an add.
emulator_args = ['-ffp-contract=off']
emulator_deps = [isa_dep, threads_dep, dependency('libhwy')]

# Highway includes this file once for each instruction set, so it shares its unit with no other.
kernels_lib = static_library('ane-kernels', 'kernels.cpp', cpp_args: emulator_args,
                             dependencies: emulator_deps, pic: true,
                             gnu_symbol_visibility: 'inlineshidden')
emulator_lib = static_library('ane-emulator', emulator_sources, include_directories: root_inc,
                              cpp_args: emulator_args, dependencies: emulator_deps, pic: true,
                              link_with: kernels_lib, gnu_symbol_visibility: 'inlineshidden')
emulator_dep = declare_dependency(link_with: emulator_lib, include_directories: root_inc,
                                  dependencies: emulator_deps)
