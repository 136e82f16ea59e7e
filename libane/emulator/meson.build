# SPDX-License-Identifier: MIT
emulator_sources = files(
  'memory.cpp',
)

emulator_lib = static_library('ane-emulator', emulator_sources, include_directories: root_inc,
                        dependencies: [isa_dep, threads_dep], pic: true,
                        gnu_symbol_visibility: 'inlineshidden')
emulator_dep = declare_dependency(link_with: emulator_lib, include_directories: root_inc,
                            dependencies: [isa_dep, threads_dep])
